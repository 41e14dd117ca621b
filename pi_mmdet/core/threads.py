"""The cores that this process may use, and a pool of threads on them."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(most: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of at most `most` threads, which drops its waiting work on an error or Ctrl-C."""
    pool = ThreadPoolExecutor(min(usable_cores(), most))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
