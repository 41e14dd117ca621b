"""What the user is told about their input. This module is light enough for `--help`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """Something that the user should be told about their input, such as the records that were left out.

    Attributes:
        run: the run that it is about, if any.
        topic: what it is about, for code that leaves some notes out.
    """

    text: str
    level: Literal["info", "warning"] = "info"
    run: str = ""
    topic: str = ""
