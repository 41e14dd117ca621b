"""`--amp` on the commands that run any model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.models import get_model

from pi_mmdet.predict.models import precision
from pi_mmdet.predict.models.fast_layers import fast_forwards
from tests.predict.scenes import saved, write_scenes
from tests.predict.test_makers import grounding_dino, owl
from tests.predict.test_networks import save_detr


@pytest.fixture(autouse=True)
def with_bfloat16(workplace, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    torch.manual_seed(0)
    write_scenes(workplace, 3)


def boxes():
    return np.array([each["bbox"] for each in saved()])


def test_the_precision_reaches_the_audit_and_has_its_own_cache(command):
    save_detr()
    command("predict detr images --device cpu --out out.json")
    exact = boxes()
    assert "cached" not in command("predict detr images --device cpu --amp --out out.json")
    assert 0 < np.abs(boxes() - exact).max() < 2
    assert "ran in bfloat16" in command("audit labels.json out.json --resamples 0 --out a")
    command("audit labels.json --model detr --images images --device cpu --amp --resamples 0 --no-gallery --out b")
    assert [json.loads(Path(each, "audit.json").read_text())["precisions"] for each in "ab"] == [
        {"out": "bfloat16"},
        {"detr": "bfloat16"},
    ]


def test_a_cpu_without_bfloat16_gives_the_detections_of_float32(command, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    save_detr()
    command("predict detr images --device cpu --out out.json")
    exact = saved()
    assert "float32 is used" in command("predict detr images --device cpu --amp --fresh --out out.json")
    assert saved() == exact


@pytest.mark.parametrize("build", [grounding_dino, owl])
def test_models_that_take_a_prompt(build, command):
    for part in build()[:2]:
        part.save_pretrained("model")
    command("predict model images/000.png --out out.json")
    exact = boxes()
    command("predict model images/000.png --amp --out out.json")
    assert np.sort(boxes(), axis=0) == pytest.approx(np.sort(exact, axis=0), abs=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_torchvision_networks_heads(dtype):
    network = get_model("fcos_resnet50_fpn", weights_backbone=None, num_classes=32).eval()
    for norm in (part for part in network.modules() if isinstance(part, torch.nn.BatchNorm2d)):
        for values in (norm.weight, norm.running_var):
            torch.nn.init.uniform_(values, 0.5, 1)
    image = torch.rand(1, 3, 96, 96)
    with torch.no_grad():
        exact = network.head(list(network.backbone(image).values()))
        for part, forward in fast_forwards(network, dtype).items():
            part.forward = forward
        fast = network.head(list(network.backbone(image).values()))
    for name, values in fast.items():
        assert (values - exact[name]).norm() < (1e-4 if dtype == torch.float32 else 0.05) * exact[name].norm()
        assert not torch.equal(values.bfloat16().float(), values)


def test_a_function_gets_amp_if_it_asks(command):
    assert "ran in its own precision" in command("predict finder:detect images --amp --out out.json")
    Path("finder.py").write_text("def detect(image, amp=False): return dict(boxes=[[0, 0, 9, 9]], scores=[amp / 2])")
    command("predict finder:detect images --amp --out out.json")
    assert saved()[0]["score"] == 0.5
