"""A tiny study on synthetic scenes, and ways to stop one at a chosen moment."""

import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

from pi_mmdet.study.planning.digests import FileDigests
from pi_mmdet.study.planning.plan import Plan
from pi_mmdet.study.running import load_design
from pi_mmdet.synthetic import write_dataset

ROOT = Path(__file__).parents[2]

MODEL = """
_base_ = "pi_mmdet::faster_rcnn_small_synthetic.py"
train_dataloader = dict(batch_size=1, dataset=dict(data_root="data", cache=False))
val_dataloader = dict(dataset=dict(data_root="data", cache=False))
test_dataloader = val_dataloader
train_cfg = dict(max_iters=4)
default_hooks = dict(checkpoint=dict(interval=2))
"""
STUDY = """
seeds = [0, 1]
audit = dict(resamples=200)
models = dict(
    weighted=dict(
        config="model.py", grid=dict(alpha=dict(option="model.roi_head.group_weights.DS", values=[1, 5], label="α"))
    ),
)
outputs = dict(
    scores=dict(type="scores", title="Table 6", models=["weighted"]),
    trade_off=dict(type="changes", models=["weighted"], baseline="weighted/alpha=1"),
    curve=dict(type="training_curve", model="weighted/alpha=1"),
)
"""


def write_study(folder, val_images=12):
    write_dataset(folder / "data", train_images=12, val_images=val_images)
    (folder / "model.py").write_text(MODEL)
    (folder / "study.py").write_text(STUDY, encoding="utf-8")


def inherit(text, name="mine.py"):
    Path(name).write_text('_base_ = "./study.py"\n' + textwrap.dedent(text), encoding="utf-8")
    return name


def plan_of(config="study.py", options=None, work_dir="work"):
    folder = Path(work_dir).resolve()
    return Plan(load_design(config, options), folder, FileDigests(folder / "digests.json"))


def watched(text=""):
    """A study whose jobs report each step to `steps.txt`, and stop where `trap.txt` says."""
    hooks = {"custom_imports": {"imports": ["tests.study.trap"]}, "custom_hooks": [{"type": "Trap"}]}
    return inherit(f"options = {hooks}\n" + textwrap.dedent(text))


def steps_taken():
    return Path("steps.txt").read_text().splitlines()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def is_alive(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(status.strip()) and not status.strip().startswith("Z")


@contextmanager
def stopped_at(step, *arguments):
    """Run a study until a job reaches `step`, yield that job's process id, and then kill the study outright."""
    Path("trap.txt").write_text(f"wait {step}")
    caught = Path("caught.txt")
    caught.unlink(missing_ok=True)
    study = subprocess.Popen([sys.executable, "-m", "pi_mmdet", "study", *arguments])
    try:
        wait_until(lambda: study.poll() is not None or (caught.exists() and caught.read_text()))
        assert study.poll() is None
        yield int(caught.read_text())
    finally:
        study.kill()
        study.wait()
