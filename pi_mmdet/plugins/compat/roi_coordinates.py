"""Keeps RoIs in 32 bits under mixed precision.

MMDetection casts them to the features' type before RoIAlign sees them. Beyond x = 1024 that rounds a corner to a whole
pixel in float16 and to 8 pixels in bfloat16, while the box's target is still measured from the exact corner.
Applies to mmdet 3.3.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import SingleRoIExtractor
from torch import Tensor


def apply() -> None:
    stock = SingleRoIExtractor.forward

    def forward(self: Any, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        exact = torch.promote_types(feats[0].dtype, torch.float32)
        return stock(self, [level.to(exact) for level in feats], rois, roi_scale_factor).to(feats[0].dtype)

    SingleRoIExtractor.forward = forward
