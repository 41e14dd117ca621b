"""Detect the format of a label file from its content."""

import hashlib
import os
from pathlib import Path
from typing import Any

from msgspec import Raw

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.readers import box_list, coco, scalabel
from pi_mmdet.formats.readers.label_parts import LabelParts, assemble
from pi_mmdet.formats.records import sample_keys
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document, within_limits
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import files_in
from pi_mmdet.io.spreadsheet import plain_key

_SWAPPED = "Give the labels first, then the detections."


def read_label_source(source: Any, *, masks: bool = False) -> Labels:
    """The labels in a file, a folder of files or loaded JSON, with skin tones as they were typed."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        folder = Path(source)
        flat_lists = [path for path in release_files(folder) if path.parent.name == "bdd100kstyle"]
        if len(flat_lists) != 1:
            frames, sha256 = frames_in_folder(folder)
            with within_limits(str(folder)):
                return assemble(scalabel.read_labels(frames, str(folder)), str(folder), sha256)
        source = flat_lists[0]
    return parse_labels(*json_bytes(source), masks=masks)


def parse_labels(stored: bytes, where: str, *, masks: bool = False) -> Labels:
    """As `read_label_source`, for a file's bytes."""
    parts, sha256 = read_document(stored, where, lambda document: _parts(document, masks))
    return assemble(parts, where, sha256)


def release_files(folder: Path) -> list[Path]:
    """The label files of the paper's release, if this is its `annotations` folder or the one above."""
    patterns = [f"{above}{style}/*.json" for above in ("", "annotations/") for style in ("bdd100kstyle", "cocostyle")]
    return [path for pattern in patterns for path in files_in(folder, pattern)]


def frames_in_folder(folder: Path) -> tuple[list[Raw], str]:
    """The frames of a folder with one file per image or video, and one hash of them all."""
    paths = files_in(folder, "*.[jJ][sS][oO][nN]")
    if not paths:
        raise InputError(f"{folder} holds no JSON files. Name a label file, or the folder of one split's files.")
    if len(paths) < 10 and all(any(split in path.stem for path in paths) for split in ("train", "val")):
        raise InputError(f"{folder} holds several splits ({examples(path.name for path in paths)}). Name one file.")
    frames: list[Raw] = []
    digest = hashlib.sha256()
    for path in track(paths, "Reading files"):
        found, sha256 = read_document(*json_bytes(path), scalabel.checked_frames_in)
        if found is None:
            raise InputError(f"{path} is not a BDD100K or Scalabel file. Move it out, or name a file, not its folder.")
        frames += found
        digest.update(sha256.encode())
    return frames, digest.hexdigest()


def _parts(document: JsonDocument, masks: bool) -> LabelParts:
    top, where = document.top, document.where
    if isinstance(top, dict) and "detections" in top:
        raise InputError(f"{where} holds detections. {_SWAPPED}")
    if coco.is_coco(document):
        return coco.read_labels(document, masks=masks)
    if (frames := scalabel.frames_in(document)) is not None:
        return scalabel.read_labels(frames, where, document)
    keys = list(top) if isinstance(top, dict) else sample_keys(top, where)
    plain = set(map(plain_key, keys))
    if isinstance(top, list) and {"name", "bbox"} <= plain:
        return box_list.read_labels(top, where)
    if {"image_id", "score"} <= plain:
        raise InputError(f"{where} holds detections in COCO's results format. {_SWAPPED}")
    raise InputError(
        f"{where} is not a label file: it has {f'the keys {examples(keys, 8)}' if keys else 'no records'}. Expected "
        "COCO (`images`, `annotations`), BDD100K or Scalabel frames (`name`, `labels`), or boxes (`name`, `bbox`)."
    )
