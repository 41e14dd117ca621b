"""YOLOX's Mosaic and MixUp for a pipeline like ours, which has one `Resize` and no wrapper around its dataset."""

from typing import Any

from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import CachedMixUp, CachedMosaic, RandomAffine
from mmdet.registry import TRANSFORMS


@TRANSFORMS.register_module()
class MosaicAndMixUp(BaseTransform):
    """Mixes an image with recent ones and keeps its size, so the `Resize` before it still decides that size.

    Args:
        prob: the share of images that are mixed. YOLOX mixes all of them, but ends with some epochs of none.
        mixup: the share of the mixed images that also get MixUp.
        scaling: the range by which a mosaic is scaled.
    """

    def __init__(self, prob: float = 0.5, mixup: float = 0.5, scaling: tuple[float, float] = (0.5, 1.5)) -> None:
        self._mosaic = CachedMosaic(max_cached_images=20, prob=prob)
        self._affine = RandomAffine(scaling_ratio_range=scaling)
        self._mixup = CachedMixUp(ratio_range=(0.8, 1.6), max_cached_images=10, prob=mixup)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        height, width = results["img"].shape[:2]
        self._mosaic.img_scale = self._mixup.dynamic_scale = (width, height)
        results = self._mosaic(results)
        if results["img"].shape[:2] == (height, width):
            return results
        # A mosaic has twice the width and height, and the affine step crops it back.
        self._affine.border = (-width // 2, -height // 2)
        return self._mixup(self._affine(results))
