"""An audit as plain text, within 100 columns."""

import unicodedata
from collections.abc import Sequence

from pi_mmdet.report.summary import closing, opening, summary_tables
from pi_mmdet.report.table import TOO_FEW_MARK, Table
from pi_mmdet.result import AuditResult

WIDTH = 100
_GAP = " "
_NARROWEST_LABEL = 8


def terminal_text(result: AuditResult) -> str:
    """The verdict, the metrics, the findings, and the sentences on adjustment, changes and gates. It holds no notes."""
    above = [wrapped(paragraph) for paragraph in opening(result)]
    below = [wrapped(paragraph) for paragraph in closing(result)]
    return "\n\n".join([*above, *map(to_text, summary_tables(result)), *below])


def to_text(table: Table) -> str:
    """A table in aligned columns. Where it is too wide, the names in its first column are cut in the middle."""
    footnotes = table.footnotes()
    header: list[str] = []
    body: list[list[str]] = [[] for _ in table.rows]
    numeric: list[bool] = []
    for index, column in enumerate(table.columns):
        cells = [row.cells[index] for row in table.rows]
        # Every figure leaves room for a mark, so that decimal points line up.
        header.append(_printable(f"{column.over} {column.title}".strip()) + " ")
        numeric.append(column.numeric)
        for line, cell in zip(body, cells, strict=True):
            line.append(_printable(cell.text) + (_plain_mark(footnotes.mark(cell)) or " "))
        if any(cell.interval for cell in cells):
            header.append("95% interval ")
            numeric.append(True)
            for line, cell in zip(body, cells, strict=True):
                line.append(f"{cell.interval[0]} to {cell.interval[1]} " if cell.interval else "")

    widths = [max(map(_width, texts)) for texts in zip(header, *body, strict=True)]
    widths[0] = min(widths[0], max(_NARROWEST_LABEL, WIDTH - sum(width + len(_GAP) for width in widths[1:])))
    lines = [_aligned(header, widths, numeric), "-" * (sum(widths) + len(_GAP) * (len(widths) - 1) - 1)]
    section = ""
    for row, texts in zip(table.rows, body, strict=True):
        if row.section != section:
            lines += [""] * bool(section) + [_shortened(f"[{_printable(row.section)}]", WIDTH)]
            section = row.section
        lines.append(_aligned(texts, widths, numeric))
    notes = [f"{_plain_mark(mark)} {note}".strip() for mark, note in footnotes.lines]
    return "\n".join([*lines, "", *map(wrapped, [table.caption, *notes])])


def wrapped(paragraph: str) -> str:
    """Text broken at `WIDTH`. Unlike `textwrap`, it counts the two columns that an East Asian character takes."""
    lines = [""]
    for word in _printable(paragraph).split():
        if lines[-1] and _width(f"{lines[-1]} {word}") > WIDTH:
            lines.append("")
        for character in f" {word}" if lines[-1] else word:
            if _width(lines[-1] + character) > WIDTH:
                lines.append("")
            lines[-1] += character
    return "\n".join(lines)


def _aligned(texts: Sequence[str], widths: Sequence[int], numeric: Sequence[bool]) -> str:
    parts = []
    for text, width, right in zip(texts, widths, numeric, strict=True):
        text = _shortened(text, width)
        padding = " " * (width - _width(text))
        parts.append(padding + text if right else text + padding)
    return _GAP.join(parts).rstrip()


def _shortened(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    keep = width // 2
    while _width(short := f"{text[:keep]}...{text[-keep:]}") > width and keep > 1:
        keep -= 1
    return short


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _printable(text: str) -> str:
    """Text that cannot move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _plain_mark(mark: str) -> str:
    return "*" if mark == TOO_FEW_MARK else mark
