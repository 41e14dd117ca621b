"""`--amp` runs hidden layers in 16 bits, and never rounds a box or a score to them."""

import json

import pytest
import torch
from torch.utils._pytree import tree_leaves

from pi_mmdet.cli import main
from pi_mmdet.plugins.running.speed.convolutions import use_channels_last
from pi_mmdet.plugins.running.speed.inference import fast_layers
from pi_mmdet.predict.models import precision
from tests.models.batches import build
from tests.models.families import FAMILIES, tiny
from tests.models.test_speed import crowd


def predictions(model, data):
    """The raw outputs. A RoI head gets fixed boxes, since rounding reorders the proposals of random weights."""
    if not hasattr(model, "roi_head"):
        return model(**data, mode="tensor")
    levels, rois = model.extract_feat(data["inputs"]), torch.tensor([[0, 3.0, 5, 40, 60], [0, 20, 9, 50, 33]])
    stage = [0] if hasattr(model.roi_head, "num_stages") else []
    found = model.roi_head._bbox_forward(*stage, levels, rois)
    return model.rpn_head(levels), found["cls_score"], found["bbox_pred"]


def large_image(model):
    """Large enough that GroupNorm has several pixels at the coarsest level."""
    data = model.data_preprocessor(crowd(1), False)
    return data | {"inputs": data["inputs"].repeat(1, 1, 4, 4)}


def flat(outputs):
    return [each for each in tree_leaves(outputs) if isinstance(each, torch.Tensor) and each.is_floating_point()]


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, torch.bfloat16) for name in FAMILIES), (FAMILIES[0], torch.float16)]
)
def test_each_familys_outputs_are_close_and_keep_32_bits(name, dtype):
    cfg = tiny(name).model
    if "bbox_head" in cfg:
        cfg.bbox_head.num_classes = 32  # As wide as a hidden layer.
    model = build(cfg).eval()
    if name == "dino_r50":
        # With equal scores, it picks the same queries at any precision.
        torch.nn.init.zeros_(model.bbox_head.cls_branches[-1].weight)
    data, formats = large_image(model), []
    *_, last = (part for part in model.backbone.modules() if isinstance(part, torch.nn.Conv2d))
    last.register_forward_hook(lambda part, inputs, output: formats.append(output.dtype))
    with torch.no_grad():
        use_channels_last(model)
        exact = flat(predictions(model, data))
        with fast_layers(model, dtype):
            fast = flat(predictions(model, data))
        again = flat(predictions(model, data))
    assert formats == [torch.float32, dtype, torch.float32]
    torch.testing.assert_close(again, exact)
    for ours, stock in zip(fast, exact, strict=True):
        # Some 150 roundings, each of up to 1 in 256, add up like a random walk.
        assert ours.dtype == torch.float32 and (ours - stock).norm() <= 0.05 * stock.norm() + 0.01
        assert not torch.equal(ours.to(dtype).float(), ours) or torch.equal(ours, stock)


@pytest.mark.parametrize(("has_bfloat16", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_the_audit_of_a_test_records_its_precision(
    has_bfloat16, expected, config, checkpoint, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has_bfloat16)
    (tmp_path / "about.yaml").write_text("model: Night model 7")
    flags = ["--amp", "--device", "cpu", "--about", tmp_path / "about.yaml", "--work-dir", tmp_path]
    assert main(list(map(str, ["test", config, checkpoint, *flags]))) == 0
    assert ("--amp gains nothing" in capsys.readouterr().out) != has_bfloat16
    audit, found = (json.loads((tmp_path / "audit" / name).read_text()) for name in ("audit.json", "detections.json"))
    assert list(audit["precisions"].values()) == [found["precision"]] == [expected]
    assert list(audit["about"].values()) == ["Night model 7"]


@pytest.mark.parametrize("name", ["atss_r50_fpn", "gfl_r50_fpn", "yolox_tiny", "deformable_detr_r50", "dino_r50"])
def test_channels_last_leaves_the_outputs_and_their_gradients(name):
    model = build(tiny(name).model).double().eval()
    data = large_image(model)

    def outputs_and_gradients():
        outputs = flat(model(data["inputs"].double(), data["data_samples"], mode="tensor"))
        weights = [each for each in model.neck.parameters() if each.requires_grad]
        return outputs, torch.autograd.grad(sum(each.square().mean() for each in outputs), weights)

    stock = outputs_and_gradients()
    assert use_channels_last(model)
    torch.testing.assert_close(outputs_and_gradients(), stock, rtol=1e-5, atol=1e-6)
