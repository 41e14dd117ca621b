"""Runs deformable convolution and deformable attention, on any device, when mmcv has no compiled ops.

The convolution is torchvision's. The attention is mmcv's own fallback, which mmcv itself uses only on a CPU.
Applies to mmcv-lite 2.x, and to a compiled mmcv that was built for another PyTorch.
"""

import sys
from importlib import import_module
from typing import Any

import torch
import torchvision.ops
from torch import Tensor

from pi_mmdet.plugins.compat.mmcv_ops import has_compiled_ops


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """`mmcv.ops.deform_conv2d`."""
    return modulated_deform_conv2d(input, offset, None, weight, None, stride, padding, dilation)


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """`mmcv.ops.modulated_deform_conv2d`, in at least 32 bits. torchvision reads the groups from the shapes."""
    exact = torch.promote_types(input.dtype, torch.float32)
    tensors = [None if each is None else each.to(exact) for each in (input, offset, weight, bias, mask)]
    with torch.autocast(input.device.type, enabled=False):
        return torchvision.ops.deform_conv2d(*tensors[:4], stride, padding, dilation, tensors[4]).to(input.dtype)


def apply() -> None:
    if has_compiled_ops():
        return
    attention: Any = import_module("mmcv.ops.multi_scale_deform_attn")

    def attend(value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, step: int) -> Tensor:
        return attention.multi_scale_deformable_attn_pytorch(value, shapes, places, weights)

    attention.MultiScaleDeformableAttnFunction.apply = staticmethod(attend)
    # Several modules have imported these by name, MMDetection's too if it was imported first.
    for ours in (deform_conv2d, modulated_deform_conv2d):
        stock = getattr(sys.modules["mmcv.ops"], ours.__name__)
        for name, module in list(sys.modules.items()):
            if name.startswith(("mmcv.ops", "mmdet.")) and vars(module).get(ours.__name__) is stock:
                setattr(module, ours.__name__, ours)
