"""YOLO's labels: a text file per image, with a box, polygon or pose on each line, in fractions of the image."""

import os
from array import array
from pathlib import Path

import numpy as np

from pi_mmdet.core.doubts import NOBODY_IS_MISSING, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import CXCYWH
from pi_mmdet.formats.column_types import column_of
from pi_mmdet.formats.image_names import as_number, examples
from pi_mmdet.formats.readers.labels.image_sizes import (
    FRACTION_RANGE,
    images_needed,
    in_pixels,
    missing_image_notes,
    read_sizes,
)
from pi_mmdet.formats.readers.labels.yolo_layout import Sample, Settings, choose_split, samples_of
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED, refusal, text_kind
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.number_lines import number_lines
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "yolo"

_LAYOUT = "Each line is `class cx cy w h` as fractions, with keypoints or not, or a class and a polygon's points."


class _Rows:
    """The lines of all label files."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.image: list[int] = []
        self.lines: list[int] = []
        self.classes: list[int] = []
        self.boxes = array("d")
        self.tracks: list[str] = []
        self.polygons: list[array[float] | None] = []

    def add_file(self, image: int, text: str, path: Path) -> None:
        for line, cells in number_lines(text):
            try:
                self._add(cells, f"{path}, line {line}")
            except InputError:
                if kind := text_kind(text.lstrip().replace("\r", "")):
                    raise refusal(str(path), kind) from None
                raise
            self.image.append(image)
            self.lines.append(line)

    def _add(self, cells: list[str], place: str) -> None:
        number, names = as_number(cells[0]), self._settings.names
        try:
            values = array("d", map(float, cells[1:]))
        except ValueError:
            values = array("d")
        # CVAT adds a track id to a box, and a detector adds a score.
        track_id = cells[5] if len(cells) == 6 else ""
        if values and track_id and not track_id.isdigit():
            raise InputError(f"{place} has a sixth number, as detections have for their score. {SWAPPED}")
        is_box = len(values) in (4, 5) or (len(values) > 5 and (self._settings.has_keypoints or _is_pose(values)))
        if number is None or not (is_box or (len(values) >= 6 and len(values) % 2 == 0)):
            raise InputError(f"{place}: {' '.join(cells)!r:.80} is not a label. {_LAYOUT}")
        if names and number not in names:
            raise InputError(f"{place}: the class {number} is not among the {len(names):,} class names. Add it there.")
        used = values[:4] if is_box else values
        if not all(FRACTION_RANGE[0] <= value <= FRACTION_RANGE[1] for value in used):
            raise InputError(
                f"{place}: {' '.join(cells)!r:.80} is not in fractions from 0 to 1. Divide by the image's size."
            )
        if not is_box:
            left, top, right, bottom = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
            used = array("d", [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
        self.classes.append(number)
        self.boxes += used
        self.tracks.append(track_id)
        self.polygons.append(None if is_box else values)


def read_labels(
    settings: Settings, splits: dict[str, list[Path]], images: Path | None, where: str, files: WatchedFiles, masks: bool
) -> LabelParts:
    """One split. A box's id is its line number, and a polygon gives the box around it."""
    notes: list[Note] = []
    if settings.found_in:
        notes.append(Note(f"{where}: the class names are those of {os.path.relpath(settings.found_in)}."))
    entries = choose_split(splits, images, where, notes)
    samples = samples_of(entries, images, where, files)
    found = [sample for sample in samples if sample.image]
    rows, lost = _rows(found, settings, files), [sample for sample in samples if not sample.image]
    lost_boxes = len(_rows(lost, settings, files).lines)
    if not found:
        raise images_needed(where, images, [sample.name for sample in lost])
    notes += missing_image_notes(where, [sample.name for sample in lost], lost_boxes) + _unlabelled_notes(found, where)
    sizes = read_sizes([sample.image for sample in found if sample.image], files)
    image = np.array(rows.image, np.int64)
    names = {number: class_name(name) for number, name in sorted(settings.names.items())}
    names = names or _assumed_names(rows.classes, where, notes)
    if polygons := sum(map(bool, rows.polygons)):
        notes.append(Note(f"{where}: {polygons:,} lines are read as polygons, and each gives the box around it."))
    outlines = None
    if masks and polygons:
        pairs = zip(rows.polygons, sizes[image], strict=True)
        outlines = [points and [(np.reshape(points, (-1, 2)) * size).ravel().tolist()] for points, size in pairs]
    return LabelParts(
        format=FORMAT,
        names=[sample.name for sample in found],
        sizes=sizes,
        image_attributes={},
        image=image,
        label_ids=list(map(str, rows.lines)),
        category=Codes.of([names[number] for number in rows.classes]),
        boxes=in_pixels(np.array(rows.boxes).reshape(-1, 4), CXCYWH, sizes[image]),
        box_attributes={"track_id": column_of("track_id", rows.tracks, where)} if any(rows.tracks) else {},
        categories=dict(names.items()),
        masks=outlines,
        notes=notes,
    )


def _rows(samples: list[Sample], settings: Settings, files: WatchedFiles) -> _Rows:
    rows = _Rows(settings)
    for image, sample in enumerate(track(samples, "Reading files")):
        if sample.labels:
            rows.add_file(image, files.text(sample.labels), sample.labels)
    return rows


def _is_pose(values: "array[float]") -> bool:
    """Whether a box is followed by keypoints of x, y and a visibility of 0, 1 or 2.

    A polygon that runs along the image's edge can have a 0 or a 1 in each of those places, so a short line needs a 2.
    """
    visibility = set(values[6::3])
    return len(values) % 3 == 1 and visibility <= {0, 1, 2} and (2 in visibility or len(values) % 2 == 1)


def _unlabelled_notes(samples: list[Sample], where: str) -> list[Note]:
    names = [sample.name for sample in samples if not sample.labels]
    if len(names) == len(samples):
        raise InputError(
            f"{where}: none of the {len(names):,} images has a label file ({examples(names)}). YOLO keeps the "
            "labels of `images/a.jpg` in `labels/a.txt`."
        )
    message = (
        f"{where}: {len(names):,} of {len(samples):,} images have no label file, and so no objects ({examples(names)})."
    )
    if 2 * len(names) > len(samples):
        return [Doubt(f"{message} Remove those that were never labelled.", NOBODY_IS_MISSING)]
    return [Note(message)] if names else []


def _assumed_names(classes: list[int], where: str, notes: list[Note]) -> dict[int, str]:
    numbers = sorted(set(classes))
    is_one_class = numbers == [0]
    reading = "Its one class is read as `person`" if is_one_class else "They are known by number, as in --classes 0"
    notes.append(Note(f"{where}: no `data.yaml` or `classes.txt` names the classes. {reading}."))
    # Detections give a class by its position, so the numbers that have no box must keep their places.
    known = range(numbers[-1] + 1) if numbers and numbers[-1] < 10_000 else numbers
    return {0: "person"} if is_one_class else {number: str(number) for number in known}
