"""Decoding JSON records into columns, one chunk at a time, so that memory stays near the size of the file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits
from pi_mmdet.io.spreadsheet import plain_key

Identifier = int | float | str | None
Box = tuple[float, float, float, float]
NULL = Raw(b"null")

_CHUNK_BYTES = limits.MEGABYTE // 8
_RECORDS_SAMPLED = 50
#: A box in MessagePack: one byte for the array, then a tag byte and eight bytes per number.
_PACKED_BOX_BYTES = 37
_NO_BOX = (np.nan,) * 4
_POSITION = re.compile(r"(.*) - at `\$\[(\d+)\]\.?(.*)`", re.DOTALL)


def decode_chunks(records: Sequence[Raw], kind: Any, where: str, noun: str) -> Iterator[list[Any]]:
    """Decode records as `kind`, and name the one that does not fit."""
    decoder = msgspec.json.Decoder(list[kind], strict=False)
    for start, chunk in _chunks(records):
        try:
            yield decoder.decode(chunk)
        except msgspec.DecodeError as error:
            raise _bad_record(error, where, noun, start) from None


def column_chunks(
    records: Sequence[Raw], kinds: Mapping[str, Any], where: str, noun: str, others: Any = Any
) -> Iterator["Columns"]:
    """Decode flat records whose keys are not known beforehand, and may be in any letter case.

    Args:
        kinds: the type of each known key, by its `plain_key`. Each must allow None, or be `Raw`.
        others: the type of any other key.
    """
    keys = sample_keys(records, where, noun)
    decoder = _decoder(keys, kinds, others)
    for start, chunk in _chunks(records):
        try:
            try:
                rows = decoder.decode(chunk)
            except msgspec.ValidationError:
                # This chunk probably has a key that the first records lacked.
                keys = _keys_of(msgspec.json.decode(chunk, type=list[dict[str, Raw]]), keys, where)
                decoder = _decoder(keys, kinds, others)
                rows = decoder.decode(chunk)
        except msgspec.DecodeError as error:
            raise _bad_record(error, where, noun, start) from None
        yield Columns(rows, keys, start)


def sample_keys(records: Sequence[Raw], where: str, noun: str = "record") -> list[str]:
    """The keys in the first chunk of records, as the file spells them."""
    return _keys_of(next(decode_chunks(records, dict[str, Raw], where, noun), []), [], where)


class Columns:
    """A chunk of records, read one key at a time."""

    def __init__(self, rows: list[Any], keys: list[str], start: int) -> None:
        self.start = start
        self._rows = rows
        self._fields: dict[str, list[str]] = {}
        for position, key in enumerate(keys):
            self._fields.setdefault(plain_key(key), []).append(f"f{position}")

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def names(self) -> list[str]:
        return list(self._fields)

    def get(self, *names: str) -> list[Any]:
        """Each record's value under the first of these keys that it has, else None."""
        fields = [field for name in names for field in self._fields.get(name, ())]
        if not fields:
            return [None] * len(self)
        values = list(map(attrgetter(fields[0]), self._rows))
        for field in fields[1:]:
            spares = map(attrgetter(field), self._rows)
            values = [
                spare if value is None or value is NULL else value for value, spare in zip(values, spares, strict=True)
            ]
        return values


class Codes:
    """Numbers a column's distinct values in order of appearance, so that later work is done once per value."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = defaultdict(count().__next__)
        self._chunks: list[NDArray[np.int64]] = []

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Codes":
        codes = cls()
        codes.extend(values)
        return codes

    def extend(self, values: Sequence[Any]) -> None:
        self._chunks.append(np.fromiter(map(self._numbers.__getitem__, values), np.int64, len(values)))

    @property
    def values(self) -> list[Any]:
        return list(self._numbers)

    @property
    def codes(self) -> NDArray[np.int64]:
        return joined(self._chunks, np.int64)

    def mapped(self, function: Callable[[Any], Any], dtype: Any = object) -> NDArray[Any]:
        """The whole column, with `function` applied to each distinct value."""
        return np.array([function(value) for value in self._numbers], dtype=dtype)[self.codes]


def box_array(boxes: Sequence[Any]) -> NDArray[np.float64]:
    """Shape (n, 4), from tuples of exactly four floats, with NaN for a None."""
    # MessagePack puts floats at fixed offsets, and is three times as fast as converting the tuples with NumPy.
    packed = msgspec.msgpack.encode(boxes)
    header = len(packed) - _PACKED_BOX_BYTES * len(boxes)
    if header < 0:
        return box_array([box or _NO_BOX for box in boxes])
    if not boxes:
        return np.empty((0, 4))
    return np.ndarray((len(boxes), 4), ">f8", packed, header + 2, (_PACKED_BOX_BYTES, 9)).astype(np.float64)


def joined(chunks: Sequence[NDArray[Any]], dtype: Any = np.float64, width: int | None = None) -> NDArray[Any]:
    """Concatenate chunks, of which there may be none."""
    return np.concatenate(chunks) if chunks else np.empty((0, width) if width else 0, dtype)


def _chunks(records: Sequence[Raw]) -> Iterator[tuple[int, bytes]]:
    sample = records[:: max(1, len(records) // _RECORDS_SAMPLED)]
    step = max(1, _CHUNK_BYTES * len(sample) // max(1, sum(map(len, sample))))
    for start in range(0, len(records), step):
        yield start, b"[%b]" % b",".join(records[start : start + step])


def _keys_of(records: Iterable[dict[str, Raw]], known: list[str], where: str) -> list[str]:
    keys = list(dict.fromkeys(chain(known, chain.from_iterable(records))))
    if len(keys) > limits.MAX_KEYS:
        raise InputError(f"{where}: its records have over {limits.MAX_KEYS} distinct keys, the limit. Check the path.")
    for key in keys:
        if re.search(r'["\\\x00-\x1f]', key):
            raise InputError(f"{where}: the key {key[:60]!r} holds a quote, backslash or control character. Rename it.")
    return keys


def _decoder(keys: list[str], kinds: Mapping[str, Any], others: Any) -> msgspec.json.Decoder[Any]:
    types = [kinds.get(plain_key(key), others) for key in keys]
    record = msgspec.defstruct(
        "Record",
        [(f"f{position}", kind, NULL if kind is Raw else None) for position, kind in enumerate(types)],
        rename={f"f{position}": key for position, key in enumerate(keys)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(list[record], strict=False)  # type: ignore[valid-type]


def _bad_record(error: Exception, where: str, noun: str, start: int) -> InputError:
    match = _POSITION.fullmatch(str(error))
    if match is None:
        return InputError(f"{where}, after {noun} {start:,}: {error}. Fix it, or export the file again.")
    field = f", `{match[3]}`" if match[3] else ""
    return InputError(f"{where}, {noun} {start + int(match[2]) + 1:,}{field}: {match[1]}. Fix or remove that {noun}.")
