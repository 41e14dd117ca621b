"""Provides NMS, RoIAlign and the focal loss from torchvision when mmcv has no compiled ops.

Without `mmcv._ext`, `mmdet.models` does not import. These three ops and those of `deformable_ops` are all that
our configs call; calling any other op is an error. `mmcv_full_available()` stays false.
Applies to mmcv-lite 2.x, and to a compiled mmcv that was built for another PyTorch.
"""

import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

import torch
import torchvision.ops
from mmcv.utils import ext_loader
from torch import Tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.compat.deterministic_roi_align import separable_roi_align


@cache
def has_compiled_ops() -> bool:
    try:
        import_module("mmcv._ext")
    except ModuleNotFoundError:
        return False
    except ImportError as error:
        warnings.warn(f"mmcv's compiled ops do not load ({error}), so torchvision's are used.", stacklevel=1)
        return False
    return True


def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    """`mmcv.ops.roi_align`, in at least 32 bits: half precision cannot hold a coordinate to the pixel."""
    if pool_mode != "avg":
        _refuse(f"RoIAlign with pool_mode={pool_mode!r}")
    exact = torch.promote_types(input.dtype, torch.float32)
    must_repeat = torch.are_deterministic_algorithms_enabled() and not input.is_cpu
    pool = separable_roi_align if must_repeat else torchvision.ops.roi_align
    size = (output_size, output_size) if isinstance(output_size, int) else output_size
    return pool(input.to(exact), rois.to(exact), size, spatial_scale, sampling_ratio, aligned).to(input.dtype)


class TorchvisionOps:
    """Stands in for `mmcv._ext`, with its signatures."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()
        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def sigmoid_focal_loss_forward(
        logits: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
    ) -> None:
        output.copy_(_focal_loss(logits, target, weight, gamma, alpha))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, target: Tensor, weight: Tensor, gradient: Tensor, gamma: float, alpha: float
    ) -> None:
        with torch.enable_grad():
            logits = logits.detach().requires_grad_()
            gradient.copy_(torch.autograd.grad(_focal_loss(logits, target, weight, gamma, alpha).sum(), logits)[0])

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: _refuse(f"the op {name}")


def _focal_loss(logits: Tensor, target: Tensor, class_weights: Tensor, gamma: float, alpha: float) -> Tensor:
    """The loss of each of the (N, C) logits. A target of C is background."""
    is_target = target[:, None] == torch.arange(logits.size(1), device=logits.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), is_target.float(), alpha, gamma)
    return loss * class_weights[target, None] if class_weights.numel() else loss


def _refuse(what: str) -> NoReturn:
    raise InputError(
        f"This model calls {what}, which only a compiled mmcv has. Install one (see docs/install.md), "
        "or use a model that needs only NMS, RoIAlign, the focal loss, and deformable convolution or attention."
    )


def apply() -> None:
    if has_compiled_ops():
        return
    ext_loader.load_ext = lambda name, functions: TorchvisionOps()
    # The whole function is replaced, since torchvision has no public backward op to put under mmcv's.
    home: Any = import_module("mmcv.ops.roi_align")
    package: Any = import_module("mmcv.ops")
    home.roi_align = package.roi_align = roi_align
