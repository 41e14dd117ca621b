"""One line of the doctor's output."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    level: Literal["ok", "note", "warning", "problem"]
    text: str
