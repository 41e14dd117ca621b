import copy
import math

import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.logging import MessageHub
from torch.utils._python_dispatch import TorchDispatchMode

from pi_mmdet.plugins.compat.mmcv_ops import has_compiled_ops
from tests.models.batches import SIDE, batch, build, losses_and_gradients, sample
from tests.models.families import (
    FAMILIES,
    SHARING_NORMALISERS,
    STOCK_HEADS,
    save_this_ranks_results,
    tiny,
    weighted_gradient,
)
from tests.models.processes import in_forked_ranks
from tests.models.shrinking import BOXES, start_epoch
from tests.models.test_weighted_heads import logged

every_head = pytest.mark.parametrize("family", ["retinanet_r50_fpn", "fcos_r50_fpn", "rtmdet_tiny", "detr_r50"])


@pytest.fixture(autouse=True)
def after_toods_first_epochs():
    start_epoch(5)


def model(family, **head_options):
    cfg = tiny(family).model
    (cfg.get("roi_head") or cfg.bbox_head).update(head_options)
    return build(cfg)


@pytest.mark.skipif(has_compiled_ops(), reason="mmcv's compiled focal loss runs only on a GPU")
@pytest.mark.parametrize("family", ["retinanet_r50_fpn", "fcos_r50_fpn"])
def test_the_focal_op_that_a_gpu_would_call_is_weighted_alike(family, monkeypatch):
    data = batch(sample(BOXES, [0, 1, -1], labels=[4, 2, 8]), sample([], []))
    expected = losses_and_gradients(model(family, group_weights=dict(DS=5)), data)
    on_gpu = model(family, group_weights=dict(DS=5))
    monkeypatch.delattr("mmdet.models.losses.focal_loss.py_sigmoid_focal_loss")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    torch.testing.assert_close(losses_and_gradients(on_gpu, data), expected, rtol=1e-3, atol=1e-4)


# One batch, worked by hand: two images on a 4 x 4 grid, with three people of 16 x 16 pixels who have one positive each.
# Every logit is 0. For each loss: what a positive adds, what all the background adds, and the stock normaliser.
LN2, IOU = math.log(2), (12 / 16) ** 2
FOCAL = (0.25 * 0.5**2 * LN2, 29 * 0.75 * 0.5**2 * LN2, 3)
BY_HAND = {
    # Each of the four deltas is 0.5 off.
    "retinanet_r50_fpn": {"loss_cls": FOCAL, "loss_bbox": (4 * 0.5, 0, 3)},
    # The others predict a box of 12 x 12 pixels at the person's centre.
    "fcos_r50_fpn": {"loss_cls": FOCAL, "loss_bbox": (-math.log(IOU), 0, 3), "loss_centerness": (LN2, 0, 3)},
    "rtmdet_tiny": {
        "loss_cls": ((IOU - 0.5) ** 2 * LN2, 29 * 0.5**2 * LN2, 3 * IOU),
        "loss_bbox": (2 * (1 - IOU) * IOU, 0, 3 * IOU),
    },
    "detr_r50": {
        "loss_cls": (LN2, 29 * 0.1 * LN2, 3 + 29 * 0.1),
        "loss_bbox": (5 * 2 * 4 / SIDE, 0, 3),
        "loss_iou": (2 * (1 - IOU), 0, 3),
    },
}
#: Each person's image, row and column. The DS person is the second box of the second image.
CELLS = {"first LS": (0, 2, 1), "second LS": (1, 3, 3), "DS": (1, 1, 2)}


def hand_worked(family, weights):
    """The losses, and the size of the gradient that each of the (2, 4, 4) cells gets."""
    cfg = tiny(family).model
    cfg.bbox_head.update(num_classes=1, group_weights=weights)
    if family == "retinanet_r50_fpn":
        cfg.bbox_head.anchor_generator.update(octave_base_scale=1, scales_per_octave=1, ratios=[1], strides=[16])
    elif family == "fcos_r50_fpn":
        cfg.bbox_head.update(strides=[16], regress_ranges=[(-1, SIDE)])
    elif family == "rtmdet_tiny":
        cfg.bbox_head.anchor_generator.strides = [16]
    offset = 0 if family == "fcos_r50_fpn" else -8
    boxes = [[16 * cell + offset for cell in (x, y, x + 1, y + 1)] for _, y, x in CELLS.values()]
    images = [sample(boxes[:1], [1]), sample(boxes[1:], [1, 0])]
    metas = [{**image.metainfo, "pad_shape": (SIDE, SIDE)} for image in images]

    outputs = torch.zeros(2, 4, 4, 6)
    if family == "detr_r50":
        outputs[..., 2], outputs[..., 3], outputs[..., 4:] = (
            torch.arange(4) / 4,
            torch.arange(4)[:, None] / 4,
            12 / SIDE,
        )
        parts = outputs.requires_grad_().view(1, 2, 16, 6).split([2, 4], 3)
    else:
        outputs[..., 1:5] = 0.5 if family == "retinanet_r50_fpn" else 6
        parts = [[part] for part in outputs.requires_grad_().permute(0, 3, 1, 2).split([1, 4, 1], 1)]
        parts = parts if family == "fcos_r50_fpn" else parts[:2]
    losses = build(cfg).bbox_head.loss_by_feat(*parts, [image.gt_instances for image in images], metas)
    losses = {name: sum(value) if isinstance(value, list) else value for name, value in losses.items()}
    sum(losses.values()).backward()
    return {name: value.item() for name, value in losses.items()}, outputs.grad.abs().sum(3)


@every_head
@pytest.mark.parametrize(("weights", "people"), [({}, 3), ({"DS": 5}, 7), ({"DS": 0, "LS": 0}, 0), ({"LS": 2}, 5)])
def test_equation_6_by_hand(family, weights, people):
    expected = {name: (people * own + rest) / count for name, (own, rest, count) in BY_HAND[family].items()}
    assert hand_worked(family, weights)[0] == pytest.approx(expected, rel=1e-5)


@every_head
def test_only_the_weighted_persons_own_positive_pulls_harder(family):
    expected = hand_worked(family, {})[1]
    assert expected.all()
    expected[CELLS["DS"]] *= 5
    torch.testing.assert_close(hand_worked(family, {"DS": 5})[1], expected)
    one_person = sum(own / count for own, _, count in BY_HAND[family].values())
    assert [logged(f"{group}/rois") for group in ("DS", "LS", "unknown")] == [1, 2, 0]
    assert [logged("DS/loss"), logged("LS/loss")] == pytest.approx([5 * one_person, 2 * one_person], rel=1e-5)


@every_head
def test_automatic_weights_are_applied_and_follow_the_unweighted_loss(family):
    hub = MessageHub.get_instance(f"dense_{family}")
    hub.update_info("group_losses", {"DS": [900.0, 100.0], "LS": [900.0, 900.0]})
    assert hand_worked(family, dict(type="auto", window=2))[0] == hand_worked(family, {"DS": 5})[0]
    person = sum(own for own, _, _ in BY_HAND[family].values())
    assert hub.get_info("group_losses") == {
        "DS": pytest.approx([450 + person, 51]),
        "LS": pytest.approx([450 + 2 * person, 452]),
    }


@pytest.mark.parametrize("family", STOCK_HEADS)
def test_the_weighted_losses_are_in_32_bits_under_autocast(family):
    weighted = model(family, group_weights={"DS": 5})
    data = batch(*[sample(BOXES, [0, 1, -1])] * 2)
    # In bfloat16 on a CPU, PyTorch's strided convolution of a 1 x 1 map reads memory that it never wrote.
    data["inputs"] = [image.repeat(1, 2, 2) for image in data["inputs"]]
    with torch.autocast("cpu", dtype=torch.bfloat16):
        losses, gradients = losses_and_gradients(weighted, data)
    assert {value.dtype for value in losses.values()} == {torch.float32}
    assert all(gradient.isfinite().all() for gradient in gradients.values())


class Reads(TorchDispatchMode):
    """Counts the operations for which the host would wait for a GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.partition(".")[0]
        masked = name.startswith("index") and isinstance(args[1], list)
        masked = masked and any(each is not None and each.dtype == torch.bool for each in args[1])
        self.count += masked or name in ("_local_scalar_dense", "nonzero", "_unique2", "bincount", "masked_select")
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("family", FAMILIES)
def test_fixed_and_automatic_weights_cost_one_read_from_the_device(family, monkeypatch):
    def reads(**head_options):
        detector, counter, to_list = model(family, **head_options), Reads(), torch.Tensor.tolist
        data = detector.data_preprocessor(batch(sample(BOXES, [0, 1, -1]), sample(BOXES[:1], [1])), True)
        with monkeypatch.context() as patch, counter:
            patch.setattr(torch.Tensor, "tolist", lambda x: setattr(counter, "count", counter.count + 1) or to_list(x))
            detector(**copy.deepcopy(data), mode="loss")
        return counter.count

    assert 0 < reads(group_weights="auto") == reads(group_weights={"DS": 5})
    if family in STOCK_HEADS:
        assert reads(group_weights="auto") <= reads(type=STOCK_HEADS[family]) + 1


def test_the_rpn_and_the_roi_head_each_set_their_own_weights():
    hub, cfg = MessageHub.get_instance("two_heads"), tiny("cascade_rcnn_r50_fpn").model
    cfg.rpn_head.group_weights = cfg.roi_head.group_weights = ConfigDict(type="auto")
    losses_and_gradients(build(cfg), batch(sample(BOXES[:2], [0, 1])))
    rpn, stages = hub.get_info("rpn.group_losses"), hub.get_info("group_losses")
    assert rpn["DS"][1] == stages["DS"][1] == 1 and 0 < rpn["DS"][0] != stages["DS"][0]
    assert logged("rpn.DS/weight") >= 1


@pytest.mark.slow
def test_two_ranks_have_equal_automatic_weights_and_the_gradient_of_one_rank(tmp_path):
    assert in_forked_ranks(2, save_this_ranks_results, tmp_path) == [0, 0]
    (first, gradients), (second, _) = (torch.load(tmp_path / f"{rank}.pth") for rank in (0, 1))
    assert first == second and list(first) == list(FAMILIES)
    for result in first.values():
        assert 0 < result["moved"] < math.inf and max(result["weights"]) > 1
        assert result["sums"]["DS"][1] > result["sums"]["LS"][1] > 0
    alone = {family: weighted_gradient(family, slice(None)) for family in SHARING_NORMALISERS}
    errors = {family: ((gradients[family] - one).norm() / one.norm()).item() for family, one in alone.items()}
    assert errors == pytest.approx(dict.fromkeys(alone, 0), abs=1e-4)
