"""Collects images and boxes one at a time, for the label formats that are not read as columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import AttributeCollector
from pi_mmdet.formats.boxes import Boxes
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, frame_numbers
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.numbers import number_array


class BoxRows:
    """Images and boxes with their attributes. Numbers may still be the file's text."""

    def __init__(self, where: str) -> None:
        self.where = where
        self.names: list[str] = []
        self.notes: list[Note] = []
        self._frames: list[int | None] = []
        self._sizes: list[str] = []
        self._image: list[int] = []
        self._label_ids: list[str] = []
        self._categories: list[str] = []
        self._numbers: list[Any] = []
        self._image_attributes: list[bytes] = []
        self._box_attributes: list[bytes] = []

    def add_image(
        self, name: str, width: str = "", height: str = "", attributes: Any = None, frame: int | None = None
    ) -> int:
        """Returns the image's row."""
        self.names.append(name)
        self._frames.append(frame)
        self._sizes += [width or "0", height or "0"]
        self._image_attributes.append(msgspec.json.encode(attributes))
        return len(self.names) - 1

    def add_box(
        self, image: int, label_id: str, category: str, numbers: Sequence[Any], attributes: Mapping[str, Any]
    ) -> None:
        """Every box has the same count of `numbers`, whose meaning is the reader's."""
        self._image.append(image)
        self._label_ids.append(label_id)
        self._categories.append(category)
        self._numbers += numbers
        self._box_attributes.append(msgspec.json.encode(attributes))

    def numbers(self, width: int) -> Boxes:
        """One row per box."""

        def place(position: int) -> str:
            row = position // width
            return f"{self.where}, image {self.names[self._image[row]]!r:.80}, label {self._label_ids[row]:.40}"

        return number_array(self._numbers, place).reshape(-1, width)

    def parts(self, file_format: str, boxes: Boxes) -> LabelParts:
        sizes = number_array(self._sizes, lambda at: f"{self.where}, the size of image {self.names[at // 2]!r:.80}")
        return LabelParts(
            format=file_format,
            names=self.names,
            sizes=sizes.reshape(-1, 2),
            image_attributes=self._columns(self._image_attributes),
            image=np.array(self._image, np.int64),
            label_ids=self._label_ids,
            category=Codes.of(self._categories),
            boxes=boxes,
            box_attributes=self._columns(self._box_attributes),
            notes=self.notes,
            frames=frame_numbers(self._frames),
        )

    def _columns(self, objects: list[Any]) -> dict[str, pd.Series]:
        collector = AttributeCollector(self.where)
        collector.extend(objects, {})
        return collector.columns(self.notes)
