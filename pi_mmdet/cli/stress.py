"""`pi-mmdet stress`."""

import argparse
from pathlib import Path
from typing import Any

from pi_mmdet.cli.model_options import MODEL_HELP, PERSON_IDS_HELP, add_model_options, model_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.settings import Settings
from pi_mmdet.stress.conditions import DEFAULT_SEVERITIES, KINDS, choose_conditions

EXAMPLE = """\
pi-mmdet stress val.json --model hf://facebook/detr-resnet-50 --images images/ --attribute campus --out stress
pi-mmdet stress val.json --model yolo:detect --images images/ --groups skin_tone.csv --conditions darker --out stress"""

#: The flags that go to the audit, where they are given.
_AUDIT_FLAGS: dict[str, dict[str, Any]] = {
    "groups": {"action": "append", "metavar": "FILE", "help": "a table of people's groups; may be repeated"},
    "attribute": {"metavar": "A", "help": "the attribute that defines the groups"},
    "reference": {"metavar": "GROUP", "help": "the group that others are subtracted from"},
    "classes": {"metavar": "A,B", "help": "the classes that count as people"},
    "tone_scale": {"choices": ("fitzpatrick", "monk"), "help": "the scale of numeric skin tones"},
    "partial_labels": {"action": "store_true", "help": "only some people are boxed, so AR takes the place of bAP"},
    "cluster": {"metavar": "A", "help": "resample together the images that share this attribute's value"},
    "resamples": {"type": int, "help": f"bootstrap resamples (default: {Settings.resamples})"},
    "seed": {"type": int, "help": f"the random seed of the noise and the resamples (default: {Settings.seed})"},
    "score": {"type": float, "help": f"the confidence threshold of the miss rate (default: {Settings.score})"},
    "iou": {"type": float, "help": f"the IoU threshold of the miss rate (default: {Settings.iou})"},
    "synthetic": {"action": "store_true", "help": "mark every output as made from generated data"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", metavar="LABELS", help="ground truth, in any format that `pi-mmdet audit` reads")
    add("--images", required=True, metavar="DIR", help="the folder that holds the labelled images")
    add("--out", required=True, metavar="DIR", help="the folder for stress.json, stress.csv and report.html")
    add("--conditions", default=",".join(KINDS), metavar="A,B", help=f"any of {', '.join(KINDS)} (default: all)")
    add(
        "--severities",
        default=",".join(map(str, DEFAULT_SEVERITIES)),
        metavar="N,N",
        help="from 1, which is mild, to 5 (default: %(default)s)",
    )
    model = parser.add_argument_group("the model")
    model.add_argument("--model", required=True, metavar="MODEL", help=MODEL_HELP)
    model.add_argument("--person-ids", metavar="ID,ID", help=PERSON_IDS_HELP)
    add_model_options(model)
    audit = parser.add_argument_group("as in `pi-mmdet audit`")
    for name, details in _AUDIT_FLAGS.items():
        audit.add_argument(f"--{name.replace('_', '-')}", **details)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    conditions = choose_conditions(args.conditions.split(","), args.severities.split(","))

    from pi_mmdet.stress.running import PAGE_FILE, stress
    from pi_mmdet.stress.summary import terminal_text

    options = {name: getattr(args, name) for name in _AUDIT_FLAGS if getattr(args, name) is not None}
    result = stress(args.labels, model_options(args), args.images, Path(args.out), conditions, **options)
    print_notes(result.notes)
    print(terminal_text(result))
    print(f"\nReport: {Path(args.out, PAGE_FILE)}")
    return 0
