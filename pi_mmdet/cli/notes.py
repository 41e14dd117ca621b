"""How commands show what they noticed in their input."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

# The tables need pandas, which `--help` must not wait for.
if TYPE_CHECKING:
    from pi_mmdet.core.tables import Note


def print_notes(notes: Iterable["Note"]) -> None:
    for note in notes:
        # A note quotes users' files, whose control characters must not reach the terminal.
        text = "".join(character if character.isprintable() else " " for character in note.text)
        print(f"{'warning' if note.level == 'warning' else 'note'}: {text}", file=sys.stderr)
