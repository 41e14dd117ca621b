"""Leaves a calling program's process-wide settings as they were, whatever we and our libraries set on the way."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

#: Each library's functions that read and set its number of threads. mmengine's runner changes both.
_THREAD_COUNTS = {"torch": ("get_num_threads", "set_num_threads"), "cv2": ("getNumThreads", "setNumThreads")}


@contextmanager
def as_guest(runs_models: bool = True) -> Iterator[None]:
    """Restore the warning filters, and, where a model may run, the environment and the numbers of threads."""
    with warnings.catch_warnings(), ExitStack() as undo:
        if runs_models:
            undo.callback(_restore_environment, dict(os.environ))
            for name, (get, put) in _THREAD_COUNTS.items():
                if library := sys.modules.get(name):
                    undo.callback(getattr(library, put), getattr(library, get)())
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before.items() - os.environ.items())
