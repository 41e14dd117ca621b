"""The decorators of the few loops that numpy cannot express."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_helpers: list[Callable[..., Any]] = []
_loading = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk. Kernels release the GIL, so threads run them.

    A kernel takes arrays and numbers, and returns an integer or nothing. It must not allocate or raise, and the
    only constants that it may read from its module are numbers. The arrays that it writes are its keyword-only
    parameters, which must be contiguous. Indices are not checked.
    """
    declared = inspect.getfullargspec(function)
    loaded: dict[Any, Callable[..., int]] = {}

    @wraps(function)
    def call(*read: Any, **into: Any) -> int:
        arrays = [np.asarray(value, order="C") for value, _ in zip(read, declared.args, strict=True)]
        for name in declared.kwonlyargs:
            if not into[name].flags.carray:
                raise ValueError(f"{function.__name__} needs a contiguous array that it may write, as `{name}`.")
            arrays.append(into[name])
        signature = tuple([(array.dtype, array.ndim) for array in arrays])
        if signature not in loaded:
            from pi_mmdet.core.machine_code import load

            with _loading:
                if signature not in loaded:
                    loaded[signature] = load(function, signature, _helpers)
        return loaded[signature](*[word for array in arrays for word in (array.ctypes.data, *array.shape)])

    return cast(Function, call)


def in_kernels(function: Function) -> Function:
    """Let the kernels of the same module call a function."""
    _helpers.append(function)
    return function
