"""The box around a COCO run-length mask, for results that give masks alone.

pycocotools does this in C with no bounds checks, which a damaged file must not reach.
"""

from collections.abc import Sequence

import numpy as np

_DIGIT_BITS = 5
_MORE, _NEGATIVE, _VALUE = 0x20, 0x10, 0x1F
_LONGEST_NUMBER_BITS = 40


def mask_box(counts: str | Sequence[int], height: int) -> tuple[float, float, float, float]:
    """`x, y, w, h` of a mask whose runs alternate between off and on, down each column in turn."""
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, dtype=np.int64)
    if runs.ndim != 1 or (runs < 0).any() or not 0 < height < 2**31:
        raise ValueError("not a run-length mask")
    on = np.arange(1, len(runs), 2)
    on = on[runs[on] > 0]
    if not len(on):
        return 0.0, 0.0, 0.0, 0.0
    last = np.cumsum(runs)[on] - 1
    (left, top), (right, bottom) = np.divmod(last - runs[on] + 1, height), np.divmod(last, height)
    # A run that goes on into the next column touches both edges.
    y1, y2 = (0, height - 1) if (left < right).any() else (top.min(), bottom.max())
    return float(left[0]), float(y1), float(right[-1] - left[0] + 1), float(y2 - y1 + 1)


def _unpacked(text: str) -> list[int]:
    """Each run is a signed base-32 number; from the fourth on, it is the change from the run two before."""
    runs: list[int] = []
    value = shift = 0
    for character in text.encode("ascii"):
        digit = character - ord("0")
        value |= (digit & _VALUE) << shift
        shift += _DIGIT_BITS
        if shift > _LONGEST_NUMBER_BITS:
            raise ValueError("not a run-length mask")
        if not digit & _MORE:
            value -= (1 << shift) if digit & _NEGATIVE else 0
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs
