"""`pi-mmdet test`."""

import argparse

from pi_mmdet.cli import GATE_FAILED
from pi_mmdet.cli.run_options import add_run_arguments, configured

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


def run(args: argparse.Namespace) -> int:
    with configured(args) as cfg:
        from pi_mmdet.plugins.running import test
        from pi_mmdet.report.scalars import passed_gates

        metrics = test(
            cfg,
            args.checkpoint,
            out=args.out,
            show_dir=args.show_dir,
            tta=args.tta,
            reuse=not args.no_reuse,
            device=args.device,
        )
    return 0 if passed_gates(metrics) else GATE_FAILED
