"""`pi-mmdet fix`."""

import argparse
import sys
from pathlib import Path

from pi_mmdet.cli.flags import add_flag, add_flags, audit_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.core.option import Section, options_of
from pi_mmdet.core.options import FIX_OPTIONS
from pi_mmdet.fix.training.options import TrainingOptions
from pi_mmdet.io.escaping import escaped

EXAMPLE = """\
pi-mmdet fix labels.json detections.json --groups skin_tone.csv --out fix
pi-mmdet fix val.json --model hf://facebook/detr-resnet-50 --images images/ --attribute time_of_day --out fix"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", metavar="LABELS", help="ground truth, in any format that `pi-mmdet audit` reads")
    detections = parser.add_argument(
        "detections",
        nargs="+",
        metavar="DETECTIONS",
        help="the run to fix, unless that is --model's, and then other models' runs to fuse with it",
    )
    # `nargs="*"` would refuse files that come after a flag.
    detections.required = False
    add_flags(parser, FIX_OPTIONS, required=["out"])
    training = parser.add_argument_group(Section.TRAINING.value)
    for one in options_of(TrainingOptions).values():
        add_flag(training, one)


def run(args: argparse.Namespace) -> int:
    options = audit_options(args)
    training = {name: value for name in options_of(TrainingOptions) if (value := getattr(args, name)) is not None}

    from pi_mmdet.fix.running import FIX_FILE, PAGE_FILE, run_fix
    from pi_mmdet.fix.training.trainer import trainer_for

    result = run_fix(args.labels, args.detections, options, trainer_for(options, TrainingOptions(**training)), say)
    print_notes(result.notes)
    print(f"{result!r}\n\nReport: {Path(args.out, PAGE_FILE)}")
    if result.remedy:
        print(f"Apply it with --fix {Path(args.out, FIX_FILE)}")
    return 0


def say(line: str) -> None:
    print(escaped(line), file=sys.stderr, flush=True)
