"""Reading CSV, TSV and xlsx tables as text, and writing CSV that is safe to open in a spreadsheet.

The `csv` module and openpyxl parse the files. This module finds the table among titles, empty rows and other sheets.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.raw_file import PathLike, decode_text, read_bytes, unpack
from pi_mmdet.io.workbook import is_workbook, read_sheets

Row = tuple[int, list[str]]

_SEPARATORS = ",\t;|"
_ROWS_SAMPLED = 200
_LONGEST_CELL = 16 * limits.MEGABYTE
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
# A leading `'` stops a spreadsheet from running text as a formula. Text such as `'=1` gains one too, so that reading
# can always remove exactly one.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
#: Either of the two, in cells that each follow a NUL.
_NEEDS_CARE = re.compile(rf"{_NEEDS_QUOTES.pattern}|\0(?:{_FORMULA.pattern})")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def read_table(path: PathLike, header_words: Collection[str] = ()) -> pd.DataFrame:
    """A table's cells as stripped text, "" where blank, indexed by line number in the file.

    Titles above the header, empty rows and repeats of the header are skipped. If one of `header_words` (see
    `plain_key`) is known to head a column, that settles which row is the header and which sheet is the table.
    """
    return parse_table(read_bytes(path, limits.MAX_TABLE_BYTES), str(path), header_words)


def parse_table(data: bytes, where: str, header_words: Collection[str] = ()) -> pd.DataFrame:
    """`read_table` for a file's bytes."""
    if len(data) > limits.MAX_TABLE_BYTES:
        raise InputError(f"{where} is over the limit of {limits.MAX_TABLE_BYTES // limits.MEGABYTE} MB. Split it.")
    if data.startswith(_OLD_EXCEL_MAGIC):
        raise InputError(f"{where} is an old or password-protected Excel file. Save it as xlsx or CSV.")
    if is_workbook(data):
        rows = _chosen_sheet(read_sheets(data, where), where, header_words)
    else:
        rows = _text_rows(decode_text(unpack(data, where, limits.MAX_TABLE_BYTES), where), where, header_words)
    if not any(cell.strip(_SEPARATORS) for _, cells in rows for cell in cells):
        raise InputError(f"{where} is empty. It needs a header row, then the data.")
    return _frame(rows[_header_position(rows[:_ROWS_SAMPLED], header_words) :], where)


def csv_text(frame: pd.DataFrame) -> str:
    """CSV with floats at full precision and blanks for NaN. Text that would run as a formula gains a leading `'`."""
    # `DataFrame.to_csv` takes five times as long, which on a table of every person is a third of an audit's time.
    header = _text_cells([str(name) for name in frame.columns])
    columns = [_cells(column) for _, column in frame.items()]
    return "".join([(",".join(row) or '""') + "\n" for row in chain([header], zip(*columns, strict=True))])


def unguarded(cell: str) -> str:
    """A cell's text without the `'` that `csv_text` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def plain_key(name: str) -> str:
    """A column's or key's name in lower case, with `_` between its words."""
    return re.sub(r"[\s\-]+", "_", name.strip().lstrip("#").strip().lower())


def plain_text(text: str) -> str:
    """Normalise typed text: how accents and wide letters are encoded, spacing, and a final full stop."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return text[:-1] if text.count(".") == 1 and text.endswith(".") and text[-2:-1].isalpha() else text


def _cells(column: pd.Series) -> list[str]:
    if column.dtype != np.float64 or column.empty:
        return _text_cells(column.to_numpy(object, na_value="").tolist())
    values = column.to_numpy()
    cells = msgspec.json.encode(values.tolist()).decode()[1:-1].replace("null", "").split(",")
    # JSON has no infinity, and writes an exponent in another way than Python does.
    for row in np.flatnonzero((values != 0) & ((abs(values) < 1e-4) | (abs(values) >= 1e16))):
        cells[row] = repr(float(values[row]))
    return cells


def _text_cells(values: list[Any]) -> list[str]:
    if set(map(type, values)) == {str} and not _NEEDS_CARE.search("\0" + "\0".join(set(values))):
        return values
    guarded = (f"'{each}" if isinstance(each, str) and _FORMULA.match(each) else str(each) for each in values)
    return ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in guarded]


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\u200b\ufeff")
    if cell.startswith("'") and _FORMULA.match(cell):
        return unguarded(cell)
    # `="007"` is how exporters stop Excel from reading text as a number.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    for line, cells in rows:
        cells = [_clean(cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _text_rows(text: str, where: str, header_words: Collection[str]) -> list[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separators = _SEPARATORS
    if (declared := _SEPARATOR_LINE.match(text)) and declared[1] in _SEPARATORS:
        separators, text = declared[1], text[declared.end() :]
    try:
        separator = max(separators, key=lambda each: _fit(text[: limits.MEGABYTE], each, header_words))
        if text.count(separator) + text.count("\n") > limits.MAX_TABLE_CELLS:
            raise InputError(f"{where} is over the limit of {limits.MAX_TABLE_CELLS:,} cells. Split it.")
        rows = list(_filled(_split(text, separator)))
    except csv.Error as error:
        raise InputError(f"{where} is not a readable table: {error}. Look for an unclosed quote.") from None
    # An unclosed quote swallows the rest of the file into the last cell.
    if rows and text.count('"') % 2 and re.search(r"[\r\n]", rows[-1][1][-1]):
        raise InputError(f"{where}, line {rows[-1][0]}: a quote is never closed. Close it or remove it.")
    return rows


def _fit(text: str, separator: str, header_words: Collection[str]) -> tuple[bool, int, int]:
    """Score a separator: whether it gives a known header, how many rows fit the header, and the header's width."""
    rows = list(islice(_filled(_split(text, separator)), _ROWS_SAMPLED))
    if not rows:
        return False, 0, 0
    rows = rows[_header_position(rows, header_words) :]
    header = rows[0][1]
    return _has_word(header, header_words), sum(2 <= len(cells) <= len(header) for _, cells in rows), len(header)


def _has_word(cells: list[str], header_words: Collection[str]) -> bool:
    return len(cells) > 1 and any(plain_key(cell) in header_words for cell in cells)


def _header_position(rows: list[Row], header_words: Collection[str]) -> int:
    """The first row that is as wide as the data and mostly filled. Rows above it are titles."""
    usual_width = Counter(len(cells) for _, cells in rows[len(rows) // 2 :]).most_common(1)[0][0]
    named = [position for position, (_, cells) in enumerate(rows) if _has_word(cells, header_words)]
    for position in named or range(len(rows)):
        cells = rows[position][1]
        if len(cells) >= usual_width and sum(map(bool, cells)) >= min(usual_width, max(2, usual_width // 2 + 1)):
            return position
    return named[0] if named else 0


def _chosen_sheet(sheets: dict[str, list[Row]], where: str, header_words: Collection[str]) -> list[Row]:
    filled = {title: rows for title, sheet in sheets.items() if (rows := list(_filled(sheet)))}
    named = [
        title
        for title, rows in filled.items()
        if any(_has_word(cells, header_words) for _, cells in rows[:_ROWS_SAMPLED])
    ]
    tables = named or [title for title, rows in filled.items() if sum(len(cells) > 1 for _, cells in rows) > 1]
    if len(tables) > 1:
        raise InputError(f"{where} has a table on each of the sheets {', '.join(tables)}. Save each as its own file.")
    return filled[tables[0]] if tables else next(iter(filled.values()), [])


def _frame(rows: list[Row], where: str) -> pd.DataFrame:
    header_line, header = rows[0]
    width = len(header)
    if width > limits.MAX_TABLE_COLUMNS or width * len(rows) > limits.MAX_TABLE_CELLS:
        raise InputError(
            f"{where} is over the limit of {limits.MAX_TABLE_COLUMNS:,} columns or {limits.MAX_TABLE_CELLS:,} cells."
        )
    if repeated := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
        raise InputError(f"{where}, line {header_line}: two columns are named {repeated[0]!r}. Rename one.")
    body = [(line, cells) for line, cells in rows[1:] if cells != header]
    for line, cells in body:
        if len(cells) > width:
            raise InputError(
                f"{where}, line {line}: {len(cells)} cells, under a header of {width} (line {header_line}). "
                "Name every column, and quote values that hold the separator."
            )
    frame = pd.DataFrame(
        [cells + [""] * (width - len(cells)) for _, cells in body],
        index=pd.Index([line for line, _ in body], dtype="int64", name="line"),
        columns=header,
        dtype=object,
    )
    # A first column with no name is the index that pandas and R write.
    for position in range(1, width):
        if not header[position] and (frame.iloc[:, position] != "").any():
            raise InputError(f"{where}, line {header_line}: column {position + 1} has values and no name. Name it.")
    return frame.loc[:, [bool(name) for name in header]]
