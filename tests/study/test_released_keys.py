"""A study that an earlier release ran keeps its trainings and its passes of inference."""

import json
from pathlib import Path

from tests.study.support import plan_of

STUDY = """
_data = dict(data_root="data", cache=False)
_stages = ("train", "val", "test")
options = {f"{stage}_dataloader.dataset.{key}": value for stage in _stages for key, value in _data.items()}
models = dict(
    small=dict(
        config="faster_rcnn_small_synthetic.py",
        grid=dict(alpha=dict(option="model.roi_head.group_weights.DS", values=[1, 5])),
    ),
    paper=dict(config="faster_rcnn_r50_fpn_bdd_alpha5.py"),
    balanced=dict(config="faster_rcnn_r50_fpn_bdd_balanced.py"),
    given=dict(config="faster_rcnn_small_synthetic.py", train=False, checkpoint="hf://owner/model"),
)
splits = dict(train=dict(split="train", skip_uncounted=True))
outputs = dict(
    scores=dict(type="scores", models=["small", "paper", "balanced", "given"]),
    on_train=dict(type="scores", models=["given"], split="train"),
)
"""
#: The folders that release 0.1.0 gives these jobs.
RELEASED = {
    "train small/alpha=1 seed 0": "trainings/4ee7616949fb8735",
    "run small/alpha=1 seed 0 on val": "trainings/4ee7616949fb8735/inference/581190f11aa22cde",
    "train small/alpha=5 seed 0": "trainings/5baa36f3c1b96fa3",
    "run small/alpha=5 seed 0 on val": "trainings/5baa36f3c1b96fa3/inference/4d79abc89300cb45",
    "train paper seed 0": "trainings/d4b415868f80d4ce",
    "run paper seed 0 on val": "trainings/d4b415868f80d4ce/inference/8879016696a0a6a1",
    "train balanced seed 0": "trainings/da974b97c6ffaf44",
    "run balanced seed 0 on val": "trainings/da974b97c6ffaf44/inference/a6e67a3ab02c6172",
    "run given on val": "pretrained/ed3094c48e10be14/inference/077ebff25f0df96e",
    "run given on train": "pretrained/ed3094c48e10be14/inference/27c790e46621fbac",
}


def write_fixed_data(root):
    """The keys hash these files, so no library's encoder may write them."""
    for split in ("train", "val"):
        frames, rows = [], ["image,label_id,skin_tone"]
        (root / "images/100k" / split).mkdir(parents=True)
        for index, tone in enumerate(["LS", "DS", "LS", "unknown"]):
            name, box = f"{split}{index}.ppm", dict(x1=4, y1=4, x2=30, y2=40)
            (root / "images/100k" / split / name).write_bytes(b"P6 64 48 255\n" + bytes([index]) * 64 * 48 * 3)
            frames.append(dict(name=name, labels=[dict(id=index, category="person", box2d=box)]))
            rows.append(f"{name},{index},{tone}")
        files = {
            f"labels/bdd100k_labels_images_{split}.json": json.dumps(frames),
            f"groups/{split}.csv": "\n".join(rows),
        }
        for name, text in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(text.encode())


def job_folders():
    write_fixed_data(Path("data"))
    Path("study.py").write_text(STUDY)
    plan = plan_of()
    return {job.name: job.folder.relative_to(plan.work_dir).as_posix() for job in plan.jobs(plan.needs)}


def test_jobs_have_the_keys_that_the_first_release_gave_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert job_folders() == RELEASED
