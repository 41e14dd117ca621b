"""Detections as a folder with one text file per image: Ultralytics' `save_txt`, or `score x1 y1 x2 y2`."""

import hashlib
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.boxes import CXCYWH, XYXY
from pi_mmdet.formats.readers.detection_parts import DetectionParts
from pi_mmdet.formats.records import joined
from pi_mmdet.io import limits
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import decode_text, files_in, read_bytes

_LAYOUTS = "Each line is `class cx cy w h score` (Ultralytics), or `score x1 y1 x2 y2`."
_NOT_IMAGES = ("classes", "readme")
_SCORE_FIRST, _ULTRALYTICS, _TRACKED = 5, 6, 7


def text_files(folder: Path) -> list[Path]:
    """The text files in the folder, or in the `labels` folder of an Ultralytics run."""
    for pattern in ("labels/*.[tT][xX][tT]", "*.[tT][xX][tT]"):
        if paths := [path for path in files_in(folder, pattern) if path.stem.lower() not in _NOT_IMAGES]:
            return paths
    return []


def read_detections(paths: list[Path], where: str) -> tuple[DetectionParts, str]:
    """The detections, and one hash of all the files."""
    digest = hashlib.sha256()
    tables: list[NDArray[np.float64]] = []
    counts = []
    for path in track(paths, "Reading files"):
        data = read_bytes(path, limits.MAX_TABLE_BYTES)
        digest.update(f"{path.name}\0{len(data)}\0".encode(errors="replace") + data)
        table = _numbers(decode_text(data, str(path)), str(path), tables[0].shape[1] if tables else None)
        counts.append(len(table))
        if len(table):
            tables.append(table)
    rows = joined(tables, width=_SCORE_FIRST)
    first, numbers = rows[:, 0], rows[:, 1:5]
    whole_first = bool(((first == np.floor(first)) & (np.abs(first) < 2**31)).all())
    if rows.shape[1] == _SCORE_FIRST:
        if len(rows) and whole_first and numbers.max() <= 1.5:
            raise InputError(f"{where}: its lines are `class cx cy w h`, with no score. Predict with `save_conf=True`.")
        classes, category = [None], np.zeros(len(rows), np.int64)
    elif whole_first:
        indices, category = np.unique(first.astype(np.int64), return_inverse=True)
        classes = indices.tolist()
    else:
        raise InputError(f"{where}: its lines do not start with a class number. {_LAYOUTS}")
    has_class = rows.shape[1] > _SCORE_FIRST
    if has_class and rows[:, 5].max() > 1 and 0 <= rows[:, 1].min() <= rows[:, 1].max() <= 1:
        raise InputError(f"{where}: the sixth number of its lines is not a score from 0 to 1. {_LAYOUTS}")
    parts = DetectionParts(
        format="ultralytics-text" if has_class else "text",
        images=[path.stem for path in paths],
        image=np.repeat(np.arange(len(counts)), counts),
        classes=classes,
        category=category,
        numbers=numbers,
        scores=rows[:, 5] if has_class else first,
        box_format=CXCYWH if has_class else XYXY,
        normalised=has_class and bool(numbers.max() <= 1.5),
        indexed=True,
    )
    return parts, digest.hexdigest()


def _numbers(text: str, where: str, width: int | None) -> NDArray[np.float64]:
    if "," in text:
        # Between digits on a line that has other separators, a comma is a decimal mark.
        decimal = "." not in text and re.search(r"[0-9][ \t;]+[0-9-]", text)
        text = text.replace(",", "." if decimal else " ")
    lines = [line.partition("#")[0].split() for line in text.replace(";", " ").splitlines()]
    rows = list(filter(None, lines))
    if not rows:
        return np.empty((0, 0))
    width = width or min(max(len(rows[0]), _SCORE_FIRST), _TRACKED)
    try:
        return np.array(rows, dtype=np.float64).reshape(len(rows), width)
    except ValueError:
        number, cells = next((n, cells) for n, cells in enumerate(lines, start=1) if cells and not _fits(cells, width))
        raise InputError(
            f"{where}, line {number}: {' '.join(cells)[:80]!r} is not {width} numbers. {_LAYOUTS}"
        ) from None


def _fits(cells: list[str], width: int) -> bool:
    try:
        return len(np.array(cells, dtype=np.float64)) == width
    except ValueError:
        return False
