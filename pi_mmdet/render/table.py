"""One model of a table, which the page, the terminal, Markdown, CSV and LaTeX all print."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from pi_mmdet.render import numbers

TOO_FEW_MARK = "†"
TOO_FEW_NOTE = "Too few people, or too few independent images, for a verdict. Read the value as a hint only."


@dataclass(frozen=True)
class TableCell:
    """Plain text: each format escapes it.

    Attributes:
        interval: the two ends of the value's 95% interval.
        reason: why the value is a dash, or else why it has no interval.
        data: `data-` attributes on the page, by which a script finds the value.
    """

    text: str
    interval: tuple[str, str] | None = None
    reason: str = ""
    too_few: bool = False
    data: Mapping[str, str] = field(default_factory=dict)

    @property
    def undefined(self) -> bool:
        return self.text == numbers.DASH


def value_cell(
    value: float | None,
    low: float | None = None,
    high: float | None = None,
    *,
    signed: bool = False,
    write: Callable[..., str] = numbers.points,
    reason: str = "",
    too_few: bool = False,
    data: Mapping[str, str] | None = None,
) -> TableCell:
    """A value with its interval, by default a fraction shown in points."""
    if not numbers.is_defined(value):
        return TableCell(numbers.DASH, reason=reason or "it is not defined for this data", data=data or {})
    bounded = numbers.is_defined(low) and numbers.is_defined(high)
    write_end = numbers.gap_end if signed and write is numbers.points else partial(write, signed=signed)
    interval = (write_end(low), write_end(high)) if bounded else None
    return TableCell(write(value, signed=signed), interval, "" if bounded else reason, too_few, data or {})


@dataclass(frozen=True)
class Column:
    """`over` is a heading that neighbouring columns share, as AP stands over LS and DS in the paper."""

    title: str
    over: str = ""
    numeric: bool = True


@dataclass(frozen=True)
class TableRow:
    """Neighbouring rows of one `section` stand under its name. `strong` sets off a gap or an average."""

    cells: Sequence[TableCell]
    section: str = ""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files, and its label in LaTeX. `section_title` heads the sections' column in CSV."""

    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[TableRow]
    notes: Sequence[str] = ()
    section_title: str = "Section"

    def spans(self) -> list[tuple[str, int]]:
        """Each shared heading and its number of columns. Empty where no column has one."""
        if not any(column.over for column in self.columns):
            return []
        return [(over, len(list(run))) for over, run in groupby(column.over for column in self.columns)]

    def sections(self) -> list[tuple[str, list[TableRow]]]:
        return [(name, list(rows)) for name, rows in groupby(self.rows, lambda row: row.section)]

    def shortened(self, most: int, home: str) -> "Table":
        """The first `most` rows, with a note that sends the reader to `home` for the rest."""
        if len(self.rows) <= most:
            return self
        note = f"Only the first {most:,} of {len(self.rows):,} rows are shown. All are in {home}."
        return replace(self, rows=self.rows[:most], notes=[*self.notes, note])

    def cells(self) -> Iterator[TableCell]:
        return (cell for row in self.rows for cell in row.cells)

    def footnotes(self) -> "Footnotes":
        return Footnotes(list(self.cells()), self.notes)


class Footnotes:
    """The marks beside cells, and the lines under a table that explain them."""

    def __init__(self, cells: Sequence[TableCell], notes: Sequence[str] = ()) -> None:
        reasons = dict.fromkeys(cell.reason for cell in cells if cell.reason and cell.undefined)
        self._marks = {reason: _letter(index) for index, reason in enumerate(reasons)}
        unbounded = dict.fromkeys(cell.reason for cell in cells if cell.reason and not cell.undefined)
        #: Each mark, which may be empty, and its text.
        self.lines = [(mark, _sentence(reason)) for reason, mark in self._marks.items()]
        if any(cell.too_few for cell in cells):
            self.lines.append((TOO_FEW_MARK, TOO_FEW_NOTE))
        self.lines += [("", _sentence(f"Where no interval is shown: {reason}")) for reason in unbounded]
        self.lines += [("", note) for note in notes]

    def mark(self, cell: TableCell) -> str:
        if cell.undefined:
            return self._marks.get(cell.reason, "")
        return TOO_FEW_MARK if cell.too_few else ""


def _letter(index: int) -> str:
    return chr(ord("a") + index % 26) * (index // 26 + 1)


def _sentence(text: str) -> str:
    # The first letter keeps its case: it may begin a group's name, or `bAP`.
    return text if text.endswith(".") else f"{text}."
