"""Detectron's anchors and box decoding."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules import AnchorGenerator, DeltaXYWHBBoxCoder
from mmdet.registry import TASK_UTILS
from torch import Tensor


@TASK_UTILS.register_module()
class DetectronAnchorGenerator(AnchorGenerator):
    """Centres anchors on their cell, and rounds each shape to whole pixels before it is scaled.

    The tall anchor at stride 4 is therefore 24x48, where the stock one is 22.6x45.3.
    """

    def gen_single_level_base_anchors(
        self, base_size: float, scales: Tensor, ratios: Tensor, center: tuple[float, float] | None = None
    ) -> Tensor:
        widths = (base_size / ratios.sqrt()).round()
        shapes = torch.stack([widths, (widths * ratios).round()], dim=1)
        sides = (shapes[:, None] * scales[None, :, None]).reshape(-1, 2)
        middle = sides.new_tensor(center or (base_size / 2, base_size / 2))
        return torch.cat([middle - sides / 2, middle + sides / 2], dim=1)


@TASK_UTILS.register_module()
class DetectronBoxCoder(DeltaXYWHBBoxCoder):
    """Limits how much a box grows but not how much it shrinks, and clips it to keep a pixel inside the image."""

    def __init__(self, **kwargs: Any) -> None:
        # With `add_ctr_clamp`, the stock coder has no lower limit on a side. Its limit on the centre is not wanted.
        super().__init__(add_ctr_clamp=True, ctr_clamp=math.inf, **kwargs)

    def decode(
        self, bboxes: Tensor, pred_bboxes: Tensor, max_shape: Sequence[int] | None = None, **kwargs: Any
    ) -> Tensor:
        boxes = super().decode(bboxes, pred_bboxes, **kwargs)
        if max_shape is None or not self.clip_border:
            return boxes
        height, width = max_shape[:2]
        low, high = boxes.new_tensor([[0, 0, 1, 1], [width - 1, height - 1, width, height]])
        return boxes.reshape(-1, 4).clamp(low, high).reshape(boxes.shape)
