"""Keeps the coordinates in our heads in 32 bits under mixed precision.

MMDetection 3.3 casts RoIs to the features' type before RoIAlign sees them. Beyond x = 1024 that rounds a corner to a
whole pixel in float16 and to 8 pixels in bfloat16, while the regression target still comes from the exact corner.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models.roi_heads import SingleRoIExtractor
from torch import Tensor, nn


def keep_outputs_exact(head: nn.Module) -> None:
    """Give this head's scores and box offsets in 32 bits.

    MMDetection builds anchors in the scores' type, so in bfloat16 they would move in steps of 8 pixels. And from 10,000
    boxes on, as in a C4 model's RPN, mmcv's NMS fails on 16-bit scores beside 32-bit boxes (mmdetection issue 9727).
    """
    head.register_forward_hook(_outputs_in_32_bits)


def _outputs_in_32_bits(head: nn.Module, inputs: Any, outputs: Any) -> Any:
    if isinstance(outputs, list | tuple):
        return type(outputs)(_outputs_in_32_bits(head, inputs, each) for each in outputs)
    is_half = isinstance(outputs, Tensor) and outputs.dtype in (torch.float16, torch.bfloat16)
    return outputs.float() if is_half and torch.is_autocast_enabled(outputs.device.type) else outputs


def keep_rois_exact(head: nn.Module) -> None:
    """Change this head's RoI extractors only, so that every other model computes what MMDetection computes."""
    for extractor in head.modules():
        if isinstance(extractor, SingleRoIExtractor):
            extractor.forward = partial(_extract_in_32_bits, extractor)


def _extract_in_32_bits(extractor: SingleRoIExtractor, feats: Sequence[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    exact = torch.promote_types(feats[0].dtype, torch.float32)
    pooled = type(extractor).forward(extractor, [level.to(exact) for level in feats], *args, **kwargs)
    return pooled.to(feats[0].dtype)
