"""The cores that this process may use, and a pool of threads on them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Value = TypeVar("Value")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _InPlace(Executor):
    """Works in the caller's thread. On one core, another thread only adds the wait for each hand-over."""

    def submit(self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        done: Future[Value] = Future()
        done.set_result(fn(*args, **kwargs))
        return done

    def map(self, fn: Callable[..., Value], *iterables: Iterable[Any], **_: Any) -> Iterator[Value]:
        return map(fn, *iterables)


@contextmanager
def thread_pool(most: int) -> Iterator[Executor]:
    """A pool of at most `most` threads, which drops its waiting work on an error or Ctrl-C."""
    count = min(usable_cores(), most)
    pool = ThreadPoolExecutor(count) if count > 1 else _InPlace()
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
