"""Writes notes to the runner's log."""

import logging
from collections.abc import Iterable

from mmengine.dist import is_main_process
from mmengine.logging import print_log

from pi_mmdet.core.tables import Note
from pi_mmdet.io.escaping import escaped_lines


def log_notes(notes: Iterable[Note]) -> None:
    if is_main_process():
        for note in notes:
            print_log(
                escaped_lines(note.text),
                logger="current",
                level=logging.WARNING if note.level == "warning" else logging.INFO,
            )
