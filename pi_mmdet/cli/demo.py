"""`pi-mmdet demo`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.settings import Settings
from pi_mmdet.io.overwriting import refuse

if TYPE_CHECKING:
    from pi_mmdet.audit.result import AuditResult
    from pi_mmdet.io.outputs import OutputFolder

EXAMPLE = """\
pi-mmdet demo
pi-mmdet demo --out quick --iters 5 --train-images 8 --val-images 8"""

CONFIG = "pi_mmdet::faster_rcnn_small_synthetic.py"
DATA, TRAINING, AUDIT, PAGE = "data", "training", "audit", "report.html"
CHECKPOINT = "model.pth"
PLANTED, FIX, CONFIRMED = "underexposed", "fix", "confirmed"
#: A model that trained for fewer steps misses people in any light.
_FEWEST_STEPS_TO_FIX = 200
#: Fewer images may hold only one group, which leaves no gap to adjust.
_FEWEST_TO_ADJUST = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="work_dirs/demo", metavar="DIR", help="output folder (default: %(default)s)"
    )
    parser.add_argument("--iters", type=_count, metavar="N", help="training steps (default: the config's)")
    parser.add_argument(
        "--train-images", type=_count, default=400, metavar="N", help="training images (default: %(default)s)"
    )
    parser.add_argument(
        "--val-images", type=_count, default=160, metavar="N", help="validation images (default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="random seed for the scenes and the training (default: %(default)s)"
    )
    parser.add_argument(
        "--hard-minority",
        action="store_true",
        help="give the smaller group its own appearance, which is harder to learn",
    )
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.report import terminal_text
    from pi_mmdet.synthetic import write_dataset

    out: Path = args.out
    folder = _checked_folder(out)
    print("This demo's data is synthetic. Its results say nothing about real people or real detectors.\n")
    print(f"Drawing {args.train_images} + {args.val_images} synthetic street scenes in {out / DATA}", flush=True)
    write_dataset(
        out / DATA,
        train_images=args.train_images,
        val_images=args.val_images,
        seed=args.seed,
        hard_minority=args.hard_minority,
    )
    print(f"Training a small Faster R-CNN from scratch in {out / TRAINING}", flush=True)
    result = _train_and_audit(out, args.iters, args.seed, adjust=args.val_images >= _FEWEST_TO_ADJUST)
    folder.write({out / PAGE: (out / AUDIT / PAGE).read_bytes()})
    print(f"\n{terminal_text(result)}\n\nReport on the synthetic data: {out / PAGE}")
    print(f"Detections and results: {out / AUDIT}")
    if args.iters is None or args.iters >= _FEWEST_STEPS_TO_FIX:
        plant_and_fix(out, max(args.val_images // 2, 1), args.seed)
    return 0


def plant_and_fix(out: Path, images: int, seed: int) -> None:
    """Underexpose some new scenes, let `fix` choose a remedy on half of them, and audit it on the other half."""
    from pi_mmdet import audit, fix
    from pi_mmdet.formats.bdd100k_layout import image_folder, label_candidates
    from pi_mmdet.render.numbers import points
    from pi_mmdet.synthetic import write_dataset

    root = out / PLANTED
    print(f"\nPlanting a gap: {images} + {images} new synthetic scenes, 4 in 10 underexposed, in {root}", flush=True)
    write_dataset(root, train_images=images, val_images=images, seed=seed + 1, underexposed=0.4)
    shared: dict[str, Any] = {"model": CONFIG, "checkpoint": out / TRAINING / CHECKPOINT, "attribute": "exposure"}
    choosing: dict[str, Any]
    fresh: dict[str, Any]
    choosing, fresh = (
        {"labels": label_candidates(root, split)[0], "images": image_folder(root, split)} | shared
        for split in ("train", "val")
    )
    fixed = fix(**choosing, remedies="rescore,exposure,mirror", out=out / FIX)
    print(f"\n{fixed!r}\n\nThe remedies: {out / FIX / PAGE}")
    if fixed.remedy is None:
        return
    print(f"\nOn the {images} fresh synthetic scenes:")
    before, after = audit(**fresh, gallery=0), audit(**fresh, fix=out / FIX / "fix.json", out=out / CONFIRMED)
    for name, result in (("unchanged", before), (f"with {fixed.remedy}", after)):
        value = result.results.set_index(["metric", "group"])["value"]
        missed = " and ".join(f"{points(value['miss_rate', group])}% of {group}" for group in result.groups)
        print(f"  {name}: misses {missed} scenes' people, at {value['fppi', 'all']:.2f} false positives per image")
    print(f"The audit of the fix: {out / CONFIRMED / PAGE}")


def _train_and_audit(out: Path, iters: int | None, seed: int, adjust: bool) -> "AuditResult":
    from pi_mmdet.plugins.evaluation.step_printer import StepPrinter
    from pi_mmdet.plugins.running import load_config, train

    config = load_config(CONFIG, work_dir=out / TRAINING)
    steps = iters or config.train_cfg.max_iters
    config.merge_from_dict(
        {
            **{f"{stage}_dataloader.dataset.data_root": str(out / DATA) for stage in ("train", "val", "test")},
            **{f"{stage}_dataloader.dataset.cache": False for stage in ("train", "val", "test")},
            "train_cfg": {"max_iters": steps, "val_interval": steps},
            "default_hooks.checkpoint": {"interval": steps, "filename_tmpl": CHECKPOINT, "save_optimizer": False},
            "val_evaluator": {"out_dir": str(out / AUDIT), "adjust": ["occluded", "time_of_day"] if adjust else []},
            "randomness.seed": seed,
            # mmengine's own log opens with some 400 lines of config, and would bury the table.
            "log_level": "ERROR",
            "custom_hooks": [{"type": StepPrinter.__name__}],
        }
    )
    return train(config).val_evaluator.metrics[0].result


def _checked_folder(out: Path) -> "OutputFolder":
    from pi_mmdet.audit.folder import check_audit_folder
    from pi_mmdet.io.outputs import OutputFolder
    from pi_mmdet.synthetic.dataset import NOTICE_FILE

    if not (out / DATA / NOTICE_FILE).is_file():
        for name in (DATA, TRAINING, AUDIT, PAGE, PLANTED, FIX, CONFIRMED):
            if (out / name).exists():
                refuse(out / name, "is not from an earlier demo")
    folder = OutputFolder(out, "demo")
    folder.check([PAGE])
    check_audit_folder(out / AUDIT, Settings(), ())
    return folder


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
