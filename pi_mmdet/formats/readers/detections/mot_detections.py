"""MOTChallenge's `det.txt`, and a tracker's results: `frame, id, x, y, w, h, score, ...` on each line."""

import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import XYWH
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.records import joined
from pi_mmdet.io.number_lines import are_numbers, number_lines

FORMAT = "mot"

_LAYOUT = "`frame, id, x, y, w, h, score`"
_HEADER = ["frame", "id", "bb_left", "bb_top", "bb_width", "bb_height", "conf", "x", "y", "z"]
_EMPTY_CELL = re.compile(r"[0-9] *([,;\t]) *\1+ *-?[0-9]")
_SCORE, _CLASS, _GROUND_TRUTH_WIDTH, _WIDEST = 6, 7, 9, 10


def is_mot(text: str) -> bool:
    """Whether the first line starts with a frame and an id, and goes on with a box in pixels."""
    _, cells = next(_below_title(text[:4096]), (0, []))
    if not (_SCORE < len(cells) <= _WIDEST and are_numbers([cells[0], *cells[2:_SCORE]])):
        return False
    frame, *box = map(float, [cells[0], *cells[2:_SCORE]])
    is_id = not are_numbers(cells[1:2]) or float(cells[1]).is_integer()
    return frame.is_integer() and is_id and max(box) > 1.5


def is_sequence(text: str) -> bool:
    """Lines of `class cx cy w h score id` in pixels look like MOT's, but they do not run through the frames."""
    starts = [cells[0] for _, cells in number_lines(text)] if "," in text and is_mot(text) else [""]
    return starts[0] != starts[-1]


def read_detections(text: str, where: str) -> DetectionParts:
    """One sequence. Its frames are matched to images by their numbers, so frame 1 is `000001.jpg`."""
    if gap := _EMPTY_CELL.search(text):
        line = len(text[: gap.end()].splitlines())
        raise InputError(f"{where}, line {line} has an empty cell. Each line is {_LAYOUT}, with -1 for an unknown id.")
    values, widths = array("d"), set()
    for line, cells in _below_title(text):
        try:
            row = [*map(float, cells[: _CLASS + 1]), -1.0][: _CLASS + 1]
            if len(cells) <= _SCORE or not (row[0].is_integer() and 0 <= row[0] < 2**53):
                raise ValueError
        except ValueError:
            raise InputError(f"{where}, line {line}: {' '.join(cells)[:80]!r} is not {_LAYOUT}. Fix it.") from None
        values.extend(row)
        widths.add(len(cells))
        # A separator within a number, as in `1,098.5`, moves the columns after it.
        if len(widths) > 1:
            raise InputError(f"{where}, line {line} has {len(cells)} values, unlike those above. Each is {_LAYOUT}.")
    rows = np.array(values).reshape(-1, _CLASS + 1)
    has_flags = len(rows) and np.isin(rows[:, _SCORE], (0, 1)).all()
    if has_flags and (widths == {_GROUND_TRUTH_WIDTH} or Path(where).name.lower().startswith("gt")):
        raise InputError(f"{where} is MOT ground truth, with flags for scores. Give the labels, then the detections.")
    frames, image = np.unique(rows[:, 0].astype(np.int64), return_inverse=True)
    numbers, category = np.unique(rows[:, _CLASS], return_inverse=True)
    # The eighth column is -1, a position in the world or, from a tracker of several classes, the class.
    has_classes = len(numbers) > 1 and all(number.is_integer() and 0 <= number < 1000 for number in numbers)
    # -1 stands for an unknown value in every column, but a detector such as DPM also has scores below 0.
    scores, unscored = rows[:, _SCORE], rows[:, _SCORE] == -1
    notes = []
    if unscored.any() and (unscored | ((scores >= 0) & (scores <= 1))).all():
        scores = np.where(unscored, 1.0, scores)
        notes.append(Note(f"{where}: {unscored.sum():,} boxes have -1 for no score, and count at every threshold."))
    return DetectionParts(
        format=FORMAT,
        images=list(map(str, frames)),
        image=image,
        classes=numbers.astype(int).tolist() if has_classes else [None],
        category=category if has_classes else np.zeros(len(rows), np.int64),
        numbers=rows[:, 2:_SCORE],
        scores=scores,
        box_format=XYWH,
        indexed=bool(has_classes and numbers[0] == 0),
        are_frames=True,
        notes=notes,
    )


def joined_sequences(sequences: Mapping[str, DetectionParts]) -> DetectionParts:
    """Several sequences, whose images are named as MOTChallenge stores them: `SEQUENCE/img1/000001`."""
    parts = list(sequences.values())
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(each.images) for each in parts)])
    classes = list(dict.fromkeys(value for each in parts for value in each.classes))
    if None in classes and len(classes) > 1:
        raise InputError(f"Only some of the sequences {', '.join(sequences)} have several classes. Audit each alone.")
    return replace(
        parts[0],
        images=[f"{name}/img1/{frame:0>6}" for name, each in sequences.items() for frame in each.images],
        image=joined([each.image + start for each, start in zip(parts, starts, strict=False)]),
        classes=classes,
        category=joined([np.array([classes.index(value) for value in each.classes])[each.category] for each in parts]),
        numbers=joined([each.numbers for each in parts]),
        scores=joined([each.scores for each in parts]),
        indexed=0 in classes,
        notes=[note for each in parts for note in each.notes],
    )


def _below_title(text: str) -> Iterator[tuple[int, list[str]]]:
    """A title has few words. A header has more, and makes the file a table unless it is MOTChallenge's own."""

    def is_above(line: tuple[int, list[str]]) -> bool:
        cells = [cell.lower() for cell in line[1]]
        return cells in (_HEADER, _HEADER[:_CLASS]) or (len(cells) < _SCORE and not are_numbers(cells[:1]))

    return dropwhile(is_above, number_lines(text))
