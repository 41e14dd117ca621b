"""Each head that takes weights, as `stock_model` brings it, against the stock head."""

import copy
import pickle
from functools import cache

import pytest
import torch

from pi_mmdet import InputError
from pi_mmdet.plugins.heads.catalogue import WEIGHTED, class_of
from pi_mmdet.plugins.heads.placement import main_head
from pi_mmdet.plugins.running import load_config
from tests.models.batches import batch, build, losses_and_gradients, sample
from tests.models.shrinking import (
    BOXES,
    assert_weights_reach_their_people,
    has_masks,
    shrunk,
    start_epoch,
    three_images,
    with_head,
    with_stock_head,
)
from tests.models.test_weighted_heads import logged

CONFIGS = {
    "Faster R-CNN": "faster_rcnn/faster-rcnn_r50_fpn_1x_coco",
    "Cascade R-CNN": "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco",
    "Double-Head R-CNN": "double_heads/dh-faster-rcnn_r50_fpn_1x_coco",
    "Dynamic R-CNN": "dynamic_rcnn/dynamic-rcnn_r50_fpn_1x_coco",
    "Mask Scoring R-CNN": "ms_rcnn/ms-rcnn_r50_fpn_1x_coco",
    "PointRend": "point_rend/point-rend_r50-caffe_fpn_ms-1x_coco",
    "TridentNet": "tridentnet/tridentnet_r50-caffe_1x_coco",
    "RetinaNet": "retinanet/retinanet_r50_fpn_1x_coco",
    "RetinaNet with SepBN": "nas_fpn/retinanet_r50_fpn_crop640-50e_coco",
    "FCOS": "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco",
    "NAS-FCOS": "nas_fcos/nas-fcos_r50-caffe_fpn_nashead-gn-head_4xb4-1x_coco",
    "ATSS": "atss/atss_r50_fpn_1x_coco",
    "GFL": "gfl/gfl_r50_fpn_1x_coco",
    "TOOD": "tood/tood_r50_fpn_1x_coco",
    "VFNet": "vfnet/vfnet_r50_fpn_1x_coco",
    "RTMDet": "rtmdet/rtmdet_tiny_8xb32-300e_coco",
    "YOLOX": "yolox/yolox_tiny_8xb8-300e_coco",
    "DETR": "detr/detr_r50_8xb2-150e_coco",
    "Conditional DETR": "conditional_detr/conditional-detr_r50_8xb2-50e_coco",
    "DAB-DETR": "dab_detr/dab-detr_r50_8xb2-50e_coco",
    "Deformable DETR": "deformable_detr/deformable-detr_r50_16xb2-50e_coco",
    "DINO": "dino/dino-4scale_r50_8xb2-12e_coco",
}
#: Its encoder's targets have no classes, so they cannot show whose a row is.
TWO_STAGE = "deformable_detr/deformable-detr-refine-twostage_r50_16xb2-50e_coco"
DENSE = list(CONFIGS)[7:]


@cache
def _model(name):
    options = {"stock_model": f"mmdet::{CONFIGS.get(name, name)}.py"}
    return shrunk(load_config("_base_/bdd100k_training", options).model)


def model(name, **head_options):
    return with_head(_model(name), **head_options)


@pytest.fixture(autouse=True)
def after_toods_first_epochs():
    start_epoch(5)


def test_these_are_all_the_weighted_heads_but_the_rpns():
    tested = {class_of(_model(name)[main_head(_model(name))]) for name in CONFIGS}
    assert {head.__name__ for head in set(WEIGHTED.values()) - tested} == {"GroupWeightedRPNHead"}
    assert all(pickle.loads(pickle.dumps(head)) is head for head in tested)


@pytest.mark.parametrize("name", [*CONFIGS, TWO_STAGE])
def test_losses_and_gradients_equal_stock_where_no_weight_acts(name):
    stock_cfg = with_stock_head(model(name))
    masks = has_masks(stock_cfg)
    cases = [
        ({"DS": 1, "LS": 1}, three_images(masks=masks)),
        ({"DS": 5, "LS": 0}, batch(*[sample(BOXES, [-1] * 3, masks=masks)] * 2)),
    ]
    # These two stock models cannot take a batch without boxes.
    if name not in ("PointRend", "TridentNet"):
        cases += [({"DS": 5}, batch(*[sample([], [], masks=masks)] * 2))]
    stock, ours = build(stock_cfg).train(), build(model(name)).train()
    head = getattr(ours, main_head(stock_cfg))
    for head.group_weights.by_name, data in cases:
        torch.testing.assert_close(*(losses_and_gradients(each, data) for each in (ours, stock)), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_weight_scales_its_own_peoples_rows_and_no_other(name):
    assert_weights_reach_their_people(model(name))


def test_tood_is_weighted_in_its_first_epochs_too():
    start_epoch(0)
    assert_weights_reach_their_people(model("TOOD"))


def test_yoloxs_last_epochs_add_a_loss_that_is_weighted_too(monkeypatch):
    monkeypatch.setattr("mmdet.models.YOLOXHead.use_l1", property(lambda _: True, lambda *_: None), raising=False)
    assert "loss_l1" in losses_and_gradients(build(model("YOLOX")), three_images())[0]
    assert_weights_reach_their_people(model("YOLOX"))


@pytest.mark.parametrize("name", [*DENSE, TWO_STAGE])
def test_the_loss_is_linear_in_a_weight_and_the_log_shows_each_groups_part(name):
    detector = build(model(name)).train()
    data = detector.data_preprocessor(three_images(), True)

    @torch.no_grad()
    def total(**weights):
        detector.bbox_head.group_weights.by_name = weights
        torch.manual_seed(0)
        return detector.parse_losses(detector(**copy.deepcopy(data), mode="loss"))[0].double().item()

    rest = total(DS=0, LS=0)
    darker, lighter = total(DS=1, LS=0) - rest, total(DS=0, LS=1) - rest
    assert min(darker, lighter) > 0
    assert total(DS=5, LS=2) - rest == pytest.approx(5 * darker + 2 * lighter, rel=1e-3)
    assert [logged("DS/loss"), logged("LS/loss")] == pytest.approx([5 * darker, 2 * lighter], rel=1e-3)


def test_a_denoising_query_counts_for_the_person_whose_box_it_copies():
    losses = losses_and_gradients(build(model("DINO", group_weights={"DS": 0})), batch(sample(BOXES, [0, 0, 0])))[0]
    assert losses["dn_loss_bbox"] == losses["d0.dn_loss_iou"] == losses["enc_loss_bbox"] == 0 < losses["dn_loss_cls"]
    # Three people: matched in two decoder layers and the encoder, and copied twice for each decoder layer.
    assert logged("DS/rois") == 3 * (3 + 2 * 2)


@pytest.mark.parametrize(
    ("step", "assigner"), [(0, "initial"), (99, "initial"), (100, "alignment"), (299, "alignment")]
)
def test_tood_changes_its_assigner_after_a_third_of_the_steps(step, assigner):
    start_epoch(0).update_info_dict({"max_epochs": 1, "max_iters": 300, "iter": step})
    detector = build(model("TOOD"))
    setattr(detector.bbox_head, "alignment_assigner" if assigner == "initial" else "assigner", None)
    assert losses_and_gradients(detector, three_images())[0]["loss_bbox"] > 0


@pytest.mark.parametrize("name", ["Mask Scoring R-CNN", "PointRend"])
def test_without_masks_every_part_of_a_mask_branch_still_gets_a_gradient(name):
    gradients = losses_and_gradients(build(model(name)), three_images())[1]
    assert all(gradient is not None for gradient in gradients.values()), "several ranks would wait for ever"


@pytest.mark.parametrize("name", ["RetinaNet", "Faster R-CNN"])
def test_a_loss_that_gives_no_terms_never_trains_unweighted(name):
    detector = build(model(name, group_weights={"DS": 5}))
    head = detector.roi_head.bbox_head if name == "Faster R-CNN" else detector.bbox_head
    head.loss_cls.forward = lambda scores, *args, **kwargs: scores.square().sum()
    with pytest.raises(InputError, match="Loss gives one number"):
        losses_and_gradients(detector, three_images())
