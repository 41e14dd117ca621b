"""The cells of an xlsx workbook. Formulas and macros are never run: a formula gives its saved result."""

import datetime
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.raw_file import ZIP_MAGIC, ZIP_METHODS

_EXCEL_ROWS = 1_048_576
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+[0-9]+:[A-Z]+[0-9]+)")


def is_workbook(data: bytes) -> bool:
    """Whether these bytes are an xlsx file."""
    return data.startswith(ZIP_MAGIC) and b"xl/workbook" in data


def read_sheets(data: bytes, where: str) -> dict[str, list[tuple[int, list[str]]]]:
    """The numbered rows of each visible sheet, as text."""
    import openpyxl

    try:
        _check_archive(data, where)
        with warnings.catch_warnings():
            # openpyxl warns about styles and extensions, which hold no data.
            warnings.simplefilter("ignore")
            # openpyxl parses with defusedxml, which refuses XML entity bombs.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            return _visible_rows(book, where)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        cause = error.__cause__ or error
        raise InputError(f"{where} is not a readable xlsx file ({cause!r:.100}). Save it again, or as CSV.") from None


def _check_archive(data: bytes, where: str) -> None:
    archive = zipfile.ZipFile(io.BytesIO(data))
    limit = min(limits.MAX_TABLE_BYTES, limits.max_unpacked_bytes(len(data)))
    if sum(member.file_size for member in archive.infolist()) > limit:
        raise InputError(f"{where} unpacks to over the limit of {limit // limits.MEGABYTE} MB. Save it as CSV.")
    if any(member.compress_type not in ZIP_METHODS for member in archive.infolist()):
        raise InputError(f"{where} is compressed in a way that no spreadsheet writes. Save it again, or as CSV.")
    # This also confirms the sizes that the archive states, on which the limit above relies.
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} is damaged")


def _visible_rows(book: Any, where: str) -> dict[str, list[tuple[int, list[str]]]]:
    sheets: dict[str, list[tuple[int, list[str]]]] = {}
    cells = 0
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        # Some writers state a wrong size, which would cut the table short.
        sheet.reset_dimensions()
        rows = sheets[sheet.title] = []
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            cells += len(values) + 1
            if line > _EXCEL_ROWS or len(values) > limits.MAX_TABLE_COLUMNS or cells > limits.MAX_TABLE_CELLS:
                raise InputError(
                    f"{where}, sheet {sheet.title!r}, row {line}: over the limit of {_EXCEL_ROWS:,} rows, "
                    f"{limits.MAX_TABLE_COLUMNS:,} columns or {limits.MAX_TABLE_CELLS:,} cells. Save it as CSV."
                )
            if values:
                rows.append((line, [_cell_text(value) for value in values]))
        _fill_merged_cells(sheet, rows)
    return sheets


def _fill_merged_cells(sheet: Any, rows: list[tuple[int, list[str]]]) -> None:
    """Give a merged cell's value to each row that it spans. It stays in one column, so that a title is no header."""
    from openpyxl.utils import range_boundaries

    # openpyxl lists merged cells only when it loads a whole workbook, which it does with no limit on their size.
    with sheet._get_source() as source:
        ranges = sorted({range_boundaries(found.decode()) for found in _MERGED.findall(source.read())})
    filled = [(line, cells) for line, cells in rows if any(cells)]
    lines, reached = [line for line, _ in filled], (0, 0)
    for column, top, _, bottom in ranges:
        spanned = filled[bisect_left(lines, top) : bisect_right(lines, bottom)] if (column, top) > reached else []
        reached = max(reached, (column, bottom))
        if spanned and spanned[0][0] == top and column <= len(first := spanned[0][1]):
            for _, cells in spanned[1:]:
                cells += [""] * (column - len(cells))
                cells[column - 1] = first[column - 1]


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    # Excel keeps 15 digits. A longer id is given in scientific notation, so that callers see the loss.
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.14E}"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
