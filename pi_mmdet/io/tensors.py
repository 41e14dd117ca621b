"""Lists, arrays and tensors as NumPy arrays or built-in types, without importing the library that made them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError


def as_array(value: Any, where: str, dtype: Any = None) -> NDArray[Any]:
    """A tensor may need a gradient, have half precision, or be on any device."""
    try:
        return np.asarray(_on_host(value), dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{where} is not an array of one shape and type: {error!s:.200}. Fix it.") from None


def as_floats(value: Any, where: str) -> NDArray[np.float64]:
    """As `as_array`, with NaN for a None."""
    return as_array(value, where, np.float64)


def as_plain(value: Any) -> Any:
    """The value as None, a number, text, or lists and dicts of those."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_plain, value))
    if hasattr(value, "detach") or hasattr(value, "__array__"):
        array = np.asarray(_on_host(value))
        return array.tolist() if array.dtype.kind in "biufU" else as_plain(array.astype(object).tolist())
    if value is pd.NA or value is pd.NaT:
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _on_host(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        return (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | str):
        return list(map(_on_host, value))
    return value
