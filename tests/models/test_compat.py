import copy
import subprocess
import sys

import pytest
import torch
from mmengine.config import Config
from mmengine.utils.dl_utils import mmcv_full_available

from pi_mmdet import InputError
from pi_mmdet.plugins.compat import deformable_ops, mmcv_ops, opencv_libraries

compiled = pytest.mark.skipif(not mmcv_ops.has_compiled_ops(), reason="needs a compiled mmcv")
lite = pytest.mark.skipif(mmcv_ops.has_compiled_ops(), reason="mmcv's compiled ops are in use")


def test_roi_align_of_a_ramp_is_the_ramp_at_each_bins_centre():
    from mmcv.ops import RoIAlign

    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 12]]))
    assert pooled.flatten().tolist() == [2.5, 4.5, 2.5, 4.5]
    pooled.sum().backward()
    assert ramp.grad[0, 0, 2:6, 2:6].eq(0.25).all() and ramp.grad.sum() == 4


def test_roi_align_keeps_its_coordinates_exact_under_half_precision():
    features = torch.rand(1, 2, 4, 2000, generator=torch.Generator().manual_seed(0)).bfloat16()
    rois = torch.tensor([[0, 1301.3, 0, 1304.9, 3]])
    assert torch.equal(mmcv_ops.roi_align(features, rois, 2), mmcv_ops.roi_align(features.float(), rois, 2).bfloat16())


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("kind", "is_exact"), [("GroupWeightedRoIHead", True), ("StandardRoIHead", False)])
def test_only_our_heads_keep_them_exact_in_the_roi_extractor(half, kind, is_exact):
    from mmdet.registry import MODELS

    layer = dict(type="RoIAlign", output_size=1)
    extractor = dict(type="SingleRoIExtractor", roi_layer=layer, out_channels=1, featmap_strides=[4])
    bbox_head = dict(type="Shared2FCBBoxHead", in_channels=1, fc_out_channels=1)
    head = copy.deepcopy(MODELS.build(dict(type=kind, bbox_roi_extractor=extractor, bbox_head=bbox_head)))
    features = torch.zeros(1, 1, 4, 340, dtype=half)
    features[..., 325] = 1
    pooled = head.bbox_roi_extractor((features,), torch.tensor([[0, 1299.5, 2, 1303.5, 6]]))
    assert pooled.dtype == half and (pooled.item() == 7 / 8) == is_exact


# MMDetection's models do not import without some ops, so the stand-ins for those are applied first, on their own.
STOCK_BEFORE_AND_AFTER = """
import runpy, sys, torch, types
# Importing the stand-ins' helper by its name would import the plugins.
helper = "pi_mmdet.plugins.compat.deterministic_roi_align"
sys.modules[helper] = types.SimpleNamespace(separable_roi_align=None)
runpy.run_path(sys.argv[1])["apply"]()
del sys.modules[helper]
import mmdet.models
from mmdet.registry import MODELS
from mmdet.testing import demo_mm_inputs
from mmengine.registry import init_default_scope
from mmengine.config import Config

def outputs():
    cfg = Config.fromfile(mmdet.__path__[0] + "/.mim/configs/_base_/models/faster-rcnn_r50_fpn.py").model
    cfg.backbone.update(depth=18, base_channels=4, stem_channels=4, init_cfg=None)
    cfg.neck.update(in_channels=[4, 8, 16, 32], out_channels=8)
    cfg.rpn_head.update(in_channels=8, feat_channels=8)
    cfg.roi_head.bbox_roi_extractor.out_channels = 8
    cfg.roi_head.bbox_head.update(in_channels=8, fc_out_channels=8, num_classes=2)
    torch.manual_seed(0)
    model = MODELS.build(cfg)
    batch = model.data_preprocessor(demo_mm_inputs(1, [[3, 64, 640]], num_classes=2), True)
    found = {}
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            losses = model(**batch, mode="loss")
            (losses["loss_cls"] + losses["loss_bbox"]).backward()
            found[mixed] = [losses, model(**batch, mode="tensor"), model.neck.fpn_convs[0].conv.weight.grad.clone()]
    return found

init_default_scope("mmdet")
stock = outputs()
assert "pi_mmdet.plugins" not in sys.modules
random_state = torch.get_rng_state()
import pi_mmdet.plugins
assert torch.equal(random_state, torch.get_rng_state())
torch.testing.assert_close(outputs(), stock, rtol=0, atol=0)
"""


def test_importing_the_plugins_changes_no_number_of_a_stock_model(lean_environment):
    subprocess.run([sys.executable, "-c", STOCK_BEFORE_AND_AFTER, mmcv_ops.__file__], env=lean_environment, check=True)


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0]), (1, [1])])
def test_nms_counts_pixels_as_mmcv_does(offset, kept):
    from mmcv.ops import nms

    # The IoU is 1/2, or 2/3 where a box includes its last pixel.
    boxes = torch.tensor([[0.0, 0, 1, 1], [0, 0, 2, 1]])
    assert nms(boxes, torch.tensor([0.1, 0.9]), 0.6, offset=offset)[1].tolist() == kept


@lite
def test_the_focal_loss_that_retinanet_uses_on_a_gpu_equals_mmdetections_own_on_a_cpu():
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits = torch.randn(6, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    target = torch.tensor([0, 1, 2, 3, 3, 1])
    ours = sigmoid_focal_loss(logits, target, gamma=1.5, alpha=0.3)
    stock = py_sigmoid_focal_loss(logits, torch.nn.functional.one_hot(target)[:, :3], gamma=1.5, alpha=0.3)
    torch.testing.assert_close(ours, stock)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(stock, logits))


@pytest.mark.parametrize("modulated", [False, True])
def test_a_deformable_convolution_that_looks_one_pixel_down_is_a_plain_one_on_the_shifted_image(modulated):
    from mmcv.ops import DeformConv2d, ModulatedDeformConv2d

    torch.manual_seed(0)
    options = dict(stride=2, padding=0, dilation=2, groups=2)
    layer = (ModulatedDeformConv2d if modulated else DeformConv2d)(4, 6, 3, deform_groups=2, bias=False, **options)
    image, offsets = torch.randn(2, 4, 12, 11, requires_grad=True), torch.zeros(2, 2 * 2 * 9, 4, 4)
    offsets[:, ::2] = 1
    found = 2 * layer(image, offsets, torch.full((2, 2 * 9, 4, 4), 0.5)) if modulated else layer(image, offsets)
    expected = torch.nn.functional.conv2d(image[:, :, 1:], layer.weight, **options)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), [image, layer.weight]) for each in (found, expected)))


@lite
def test_deformable_attention_takes_mmcvs_own_fallback_where_a_gpu_would_call_its_kernel(monkeypatch):
    from mmcv.ops import MultiScaleDeformableAttention

    torch.manual_seed(0)
    attention = MultiScaleDeformableAttention(embed_dims=8, num_heads=2, num_levels=1, batch_first=True).eval()
    query = torch.randn(1, 12, 8)
    places = dict(reference_points=torch.rand(1, 12, 1, 2), spatial_shapes=torch.tensor([[3, 4]]))
    expected = attention(query, **places)
    monkeypatch.setattr("mmcv.ops.multi_scale_deform_attn.IS_CUDA_AVAILABLE", True)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert torch.equal(attention(query, **places, level_start_index=torch.tensor([0])), expected)


@lite
def test_any_other_op_says_what_it_needs():
    from mmcv.ops import soft_nms

    assert not mmcv_full_available()
    with pytest.raises(InputError, match="softnms, which only a compiled mmcv has"):
        soft_nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1))


@compiled
@pytest.mark.parametrize("seed", range(5))
def test_the_stand_ins_equal_the_compiled_ops_which_stay_in_use(seed):
    from mmcv.ops import nms, roi_align

    assert roi_align is not mmcv_ops.roi_align
    torch.manual_seed(seed)
    boxes, scores = (torch.rand(200, 2, 2) * 20).cumsum(1).flatten(1), torch.rand(200)
    assert torch.equal(mmcv_ops.TorchvisionOps.nms(boxes, scores, 0.5, 0), nms(boxes, scores, 0.5)[1])
    features, rois = torch.rand(1, 3, 20, 20, requires_grad=True), torch.cat([torch.zeros(200, 1), boxes], 1)
    ours, theirs = (op(features, rois, 7, 0.5, 0, "avg", True) for op in (mmcv_ops.roi_align, roi_align))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), features), torch.autograd.grad(theirs.sum(), features))


@compiled
def test_torchvisions_deformable_convolution_equals_the_compiled_one_which_stays_in_use():
    from mmcv.ops import modulated_deform_conv2d

    assert modulated_deform_conv2d is not deformable_ops.modulated_deform_conv2d
    given = torch.randn(2, 4, 6, 6), torch.randn(2, 18, 6, 6), torch.rand(2, 9, 6, 6), torch.randn(4, 4, 3, 3)
    ops = (modulated_deform_conv2d, deformable_ops.modulated_deform_conv2d)
    torch.testing.assert_close(*(op(*given, None, 1, 1) for op in ops), rtol=1e-4, atol=1e-4)


def test_stock_configs_are_inherited_without_pkg_resources(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", None)
    (tmp_path / "mine.py").write_text('_base_ = "mmdet::_base_/schedules/schedule_1x.py"')
    assert Config.fromfile(tmp_path / "mine.py").train_cfg.max_epochs == 12


def test_a_missing_libgl_names_the_package(tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2")
    with pytest.raises(InputError, match="apt-get install libgl1"):
        opencv_libraries.apply()
