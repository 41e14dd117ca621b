"""Faster convolutions: the channels-last memory format, and cuDNN's search for its best kernels."""

import warnings
from functools import partial
from typing import Any

import torch
from mmcv.ops import MultiScaleDeformableAttention, RoIAlign
from torch import Tensor, nn

from pi_mmdet.plugins.running.speed.roi_align import pool_channels_last
from pi_mmdet.predict.models.networks import to_channels_last

#: The parts that are tested with channels-last features. Others may call `view`, or a compiled op, on them.
_TESTED_PARTS = {
    "backbone": {"ResNet", "ResNeXt", "CSPNeXt", "CSPDarknet"},
    "neck": {"FPN", "ChannelMapper", "CSPNeXtPAFPN", "YOLOXPAFPN"},
    "rpn_head": {"RPNHead"},
    "roi_head": {"StandardRoIHead", "CascadeRoIHead"},
    "bbox_head": {
        *("RetinaHead", "FCOSHead", "ATSSHead", "GFLHead", "RTMDetSepBNHead", "YOLOXHead"),
        *("DETRHead", "DeformableDETRHead", "DINOHead"),
    },
}
_TESTED_DETECTORS = {
    *("FasterRCNN", "MaskRCNN", "CascadeRCNN", "RetinaNet", "FCOS", "ATSS", "GFL", "RTMDet", "YOLOX"),
    *("DETR", "DeformableDETR", "DINO"),
}
#: Each new input size costs a search. Training and validation have one size each, or two with a last, smaller batch.
_MOST_SIZES = 4


def use_channels_last(detector: nn.Module) -> bool:
    """Convert the images, whose format the convolutions then keep. Return whether this model allows it.

    The weights keep their format, so that checkpoints, optimiser states and seeded initial weights are unchanged.
    """
    if not _is_tested(detector):
        return False
    # On several ranks, PyTorch compares a gradient's strides even along sides of 1, where they make no difference.
    warnings.filterwarnings("ignore", r"(?s)Grad strides do not match.*grad\.sizes\(\) = \[[^]]*\b1\b")
    for path, part in detector.named_modules():
        if path in ("backbone", "roi_head.shared_head"):
            part.register_forward_pre_hook(to_channels_last)
        elif isinstance(part, RoIAlign):
            part.forward = partial(pool_channels_last, part)
    return True


def _is_tested(detector: nn.Module) -> bool:
    parts = {name: part for name, part in detector.named_children() if name in _TESTED_PARTS}
    ops = {type(part) for part in detector.modules() if type(part).__module__.startswith("mmcv.ops")}
    return (
        _stock_name(detector) in _TESTED_DETECTORS
        and all(_stock_name(part) in _TESTED_PARTS[name] for name, part in parts.items())
        and not getattr(parts["backbone"], "plugins", None)
        and ops <= {RoIAlign, MultiScaleDeformableAttention}
    )


def _stock_name(part: nn.Module) -> str | None:
    """The MMDetection class that a part is, or that one of ours extends."""
    kind = next(kind for kind in type(part).__mro__ if not kind.__module__.startswith("pi_mmdet."))
    return kind.__name__ if kind.__module__.startswith("mmdet.") else None


def search_kernels_while_sizes_repeat(detector: nn.Module) -> bool:
    """Keep `cudnn.benchmark` on until the images turn out to have many sizes. Return whether this model allows it."""
    backbone, roi_head = getattr(detector, "backbone", None), getattr(detector, "roi_head", nn.Identity())
    # The convolutions of a C4 or a mask head get another number of RoIs at almost every step.
    if backbone is None or any(isinstance(part, nn.Conv2d) for part in roi_head.modules()):
        return False
    backbone.register_forward_pre_hook(_SizeWatch())
    return True


class _SizeWatch:
    def __init__(self) -> None:
        self._sizes: set[Any] = set()

    def __call__(self, backbone: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if len(self._sizes) <= _MOST_SIZES:
            self._sizes.add(getattr(inputs[0], "shape", None))
            torch.backends.cudnn.benchmark = len(self._sizes) <= _MOST_SIZES
