"""`pi-mmdet predict`."""

import argparse
from pathlib import Path

from pi_mmdet.cli.flags import add_flags, audit_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.core.option import Section
from pi_mmdet.core.options import OPTIONS, in_sections
from pi_mmdet.core.vocabulary import PERSON_CLASSES

EXAMPLE = """\
pi-mmdet predict hf://facebook/detr-resnet-50 images/ --out detections.json
pi-mmdet predict my_config.py images/ --checkpoint iter_3350.pth --labels val.json --out detections.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=OPTIONS["model"].help)
    parser.add_argument("images", metavar="IMAGES", help="a folder, with its sub-folders, or one image")
    parser.add_argument("--out", required=True, metavar="FILE", help="the detections of people, for `pi-mmdet audit`")
    parser.add_argument(
        "--labels", metavar="LABELS", help="run only on this ground truth's images, in the orientation that it gives"
    )
    of_model = in_sections(Section.MODEL).keys() - {"model"}
    add_flags(parser, [*of_model, Section.FIX, Section.IMAGES, "person_ids", "assume", "overwrite"])


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.formats import load_labels
    from pi_mmdet.formats.readers.detections.saved_detections import SIGNATURE
    from pi_mmdet.io.overwriting import check_file
    from pi_mmdet.predict.pictures import labels_of_folder
    from pi_mmdet.predict.running import run_model
    from pi_mmdet.predict.saving import save
    from pi_mmdet.remedies.applying import Fix

    options = audit_options(args)
    fix = Fix.asked_for(options)
    check_file(args.out, SIGNATURE, [path for path in (args.images, args.labels, args.checkpoint) if path])
    if args.labels:
        labels, folder = load_labels(args.labels, images=args.images, assume=options.labels.assume), args.images
    else:
        labels, folder = labels_of_folder(args.images)
    # The detections are saved however poorly they fit the labels.
    (found,) = (fix.on_model if fix else run_model)(options.model, labels, folder, PERSON_CLASSES, check=False)
    save(Path(args.out), found, labels)
    print_notes(found.notes)
    print(f"{len(found.scores):,} detections of people in {len(labels.images):,} images: {args.out}")
    return 0
