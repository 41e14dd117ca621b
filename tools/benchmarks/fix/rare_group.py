"""Plants a group that is rare in training, lets `fix --train` choose a remedy, and scores it on fresh scenes.

    python -m tools.benchmarks.fix.rare_group OUT

The scenes are synthetic. Each DS person wears a long coat, and training has 50 LS people for each of them. It exits 1
unless the chosen remedy halves DS's miss rate at equal false positives, and LS loses at most 1 point. It resumes.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pi_mmdet
from pi_mmdet.audit.running import plan_audit, read_labels
from pi_mmdet.core.options import AuditOptions
from pi_mmdet.fix.judging import Judge
from pi_mmdet.fix.training.remedies import TRAINING_REMEDIES
from pi_mmdet.formats.bdd100k_layout import group_table, image_folder, label_candidates
from pi_mmdet.plugins.running import load_config, train
from pi_mmdet.predict.running import run_model
from pi_mmdet.synthetic import write_dataset

STEPS = 400
MODEL = """_base_ = "pi_mmdet::faster_rcnn_small_synthetic.py"
resize = dict(type="Resize", scale=(192, 108), keep_ratio=True)
train_pipeline = [*_base_.train_pipeline[:2], resize, *_base_.train_pipeline[3:]]
test_pipeline = [_base_.test_pipeline[0], resize, *_base_.test_pipeline[2:]]
train_dataloader = dict(dataset=dict(data_root={root!r}, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data_root={root!r}, pipeline=test_pipeline))
test_dataloader = val_dataloader
train_cfg = dict(max_iters={steps})
"""


def scenes(root: Path, **drawing: Any) -> tuple[Path, dict[str, Any]]:
    """The labels of the `val` split, and the options that name its other files."""
    labels = label_candidates(root, "val")[0]
    if not labels.exists():
        write_dataset(root, hard_minority=True, train_imbalance=50, **drawing)
    return labels, {"groups": group_table(root, "val"), "images": image_folder(root, "val")}


def confirm(out: Path) -> bool:
    labels, files = scenes(out / "data", train_images=500, val_images=300, seed=0)
    config, checkpoint = out / "model.py", out / "base" / f"iter_{STEPS}.pth"
    config.write_text(MODEL.format(root=str(out / "data"), steps=STEPS))
    if not checkpoint.exists():
        train(load_config(config, work_dir=checkpoint.parent), validate=False)
    names = [each.name for each in TRAINING_REMEDIES]
    fixed = pi_mmdet.fix(
        labels, model=config, checkpoint=checkpoint, train=True, remedies=names, out=out / "fix", **files
    )
    print(fixed)

    labels, files = scenes(out / "fresh", train_images=1, val_images=500, seed=1)
    options = AuditOptions.of(model=config, checkpoint=checkpoint, **files)
    truth, plan = plan_audit(read_labels(labels, options), options.settings, options.model)
    judge = Judge(truth, plan, run_model(options.model, truth, files["images"], plan.settings.classes)[0])
    served = {"unchanged": judge.before}
    for trained in sorted((out / "fix/models").glob("*/*.py"), key=lambda path: path.stem):
        model = replace(options.model, model=trained, checkpoint=None)
        served[trained.stem] = judge.serve(run_model(model, truth, files["images"], plan.settings.classes)[0])
    allowed = judge.per_image(judge.before.false_positives)
    print(f"\nMiss rates on 500 fresh scenes, at {allowed:.3f} false positives per image:")
    for name, each in served.items():
        print(f"{name:20}", end="")
        for group in ("DS", "LS"):
            rate = judge.miss_rate(each, group)
            print(f"  {group} {rate.value:5.1%} ({rate.low:5.1%} to {rate.high:5.1%})", end="")
        print(f"  DS with no box at any score {np.isinf(each.score[judge.members['DS']]).mean():5.1%}")
    if fixed.config is None:
        return False

    chosen = {"model": out / "fix" / fixed.config, "fix": out / "fix/fix.json"}
    value = pi_mmdet.audit(labels, gallery=0, resamples=0, **chosen, **files).results.set_index(
        ["slice", "metric", "group"]
    )["value"]["all"]
    print(
        f"{fixed.remedy} with --fix, at the threshold that was chosen: DS {value['miss_rate', 'DS']:.1%}, "
        f"LS {value['miss_rate', 'LS']:.1%}, {value['fppi', 'all']:.3f} false positives per image"
    )
    before, after = judge.before.rates, served[Path(fixed.config).stem].rates
    return bool(after["DS"][0] <= before["DS"][0] / 2 and after["LS"][0] <= before["LS"][0] + 0.01)


if __name__ == "__main__":
    sys.exit(not confirm(Path(sys.argv[1]).resolve()))
