"""Detections as a folder with one text file per image, such as Ultralytics' `save_txt` writes."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import CXCYWH, XYXY, Boxes, Rows
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.number_lines import are_numbers, number_lines

Floats = NDArray[np.float64]

_LAYOUTS = "Each line is `class cx cy w h score` (Ultralytics), `class score` and a box, or `score x1 y1 x2 y2`."
_NO_SCORE = "with no score. Predict with `save_conf=True`, or give the labels first if these are labels."
_BOX, _BOX_AND_SCORE, _TRACKED = 4, 5, 6
#: How many numbers COCO's 17 keypoints take, with and without their own confidence.
_KEYPOINTS = (51, 34)
#: Other numbers fall this many times in a row once in a thousand files.
_FALLS_OF_A_SCORE = 10
#: A rotated box is four corners and a score.
_ROTATED = 9
#: Fractions of the image may reach a little past its edge.
_LARGEST_FRACTION = 1.5


class _Lines:
    """Every line of the files: its first cell, and the numbers after that.

    Attributes:
        values: the numbers of all lines. Those of line `i` are the `widths[i]` from `starts[i]`.
    """

    def __init__(self, files: Iterable[tuple[Path, str]], names: Sequence[str]) -> None:
        self.names = names
        self.paths: list[Path] = []
        values, places = array("d"), array("q")
        self.first = Codes()
        for path, text in files:
            first = []
            for line, cells in number_lines(text):
                # A class's name may have spaces, as in `traffic light`.
                words = 1
                while words < len(cells) and cells[words].isalpha() and not are_numbers(cells[words - 1 : words]):
                    words += 1
                try:
                    values.extend([float(cell) for cell in cells[words:]])
                except ValueError:
                    raise InputError(
                        f"{path}, line {line}: {' '.join(cells)[:80]!r} is not numbers. {_LAYOUTS}"
                    ) from None
                first.append(" ".join(cells[:words]))
                places.extend((len(self.paths), line, len(cells) - words))
            self.first.extend(first)
            self.paths.append(path)
        self.values = np.array(values)
        self.image, self._numbers, self.widths = np.array(places).reshape(-1, 3).T
        self.starts = np.cumsum(self.widths) - self.widths

    def columns(self, start: int, count: int = _BOX) -> Floats:
        return self.values[self.starts[:, None] + np.arange(start, start + count)]

    def last(self, widths: Rows) -> Floats:
        """The last of the first `widths` numbers of each line."""
        return self.values[self.starts + widths - 1]

    def require(self, fits: NDArray[np.bool_], expected: str) -> None:
        if not fits.all():
            row = int(fits.argmin())
            numbers = self.values[self.starts[row] :][: min(self.widths[row], 20)]
            text = " ".join([self.first.values[self.first.codes[row]], *(f"{number:g}" for number in numbers)])
            place = f"{self.paths[self.image[row]]}, line {self._numbers[row]}"
            raise InputError(f"{place}: {text[:80]!r} is not {expected}. {_LAYOUTS}")


def read_detections(files: Iterable[tuple[Path, str]], names: Sequence[str], where: str) -> DetectionParts:
    """The detections in the text of each file, whose images are `names`."""
    lines = _Lines(files, names)
    if not len(lines.widths) or lines.widths[0] <= _BOX:
        return _score_first(lines, where)
    lines.require(lines.widths > _BOX, f"{lines.widths[0] + 1} numbers")
    if lines.widths.max() > _TRACKED:
        return _with_points(lines, where)
    boxes, after_score = lines.columns(0), lines.columns(1)
    second, sixth = boxes[:, 0], after_score[:, 3]
    if _are_fractions(boxes) and (sixth > 1).any() and (sixth == np.floor(sixth)).all():
        raise InputError(f"{where}: its lines are `class cx cy w h id`, {_NO_SCORE}")
    score_last = _parts(lines, boxes, sixth, CXCYWH, where)
    could_be_second, could_be_last = (bool(((each >= 0) & (each <= 1)).all()) for each in (second, sixth))
    if (could_be_last and not could_be_second) or (_are_fractions(boxes) and not _are_fractions(after_score)):
        return score_last
    score_second = _parts(lines, after_score, second, CXCYWH if _are_fractions(after_score) else XYXY, where)
    score_second.notes.append(Note(f"{where}: its lines are read with the score second: a class, a score and a box."))
    if could_be_second and not _are_fractions(after_score):
        return score_second
    return replace(score_last, other_reading=score_second)


def _score_first(lines: _Lines, where: str) -> DetectionParts:
    lines.require(lines.widths == _BOX, "5 numbers")
    if not are_numbers(lines.first.values):
        lines.require(lines.first.mapped(lambda cell: are_numbers([cell]), bool), "a line with a score")
    scores, boxes = lines.first.mapped(float, np.float64), lines.columns(0)
    if len(scores) and (scores == np.floor(scores)).all() and _are_fractions(boxes):
        raise InputError(f"{where}: its lines are `class cx cy w h`, {_NO_SCORE}")
    return DetectionParts(
        "text", lines.names, lines.image, [None], np.zeros(len(scores), np.int64), boxes, scores, XYXY
    )


def _with_points(lines: _Lines, where: str) -> DetectionParts:
    """Ultralytics writes a box and its keypoints, or an outline alone; then the score, and then any track id."""
    last = lines.last(lines.widths)
    is_id = (last >= 1) & (last == np.floor(last))
    # A score is rounded to 1 now and then, and a tracker gives most boxes an id.
    widths = lines.widths - (is_id & ((last[is_id] > 1).any() or (is_id.all() and _is_pose_with_id(lines))))
    scores, width = lines.last(widths), int(widths[0])
    is_outline = width in (_ROTATED - 1, _ROTATED) or len(np.unique(widths)) > 2 or (widths != width).mean() > 0.2
    if is_outline and widths.min() > _TRACKED:
        if (widths % 2 == 0).all():
            raise InputError(f"{where}: its lines are outlines, {_NO_SCORE}")
        lines.require(widths % 2 == 1, "a class, the points of an outline and a score")
        parts = _parts(lines, _enclosing(lines, widths - 1), scores, XYXY, where)
        parts.notes.append(Note(f"{where}: its lines are outlines, so each is scored as the box that encloses it."))
    else:
        lines.require(widths == width, f"{width + 1} numbers")
        if width - _BOX in _KEYPOINTS:
            raise InputError(f"{where}: its lines are a box and 17 keypoints, {_NO_SCORE}")
        parts = _parts(lines, lines.columns(0), scores, CXCYWH, where)
        if width - _BOX_AND_SCORE not in _KEYPOINTS and not _ends_in_score(lines, width - _BOX, scores):
            message = (
                f"{where}: its lines are `class cx cy w h` and keypoints, and their last number may be a keypoint's "
                "and not a score. Predict with `save_conf=True`."
            )
            parts.notes.append(Doubt(message, "last-number-is-score"))
    if not parts.normalised or scores.max() > 1:
        raise InputError(f"{where}: its lines have {width + 1} values, in no layout that is read here. {_LAYOUTS}")
    return parts


def _ends_in_score(lines: _Lines, after_box: int, last: Floats) -> bool:
    """A keypoint takes two numbers or three, and Ultralytics writes an image's best detection first."""
    steps = np.diff(last)[np.diff(lines.image) == 0]
    return bool(after_box % 2 and after_box % 3) or bool((steps <= 0).all() and (steps < 0).sum() >= _FALLS_OF_A_SCORE)


def _is_pose_with_id(lines: _Lines) -> bool:
    """Whether the lines have room for an id after 17 keypoints. Their length tells where the only id is 1."""
    return bool(np.isin(lines.widths - _TRACKED, _KEYPOINTS).all())


def _enclosing(lines: _Lines, counts: Rows) -> Boxes:
    points = (
        lines.values[start : start + count].reshape(-1, 2) for start, count in zip(lines.starts, counts, strict=True)
    )
    return np.array([(*each.min(axis=0), *each.max(axis=0)) for each in points])


def _are_fractions(numbers: Floats) -> bool:
    return bool(numbers.max(initial=0) <= _LARGEST_FRACTION)


def _parts(lines: _Lines, boxes: Boxes, scores: Floats, box_format: str, where: str) -> DetectionParts:
    classes = [_class(cell, where) for cell in lines.first.values]
    distinct = list(dict.fromkeys(classes))
    return DetectionParts(
        format="ultralytics-text",
        images=lines.names,
        image=lines.image,
        classes=distinct,
        category=np.array([distinct.index(value) for value in classes])[lines.first.codes],
        numbers=boxes,
        scores=scores,
        box_format=box_format,
        normalised=_are_fractions(boxes),
        indexed=True,
    )


def _class(cell: str, where: str) -> int | str:
    if not are_numbers([cell]):
        return cell
    if not (float(cell).is_integer() and abs(float(cell)) < 2**31):
        raise InputError(f"{where}: its lines do not start with a class number. {_LAYOUTS}")
    return int(float(cell))
