"""Keeps the RoIs of our heads in 32 bits under mixed precision.

MMDetection 3.3 casts them to the features' type before RoIAlign sees them. Beyond x = 1024 that rounds a corner to a
whole pixel in float16 and to 8 pixels in bfloat16, while the regression target still comes from the exact corner.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models.roi_heads import SingleRoIExtractor
from torch import Tensor, nn


def keep_rois_exact(head: nn.Module) -> None:
    """Change this head's RoI extractors only, so that every other model computes what MMDetection computes."""
    for extractor in head.modules():
        if isinstance(extractor, SingleRoIExtractor):
            extractor.forward = partial(_extract_in_32_bits, extractor)


def _extract_in_32_bits(extractor: SingleRoIExtractor, feats: Sequence[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    exact = torch.promote_types(feats[0].dtype, torch.float32)
    pooled = type(extractor).forward(extractor, [level.to(exact) for level in feats], *args, **kwargs)
    return pooled.to(feats[0].dtype)
