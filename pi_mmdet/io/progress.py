"""Progress bars on stderr, drawn only when it is a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

from pi_mmdet.io.escaping import escaped

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, ProgressColumn

Item = TypeVar("Item")

_DELAY_SECONDS = 2


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and show a bar once two seconds have passed. Quick work never pays for importing rich."""
    total = total or length_hint(items) or None
    remaining, started = iter(items), time.monotonic()
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() - started >= _DELAY_SECONDS and sys.stderr.isatty():
            from rich.progress import MofNCompleteColumn, TimeRemainingColumn

            with progress_bar(MofNCompleteColumn(), TimeRemainingColumn()) as bar:
                task = bar.add_task(escaped(description), total=total, completed=done)
                for later in remaining:
                    yield later
                    bar.advance(task)


def progress_bar(*columns: "ProgressColumn") -> "Progress":
    """A bar, then its task's description and `columns`. It disappears when it stops."""
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        *columns,
        console=_console(),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


@cache
def _console() -> "Console":
    """Nested bars must share one console, or they overwrite each other."""
    from rich.console import Console

    return Console(stderr=True)
