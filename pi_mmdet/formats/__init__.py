"""Read files into typed tables. Each format is detected from its content; docs/formats.md lists them."""

from pi_mmdet.formats.detections.loading import read_detections
from pi_mmdet.formats.labels.loading import load_labels
from pi_mmdet.formats.readers.detections.saved_detections import write_detections

__all__ = ["load_labels", "read_detections", "write_detections"]
