"""Training and testing on a GPU, on synthetic scenes and from random weights. Nothing is downloaded."""

import copy
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pi_mmdet.plugins import running
from pi_mmdet.plugins.running.devices import use_device

ROOT = Path(__file__).resolve().parents[2]
README_CONFIG = "faster_rcnn_r50_fpn_bdd_alpha5"
FAMILIES = [
    *("faster_rcnn_r50_fpn_bdd", "mask_rcnn_r50_c4_bdd", "cascade_rcnn_r50_fpn_bdd"),
    *("retinanet_r50_fpn_bdd", "fcos_r50_fpn_bdd", "rtmdet_tiny_bdd", "detr_r50_bdd"),
    *("atss_r50_fpn_bdd", "gfl_r50_fpn_bdd", "tood_r50_fpn_bdd", "yolox_tiny_bdd"),
    *("deformable_detr_r50_bdd", "dino_r50_bdd"),
]


@pytest.fixture(autouse=True)
def synthetic_root(synthetic_bdd, monkeypatch):
    monkeypatch.setenv("BDD100K_ROOT", str(synthetic_bdd))
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False, raising=False)


def short_run(name, device, steps=2):
    """Options for a few steps. A GPU gets the real image size, where C4's RPN has its 12,000 proposals."""
    model = running.load_config(name).model
    # Without ImageNet's weights, frozen BatchNorm normalises nothing. Smaller inputs keep float16 from overflowing.
    options = {"model.backbone.init_cfg": None, "model.data_preprocessor.std": [255.0] * 3}
    options["model.data_preprocessor.mean"] = model.data_preprocessor.get("mean", [0.0] * 3)
    options |= {"train_cfg.max_iters": steps, "train_dataloader.batch_size": 2, "optim_wrapper.optimizer.lr": 1e-4}
    options |= {"val_evaluator.resamples": 0, "test_evaluator.resamples": 0}
    if model.get("roi_head", {}).get("shared_head"):
        options["model.roi_head.shared_head.init_cfg"] = None
    if device == "cpu":
        for stage, resize in (("train", 2), ("val", 1), ("test", 1)):
            options[f"{stage}_dataloader.dataset.pipeline.{resize}.scale"] = (160, 96)
        if "roi_head" in model:
            options |= {"model.train_cfg.rpn_proposal.max_per_img": 8, "model.test_cfg.rpn.max_per_img": 8}
        if "dn_cfg" in model:
            # DINO takes its queries from the feature maps' pixels, of which so small an image has few.
            options |= {"model.num_queries": 100, "model.test_cfg.max_per_img": 100}
    return options


def log_of(runner):
    return Path(runner.log_dir, f"{runner.timestamp}.log").read_text()


def test_the_readmes_two_commands(device, tmp_path):
    def run(tool, *arguments):
        options = [f"{key}={value}".replace(" ", "") for key, value in short_run(README_CONFIG, device).items()]
        command = [*tool, ROOT / "configs" / f"{README_CONFIG}.py", *arguments, "--device", device, "--cfg-options"]
        environment = os.environ | {"PYTHON": sys.executable}
        result = subprocess.run([*command, *options], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert "Grad strides" not in result.stderr
        return result.stdout

    trained = run([ROOT / "tools/dist_train.sh"], "1")
    assert re.search(r"Device: GPU .*, over nccl" if device == "cuda" else "Device: CPU, over gloo", trained)
    assert "DS/loss" in trained
    tested = run([sys.executable, ROOT / "tools/test.py"], f"work_dirs/{README_CONFIG}/iter_2.pth")
    assert "Reusing the detections" in tested
    assert all(f"inequity/{group}/{name}:" in tested for group in ("LS", "DS") for name in ("AP", "AP50", "AP75"))


@pytest.mark.parametrize("name", FAMILIES)
def test_mixed_precision_trains_and_the_checkpoint_is_tested(name, device, mixed_precision, tmp_path):
    # The loss scale starts high, and the steps are skipped until it has halved often enough.
    steps = 20 if device == "cuda" else 1
    cfg = running.load_config(name, short_run(name, device, steps) | {"group_weights": dict(DS=5)}, tmp_path)
    runner = running.train(cfg, amp=True, validate=False, device=device)
    assert all(map(math.isfinite, runner.message_hub.get_scalar("train/loss").data[0]))
    assert runner.optim_wrapper.optimizer.state, "every step overflowed and was skipped"
    assert next(runner.model.parameters()).device.type == device
    cfg.test_evaluator = dict(type="PersonDetections")
    running.test(cfg, tmp_path / f"iter_{steps}.pth", device=device)
    assert (tmp_path / "audit/detections.json").exists()


def test_a_run_resumes_with_mixed_precision_and_in_parts(device, mixed_precision, tmp_path):
    # From --amp's high loss scale, the first steps would be skipped, and leave no momentum to restore.
    amp = {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.loss_scale": dict(init_scale=1.0)}
    for steps in (2, 4):
        cfg = running.load_config(README_CONFIG, short_run(README_CONFIG, device, steps) | amp, tmp_path)
        runner = running.train(cfg, resume=True, validate=False, accumulate=2, device=device)
    assert re.findall(r"Iter\(train\) \[(\d)/4", log_of(runner)) == ["3", "4"]
    assert torch.load(tmp_path / "iter_2.pth")["optimizer"]["state"] and (tmp_path / "iter_4.pth").exists()


def test_a_deterministic_run_repeats_exactly(device, tmp_path):
    options = short_run(README_CONFIG, device) | {"randomness.deterministic": True}
    folders = [tmp_path / "first", tmp_path / "second"]
    code = "from pi_mmdet.plugins.running import load_config, train\n" + "".join(
        f"train(load_config({README_CONFIG!r}, {options}, {str(folder)!r}), validate=False, device={device!r})\n"
        for folder in folders
    )
    # In a new process, because cuBLAS reads its deterministic setting only once.
    subprocess.run([sys.executable, "-c", code], check=True)
    torch.testing.assert_close(*(torch.load(each / "iter_2.pth")["state_dict"] for each in folders), rtol=0, atol=0)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_loss_equals_the_cpus(name, device, tmp_path, monkeypatch):
    """Our runner on the device, against the bare model on the CPU."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False, raising=False)
    use_device(device)
    options = short_run(name, "cpu") | {"group_weights": dict(DS=5), "train_dataloader.num_workers": 0}
    if name.startswith("dino"):
        # Its noise is drawn with the device's generator.
        options |= {"model.dn_cfg.label_noise_scale": 1e-9, "model.dn_cfg.box_noise_scale": 1e-9}
    runner = running.CheckedRunner.from_cfg(running.load_config(name, options, tmp_path))
    runner.message_hub.update_info("epoch", 0)
    if hasattr(runner.model, "level_embed"):
        torch.nn.init.normal_(runner.model.level_embed)
    data = next(runner.train_loop.dataloader_iterator)
    reference = runner.build_model(copy.deepcopy(runner.cfg.model))
    reference.load_state_dict(runner.model.state_dict())
    losses = []
    for model in (runner.model, reference):
        # The samplers draw with the CPU's generator on every device.
        torch.manual_seed(0)
        # DETR's dropout must be off. A CSP backbone's random features would vanish without the batch's statistics.
        model.train(name.startswith(("rtmdet", "yolox")))
        # DINO takes its losses only in training, which it reads from this flag alone.
        model.training = True
        with torch.no_grad():
            terms = model(**model.data_preprocessor(copy.deepcopy(data), True), mode="loss")
        losses.append({key: value.item() for key, value in model.parse_losses(terms)[1].items() if "loss" in key})
    assert losses[0] == pytest.approx(losses[1], rel=2e-3, abs=1e-4) and losses[0]["loss"] > 0
