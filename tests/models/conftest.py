import subprocess
import sys
from pathlib import Path

import pytest

import pi_mmdet.plugins  # noqa: F401  # MMDetection does not import without its patches.
from pi_mmdet.synthetic import write_dataset

TOOLS = Path(__file__).resolve().parents[2] / "tools"
CONFIG = """\
_base_ = "pi_mmdet::faster_rcnn_small_synthetic.py"
model = dict(roi_head=dict(group_weights=dict(DS=5)), test_cfg=dict(rcnn=dict(score_thr=0.01, max_per_img=20)))
data = dict(data_root={root!r}, cache=False)
train_dataloader = dict(batch_size=2, dataset=data)
val_dataloader = dict(batch_size=1, dataset=data)
test_dataloader = dict(batch_size=1, dataset=data)
val_evaluator = dict(resamples=0)
test_evaluator = dict(resamples=0)
train_cfg = dict(max_iters=2)
default_hooks = dict(logger=dict(interval=1))
"""


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Synthetic scenes in BDD100K's layout. The number of validation images is odd."""
    root = tmp_path_factory.mktemp("scenes") / "data"
    write_dataset(root, train_images=12, val_images=7, seed=0)
    return root


@pytest.fixture(scope="session")
def config(scenes):
    path = scenes.parent / "tiny.py"
    path.write_text(CONFIG.format(root=str(scenes)))
    return path


@pytest.fixture(scope="session")
def checkpoint(config, tmp_path_factory):
    from pi_mmdet.plugins.running import load_config, train

    work_dir = tmp_path_factory.mktemp("trained")
    train(load_config(config, work_dir=work_dir), validate=False)
    return work_dir / "iter_2.pth"


@pytest.fixture(scope="session")
def run_tool(lean_environment):
    def run(name, *arguments, **environment):
        command = [TOOLS / name] if name.endswith(".sh") else [sys.executable, TOOLS / name]
        env = {**lean_environment, "PYTHON": sys.executable, **environment}
        return subprocess.run([*command, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=900)

    return run
