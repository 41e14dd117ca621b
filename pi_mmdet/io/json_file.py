"""Reading JSON and JSON Lines, so that a long list of records can be decoded a few thousand at a time."""

import gc
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.raw_file import PathLike, decode_text, read_bytes, unpack

LOADED = "<loaded>"

Result = TypeVar("Result")

_LARGE_FILE_BYTES = limits.MEGABYTE
_TOP_LEVEL = msgspec.json.Decoder(list[Raw] | dict[str, Raw])


@dataclass(frozen=True)
class JsonDocument:
    """JSON split at its top level, and not yet decoded below that."""

    where: str
    top: list[Raw] | dict[str, Raw]

    def part(self, key: str, kind: Any = Any, default: Any = None) -> Any:
        """Decode one value of a top-level object; `default` if it is absent or null."""
        if not isinstance(self.top, dict) or key not in self.top:
            return default
        try:
            with within_limits(self.where):
                value = msgspec.json.decode(self.top[key], type=kind if kind is Any else kind | None, strict=False)
        except msgspec.DecodeError as error:
            raise InputError(f"{self.where}: `{key}` is malformed: {error}. Fix it, or export it again.") from None
        return default if value is None else value

    def records(self, key: str) -> list[Raw]:
        """The undecoded items of the list under a top-level key."""
        return self.part(key, list[Raw], [])


def read_json(path: PathLike) -> Any:
    """A JSON file's value. It may be in any encoding, gzipped, or one record per line; `NaN` reads as None."""
    where = str(path)
    return _decode(_utf8(read_bytes(path), where), where, msgspec.json.decode)


def json_bytes(source: Any) -> tuple[bytes, str]:
    """The bytes of a file, or of JSON that is already loaded, and the name to use for them in messages."""
    if isinstance(source, str | os.PathLike):
        return read_bytes(source), str(source)
    try:
        with within_limits(LOADED):
            return msgspec.json.encode(source, enc_hook=_plain_value), LOADED
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The data given is neither a path nor JSON: {error}.") from None


def read_document(stored: bytes, where: str, reader: Callable[[JsonDocument], Result]) -> tuple[Result, str]:
    """Parse a file's bytes with `reader`, and return its result with the SHA-256 of the bytes."""
    if len(stored) < _LARGE_FILE_BYTES:
        return _read(stored, where, reader), hashlib.sha256(stored).hexdigest()
    # hashlib releases the GIL, so a second core hashes a large file while this one parses it.
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(hashlib.sha256, stored)
        return _read(stored, where, reader), digest.result().hexdigest()


@contextmanager
def within_limits(where: str) -> Iterator[None]:
    """Report too deep or too large a file as an `InputError`, and pause the garbage collector.

    Parsed data has no cycles, and searching millions of new objects for them would double the time.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    except RecursionError:
        raise InputError(f"{where} is nested too deeply: the formats read here need under 10 levels.") from None
    except MemoryError:
        raise InputError(f"{where} does not fit in memory. Split it, or use a machine with more.") from None
    finally:
        if collecting:
            gc.enable()


def _utf8(stored: bytes, where: str) -> bytes:
    data = unpack(stored, where)
    # msgspec parses ASCII as it is, which saves two copies of a file that can be gigabytes long.
    return data if data.isascii() else decode_text(data, where).encode()


def _read(stored: bytes, where: str, reader: Callable[[JsonDocument], Result]) -> Result:
    with within_limits(where):
        return reader(JsonDocument(where, _decode(_utf8(stored, where), where, _TOP_LEVEL.decode)))


def _decode(data: bytes, where: str, decode: Callable[[bytes], Any]) -> Any:
    with within_limits(where):
        try:
            return decode(data)
        except msgspec.DecodeError:
            value = _parse_leniently(decode_text(data, where), where)
        try:
            return decode(msgspec.json.encode(value))
        except (ValueError, OverflowError, msgspec.DecodeError) as error:
            raise InputError(f"{where} is not JSON of a kind that is read here: {error}.") from None


def _parse_leniently(text: str, where: str) -> Any:
    """Parse JSON Lines, and the `NaN` that Python's `json` writes although the standard forbids it."""
    if not text.strip():
        raise InputError(f"{where} is empty. Check that whatever wrote it finished.")
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return list(_values_in_turn(text))
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        fix = "It ends early: copy or export it again." if cut_short else "Fix it there, or check the path."
        raise InputError(
            f"{where} is not valid JSON: {error.msg}, line {error.lineno}, column {error.colno}. {fix}"
        ) from None
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}.") from None


def _values_in_turn(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while True:
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            return
        value, position = decoder.raw_decode(text, position)
        yield value


def _plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"it holds a {type(value).__name__}")
