"""Detect the format of a label file or folder from its content."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.formats.bdd100k_layout import PAPER_FILES
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, examples
from pi_mmdet.formats.readers.labels import (
    box_list,
    coco,
    crowdhuman,
    cvat,
    facet,
    fhibe,
    kitti,
    label_folders,
    mot,
    open_images,
    voc,
    wider_person,
    yolo,
    yolo_layout,
)
from pi_mmdet.formats.readers.labels.label_tables import LabelTable
from pi_mmdet.formats.readers.shared import scalabel
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, assemble
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED, json_kind, refusal, table_kind, text_kind
from pi_mmdet.formats.records import sample_keys
from pi_mmdet.io.file_kinds import ascii_start, binary_kind
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document, within_limits
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import decode_text, files_in, unpack
from pi_mmdet.io.spreadsheet import parse_table, plain_key
from pi_mmdet.io.watched_files import WatchedFiles
from pi_mmdet.io.workbook import is_workbook
from pi_mmdet.io.xml_file import read_xml

_HEADER_WORDS = open_images.COLUMNS | facet.COLUMNS | fhibe.COLUMNS
_YOLO_LINE = re.compile(r"^[0-9]+(\.0*)?([ \t]+[01][.,][0-9]\S*){4}", re.MULTILINE)
_NUMBER_LINE = re.compile(r'^"?[0-9]([-+.0-9eE]*+[ \t,;"]++){5}[-.0-9]', re.MULTILINE)


def read_label_source(
    source: Any, *, masks: bool = False, images: Path | None = None, files: WatchedFiles | None = None
) -> Labels:
    """The labels in a file, a folder of files or loaded JSON, with skin tones as they were typed.

    Args:
        images: the folder of images, for the formats whose boxes are fractions.
        files: learns which files and folders the result depends on.
    """
    if not isinstance(source, str | os.PathLike):
        return parse_labels(*json_bytes(source), masks=masks)
    path, where, files = Path(source), str(source), files or WatchedFiles()
    with within_limits(where):
        if os.path.isdir(path):
            return _from_folder(path, where, masks, images, files)
        stored = files.read(source, hashed=False)
        data = stored if is_workbook(stored) else unpack(stored, where)
        if (parts := _other_than_json(path, data, where, masks, images, files)) is None:
            parts, sha256 = read_document(data, where, lambda document: _json_parts(document, masks, images, files))
            return assemble(parts, where, sha256 if data is stored else hashlib.sha256(stored).hexdigest())
        return assemble(parts, where, files.sha256(stored))


def parse_labels(stored: bytes, where: str, *, masks: bool = False) -> Labels:
    """As `read_label_source`, for the bytes of a JSON file."""
    parts, sha256 = read_document(stored, where, lambda document: _json_parts(document, masks, None, WatchedFiles()))
    return assemble(parts, where, sha256)


def release_files(folder: Path) -> list[Path]:
    """The label files of the paper's release, if this is its `annotations` folder or the one above."""
    names = ("bdd100kstyle/*.json", "cocostyle/*.json", PAPER_FILES["train"])
    patterns = [above + name for above in ("", "annotations/") for name in names]
    return [path for pattern in patterns for path in files_in(folder, pattern)]


def frames_in_folder(folder: Path, files: WatchedFiles | None = None) -> tuple[list[Raw], str]:
    """The frames of a folder with one file per image or video, and one hash of them all."""
    files = files or WatchedFiles()
    paths = [folder / name for name in files.names_in(folder, ".json") if os.path.isfile(folder / name)]
    if not paths:
        below = files.files_below(folder, ".json")
        if len(splits := {part for name in below for part in Path(name).parts} & set(yolo_layout.SPLITS)) > 1:
            raise InputError(f"{folder} holds several splits ({examples(sorted(splits))}). Name the folder of one.")
        paths = [folder / name for name in below]
    if not paths:
        raise InputError(
            f"{folder} holds no JSON, XML or text labels ({examples(files.names_in(folder)) or 'it is empty'}). "
            "Name a label file, or the folder of one split's files."
        )
    if len(paths) < 10 and all(any(split in path.stem for path in paths) for split in ("train", "val")):
        raise InputError(f"{folder} holds several splits ({examples(path.name for path in paths)}). Name one file.")
    frames: list[Raw] = []
    digest = hashlib.sha256()
    for path in track(paths, "Reading files"):
        found, sha256 = read_document(files.read(path, hashed=False), str(path), _frames_of_one_file)
        frames += found
        digest.update(sha256.encode())
    return frames, digest.hexdigest()


def _frames_of_one_file(document: JsonDocument) -> list[Raw]:
    if (frames := scalabel.checked_frames_in(document)) is not None:
        return frames
    if coco.is_coco(document):
        raise InputError(
            f"{document.where} is a COCO file, and not a BDD100K or Scalabel file. Name it, not its folder."
        )
    if kind := json_kind(list(map(plain_key, _keys(document)))):
        raise refusal(document.where, kind)
    raise InputError(
        f"{document.where} is not a BDD100K or Scalabel file. Move it out, or name a file, not its folder."
    )


def _from_folder(folder: Path, where: str, masks: bool, images: Path | None, files: WatchedFiles) -> Labels:
    flat_lists = [path for path in release_files(folder) if path.parent.name == "bdd100kstyle"]
    if len(flat_lists) == 1:
        files.names_in(flat_lists[0].parent)
        return read_label_source(flat_lists[0], masks=masks, files=files)
    if not _holds_frames(folder, files) and (parts := _folder_parts(folder, where, masks, images, files)):
        return assemble(parts, where, files.sha256())
    frames, sha256 = frames_in_folder(folder, files)
    return assemble(scalabel.read_labels(frames, where), where, sha256)


def _holds_frames(folder: Path, files: WatchedFiles) -> bool:
    """A folder in another format may have a JSON file too, such as the detections."""
    for name in files.names_in(folder, ".json")[:1]:
        with suppress(InputError):
            return bool(read_document(files.read(folder / name, hashed=False), name, scalabel.frames_in)[0])
    return False


def _folder_parts(folder: Path, where: str, masks: bool, images: Path | None, files: WatchedFiles) -> LabelParts | None:
    if paths := mot.ground_truth_files(folder, files):
        return mot.read_labels({path: files.text(path) for path in paths}, where, files)
    has_settings = bool(yolo_layout.settings_files(folder, files))
    if not has_settings and (found := label_folders.find_folder(folder, files)):
        return _from_label_folder(found, where, files)
    splits = yolo_layout.splits_in(folder, files)
    if has_settings or yolo_layout.has_label_files(splits, files):
        settings = yolo_layout.settings_near(folder, files)
        return yolo.read_labels(settings, has_settings and settings.splits or splits, images, where, files, masks)
    found = label_folders.find_deep_folder(folder, files)
    return _from_label_folder(found, where, files) if found else None


def _from_label_folder(found: label_folders.LabelFolder, where: str, files: WatchedFiles) -> LabelParts:
    path = found.folder / found.names[0]
    if len(found.names) == 1 and path.suffix.lower() == ".xml":
        return _from_xml(path, files.read(path), str(path))
    return found.read(where, files)


def _other_than_json(
    path: Path, data: bytes, where: str, masks: bool, images: Path | None, files: WatchedFiles
) -> LabelParts | None:
    start = ascii_start(data)
    if start.startswith(("[", "{")) or not start:
        return None
    if kind := binary_kind(data) or text_kind(start):
        raise refusal(where, kind)
    if start.startswith("<"):
        return _from_xml(path, data, where)
    words = set(map(plain_key, re.split(r'[,;|\t"\n]', start)))
    if is_workbook(data) or len(words & _HEADER_WORDS) >= 2:
        return _from_table(path, data, where, images, files)
    if ".json" in path.suffixes:
        return None
    if yolo_layout.is_settings(start.encode()) or path.suffix.lower() in yolo_layout.SETTINGS_SUFFIXES:
        settings = yolo_layout.read_settings(path, decode_text(data, where), files)
        return yolo.read_labels(
            settings, settings.splits or yolo_layout.splits_in(path.parent, files), images, where, files, masks
        )
    first_line = start.partition("\n")[0].strip()
    if label_folders.is_image_list(path, first_line):
        return label_folders.read_image_list(path, decode_text(data, where), files)
    for module in (kitti, wider_person):
        if module.START.match(start):
            return module.read_folder(path.parent, [path.name], where, files)
    if first_line.lower().endswith(IMAGE_SUFFIXES) and path.suffix.lower() == ".txt":
        settings = yolo_layout.settings_near(path.parent, files)
        return yolo.read_labels(settings, {"": [path.absolute()]}, images, where, files, masks)
    if _YOLO_LINE.match(start):
        raise InputError(f"{where} holds one image's YOLO labels. Name the `data.yaml`, or the folder of label files.")
    if _NUMBER_LINE.search(start) and (
        first_line[:1] in '"#0123456789' or "frame" in start.lower() or path.stem == "gt"
    ):
        return mot.read_labels({path: decode_text(data, where)}, where, files)
    if re.search(r"[,;|\t]", first_line):
        return _from_table(path, data, where, images, files)
    decode_text(data, where)
    raise refusal(where, f"a text file that starts with {first_line[:40]!r}")


def _from_xml(path: Path, data: bytes, where: str) -> LabelParts:
    document = read_xml(data, where)
    if document.tag == cvat.ROOT:
        return cvat.read_labels(document)
    if document.tag == voc.ROOT:
        return voc.read_documents([(path.name.removesuffix(".gz").removesuffix(".zip"), document)], where)
    raise refusal(where, f"XML whose root is <{document.tag:.60}>")


def _from_table(path: Path, data: bytes, where: str, images: Path | None, files: WatchedFiles) -> LabelParts:
    table = LabelTable(parse_table(data, where, _HEADER_WORDS), where)
    if table.columns.keys() >= open_images.COLUMNS:
        return open_images.read_labels(table, path, images, files)
    if "bounding_box" in table.columns and not table.columns.keys().isdisjoint({"filename", "person_id"}):
        return facet.read_labels(table)
    if table.columns.keys() >= fhibe.COLUMNS or "person_bbox" in table.columns:
        return fhibe.read_labels(table)
    raise refusal(where, table_kind(table.columns))


def _keys(document: JsonDocument) -> list[str]:
    return list(document.top) if isinstance(document.top, dict) else sample_keys(document.top, document.where)


def _json_parts(document: JsonDocument, masks: bool, images: Path | None, files: WatchedFiles) -> LabelParts:
    top, where = document.top, document.where
    if isinstance(top, dict) and "detections" in top:
        raise InputError(f"{where} holds detections. {SWAPPED}")
    if coco.is_coco(document):
        return coco.read_labels(document, masks=masks)
    if (frames := scalabel.frames_in(document)) is not None:
        return scalabel.read_labels(frames, where, document)
    keys = _keys(document)
    plain = set(map(plain_key, keys))
    if crowdhuman.KEY in keys:
        records = top if isinstance(top, list) else [Raw(msgspec.json.encode(top))]
        return crowdhuman.read_labels(records, where, images, files)
    if {"identity", "children"} <= plain:
        raise InputError(f"{where} holds one image's EuroCity Persons labels. Name the folder of its split.")
    if isinstance(top, list) and {"name", "bbox"} <= plain:
        return box_list.read_labels(top, where)
    if {"image_id", "score"} <= plain:
        raise InputError(f"{where} holds detections in COCO's results format. {SWAPPED}")
    if kind := json_kind(plain):
        raise refusal(where, kind)
    raise InputError(
        f"{where} is not a label file: it has {f'the keys {examples(keys, 8)}' if keys else 'no records'}. Expected "
        "COCO (`images`, `annotations`), BDD100K or Scalabel frames (`name`, `labels`), boxes (`name`, `bbox`), or "
        "CrowdHuman (`ID`, `gtboxes`)."
    )
