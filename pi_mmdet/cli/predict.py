"""`pi-mmdet predict`."""

import argparse
from dataclasses import replace
from pathlib import Path

from pi_mmdet.cli.model_options import MODEL_HELP, PERSON_IDS_HELP, add_model_options, model_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.vocabulary import PERSON_CLASSES

EXAMPLE = """\
pi-mmdet predict hf://facebook/detr-resnet-50 images/ --out detections.json
pi-mmdet predict my_config.py images/ --checkpoint iter_3350.pth --labels val.json --out detections.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("images", metavar="IMAGES", help="a folder, with its sub-folders, or one image")
    parser.add_argument("--out", required=True, metavar="FILE", help="the detections of people, for `pi-mmdet audit`")
    parser.add_argument(
        "--labels", metavar="LABELS", help="run only on this ground truth's images, in the orientation that it gives"
    )
    group = parser.add_argument_group("the model")
    group.add_argument("--person-ids", metavar="ID,ID", help=PERSON_IDS_HELP)
    add_model_options(group)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.formats import load_labels
    from pi_mmdet.formats.readers.detections.saved_detections import SIGNATURE
    from pi_mmdet.io.overwriting import check_file
    from pi_mmdet.predict.pictures import labels_of_folder
    from pi_mmdet.predict.running import run_model
    from pi_mmdet.predict.saving import save

    check_file(args.out, SIGNATURE, [path for path in (args.images, args.labels, args.checkpoint) if path])
    labels, folder = (
        (load_labels(args.labels, images=args.images), args.images) if args.labels else labels_of_folder(args.images)
    )
    # The labels' boxes are left out, so that the detections are saved however poorly they fit.
    (found,) = run_model(model_options(args), replace(labels, boxes=labels.boxes[:0]), folder, PERSON_CLASSES)
    save(Path(args.out), found, labels)
    print_notes(found.notes)
    print(f"{len(found.scores):,} detections of people in {len(labels.images):,} images: {args.out}")
    return 0
