"""Detect the format of a detection file from its content."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Source
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.readers.detections import mmdet_pickle, mot_detections, result_list, saved_detections, text_folder
from pi_mmdet.formats.readers.labels import crowdhuman, yolo_layout
from pi_mmdet.formats.readers.labels.label_files import frames_in_folder
from pi_mmdet.formats.readers.shared import box_table, image_dicts, scalabel
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED, json_kind, text_kind
from pi_mmdet.formats.records import sample_keys
from pi_mmdet.io import limits
from pi_mmdet.io.file_kinds import binary_kind
from pi_mmdet.io.inert_pickle import is_pickle
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document, read_json, within_limits
from pi_mmdet.io.number_lines import are_numbers, number_lines
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import decode_text, files_in, read_bytes, unpack
from pi_mmdet.io.spreadsheet import parse_table, plain_key
from pi_mmdet.io.workbook import is_workbook

_READ_HERE = (
    "Detections are read from COCO results, Scalabel, MMDetection's pickle or DetInferencer folder, a folder of text "
    "files such as Ultralytics', MOT's det.txt, or a CSV with a row per box (docs/formats.md)."
)
_INFERENCER_KEYS = {"bboxes", "scores", "labels"}


def read_detection_source(source: Any) -> tuple[DetectionParts, Source]:
    """The detections in a file, a folder or loaded JSON."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        where = str(source)
        with within_limits(where):
            parts, sha256 = _from_folder(Path(source))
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
        if not text.strip() or text.lstrip().startswith(("[", "{")):
            return None
        if mot_detections.is_mot(text):
            return mot_detections.read_detections(text, where)
        _refuse_other_text(text, where)
    return box_table.read_detections(parse_table(stored, where, box_table.HEADER_WORDS), where)


def _refuse_other_text(text: str, where: str) -> None:
    start = "\n".join(text[:4096].lstrip().splitlines())
    if kind := text_kind(start) or (start.startswith("<") and "XML, as VOC's and CVAT's labels are"):
        raise _refusal(where, kind)
    if yolo_layout.is_settings(start.encode(errors="replace")):
        raise _refusal(where, "a YOLO data set's settings, which name labels")
    _, cells = next(number_lines(start), (0, []))
    if len(cells) > 4 and are_numbers(cells[1:]) and not text.lstrip().startswith("#"):
        raise InputError(
            f"{where} has lines of numbers and no header. If it is one image's text file, name the folder that holds "
            f"them all. If it is a table, add a header such as `image,x1,y1,x2,y2,score,class`. {_READ_HERE}"
        )


def _refusal(where: str, kind: str) -> InputError:
    return InputError(f"{where} is {kind}. That is not a detection format that is read here. {_READ_HERE}")


def _from_folder(folder: Path) -> tuple[DetectionParts, str]:
    digest, where = hashlib.sha256(), str(folder)

    def texts(paths: list[Path]) -> Iterator[tuple[Path, str]]:
        for path in track(paths, "Reading files"):
            data = read_bytes(path, limits.MAX_TABLE_BYTES)
            digest.update(f"{path.name}\0{len(data)}\0".encode(errors="replace") + data)
            yield path, decode_text(data, str(path))

    if sequences := _mot_files(folder):
        found = {sequences[path]: mot_detections.read_detections(text, str(path)) for path, text in texts([*sequences])}
        return mot_detections.joined_sequences(found), digest.hexdigest()
    paths = files_in(folder, "preds/*.json") or files_in(folder, "*.json")
    if paths and _is_inferencer_file(paths[0]):
        images = [_inferencer_image(text, path) for path, text in texts(paths)]
        parts = image_dicts.read_detections(images, where, list(map(str, paths)))
        parts.format, parts.indexed = "mmdetection-inferencer", True
        return parts, digest.hexdigest()
    if text_paths := text_folder.text_files(folder):
        return text_folder.read_detections(texts(text_paths), where), digest.hexdigest()
    if not paths:
        names = examples(path.name for path in files_in(folder, "*")) or "it is empty"
        raise InputError(f"{folder} holds no .txt or .json files ({names}). {_READ_HERE}")
    frames, sha256 = frames_in_folder(folder)
    return scalabel.read_detections(frames, where), sha256


def _mot_files(folder: Path) -> dict[Path, str]:
    """The sequence of each file, in MOTChallenge's own folders or in a tracker's, which has a file per sequence."""
    for pattern in ("det.txt", "det/det.txt", "*/det/det.txt"):
        if paths := files_in(folder, pattern):
            return {path: path.parent.parent.name for path in paths}
    paths = files_in(folder, "*.txt")
    first = next((path for path in paths if path.stat().st_size), None)
    if first and mot_detections.is_mot(text := decode_text(read_bytes(first), str(first))):
        # Lines of `class cx cy w h score id` in pixels look the same, but they do not run through the frames.
        starts = [cells[0] for _, cells in number_lines(text)]
        if "," in text and starts[0] != starts[-1]:
            return {path: path.stem for path in paths}
    return {}


def _is_inferencer_file(path: Path) -> bool:
    found, _ = read_document(*json_bytes(path), lambda document: document.top)
    return isinstance(found, dict) and found.keys() >= _INFERENCER_KEYS


def _inferencer_image(text: str, path: Path) -> dict[str, Any]:
    try:
        image = msgspec.json.decode(text)
    except msgspec.DecodeError:
        image = read_json(path)
    if not isinstance(image, dict) or not image.keys() >= _INFERENCER_KEYS:
        raise InputError(f"{path} lacks DetInferencer's `bboxes`, `scores` or `labels`. Move it out of the folder.")
    return {"file_name": path.stem, **{key: image[key] for key in _INFERENCER_KEYS}}


def _parts(document: JsonDocument) -> DetectionParts:
    top, where = document.top, document.where
    if saved_detections.is_saved(document):
        return saved_detections.read_detections(document)
    if isinstance(top, list) and top and {"boxes", "scores"} <= set(sample_keys(top[:1], where)):
        return image_dicts.read_detections([msgspec.json.decode(image) for image in top], where)
    if isinstance(top, dict) and top.keys() >= _INFERENCER_KEYS:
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
