"""Split text that has a row of numbers on each line and no header."""

import re
from collections.abc import Iterator

_DECIMAL_COMMA = re.compile(r"[0-9][ \t;]+[0-9-]")
#: A spreadsheet's error, such as `#DIV/0!`, stands for a number, and starts no comment.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")


def number_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that has any. Spaces, tabs, commas and semicolons separate cells."""
    # Between digits on a line that has other separators, a comma is a decimal mark.
    comma = "." if "," in text and _DECIMAL_COMMA.search(_COMMENT.sub("", text)) else " "
    for number, line in enumerate(text.replace(",", comma).replace(";", " ").replace('"', "").splitlines(), start=1):
        if cells := (_COMMENT.sub("", line) if "#" in line else line).split():
            yield number, cells


def are_numbers(cells: list[str]) -> bool:
    try:
        list(map(float, cells))
    except ValueError:
        return False
    return True
