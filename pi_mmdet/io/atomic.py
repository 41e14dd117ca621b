"""Atomic writes: if one fails or is interrupted, the existing files are unchanged."""

import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from pi_mmdet.core.errors import InputError

#: The first release named no writer.
_SCRATCH = re.compile(r"\.[0-9a-f]{12}(?:-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9}))?\.partial(\.[^.]*)?")
_HOST = f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
_ABANDONED_SECONDS = 3600


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    with _scratch_beside(Path(path)) as scratch:
        yield scratch
        _flush(scratch)
        scratch.replace(path)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write several files, text as UTF-8. None is replaced until all are on disk."""
    with ExitStack() as stack:
        for path, scratch in reversed(_staged(contents, stack).items()):
            scratch.replace(path)


def swap_files(old: Collection[Path], new: Mapping[Path, str | bytes], notice: tuple[Path, str]) -> None:
    """Exchange one set of files for another, so that files of both are never in place together.

    The old files leave in their order, and only then do the new ones arrive in theirs. An error puts the old ones back.
    A kill cannot, so the file `notice` is there for as long as either set may be incomplete.
    """
    with ExitStack() as stack:
        staged = _staged(new, stack)
        moves = [(path, stack.enter_context(_scratch_beside(path))) for path in old if os.path.lexists(path)]
        moves += [(scratch, path) for path, scratch in staged.items()]
        was_unfinished, begun = notice[0].exists(), []
        try:
            notice[0].write_text(notice[1], encoding="utf-8")
            for source, target in moves:
                begun.append((source, target))
                source.replace(target)
        except BaseException:
            for source, target in reversed(begun):
                if not os.path.lexists(source):
                    target.rename(source)
            if not was_unfinished:
                notice[0].unlink(missing_ok=True)
            raise
        notice[0].unlink(missing_ok=True)


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch files whose writer was killed. Another machine's writer is given an hour."""
    for path in folder.glob(".*.partial*"):
        if name := _SCRATCH.fullmatch(path.name):
            with suppress(OSError):
                is_old = time.time() - path.lstat().st_ctime > _ABANDONED_SECONDS
                if is_old or (name["host"] == _HOST and not _is_running(int(name["process"]))):
                    path.unlink()


#: Listing a folder for each of its thousands of pictures would take quadratic time.
_remove_abandoned_once = cache(remove_abandoned)


def _is_running(process: int) -> bool:
    try:
        # Signal 0 only asks, except on Windows, where it is Ctrl-C.
        if os.name == "posix":
            os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def _staged(contents: Mapping[Path, str | bytes], stack: ExitStack) -> dict[Path, Path]:
    staged = {}
    for path, content in contents.items():
        scratch = staged[path] = stack.enter_context(_scratch_beside(Path(path)))
        scratch.write_bytes(as_bytes(content))
        _flush(scratch)
    return staged


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    # The scratch file keeps the suffix, because some writers choose their format by it.
    scratch = target.parent / f".{secrets.token_hex(6)}-{_HOST}-{os.getpid()}.partial{target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "a device or a pipe"
            raise InputError(f"{target} is {kind}, and a file must be written there. Choose another output path.")
        _remove_abandoned_once(target.parent.absolute())
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Free some space or choose another output path."
        ) from error


def _flush(path: Path) -> None:
    # Windows flushes only a file that is open for writing.
    with path.open("rb+") as written:
        os.fsync(written.fileno())
