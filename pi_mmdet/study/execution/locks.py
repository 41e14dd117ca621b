"""File locks, which the operating system releases even if their holder is killed."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import portalocker

# Some clusters mount their shared disk without locks. There, Slurm's job names prevent a second run.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def holding(path: Path, *, wait: bool = True) -> Iterator[int]:
    """Hold a lock, and yield its descriptor. Without `wait`, raise `BlockingIOError` if someone else has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            portalocker.lock(file, portalocker.LOCK_EX if wait else portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked as error:
            raise BlockingIOError(f"{path} is locked") from error
        except portalocker.LockException as error:
            if getattr(error.__cause__, "errno", None) not in _UNSUPPORTED:
                raise
        yield file.fileno()


def die_when_released(lifeline: Path) -> None:
    """End this process and all that it starts as soon as the study no longer holds `lifeline`."""
    os.setpgid(0, 0)

    def watch() -> None:
        with suppress(FileNotFoundError), lifeline.open() as file:
            portalocker.lock(file, portalocker.LOCK_SH)
        # Not SIGKILL: torchrun must live long enough to stop its ranks, which have sessions of their own.
        os.killpg(0, signal.SIGTERM)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
