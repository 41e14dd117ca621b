"""What makes our runs faster must leave their results as MMDetection's."""

import copy
from pathlib import Path

import pytest
import torch
import torchvision
from mmcv.ops import RoIAlign
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.logging import MessageHub
from mmengine.optim import OptimWrapper
from torch import nn
from torch.overrides import TorchFunctionMode

from pi_mmdet import InputError
from pi_mmdet.plugins import running
from pi_mmdet.plugins.heads.assigner import LoopFreeMaxIoUAssigner
from pi_mmdet.plugins.running import runner as our_runner
from pi_mmdet.plugins.running.accumulation import accumulating
from pi_mmdet.plugins.running.speed import convolutions, loaders
from pi_mmdet.plugins.running.speed.inference import fast_layers
from pi_mmdet.plugins.running.speed.roi_align import pool_channels_last
from tests.models.batches import SIDE, batch, build, sample, shipped
from tools.benchmarks import device_reads

FAMILIES = [
    *("mask_rcnn_r50_fpn_bdd", "faster_rcnn_r50_c4_bdd", "cascade_rcnn_r50_fpn_bdd"),
    *("retinanet_r50_fpn_bdd", "fcos_r50_fpn_bdd", "rtmdet_tiny_bdd", "detr_r50_bdd"),
]


def crowd(images, boxes=3):
    random = torch.Generator().manual_seed(0)
    corners = (torch.rand(images, boxes, 2, 2, generator=random) * 0.4 + 0.1).cumsum(2) * SIDE
    return batch(*(sample(each.flatten(1).tolist(), [box % 3 for box in range(boxes)]) for each in corners))


def stock_heads(model_cfg):
    stock = copy.deepcopy(model_cfg)
    stock.roi_head.type, stock.rpn_head.type = "StandardRoIHead", "RPNHead"
    return stock


@pytest.mark.parametrize("assign_all", [True, False])
@pytest.mark.parametrize("low_quality", [True, False])
@pytest.mark.parametrize(("negative", "least"), [(0.3, 0.3), ((0.1, 0.4), 0.0), (0, 0.5)])
def test_the_assigner_gives_stock_assignments(assign_all, low_quality, negative, least):
    options = dict(pos_iou_thr=0.7, neg_iou_thr=negative, min_pos_iou=least)
    options.update(gt_max_assign_all=assign_all, match_low_quality=low_quality)
    torch.manual_seed(0)
    for boxes, priors in [(0, 5), (4, 0), (1, 1), *torch.randint(1, 30, (60, 2)).tolist()]:
        # Tenths make many ties, and some boxes that touch no prior. Ignored priors are -1.
        overlaps = (torch.rand(boxes, priors) * torch.rand(boxes, 1)).round(decimals=1)
        overlaps[:, torch.rand(priors) < 0.1] = -1
        labels = torch.randint(9, (boxes,))
        kinds = (MaxIoUAssigner, LoopFreeMaxIoUAssigner)
        stock, ours = (kind(**options).assign_wrt_overlaps(overlaps, labels) for kind in kinds)
        for field in ("num_gts", "gt_inds", "max_overlaps", "labels"):
            torch.testing.assert_close(getattr(ours, field), getattr(stock, field), rtol=0, atol=0)


def test_a_step_reads_from_the_device_at_least_40_percent_less_with_the_same_assignments():
    assert device_reads.main("faster_rcnn_small") == 0


def test_a_stock_model_keeps_its_own_assigners_and_precision():
    model = build(stock_heads(shipped("faster_rcnn_small").model))
    assert type(model.rpn_head.assigner) is type(model.roi_head.bbox_assigner) is MaxIoUAssigner
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


class ExpAsOnCuda(TorchFunctionMode):
    """CUDA's autocast computes `exp` in 32 bits, and the CPU's does not."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return (
            function(args[0].float()) if function in (torch.exp, torch.Tensor.exp) else function(*args, **kwargs or {})
        )


def proposals(kind, features, dtype, **settings):
    cfg = shipped("faster_rcnn_r50_c4_bdd").model
    head = MODELS.build(ConfigDict(cfg.rpn_head, type=kind, in_channels=1, feat_channels=1, _scope_="mmdet"))
    nn.init.zeros_(head.rpn_reg.weight), nn.init.zeros_(head.rpn_reg.bias)
    meta = [{"img_shape": [16 * side for side in features.shape[2:]]}]
    with torch.no_grad(), torch.autocast("cpu", dtype, enabled=dtype != torch.float32), ExpAsOnCuda():
        found = head.predict_by_feat(*head([features]), batch_img_metas=meta, cfg=cfg.train_cfg.rpn_proposal | settings)
    return found[0].bboxes


def test_the_12000_proposals_of_c4_pass_nms_under_mixed_precision():
    features = torch.rand(1, 1, 25, 33)
    with pytest.raises(RuntimeError, match="dtypes match"):
        proposals("RPNHead", features, torch.float16)
    assert proposals("GroupWeightedRPNHead", features, torch.float16).isfinite().all()


def test_anchors_far_from_the_origin_are_exact_in_bfloat16():
    def corners(kind, dtype):
        return proposals(kind, torch.rand(1, 1, 1, 84), dtype, nms=dict(type="nms", iou_threshold=1.0)).sort(0).values

    exact = corners("RPNHead", torch.float32)
    assert torch.equal(corners("GroupWeightedRPNHead", torch.bfloat16), exact)
    assert (corners("RPNHead", torch.bfloat16) - exact).abs().max() > 2


@pytest.mark.parametrize("name", FAMILIES)
def test_folding_and_channels_last_leave_each_familys_outputs(name):
    model = build(shipped(name).model).double().eval()
    norms = [part for part in model.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            nn.init.uniform_(values, 0.3, 1.0)
    data = model.data_preprocessor(crowd(1), False)
    data["inputs"] = data["inputs"].double()
    formats = []
    model.backbone.register_forward_hook(lambda part, inputs, levels: formats.append(levels[0].is_contiguous()))
    with torch.no_grad():
        stock, weights = model(**data, mode="tensor"), copy.deepcopy(model.state_dict())
        assert convolutions.use_channels_last(model)
        with fast_layers(model):
            torch.testing.assert_close(model(**data, mode="tensor"), stock, rtol=1e-5, atol=1e-5)
            torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0, check_stride=True)
            assert sum("forward" in vars(norm) for norm in norms) >= 0.8 * len(norms)
    assert formats == [True, False] and not any("forward" in vars(norm) for norm in norms)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_folded_1_by_1_convolution_in_32_bits_and_after_an_error(layout):
    layers = nn.Sequential(nn.Conv2d(8, 4, 1, stride=2, groups=2), nn.BatchNorm2d(4))
    features = torch.randn(2, 8, 9, 9).contiguous(memory_format=layout)
    layers(features)
    with pytest.raises(KeyError), fast_layers(layers.eval()):
        folded = layers(features)
        raise KeyError
    torch.testing.assert_close(folded, layers(features))
    assert "forward" not in vars(layers[0])


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align_on_channels_last_features_gives_torchvisions_values(aligned, sampling_ratio):
    torch.manual_seed(0)
    features = torch.randn(2, 6, 20, 31).contiguous(memory_format=torch.channels_last)
    # Some RoIs reach outside the image, some are smaller than a pixel, and one has no area.
    starts, sizes = torch.rand(300, 2) * 130 - 20, torch.rand(300, 2) ** 3 * 120
    sizes[0] = 0
    rois = torch.cat([torch.randint(2, (300, 1)), starts, starts + sizes], 1)
    layer = RoIAlign((7, 5), 0.25, sampling_ratio, aligned=aligned)
    expected = torchvision.ops.roi_align(features, rois, (7, 5), 0.25, sampling_ratio, aligned)
    pooled = pool_channels_last(layer, features, rois)
    assert not pooled.is_contiguous()
    torch.testing.assert_close(pooled, expected, rtol=1e-4, atol=1e-4)
    assert pool_channels_last(layer, features, rois[:0]).shape == (0, 6, 7, 5)


def test_a_part_that_is_not_tested_keeps_the_usual_memory_format():
    cfg = shipped("faster_rcnn_small").model
    cfg.neck.type = "PAFPN"
    assert not convolutions.use_channels_last(build(cfg))


def test_validating_between_steps_changes_no_weight_and_no_checkpoint(config, tmp_path):
    saved = []
    for fold in (True, False):
        options = {"env_cfg.fold_batch_norm": fold, "train_cfg.val_interval": 1}
        cfg = running.load_config(config, options, tmp_path / str(fold))
        cfg.val_evaluator = dict(type="PersonDetections")
        running.train(cfg)
        saved.append(torch.load(tmp_path / str(fold) / "iter_2.pth")["state_dict"])
    torch.testing.assert_close(*saved, rtol=0, atol=0)
    assert all(weights.is_contiguous() for weights in saved[0].values())


def test_cudnn_searches_only_while_sizes_repeat(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False, raising=False)
    model, states = build(shipped("faster_rcnn_small_synthetic").model), []
    assert convolutions.search_kernels_while_sizes_repeat(model)
    for width in (64, 64, 64, 64, 64, 96, 128, 160, 192, 64):
        model.backbone(torch.zeros(1, 3, 64, width))
        states.append(torch.backends.cudnn.benchmark)
    assert states == [True] * 8 + [False] * 2
    model.roi_head.shared_head = nn.Conv2d(1, 1, 1)
    assert not convolutions.search_kernels_while_sizes_repeat(model)


@pytest.mark.parametrize(("cores", "asked", "workers"), [(32, 2, 8), (6, 2, 5), (1, 2, 2), (32, 0, 0), (32, 4, 4)])
def test_on_a_gpu_loaders_pin_memory_and_use_the_cores(config, tmp_path, monkeypatch, cores, asked, workers):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False, raising=False)
    monkeypatch.setattr(our_runner, "get_device", lambda: "cuda")
    monkeypatch.setattr(loaders, "_cores_per_rank", lambda: cores)
    runner = running.CheckedRunner.from_cfg(
        running.load_config(config, {"test_dataloader.num_workers": asked}, tmp_path)
    )
    assert (runner.test_dataloader.num_workers, runner.test_dataloader.pin_memory) == (workers, True)
    assert torch.backends.cudnn.benchmark and runner.cfg.test_dataloader.num_workers == asked


@pytest.mark.parametrize(
    ("name", "weights"),
    [("faster_rcnn_small", dict(DS=5)), ("faster_rcnn_small", "auto"), ("retinanet_r50_fpn_bdd", dict(DS=5))],
)
def test_a_step_in_parts_has_the_whole_batchs_gradients_and_log(name, weights, monkeypatch):
    # The samplers take the first candidates, because their random draws come in another order.
    monkeypatch.setattr(torch, "randperm", lambda count, **options: torch.arange(count))
    cfg, results = shipped(name).model, []
    cfg.get("roi_head", cfg.get("bbox_head")).group_weights = weights
    for parts in (1, 2):
        log = MessageHub.get_instance(f"{name} {weights} in {parts} parts")
        model = build(cfg, rois=8).train()
        before = {key: values.detach().clone() for key, values in model.named_parameters()}
        optimiser = OptimWrapper(torch.optim.SGD(model.parameters(), lr=1))
        sizes = []
        model.backbone.register_forward_pre_hook(lambda part, inputs, sizes=sizes: sizes.append(len(inputs[0])))
        with accumulating(model, model, optimiser, parts):
            losses = model.train_step(crowd(3), optimiser)
        assert max(sizes) == {1: 3, 2: 2}[parts]
        gradients = {key: before[key] - values for key, values in model.named_parameters()}
        logged = {key: history.data[0].tolist() for key, history in log.log_scalars.items()}
        results.append((dict(losses), gradients, logged))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
    assert max(values.abs().max() for values in gradients.values()) > 0.01 and logged["train/DS/rois"][0] > 0


def test_accumulating_keeps_the_steps_the_learning_rates_and_the_checkpoints_names(config, tmp_path):
    rates = []
    for parts in (1, 2):
        cfg = running.load_config(config, {"train_cfg.max_iters": 3}, tmp_path / str(parts))
        runner = running.train(cfg, validate=False, accumulate=parts)
        rates.append(runner.message_hub.get_scalar("train/lr").data[0].tolist())
        assert {state["step"].item() for state in runner.optim_wrapper.optimizer.state.values()} == {3}
        assert (tmp_path / str(parts) / "iter_3.pth").exists()
    assert rates[0] == rates[1] and len(set(rates[0])) == 3
    assert "BatchNorm that is not frozen" in Path(runner.log_dir, f"{runner.timestamp}.log").read_text()
    with pytest.raises(InputError, match="whole number of 1 or more"):
        running.train(cfg, validate=False, accumulate=0)
