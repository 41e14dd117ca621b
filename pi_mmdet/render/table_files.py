"""A table as Markdown, CSV and booktabs LaTeX. Whatever a name holds, it stays text."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.render.table import TOO_FEW_MARK, Column, Footnotes, Table, TableCell, TableRow

_CONTROLS = re.compile(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+")
# An underscore between two letters or digits starts no emphasis, and is common in names.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_SYMBOLS = {
    "α": "alpha",
    "β": "beta",
    "δ": "delta",
    "κ": "kappa",
    "Δ": "Delta",
    "±": "pm",
    "×": "times",
    "≥": "geq",
    "≤": "leq",
}
_LATEX_TEXT = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After the `\\` that ends a row, a bare bracket or star would be read as its option.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        TOO_FEW_MARK: r"$\dagger$",
        **{character: f"$\\{name}$" for character, name in _LATEX_SYMBOLS.items()},
        "−": "$-$",
    }
)
_SIGN = re.compile(r"(?<![\w.])-(?=\d)")
_NUMBER = re.compile(r"[+-]?\d{1,3}(,?\d{3})*(\.\d+)?")


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _CONTROLS.sub(" ", text))


def escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _CONTROLS.sub(" ", text).translate(_LATEX_TEXT))


def typeset_number(text: str) -> str:
    """A value with a true minus sign, or a true dash."""
    return "–" if text == "-" else _SIGN.sub("−", text)


def to_markdown(table: Table) -> str:
    footnotes = table.footnotes()

    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(texts)} |"

    def shown(cell: TableCell, column: Column, row: TableRow) -> str:
        text = escape_markdown(typeset_number(_with_interval(cell)) if column.numeric else cell.text).strip()
        mark = footnotes.mark(cell)
        return (f"**{text}**" if row.strong and text else text) + (f" ({mark})" if mark else "")

    lines = [escape_markdown(table.caption), ""]
    lines.append(line(escape_markdown(_full_title(column)) for column in table.columns))
    lines.append(line("---:" if column.numeric else ":---" for column in table.columns))
    for section, rows in table.sections():
        if section:
            lines.append(line([f"*{escape_markdown(section).strip()}*", *[""] * (len(table.columns) - 1)]))
        for row in rows:
            lines.append(line(shown(cell, column, row) for cell, column in zip(row.cells, table.columns, strict=True)))
    for mark, note in footnotes.lines:
        lines += ["", (f"({mark}) " if mark else "") + escape_markdown(note)]
    return "\n".join(lines) + "\n"


def to_csv(table: Table) -> str:
    """The values as printed, with columns for each end of an interval, for the footnotes and for the caption."""
    columns: list[tuple[str, list[object]]] = []
    if any(row.section for row in table.rows):
        columns.append((table.section_title, [row.section for row in table.rows]))
    for index, column in enumerate(table.columns):
        title, cells = _full_title(column), [row.cells[index] for row in table.rows]
        columns.append((title, [_csv_number(cell.text) if column.numeric else cell.text for cell in cells]))
        if any(cell.interval for cell in cells):
            for end, name in enumerate(("low", "high")):
                ends = [_csv_number(cell.interval[end]) if cell.interval else "" for cell in cells]
                columns.append((f"{title} {name}", ends))
    remarks: list[object] = [
        " ".join(note for _, note in Footnotes(row.cells, table.notes).lines) for row in table.rows
    ]
    if any(remarks):
        columns.append(("Note", remarks))
    columns.append(("Caption", [table.caption, *[""] * (len(table.rows) - 1)]))
    return csv_text(pd.concat([pd.Series(values, name=title, dtype=object) for title, values in columns], axis=1))


def to_latex(table: Table) -> str:
    """A `table` float that needs only `booktabs`."""
    footnotes = table.footnotes()
    width = len(table.columns)

    def line(texts: Iterable[str]) -> str:
        return " & ".join(texts) + r" \\"

    def shown(cell: TableCell, column: Column, row: TableRow) -> str:
        text = escape_latex(typeset_number(cell.text) if column.numeric else cell.text).replace("–", "--")
        text = (rf"\textbf{{{text}}}" if row.strong else text) + _superscript(footnotes.mark(cell))
        if cell.interval:
            low, high = (escape_latex(typeset_number(end)) for end in cell.interval)
            text += rf" {{\scriptsize [{low}, {high}]}}"
        return text

    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}[htbp]", r"\centering\small"]
    lines.append(rf"\caption{{{escape_latex(table.caption)}}}")
    lines.append(rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', table.name)}}}")
    lines += [rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in table.columns)}}}"]
    lines.append(r"\toprule")
    if spans := table.spans():
        lines.append(line(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(over)}}}" for over, span in spans))
        first = 1
        for over, span in spans:
            if over:
                lines.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
    lines.append(line(escape_latex(column.title) for column in table.columns))
    for section, rows in table.sections():
        lines.append(r"\midrule")
        if section:
            lines.append(line([rf"\multicolumn{{{width}}}{{l}}{{\emph{{{escape_latex(section)}}}}}"]))
        for row in rows:
            lines.append(line(shown(cell, column, row) for cell, column in zip(row.cells, table.columns, strict=True)))
    lines += [r"\bottomrule", r"\end{tabular}"]
    for mark, note in footnotes.lines:
        lines.append(rf"\par\smallskip{{\footnotesize {_superscript(mark)}{escape_latex(note)}\par}}")
    return "\n".join([*lines, r"\end{table}"]) + "\n"


TABLE_FORMATS: dict[str, Callable[[Table], str]] = {"md": to_markdown, "csv": to_csv, "tex": to_latex}


def table_files(table: Table, folder: Path, formats: Iterable[str] = TABLE_FORMATS) -> dict[Path, str | bytes]:
    """The table's files, ready for `atomic.write_files`."""
    return {folder / f"{table.name}.{suffix}": TABLE_FORMATS[suffix](table) for suffix in formats}


def _full_title(column: Column) -> str:
    return f"{column.over} {column.title}".strip()


def _with_interval(cell: TableCell) -> str:
    return f"{cell.text} ({cell.interval[0]} to {cell.interval[1]})" if cell.interval else cell.text


def _csv_number(text: str) -> object:
    """A number where the text is one, so that its sign is not taken for a formula."""
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))
    return "" if text == "-" else text


def _superscript(mark: str) -> str:
    return rf"\textsuperscript{{{escape_latex(mark)}}}" if mark else ""
