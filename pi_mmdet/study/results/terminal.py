"""A study's tables in the terminal."""

from dataclasses import replace

from pi_mmdet.render.table import Table
from pi_mmdet.render.text import WIDTH, to_text


def table_text(table: Table) -> str:
    """A table that is too wide for the terminal is printed in parts, each with the columns that name the rows."""
    names = [index for index, column in enumerate(table.columns) if not column.numeric]
    parts = [list(names)]
    for index in range(len(names), len(table.columns)):
        if len(parts[-1]) > len(names) and sum(_width(table, each) for each in (*parts[-1], index)) > WIDTH:
            parts.append(list(names))
        parts[-1].append(index)
    texts = []
    for part in parts:
        rows = [replace(row, cells=[row.cells[index] for index in part]) for row in table.rows]
        shown = replace(table, columns=[table.columns[index] for index in part], rows=rows)
        texts.append(to_text(shown if part is parts[-1] else replace(shown, caption="", notes=())).rstrip())
    return "\n\n".join(texts).replace("\n\n\n", "\n\n")


def _width(table: Table, index: int) -> int:
    column, cells = table.columns[index], [row.cells[index] for row in table.rows]
    interval = max((len(" to ".join(cell.interval)) for cell in cells if cell.interval), default=0)
    widest = max(len(f"{column.over} {column.title}"), *(len(cell.text) for cell in cells))
    return widest + 2 + (max(interval, len("95% interval")) + 2 if interval else 0)
