"""A label set's boxes as MMDetection's instances, kept in columns until an image is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.class_names import IGNORE_REGION
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.plugins.data.class_names import NO_CLASS, class_indices


class InstanceTable:
    """The boxes that a model with these classes can learn from, sorted by image."""

    def __init__(self, labels: Labels, classes: Sequence[str], source: LabelSource) -> None:
        boxes = labels.boxes
        label = class_indices(labels, classes, source.person_classes)
        if ((label == NO_CLASS) | (boxes["category"] == IGNORE_REGION)).all():
            raise InputError(
                f"{source.labels} has no box of the model's classes ({', '.join(classes[:12])}). Its classes are: "
                f"{_tally(labels, label == NO_CLASS) or 'none'}. Set the dataset's metainfo=dict(classes=...) to match."
            )
        image = boxes["image"].to_numpy(np.int64)
        x, y, w, h = (boxes[column].to_numpy(np.float64) for column in BOX_COLUMNS)
        width, height = (labels.images[side].replace(0, np.nan).to_numpy(np.float64) for side in ("width", "height"))
        # CocoDataset's rule. A comparison with an unknown size is false, which keeps the box.
        unusable = (w < 1) | (h < 1) | (x + w <= 0) | (y + h <= 0) | (x >= width[image]) | (y >= height[image])

        rows = np.flatnonzero((label != NO_CLASS) & ~unusable)
        self._rows = rows[np.argsort(image[rows], kind="stable")]
        self._starts = np.searchsorted(image[self._rows], np.arange(len(labels.images) + 1))
        self._columns = x, y, w, h
        self._masks = labels.masks
        self.label = label
        self.ignored: Flags = boxes["crowd"].to_numpy(bool) | boxes["ignore"].to_numpy(bool)
        self.has_masks = self._masks is not None and any(self._masks[row] for row in self._rows)

        self.notes: list[Note] = []
        if (label == NO_CLASS).any():
            self.notes.append(Note(f"The model has no class for these boxes: {_tally(labels, label == NO_CLASS)}."))
        if count := np.count_nonzero(unusable & (label != NO_CLASS)):
            self.notes.append(
                Note(f"{count:,} boxes are smaller than a pixel or outside their image, and are not trained on.")
            )

    def rows_of(self, image: int) -> Ints:
        """The rows of `Labels.boxes` that are this image's instances."""
        return self._rows[self._starts[image] : self._starts[image + 1]]

    def box_counts(self) -> Ints:
        return np.diff(self._starts)

    def count_without_mask(self) -> int:
        masks = self._masks
        return (
            len(self._rows) if masks is None else sum(not masks[row] for row in self._rows[~self.ignored[self._rows]])
        )

    def instances(self, image: int, group_of_box: Ints) -> list[dict[str, Any]]:
        """New dicts, which the caller may change."""
        rows = self.rows_of(image)
        x, y, w, h = (column[rows] for column in self._columns)
        columns = (np.stack([x, y, x + w, y + h], 1), self.label[rows], self.ignored[rows], group_of_box[rows])
        instances = [
            {"bbox": box, "bbox_label": label, "ignore_flag": int(ignored), "group": group}
            for box, label, ignored, group in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if self.has_masks and self._masks is not None:
            for instance, row in zip(instances, rows, strict=True):
                instance["mask"] = self._masks[row] or []
        return instances


def _tally(labels: Labels, chosen: Flags) -> str:
    counts = labels.boxes["category"][chosen].value_counts()
    counts = counts[counts > 0]
    shown = ", ".join(f"{name} ({count:,})" for name, count in counts.head(12).items())
    return shown + (f" and {len(counts) - 12} more" if len(counts) > 12 else "")
