import copy
import math

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import Config, ConfigDict
from mmengine.logging import MessageHub
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from pi_mmdet import InputError
from pi_mmdet.plugins.heads import GroupWeights
from tests.models.batches import SIDE, batch, build, losses_and_gradients, sample, shipped

BOXES = [[2, 2, 30, 60], [34, 4, 62, 50], [20, 30, 44, 62]]


def narrow(model):
    """The same architecture, a sixteenth as wide."""
    model.backbone.update(base_channels=4, stem_channels=4, init_cfg=None, frozen_stages=-1)
    heads = model.roi_head.bbox_head
    if "neck" in model:
        model.neck.update(in_channels=[16, 32, 64, 128], out_channels=8)
        model.rpn_head.update(in_channels=8, feat_channels=8)
        model.roi_head.bbox_roi_extractor.out_channels = 8
        for head in heads if isinstance(heads, list) else [heads]:
            head.update(in_channels=8, fc_out_channels=16)
        if "mask_head" in model.roi_head:
            model.roi_head.mask_roi_extractor.out_channels = 8
            model.roi_head.mask_head.update(in_channels=8, conv_out_channels=8)
    else:
        # The shared head has one width only, so it is left out.
        model.rpn_head.update(in_channels=64, feat_channels=8)
        model.roi_head.update(shared_head=None)
        model.roi_head.bbox_roi_extractor.update(out_channels=64, roi_layer=dict(type="RoIAlign", output_size=7))
        heads.in_channels = 64
    return model


def weighted_model(name, **head_options):
    if name == "cascade":
        path, _ = Config._get_cfg_path("mmdet::_base_/models/cascade-rcnn_r50_fpn.py", "")
        model = Config.fromfile(path).model
        model.roi_head.type, model.rpn_head.type = "GroupWeightedCascadeRoIHead", "GroupWeightedRPNHead"
    else:
        model = shipped(f"_base_/models/{name}").model
    model.roi_head.update(head_options)
    return narrow(model)


def stock_model(name):
    model = weighted_model(name)
    model.roi_head.type = "CascadeRoIHead" if name == "cascade" else "StandardRoIHead"
    model.rpn_head.type = "RPNHead"
    return model


@pytest.mark.parametrize("name", ["faster_rcnn_r50_fpn", "mask_rcnn_r50_fpn", "faster_rcnn_r50_c4", "cascade"])
@pytest.mark.parametrize(
    ("weights", "groups"),
    [({"DS": 1, "LS": 1}, [0, 1, -1]), ({"DS": 5, "LS": 0}, [-1, -1, -1]), ({"DS": 5}, [])],
    ids=["weights of 1", "no person", "no box"],
)
def test_losses_and_gradients_equal_stock_where_no_weight_acts(name, weights, groups):
    data = batch(*(sample(BOXES[: len(groups)], groups, masks=True) for _ in range(2)))
    ours = losses_and_gradients(build(weighted_model(name, group_weights=weights)), data)
    stock = losses_and_gradients(build(stock_model(name)), data)
    torch.testing.assert_close(ours, stock, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", ["mask_rcnn_r50_fpn", "faster_rcnn_r50_c4"])
def test_the_weighted_losses_are_in_32_bits_under_autocast(name):
    cfg = weighted_model(name, group_weights={"DS": 5})
    cfg.rpn_head.group_weights = {"DS": 2}
    with torch.autocast("cpu", dtype=torch.bfloat16):
        losses, gradients = losses_and_gradients(build(cfg), batch(sample(BOXES, [0, 1, -1], masks=True)))
    assert {losses[key].dtype for key in ("loss_cls", "loss_bbox", "loss_rpn_cls", "loss_rpn_bbox")} == {torch.float32}
    assert all(gradient.isfinite().all() for gradient in gradients.values())


def test_every_cascade_stage_is_weighted_and_logged():
    data = batch(sample(BOXES, [0, 0, 0]))
    once, _ = losses_and_gradients(build(stock_model("cascade")), data)
    five_times, _ = losses_and_gradients(build(weighted_model("cascade", group_weights={"DS": 5})), data)
    for stage in range(3):
        name = f"s{stage}.loss_bbox"
        assert five_times[name].item() == pytest.approx(5 * once[name].item(), rel=1e-5)
        assert five_times[f"s{stage}.loss_cls"] > once[f"s{stage}.loss_cls"]
        assert logged(f"s{stage}.DS/rois") >= 3


def logged(key):
    return MessageHub.get_current_instance().get_scalar(f"train/{key}").current()


# One batch, worked by hand. Every RoI gets the logits (ln 3, 0): a person costs ln(4/3), and background ln 4.
# Every positive RoI is its own true box and predicts (0.5, 0, 2, 0): smooth L1 gives 0.125 + 1.5.
PERSON, BACKGROUND, BOX = math.log(4 / 3), math.log(4), 1.625
CELLS = [[x, y, x + 10, y + 10] for y in (0, 20, 40) for x in (0, 20, 40)]


def hand_worked(second_names=("DS", "LS", "unknown"), **options):
    """10 RoIs in two images: 1 DS, 3 LS, 1 unknown, 1 unlabelled, 4 background."""
    init_default_scope("mmdet")
    roi_layer = dict(type="RoIAlign", output_size=1)
    head = MODELS.build(
        ConfigDict(
            type="GroupWeightedRoIHead",
            bbox_roi_extractor=dict(
                type="SingleRoIExtractor", roi_layer=roi_layer, out_channels=1, featmap_strides=[1]
            ),
            bbox_head=dict(type="BBoxHead", in_channels=1, roi_feat_size=1, with_avg_pool=True, num_classes=1),
            train_cfg=dict(
                assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False),
                sampler=dict(type="RandomSampler", num=100, pos_fraction=0.5, add_gt_as_proposals=False),
                pos_weight=-1,
            ),
            **options,
        )
    )
    head.bbox_head.fc_cls.bias.data = torch.tensor([math.log(3), 0.0])
    head.bbox_head.fc_reg.bias.data = torch.tensor([0.5, 0.0, 2.0, 0.0])
    second = [second_names.index("unknown"), -1, second_names.index("LS")]
    samples = [sample(CELLS[:2], [1, 0]), sample(CELLS[:3], second, second_names)]
    # Out of order, and one LS person is proposed twice.
    proposals = [
        InstanceData(bboxes=torch.tensor([CELLS[i] for i in rows]).float())
        for rows in ([5, 1, 0, 0], [2, 6, 0, 7, 1, 8])
    ]
    losses = head.loss((torch.zeros(2, 1, SIDE, SIDE),), proposals, samples)
    return losses["loss_cls"].item(), losses["loss_bbox"].item()


@pytest.mark.parametrize(
    ("weights", "people"),
    [({}, 6), ({"DS": 5}, 10), ({"DS": 0}, 5), ({"DS": 0, "LS": 0, "unknown": 0}, 1), ({"LS": 2, "unknown": 0.5}, 8.5)],
)
def test_equation_6_by_hand(weights, people):
    assert hand_worked(group_weights=weights) == pytest.approx(
        ((people * PERSON + 4 * BACKGROUND) / 10, people * BOX / 10)
    )


@pytest.mark.parametrize(("alpha", "other"), [(5, 1), (0, 1), (1, 3)])
def test_equation_2_by_hand(alpha, other):
    expected = (
        alpha * PERSON + 3 * PERSON / 3 + other * (2 * PERSON + 4 * BACKGROUND) / 6,
        alpha * BOX + 3 * BOX / 3 + other * 2 * BOX / 6,
    )
    assert hand_worked(group_weights={"DS": alpha}, equation=2, other_weight=other) == pytest.approx(expected)


def test_images_that_number_their_groups_differently_are_weighted_by_name():
    weights = {"LS": 2, "unknown": 7}
    assert hand_worked(("unknown", "LS"), group_weights=weights) == hand_worked(group_weights=weights)


def test_the_log_shows_each_groups_rois_and_weighted_loss():
    hand_worked(group_weights={"DS": 5})
    assert [logged(f"{group}/rois") for group in ("DS", "LS", "unknown")] == [1, 3, 1]
    assert logged("DS/loss") == pytest.approx(5 * (PERSON + BOX) / 10)
    assert logged("LS/loss") == pytest.approx(3 * (PERSON + BOX) / 10)


def test_a_group_with_loss_in_its_name_adds_nothing_to_the_total():
    data = batch(sample(BOXES, [0, 1, 0], ("glossy", "matt")))
    ours, _ = losses_and_gradients(build(weighted_model("faster_rcnn_r50_fpn")), data)
    stock, _ = losses_and_gradients(build(stock_model("faster_rcnn_r50_fpn")), data)
    assert ours["loss"].item() == pytest.approx(stock["loss"].item())


@pytest.mark.parametrize("allowed_border", [-1, 0])
def test_the_rpn_weighs_each_positive_anchor_by_its_own_person(allowed_border):
    cfg = weighted_model("faster_rcnn_r50_fpn")
    cfg.train_cfg.rpn.allowed_border = allowed_border
    cfg.rpn_head.group_weights = {"DS": 5, "LS": 0}
    rpn = build(cfg).rpn_head
    person = sample([[2, 2, 30, 40], [34, 20, 62, 60]], [0, 1])
    sizes = [(side, side) for side in (16, 8, 4, 2, 1)]
    anchors = torch.cat(rpn.prior_generator.grid_priors(sizes, device="cpu"))
    scores = [torch.zeros(1, 3, *size, requires_grad=True) for size in sizes]
    boxes = [torch.zeros(1, 12, *size) for size in sizes]
    metas = [{**person.metainfo, "pad_shape": (SIDE, SIDE)}]
    sum(rpn.loss_by_feat(scores, boxes, [person.gt_instances], metas)["loss_rpn_cls"]).backward()
    # At a logit of 0, an anchor's gradient is its weight times -1/2 if it is positive, and +1/2 if not.
    (sampled,) = rpn._raw_positive_infos["sampling_results"]
    pull = 2 * sampled.avg_factor * torch.cat([level.grad.permute(0, 2, 3, 1).flatten() for level in scores])
    assert set(sampled.pos_assigned_gt_inds.tolist()) == {0, 1}
    assert pull[pull < 0].tolist() == pytest.approx([-5] * sampled.pos_assigned_gt_inds.tolist().count(0))
    assert (anchors[pull < 0, ::2].mean(1) < 32).all()
    assert pull[pull > 0].tolist() == pytest.approx([1] * len(sampled.neg_inds))


def test_the_rpn_keeps_its_normaliser():
    cfg = weighted_model("faster_rcnn_r50_fpn")
    data = batch(sample(BOXES, [0, 0, 0]))
    once, _ = losses_and_gradients(build(cfg), data)
    cfg.rpn_head.group_weights = {"DS": 5}
    five_times, _ = losses_and_gradients(build(cfg), data)
    assert five_times["loss_rpn_bbox"].item() == pytest.approx(5 * once["loss_rpn_bbox"].item())
    assert five_times["loss_bbox"] == once["loss_bbox"]


@pytest.mark.parametrize("masks", [True, False])
def test_the_mask_branch_learns_only_from_masks(masks):
    losses, gradients = losses_and_gradients(
        build(weighted_model("mask_rcnn_r50_fpn")), batch(sample(BOXES, [0, 1, 2], masks=masks))
    )
    assert all(gradient is not None for gradient in gradients.values()), "several ranks would wait for ever"
    assert bool(gradients["roi_head.mask_head.conv_logits.bias"].any()) == masks
    assert bool(losses["loss_mask"] > 0) == masks
    assert gradients["roi_head.bbox_head.fc_reg.bias"].any()


@pytest.mark.parametrize(
    "loss", [dict(type="FocalLoss"), dict(type="CrossEntropyLoss", class_weight=[2.0] * 9 + [0.5])]
)
def test_other_losses_equal_stock_at_weight_1(loss):
    results = []
    for cfg in (weighted_model("faster_rcnn_r50_fpn"), stock_model("faster_rcnn_r50_fpn")):
        head = cfg.roi_head.bbox_head
        head.loss_cls, head.loss_bbox, head.reg_decoded_bbox = copy.deepcopy(loss), dict(type="GIoULoss"), True
        results.append(losses_and_gradients(build(cfg), batch(sample(BOXES, [0, 1, 2]))))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("person", "message"),
    [
        (sample(BOXES, None), "carry no groups"),
        (sample(BOXES, [0, 0, 0], ("LS",)), "nobody in the training data is in that group"),
        (sample(BOXES, [-1, -1, -1], ()), "no training box has a group"),
    ],
)
def test_weights_that_would_not_act_are_refused_under_any_runner(person, message):
    with pytest.raises(InputError, match=message):
        losses_and_gradients(build(weighted_model("faster_rcnn_r50_fpn", group_weights={"DS": 5})), batch(person))


@pytest.mark.parametrize(
    "arguments",
    [
        ({"DS": -1},),
        ({"DS": math.nan},),
        ({"DS": "five"},),
        ([1, 5],),
        ({}, 3),
        ({}, 6, 2.0),
        ({"unknown": 0}, 2),
    ],
)
def test_meaningless_weights_are_refused(arguments):
    with pytest.raises(InputError):
        GroupWeights(*arguments)


@pytest.mark.parametrize("seed", range(20))
def test_equation_2_gives_each_present_term_its_alpha_in_all(seed):
    groups = torch.randint(-1, 3, (seed + 1,), generator=torch.Generator().manual_seed(seed))
    shares = GroupWeights({"DS": 5, "LS": 2}, 2).factors(groups, ("DS", "LS", "unknown")) / len(groups)
    for members, alpha in ((groups == 0, 5), (groups == 1, 2), ((groups == 2) | (groups == -1), 1)):
        assert shares[members].sum().item() == pytest.approx(alpha * members.any().item(), rel=1e-5)
