"""Detect the format of a detection file from its content."""

import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Source
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.readers.detections import (
    inferencer,
    kitti_results,
    mmdet_pickle,
    mot_detections,
    result_list,
    saved_detections,
    voc_results,
)
from pi_mmdet.formats.readers.detections.folders import read_folder
from pi_mmdet.formats.readers.labels import crowdhuman, yolo_layout
from pi_mmdet.formats.readers.shared import box_table, image_dicts, scalabel
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED, json_kind, text_kind
from pi_mmdet.formats.records import sample_keys
from pi_mmdet.io.file_kinds import binary_kind
from pi_mmdet.io.inert_pickle import is_pickle
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document, within_limits
from pi_mmdet.io.number_lines import are_numbers, number_lines
from pi_mmdet.io.raw_file import decode_text, unpack
from pi_mmdet.io.spreadsheet import parse_table, plain_key
from pi_mmdet.io.workbook import is_workbook

_READ_HERE = (
    "Detections are read from COCO results, Scalabel, MMDetection's pickle or DetInferencer folder, a folder of text "
    "files (Ultralytics, KITTI, VOC), MOT's det.txt, or a CSV with a row per box (docs/detections.md)."
)


def read_detection_source(source: Any) -> tuple[DetectionParts, Source]:
    """The detections in a file, a folder or loaded JSON."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        where = str(source)
        with within_limits(where):
            parts, sha256 = read_folder(Path(source))
    else:
        stored, where = json_bytes(source)
        with within_limits(where):
            other = _unless_json(stored, where)
        parts, sha256 = (other, hashlib.sha256(stored).hexdigest()) if other else read_document(stored, where, _parts)
    return parts, Source("detections", where, parts.format, sha256)


def _unless_json(stored: bytes, where: str) -> DetectionParts | None:
    if is_pickle(stored):
        return mmdet_pickle.read_detections(stored, where)
    if not is_workbook(stored):
        if stored[:64].lstrip().startswith((b"[", b"{")) or ".json" in Path(where).suffixes:
            return None
        if kind := binary_kind(stored):
            raise _refusal(where, kind)
        text = decode_text(unpack(stored, where), where)
        if voc_results.is_results(Path(where)):
            return voc_results.read_detections([(Path(where), text)], where)
        if not text.strip() or text.lstrip().startswith(("[", "{")):
            return None
        if mot_detections.is_mot(text):
            return mot_detections.read_detections(text, where)
        _refuse_other_text(text, where)
    return box_table.read_detections(parse_table(stored, where, box_table.HEADER_WORDS), where)


def _refuse_other_text(text: str, where: str) -> None:
    start = "\n".join(text[:4096].lstrip().splitlines())
    if kitti_results.is_kitti(start):
        raise InputError(f"{where} is KITTI's file for one image. Name the folder that holds them all.")
    if kind := text_kind(start) or (start.startswith("<") and "XML, as VOC's and CVAT's labels are"):
        raise _refusal(where, kind)
    if yolo_layout.is_settings(start.encode(errors="replace")):
        raise _refusal(where, "a YOLO data set's settings, which name labels")
    _, cells = next(number_lines(start), (0, []))
    if (
        len(cells) > 4
        and sum(not are_numbers([cell]) for cell in cells[1:]) <= len(cells) // 7
        and not text.lstrip().startswith("#")
    ):
        raise InputError(
            f"{where} has lines of numbers and no header. If it is one image's text file, name the folder that holds "
            f"them all. If it is a table, add a header such as `image,x1,y1,x2,y2,score,class`. If it is MOT's, "
            f"mend its first line. {_READ_HERE}"
        )


def _refusal(where: str, kind: str) -> InputError:
    return InputError(f"{where} is {kind}. That is not a detection format that is read here. {_READ_HERE}")


def _parts(document: JsonDocument) -> DetectionParts:
    top, where = document.top, document.where
    if saved_detections.is_saved(document):
        return saved_detections.read_detections(document)
    if isinstance(top, list) and top and {"boxes", "scores"} <= set(sample_keys(top[:1], where)):
        return image_dicts.read_detections([msgspec.json.decode(image) for image in top], where)
    if inferencer.is_image(top):
        raise InputError(f"{where} is DetInferencer's file for one image. Name the folder that holds them all.")
    keys = list(top) if isinstance(top, dict) else sample_keys(top[:1], where)
    if crowdhuman.KEY in keys:
        raise InputError(f"{where} holds CrowdHuman's labels. {SWAPPED}")
    if kind := json_kind(list(map(plain_key, keys))):
        raise _refusal(where, kind)
    if (frames := scalabel.frames_in(document)) is not None:
        return scalabel.read_detections(frames, where)
    if isinstance(top, list):
        return result_list.read_detections(top, where)
    if "annotations" in top:
        return result_list.read_data_set(document)
    raise InputError(
        f"{where} is not a detection file: it is an object with the keys {examples(top, 8) or 'none'}. {_READ_HERE}"
    )
