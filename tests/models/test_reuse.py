"""A test reuses the last validation's detections only where running the model would give the same ones."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from mmdet.models import FasterRCNN
from PIL import Image

from pi_mmdet.plugins import running
from pi_mmdet.plugins.running.speed import reuse


@pytest.fixture(scope="module")
def trained(config, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("validated")
    running.train(running.load_config(config, {"train_cfg.max_iters": 12}, work_dir))
    return work_dir / "iter_12.pth"


@pytest.fixture
def score(config, trained, tmp_path, monkeypatch):
    """Test, and count the images that the model ran on. Writing a report for each would only take time."""
    seen, predict = [], FasterRCNN.predict
    monkeypatch.setattr(FasterRCNN, "predict", lambda *args, **kwargs: seen.append(1) or predict(*args, **kwargs))

    def run(options=None, checkpoint=trained, audit=False, imports=(), **flags):
        seen.clear()
        cfg = running.load_config(config, options, tmp_path / "test")
        cfg.custom_imports.imports += imports
        if not audit:
            cfg.test_evaluator = dict(type="PersonDetections")
        metrics = running.test(cfg, checkpoint, **flags)
        saved = (tmp_path / "test/audit/detections.json").read_bytes()
        return SimpleNamespace(images=len(seen), metrics=metrics, detections=saved)

    return run


def test_reused_detections_give_the_same_file_and_every_logged_name(score):
    reused, again = score(audit=True), score(audit=True, reuse=False)
    assert (reused.images, again.images) == (0, 7)
    assert reused.detections == again.detections and b"score" in reused.detections
    assert reused.metrics.keys() == again.metrics.keys()
    values = [{key: value for key, value in run.metrics.items() if "/" in key} for run in (reused, again)]
    assert values[0] == pytest.approx(values[1], nan_ok=True, abs=0) and "inequity/all/AP50" in values[0]


@pytest.mark.parametrize(
    "options",
    [
        {"model.test_cfg.rcnn.score_thr": 0.2},
        {"test_dataloader.dataset.pipeline.1.scale": (320, 180)},
        {"test_dataloader.dataset.indices": 3},
        {"test_dataloader.batch_size": 2},
        {"env_cfg.fold_batch_norm": False},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_settings_run_the_model(score, options):
    assert score(options).images


def test_a_module_of_the_users_own_runs_the_model(score):
    assert score(imports=["my_heads"]).images == 7


def test_other_outputs_and_another_device_run_the_model(score, tmp_path, monkeypatch):
    assert score().images == 0
    assert score(out=tmp_path / "raw.pkl").images == 7
    assert score(show_dir=tmp_path / "drawn").images == 7
    monkeypatch.setattr(reuse, "device_name", lambda: "another GPU")
    assert score().images == 7


def test_other_weights_or_a_damaged_file_run_the_model(score, trained, tmp_path):
    copy = shutil.copytree(trained.parent, tmp_path / "moved") / trained.name
    assert score(checkpoint=copy).images == 0
    content = torch.load(copy)
    content["state_dict"]["backbone.bn1.running_mean"][0] += 1e-3
    torch.save(content, copy.with_name("edited.pth"))
    assert score(checkpoint=copy.with_name("edited.pth")).images == 7
    kept = copy.with_name(reuse.KEPT_FILE)
    kept.write_bytes(kept.read_bytes()[:500])
    assert score(checkpoint=copy).images == 7


def test_a_changed_image_runs_the_model(score, scenes):
    path = sorted(scenes.glob("images/**/val/*.jpg"))[-1]
    original = path.read_bytes()
    try:
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
        assert score().images == 7
    finally:
        path.write_bytes(original)
