"""What the label formats that are tables, with a row per box, have in common."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import AttributeCollector, attribute_name
from pi_mmdet.formats.boxes import Boxes
from pi_mmdet.formats.records import Codes
from pi_mmdet.io import limits
from pi_mmdet.io.numbers import number_array, refuse_unclear_points
from pi_mmdet.io.spreadsheet import plain_key


class LabelTable:
    """A table's columns as text, by their `plain_key`. Each is taken once, and those that remain are attributes."""

    def __init__(self, cells: pd.DataFrame, where: str) -> None:
        self.where = where
        self.lines: list[int] = cells.index.tolist()
        self.columns: dict[str, list[str]] = {plain_key(str(name)): column.tolist() for name, column in cells.items()}
        if len(self.columns) > limits.MAX_KEYS:
            raise InputError(f"{where} has over {limits.MAX_KEYS} attributes, the limit.")

    def take(self, name: str) -> list[str]:
        """A column that the format needs, with no blank."""
        if name not in self.columns:
            raise InputError(f"{self.where} has no column `{name}`, which its format needs. Add it.")
        if "" in (texts := self.columns.pop(name)):
            raise InputError(f"{self.place(name, texts.index(''))} is blank. Fill it in, or remove the row.")
        return texts

    def take_codes(self, name: str) -> Codes:
        return Codes.of(self.take(name))

    def take_numbers(self, *names: str, blank: str | None = None) -> Boxes:
        """Shape (rows, names). With `blank`, an empty cell or an absent column has that value."""
        found = []
        for name in names:
            cells = self.take(name) if blank is None else self.columns.pop(name, [""] * len(self.lines))
            refuse_unclear_points(set(cells), f"{self.where}, `{name}`")
            found.append(number_array([cell or blank or "" for cell in cells], lambda row: self.place(name, row)))  # noqa: B023
        return np.column_stack(found)

    def take_boxes(self, name: str, split: Callable[[str], Sequence[str]], shape: str) -> Boxes:
        """A column that has a whole box in each cell. `split` gives a cell's four numbers as text."""
        texts: list[str] = []
        for row, cell in enumerate(self.take(name)):
            if len(numbers := split(cell)) != 4:
                raise InputError(f"{self.place(name, row)}: {cell!r:.80} is not {shape}. Fix it.")
            texts += numbers
        return number_array(texts, lambda position: self.place(name, position // 4)).reshape(-1, 4)

    def attributes(self, own: Mapping[str, Sequence[Any]], notes: list[Note]) -> dict[str, pd.Series]:
        """The columns that were not taken, and the reader's `own`."""
        rest = {name: texts for key, texts in self.columns.items() if (name := attribute_name(key))}
        collector = AttributeCollector(self.where)
        collector.extend([None] * len(self.lines), {**rest, **own})
        return collector.columns(notes)

    def place(self, name: str, row: int) -> str:
        return f"{self.where}, line {self.lines[row]}, `{name}`"
