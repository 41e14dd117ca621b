"""Writes a model's `detections.json`, and never over another kind of file."""

from dataclasses import replace
from pathlib import Path

from pi_mmdet.core.tables import Detections, Labels, Source
from pi_mmdet.formats import write_detections
from pi_mmdet.formats.readers.detections.saved_detections import FORMAT, SIGNATURE
from pi_mmdet.io.overwriting import check_file
from pi_mmdet.io.raw_file import sha256_of


def save(path: Path, detections: Detections, labels: Labels) -> Detections:
    """Write the detections, and return them with that file as their source."""
    check_file(path, SIGNATURE)
    write_detections(path, detections, labels)
    return replace(detections, sources=(Source("detections", str(path), FORMAT, sha256_of(path)),))
