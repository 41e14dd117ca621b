"""Split text that has a row of numbers on each line and no header."""

import re
from collections.abc import Iterator

_DECIMAL_COMMA = re.compile(r"[0-9][ \t;]+[0-9-]")


def number_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that has any. Spaces, tabs, commas and semicolons separate cells."""
    # Between digits on a line that has other separators, a comma is a decimal mark.
    comma = "." if "," in text and _DECIMAL_COMMA.search(re.sub("#.*", "", text)) else " "
    for number, line in enumerate(text.replace(",", comma).replace(";", " ").replace('"', "").splitlines(), start=1):
        if cells := line.partition("#")[0].split():
            yield number, cells


def are_numbers(cells: list[str]) -> bool:
    try:
        list(map(float, cells))
    except ValueError:
        return False
    return True
