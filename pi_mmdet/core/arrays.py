"""Names for the array types that the measures pass around, and the operations they share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def ratio(numerator: NDArray[Any], denominator: NDArray[Any], undefined: float = np.nan) -> Floats:
    """Divide, giving `undefined` where the denominator is 0."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.divide(numerator, denominator, out=np.full(shape, undefined), where=denominator != 0)


def distinct_rows(codes: Ints) -> tuple[Ints, Ints]:
    """`np.unique(codes, axis=0, return_inverse=True)`, which sorts rows many times more slowly than numbers."""
    first = inverse = np.zeros(len(codes), np.int64)
    for column in (codes - codes.min(initial=0)).T:
        keys = inverse * (column.max(initial=0) + 1) + column
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return codes[first], inverse
