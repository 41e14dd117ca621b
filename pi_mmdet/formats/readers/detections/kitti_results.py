"""KITTI's object results: a text file per image, whose lines are those of its labels with a score at the end."""

from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.boxes import XYXY
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.number_lines import are_numbers, number_lines

FORMAT = "kitti-results"

#: After the class come truncation, occlusion, an angle, the box, seven numbers of a 3D box and the score.
_NUMBERS, _BOX = 15, slice(3, 7)


def is_kitti(text: str) -> bool:
    """Whether the first line is a class name and then KITTI's numbers, with or without a score."""
    _, cells = next(number_lines(text[:4096]), (0, []))
    return len(cells) in (_NUMBERS, _NUMBERS + 1) and not are_numbers(cells[:1]) and are_numbers(cells[1:])


def read_detections(files: Iterable[tuple[Path, str]], names: Sequence[str]) -> DetectionParts:
    """The detections in the text of each file, whose images are `names`."""
    classes, values, counts = Codes(), array("d"), []
    for path, text in files:
        lines = list(number_lines(text))
        for line, cells in lines:
            if len(cells) != _NUMBERS + 1 or not are_numbers(cells[1:]):
                fix = f"It has no score, as in KITTI's labels. {SWAPPED}" if len(cells) == _NUMBERS else "Fix it."
                raise InputError(f"{path}, line {line} is not a class and the {_NUMBERS} numbers of a result. {fix}")
            values.extend(map(float, cells[1:]))
        classes.extend([cells[0] for _, cells in lines])
        counts.append(len(lines))
    rows, image = np.array(values).reshape(-1, _NUMBERS), np.repeat(np.arange(len(counts)), counts)
    return DetectionParts(FORMAT, names, image, classes.values, classes.codes, rows[:, _BOX], rows[:, -1], XYXY)
