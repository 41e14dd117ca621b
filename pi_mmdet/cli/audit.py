"""`pi-mmdet audit`."""

import argparse
from pathlib import Path

from pi_mmdet.cli import GATE_FAILED
from pi_mmdet.cli.flags import add_flags, audit_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.report import VERBOSE_HELP
from pi_mmdet.core.option import Section

EXAMPLE = """\
pi-mmdet audit labels.json detections.json --groups skin_tone.csv --by occluded,time_of_day --out audit
pi-mmdet audit labels.json old.json new.json --attribute age --adjust box_size --max-gap 5 --out audit"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        metavar="LABELS",
        help="ground truth, such as COCO, BDD100K, YOLO, VOC, KITTI, CVAT or MOT",
    )
    detections = parser.add_argument(
        "detections", nargs="+", metavar="DETECTIONS", help="one file per model; later ones are compared with the first"
    )
    # `nargs="*"` would refuse files that come after a flag.
    detections.required = False
    parser.add_argument("--verbose", action="store_true", help=VERBOSE_HELP)
    add_flags(parser, Section, required=["out"])


def run(args: argparse.Namespace) -> int:
    options = audit_options(args)

    from pi_mmdet.audit.running import run_audit
    from pi_mmdet.report import terminal_text

    result = run_audit(args.labels, args.detections, options)
    print_notes(result.notes)
    print(terminal_text(result, verbose=args.verbose))
    print(f"\nReport: {Path(args.out, 'report.html')}")
    return 0 if result.passed else GATE_FAILED
