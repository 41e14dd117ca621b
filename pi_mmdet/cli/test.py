"""`pi-mmdet test`."""

import argparse
from typing import Any

from pi_mmdet.cli import GATE_FAILED
from pi_mmdet.cli.flags import add_flag
from pi_mmdet.cli.run_options import add_run_arguments, configured
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import OPTIONS

EXAMPLE = """\
pi-mmdet test faster_rcnn_r50_fpn_bdd_alpha5 work_dirs/faster_rcnn_r50_fpn_bdd_alpha5/iter_3350.pth
pi-mmdet test detr_r50_coco --show-dir drawn"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "checkpoint", nargs="?", help="a file, a URL or hf://owner/model (default: the config's load_from)"
    )
    parser.add_argument("--out", metavar="FILE.pkl", help="also save MMDetection's raw predictions")
    parser.add_argument("--show-dir", metavar="DIR", help="draw each image's people and detections into this folder")
    parser.add_argument("--tta", action="store_true", help="test with the config's tta_model and tta_pipeline")
    parser.add_argument(
        "--no-reuse", action="store_true", help="run the model even if training has saved the same detections"
    )
    for name in ("amp", "about"):
        add_flag(parser, OPTIONS[name])


def run(args: argparse.Namespace) -> int:
    with configured(args) as cfg:
        from pi_mmdet.plugins.running import test
        from pi_mmdet.report.scalars import passed_gates

        if args.about:
            _describe(cfg, args.about)
        metrics = test(
            cfg,
            args.checkpoint,
            out=args.out,
            show_dir=args.show_dir,
            tta=args.tta,
            reuse=not args.no_reuse,
            device=args.device,
            amp=args.amp,
        )
    return 0 if passed_gates(metrics) else GATE_FAILED


def _describe(cfg: Any, about: str) -> None:
    evaluator = cfg.get("test_evaluator") or {}
    metrics = evaluator.get("metrics", evaluator) if isinstance(evaluator, dict) else evaluator
    listed = [metrics] if isinstance(metrics, dict) else metrics
    if not (audits := [each for each in listed if "GroupedCocoMetric" in str(each.get("type"))]):
        raise InputError("--about goes into the audit's report, but test_evaluator has no GroupedCocoMetric. Add one.")
    for each in audits:
        each["about"] = about
