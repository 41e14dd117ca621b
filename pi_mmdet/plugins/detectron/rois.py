"""Detectron's RoI pooling, and its way of scaling boxes back to the original image."""

from typing import Any

from mmdet.models.roi_heads import SingleRoIExtractor, StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import ConfigType, InstanceList
from torch import Tensor

from pi_mmdet.plugins.heads.roi_heads import GroupWeighting

#: Subtracted from an RoI (image, x1, y1, x2, y2) to give Detectron's.
_LAST_PIXEL = (0, 0, 0, 1, 1)


@MODELS.register_module()
class DetectronRoIExtractor(SingleRoIExtractor):
    """Pools from a box's first pixel to its last, with no half-pixel shift. The whole box chooses the FPN level."""

    def __init__(self, roi_layer: ConfigType, **kwargs: Any) -> None:
        super().__init__({**roi_layer, "aligned": False}, **kwargs)

    def forward(self, feats: tuple[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        return super().forward(feats, rois - rois.new_tensor(_LAST_PIXEL), roi_scale_factor)

    def map_roi_levels(self, rois: Tensor, num_levels: int) -> Tensor:
        return super().map_roi_levels(rois + rois.new_tensor(_LAST_PIXEL), num_levels)


@MODELS.register_module()
class DetectronRoIHead(GroupWeighting, StandardRoIHead):
    """Scales a box's last pixel to the original image and then adds 1, which gives the box that the paper scored."""

    def predict(
        self, x: tuple[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList, rescale: bool = False
    ) -> InstanceList:
        results = super().predict(x, rpn_results_list, batch_data_samples, rescale=rescale)
        if rescale:
            for found, sample in zip(results, batch_data_samples, strict=True):
                found.bboxes[:, 2:] += 1 - 1 / found.bboxes.new_tensor(sample.scale_factor)
        return results
