"""`pi-mmdet train`."""

import argparse

from pi_mmdet.cli.run_options import add_run_arguments, configured

EXAMPLE = """\
pi-mmdet train faster_rcnn_r50_fpn_bdd_alpha5
pi-mmdet train mask_rcnn_r50_c4_bdd --cfg-options group_weights.DS=3"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="resume from this checkpoint, or from the last complete one in the work folder",
    )
    parser.add_argument("--amp", action="store_true", help="train in mixed precision (needs a GPU)")
    parser.add_argument(
        "--accumulate",
        type=int,
        metavar="PARTS",
        help="use less memory: take each device's batch in this many parts, with the same steps and learning rates",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch size"
    )
    parser.add_argument("--no-validate", action="store_true", help="do not score the validation set while training")


def run(args: argparse.Namespace) -> int:
    with configured(args) as cfg:
        from pi_mmdet.plugins.running import train

        resume = True if args.resume == "auto" else args.resume or False
        train(
            cfg,
            resume=resume,
            amp=args.amp,
            validate=not args.no_validate,
            auto_scale_lr=args.auto_scale_lr,
            accumulate=args.accumulate,
            device=args.device,
        )
    return 0
