"""Loading the plain data, arrays and tensors in a pickle without running any of its code.

Every class or function that the file names is replaced by a stub. That matters even for the names that a tensor needs:
`torch.storage._load_from_bytes` unpickles its argument with no restriction at all.
"""

import io
import math
import pickle
import re
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError

_STORAGE_TYPES = {
    b"Float": "<f4",
    b"Double": "<f8",
    b"Half": "<f2",
    b"BFloat16": "<u2",
    b"Bool": "?",
    b"Long": "<i8",
    b"Int": "<i4",
    b"Short": "<i2",
    b"Char": "i1",
    b"Byte": "u1",
}
# torch.save's legacy layout: a few small pickles (the last is a list of one key), the item count, then the items.
_STORAGE = re.compile(rb"ctorch\n(\w+)Storage\n.*?\x80\x02\]q\x00X.\0\0\0[0-9]+q\x01a\.", re.DOTALL)
_STORAGE_HEADER_BYTES = 512
_NUMERIC_TYPE = re.compile(r"[biuf][1248]")
_MAX_ARGUMENTS = _MAX_DIMENSIONS = 8


class Call:
    """A stub that records a call which the pickle asks for, instead of making it."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        if len(arguments) > _MAX_ARGUMENTS:
            raise TypeError("a call has too many arguments")
        call = super().__new__(cls)
        call.arguments = arguments
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state


def is_pickle(data: bytes) -> bool:
    """Whether these bytes start as a binary pickle does."""
    return data[:1] == b"\x80" and data[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05")


def load_inert(data: bytes, where: str, advice: str = "Save only those.") -> Any:
    """The pickle's value, with a `Call` in place of every object that is not a plain container or scalar.

    Dicts keep only their string keys, and Python 2's strings are read as Latin-1. `advice` ends the error message for
    a file that holds other kinds of object.
    """
    try:
        return _Unpickler(io.BytesIO(data), encoding="latin-1").load()
    except _UnexpectedNameError as error:
        raise InputError(
            f"{where} asks to run {str(error)[:80]!r}, and nothing in it was run. "
            f"Only lists, dicts, tensors and arrays are read. {advice}"
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{where} is a damaged pickle ({error!r:.100}). Save or copy it again.") from None


def as_array(value: Any) -> NDArray[Any]:
    """The numbers in a pickled tensor, array, scalar or list. Raises ValueError for anything else."""
    try:
        if isinstance(value, Call):
            return _ARRAY_BUILDERS[value.name.replace("._core", ".core")](value)
        # A list may hold itself, or the same list a billion times over, so only rows of a few numbers are accepted.
        rows = value if isinstance(value, list | tuple) else [value]
        for row in rows:
            items = row if isinstance(row, list | tuple) and len(row) <= 5 else [row]
            if not all(isinstance(item, int | float) for item in items):
                raise TypeError
        return np.array(value, dtype=np.float64)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError("it is not a tensor or an array of numbers") from error


class _UnexpectedNameError(Exception):
    """The pickle names a class or function that data does not need."""


class _StringKeyDict(dict[str, Any]):
    """Ignores keys that are not strings, since hashing a deeply nested tuple crashes Python or never ends."""

    def __init__(self) -> None:
        """Takes no items, which would bypass `__setitem__`."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            super().__setitem__(key, value)

    def __setstate__(self, state: Any) -> None:
        """Ignores an OrderedDict's attributes."""


class _Unpickler(pickle._Unpickler):
    """The standard library's unpickler in Python. The one in C allocates gigabytes for one damaged index."""

    # Sets load as lists and tuples, so that nothing is hashed. Bytearrays load as bytes, whose stated length is not
    # allocated in advance.
    _standard = pickle._Unpickler.dispatch
    dispatch = {code: load for code, load in _standard.items() if code != pickle.DICT[0]} | {
        pickle.EMPTY_DICT[0]: lambda self: self.append(_StringKeyDict()),
        pickle.EMPTY_SET[0]: _standard[pickle.EMPTY_LIST[0]],
        pickle.ADDITEMS[0]: _standard[pickle.APPENDS[0]],
        pickle.FROZENSET[0]: _standard[pickle.TUPLE[0]],
        pickle.BYTEARRAY8[0]: _standard[pickle.BINBYTES8[0]],
    }

    def find_class(self, module: str, name: str) -> type:
        name = f"{module}.{name}"
        if not _EXPECTED_NAMES.fullmatch(name):
            raise _UnexpectedNameError(name)
        return _StringKeyDict if name == "collections.OrderedDict" else type("Call", (Call,), {"name": name})


def _bytes(value: Any) -> bytes:
    # Protocol 2 has no bytes type. Python 3 writes a call on a Latin-1 string, and Python 2 writes the string itself.
    if isinstance(value, Call):
        value = value.arguments[0] if value.arguments else b""
    return value if isinstance(value, bytes) else value.encode("latin-1")


def _whole_numbers(value: Any) -> tuple[int, ...]:
    if len(value) > _MAX_DIMENSIONS or not all(isinstance(size, int) and size >= 0 for size in value):
        raise TypeError
    return tuple(value)


def _tensor(call: Call) -> NDArray[Any]:
    storage, offset, shape, strides = call.arguments[:4]
    stored = _bytes(storage.arguments[0])
    header: Any = _STORAGE.search(stored[:_STORAGE_HEADER_BYTES])
    items = np.frombuffer(stored, _STORAGE_TYPES[header[1]], offset=header.end() + 8)
    if header[1] == b"BFloat16":
        items = (items.astype("<u4") << 16).view("<f4")
    shape, strides = _whole_numbers(shape), _whole_numbers(strides)
    if not math.prod(shape):
        return np.empty(shape, items.dtype)
    # A stride of 0 would let a few bytes stand for any number of items.
    if math.prod(shape) > max(len(items), 1000):
        raise ValueError("it is larger than its storage")
    size = items.itemsize
    # This constructor checks that the strides stay inside the buffer.
    return np.ndarray(shape, items.dtype, items, _whole_numbers([offset])[0] * size, [step * size for step in strides])


def _from_buffer(data: Any, dtype: Call, shape: Any, fortran: bool) -> NDArray[Any]:
    if not _NUMERIC_TYPE.fullmatch(dtype.arguments[0]):
        raise TypeError
    items = np.frombuffer(_bytes(data), (">" if dtype.state[1] == ">" else "<") + dtype.arguments[0])
    return items.reshape(_whole_numbers(shape), order="F" if fortran else "C")


_ARRAY_BUILDERS: dict[str, Callable[[Call], NDArray[Any]]] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "numpy.core.multiarray._reconstruct": lambda call: _from_buffer(
        call.state[4], call.state[2], call.state[1], call.state[3] is True
    ),
    "numpy.core.multiarray.scalar": lambda call: _from_buffer(call.arguments[1], call.arguments[0], (), False),
    "numpy.core.numeric._frombuffer": lambda call: _from_buffer(*call.arguments[:3], call.arguments[3] == "F"),  # type: ignore[call-arg]
}
_EXPECTED_NAMES = re.compile(
    r"torch\.(_utils\._rebuild_tensor_v2|storage\._load_from_bytes|Size)"
    r"|numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|collections\.OrderedDict|_codecs\.encode|(builtins|__builtin__)\.(bytes|set|frozenset)"
    r"|(mmdet|mmengine)\.structures\.[\w.]+"
)
