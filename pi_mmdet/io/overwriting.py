"""The rule for every output: it replaces no input, and no file that we did not write, unless the user asks."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.limits import MEGABYTE
from pi_mmdet.io.raw_file import PathLike

# Not an argument, since writers such as a metric are built from a config, several layers below the command.
_is_allowed = ContextVar("overwrite", default=False)


@contextmanager
def overwriting(allowed: bool) -> Iterator[None]:
    """Within this block, `allowed` lets outputs replace any file."""
    token = _is_allowed.set(allowed or _is_allowed.get())
    try:
        yield
    finally:
        _is_allowed.reset(token)


def refuse(path: PathLike, why: str) -> None:
    """Stop before `path` is replaced, unless the user has allowed that."""
    if not _is_allowed.get():
        raise InputError(
            f"{path} {why}, and would be overwritten. Move it, choose another output path, or give --overwrite."
        )


def check_file(path: PathLike, signature: bytes, inputs: Iterable[PathLike] = ()) -> None:
    """Check an output whose content shows who wrote it, by a regular expression that its first megabyte matches."""
    if is_among(path, inputs):
        refuse(path, "is an input")
    elif os.path.lexists(path) and not has_signature(Path(path), signature):
        refuse(path, "was not written by this command")


def json_signature(format_name: str) -> bytes:
    """The signature of a JSON file that starts by naming its format."""
    return rb'\s*\{\s*"format":\s*"%b"' % re.escape(format_name).encode()


def csv_signature(first_columns: Iterable[str]) -> bytes:
    return re.escape(",".join(first_columns)).encode() + rb"[,\r\n]"


def has_signature(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(signature, file.read(MEGABYTE), re.DOTALL) is not None


def is_among(path: PathLike, others: Iterable[PathLike]) -> bool:
    """Whether one of `others` is the same file, under any name."""
    for other in others:
        with suppress(OSError, ValueError):
            if os.path.samefile(path, other):
                return True
    return False
