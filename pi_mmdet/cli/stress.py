"""`pi-mmdet stress`."""

import argparse
from pathlib import Path

from pi_mmdet.cli.flags import add_flags, audit_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.core.option import Section
from pi_mmdet.stress.conditions import DEFAULT_SEVERITIES, KINDS, choose_conditions

EXAMPLE = """\
pi-mmdet stress val.json --model hf://facebook/detr-resnet-50 --images images/ --attribute campus --out stress
pi-mmdet stress val.json --model yolo:detect --images images/ --groups skin_tone.csv --conditions darker --out stress"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", metavar="LABELS", help="ground truth, in any format that `pi-mmdet audit` reads")
    add("--conditions", default=",".join(KINDS), metavar="A,B", help=f"any of {', '.join(KINDS)} (default: all)")
    add(
        "--severities",
        default=",".join(map(str, DEFAULT_SEVERITIES)),
        metavar="N,N",
        help="from 1, which is mild, to 5 (default: %(default)s)",
    )
    shared = (
        Section.WHO,
        Section.HOW,
        Section.MODEL,
        Section.FIX,
        Section.LABELS,
        Section.IMAGES,
        "out",
        "overwrite",
        "images",
        "person_ids",
    )
    add_flags(parser, shared, required=("model", "images", "out"))


def run(args: argparse.Namespace) -> int:
    conditions = choose_conditions(args.conditions.split(","), args.severities.split(","))
    options = audit_options(args)

    from pi_mmdet.stress.running import PAGE_FILE, stress
    from pi_mmdet.stress.summary import terminal_text

    result = stress(args.labels, options, conditions)
    print_notes(result.notes)
    print(terminal_text(result))
    print(f"\nReport: {Path(args.out, PAGE_FILE)}")
    return 0
