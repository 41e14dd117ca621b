"""Tables and paragraphs as plain text for a terminal."""

from collections.abc import Iterable, Sequence
from itertools import islice

import rich.table
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.text import Text

from pi_mmdet.render.table import TOO_FEW_MARK, Table

WIDTH = 100
_NARROWEST_LABEL = 8


def to_text(table: Table) -> str:
    """A table in aligned columns. Where it is too wide, the names in its first column wrap. No value is ever cut."""
    columns = _columns(table)
    first, *others = (max(map(cell_len, texts)) for _, texts in columns)
    widths = [min(first, max(_NARROWEST_LABEL, WIDTH + 2 - sum(others))), *others]
    header, *body = zip(*(texts for _, texts in columns), strict=True)
    console, rows = _console(sum(widths)), iter(body)

    def drawn(lines: Iterable[Sequence[str]]) -> list[str]:
        grid = rich.table.Table.grid()
        for (justify, _), width in zip(columns, widths, strict=True):
            grid.add_column(justify=justify, width=width, overflow="fold")
        for texts in lines:
            # `Text` is never read as markup, so a name such as `[red]` stays as it is.
            grid.add_row(*map(Text, texts))
        return ["".join(part.text for part in line).rstrip() for line in console.render_lines(grid)]

    blocks = [
        "\n".join([wrapped(f"[{section}]")] * bool(section) + drawn(islice(rows, len(members))))
        for section, members in table.sections()
    ]
    notes = [f"{_plain_mark(mark)} {note}".strip() for mark, note in table.footnotes().lines]
    below = map(wrapped, [table.caption, *notes])
    return "\n".join([*drawn([header]), "-" * (sum(widths) - 2), "\n\n".join(blocks), "", *below])


def wrapped(paragraph: str) -> str:
    """Text broken at `WIDTH`. Unlike `textwrap`, it counts the two columns that an East Asian character takes."""
    lines = Text(" ".join(_printable(paragraph).split())).wrap(_console(WIDTH), WIDTH)
    return "\n".join(line.plain.rstrip() for line in lines)


def _columns(table: Table) -> list[tuple[JustifyMethod, list[str]]]:
    """Each column's alignment and texts, the heading first. Marks have their own columns, so decimal points line up."""
    footnotes = table.footnotes()
    columns: list[tuple[JustifyMethod, list[str]]] = []
    for index, column in enumerate(table.columns):
        cells = [row.cells[index] for row in table.rows]
        texts = [f"{column.over} {column.title}".strip(), *(cell.text for cell in cells)]
        columns.append(("right" if column.numeric else "left", list(map(_printable, texts))))
        columns.append(("left", ["  ", *(f"{_plain_mark(footnotes.mark(cell))} " for cell in cells)]))
        if any(cell.interval for cell in cells):
            columns.append(("right", ["95% interval", *(" to ".join(cell.interval or ()) for cell in cells)]))
            columns.append(("left", ["  ", *[""] * len(cells)]))
    return columns


def _console(width: int) -> Console:
    """A console that only lays text out, and takes nothing from the real terminal."""
    return Console(width=width, height=1, force_jupyter=False, legacy_windows=False)


def _printable(text: str) -> str:
    """Text that cannot move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _plain_mark(mark: str) -> str:
    return "*" if mark == TOO_FEW_MARK else mark
