"""Pascal VOC's results, as Darknet and Detectron write them: a file per class, with `image score x1 y1 x2 y2` lines."""

import re
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.boxes import XYXY_INCLUSIVE
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.number_lines import number_lines

FORMAT = "voc-results"

#: As in `comp4_det_test_person`. Some writers put a random word after `comp4`, and some leave that part out.
_FILE_STEM = re.compile(r"(?P<run>(?:comp[0-9].*?_)?det_(?:[a-z]*(?:test|val|train)[a-z0-9]*))_(?P<name>.+)", re.I)
_NUMBERS = 5


def is_results(path: Path) -> bool:
    """Whether the file is named as VOC's development kit asks."""
    return path.suffix.lower() == ".txt" and bool(_FILE_STEM.fullmatch(path.stem))


def read_detections(files: Iterable[tuple[Path, str]], where: str) -> DetectionParts:
    """The detections in the text of each file, which is named for its class."""
    images, classes, values, runs = Codes(), Codes(), array("d"), set()
    for path, text in files:
        stem = _FILE_STEM.fullmatch(path.stem)
        assert stem is not None
        runs.add(path.with_name(stem["run"]))
        names = []
        for line, cells in number_lines(text):
            try:
                if len(cells) <= _NUMBERS:
                    raise ValueError
                values.extend([float(cell) for cell in cells[-_NUMBERS:]])
            except ValueError:
                raise InputError(
                    f"{path}, line {line}: {' '.join(cells)[:80]!r} is not `image score x1 y1 x2 y2`. Fix it."
                ) from None
            names.append(" ".join(cells[:-_NUMBERS]))
        images.extend(names)
        classes.extend([stem["name"]] * len(names))
    if len(runs) > 1:
        raise InputError(f"{where} holds several runs, such as {min(runs)} and {max(runs)}. Give each its own folder.")
    rows = np.array(values).reshape(-1, _NUMBERS)
    # VOC's first pixel is (1, 1).
    corners = rows[:, 1:] - 1
    return DetectionParts(
        FORMAT, images.values, images.codes, classes.values, classes.codes, corners, rows[:, 0], XYXY_INCLUSIVE
    )
