"""The box conventions that Detectron's checkpoints were trained with.

Detectron's x2 and y2 name a box's last pixel, so it adds 1 to each side for areas, overlaps and box coding. Here boxes
stay in MMDetection's convention, where x2 and y2 are 1 larger. The stock NMS, FPN level rule and box encoding then
compute what Detectron's do, and these classes cover the steps where the two still differ.
"""

from pi_mmdet.plugins.detectron.boxes import DetectronAnchorGenerator, DetectronBoxCoder
from pi_mmdet.plugins.detectron.rois import DetectronRoIExtractor, DetectronRoIHead

__all__ = ["DetectronAnchorGenerator", "DetectronBoxCoder", "DetectronRoIExtractor", "DetectronRoIHead"]
