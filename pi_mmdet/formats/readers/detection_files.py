"""Detect the format of a detection file from its content."""

import hashlib
import os
from pathlib import Path
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Source
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.readers import mmdet_pickle, result_list, saved_detections, scalabel, text_folder
from pi_mmdet.formats.readers.detection_parts import DetectionParts
from pi_mmdet.formats.readers.label_files import frames_in_folder
from pi_mmdet.io.inert_pickle import is_pickle
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document, within_limits
from pi_mmdet.io.raw_file import files_in


def read_detection_source(source: Any) -> tuple[DetectionParts, Source]:
    """The detections in a file, a folder or loaded JSON."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        where = str(source)
        with within_limits(where):
            parts, sha256 = _from_folder(Path(source))
    else:
        stored, where = json_bytes(source)
        parts, sha256 = _from_file(stored, where)
    return parts, Source("detections", where, parts.format, sha256)


def _from_file(stored: bytes, where: str) -> tuple[DetectionParts, str]:
    if is_pickle(stored):
        with within_limits(where):
            return mmdet_pickle.read_detections(stored, where), hashlib.sha256(stored).hexdigest()
    if where.lower().endswith(".txt") and stored[:64].lstrip()[:1].isdigit():
        raise InputError(f"{where} is one image's text file. Name the folder that holds them all.")
    return read_document(stored, where, _parts)


def _from_folder(folder: Path) -> tuple[DetectionParts, str]:
    if paths := text_folder.text_files(folder):
        return text_folder.read_detections(paths, str(folder))
    if not files_in(folder, "*.json"):
        raise InputError(
            f"{folder} holds no .txt or .json files. Name a detection file, or a folder with one file per image."
        )
    frames, sha256 = frames_in_folder(folder)
    return scalabel.read_detections(frames, str(folder)), sha256


def _parts(document: JsonDocument) -> DetectionParts:
    top, where = document.top, document.where
    if saved_detections.is_saved(document):
        return saved_detections.read_detections(document)
    if (frames := scalabel.frames_in(document)) is not None:
        return scalabel.read_detections(frames, where)
    if isinstance(top, list):
        return result_list.read_detections(top, where)
    if "annotations" in top:
        return result_list.read_data_set(document)
    raise InputError(
        f"{where} is not a detection file: it is an object with the keys {examples(top, 8) or 'none'}. Expected a list "
        "of COCO results, or one of the other formats in docs/formats.md."
    )
