"""Atomic writes: if one fails or is interrupted, the existing file is unchanged."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pi_mmdet.core.errors import InputError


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
        written = {}
        for path, content in contents.items():
            scratch = written[path] = stack.enter_context(_scratch_beside(Path(path)))
            scratch.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            _flush(scratch)
        for path, scratch in reversed(written.items()):
            scratch.replace(path)


def check_replaceable(path: Path, marker: str) -> None:
    """Refuse an output path that holds anything but an earlier output, which has `marker` near its start."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and a file must be written there. Choose another output path.")
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(2000)
        if start and marker.encode() not in start:
            raise InputError(
                f"{path} was not written by this command, and would be replaced. Move it, or change --out."
            )


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    # The scratch file keeps the suffix, because some writers choose their format by it.
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            raise InputError(f"{target} is a folder, and a file must be written there. Choose another output path.")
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
