"""How commands show what they noticed in their input."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pi_mmdet.io.escaping import escaped

# The tables need pandas, which `--help` must not wait for.
if TYPE_CHECKING:
    from pi_mmdet.core.tables import Note


def print_notes(notes: Iterable["Note"]) -> None:
    for note in notes:
        print(f"{'warning' if note.level == 'warning' else 'note'}: {escaped(note.text)}", file=sys.stderr)
