"""How values are written. Everything here is ASCII; each output format puts in its own minus sign and dash."""

import math
from typing import TypeGuard

#: Stands for a value that is undefined.
DASH = "-"


def is_defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def decimal(value: float | None, digits: int = 2, *, signed: bool = False) -> str:
    """A number as it is. One that rounds to 0 has no sign."""
    if not is_defined(value):
        return DASH
    if round(value, digits) == 0:
        return f"{0:.{digits}f}"
    return f"{value:{'+' if signed else ''}.{digits}f}"


def points(fraction: float | None, *, signed: bool = False) -> str:
    """A fraction in percentage points, as the paper prints AP: 0.5924 is `59.2`."""
    return decimal(None if fraction is None else 100 * fraction, 1, signed=signed)


def gap_end(fraction: float | None) -> str:
    """An end of a gap's interval, with a second decimal where one would hide its side of 0."""
    if is_defined(fraction) and 0.00005 < abs(fraction) < 0.0005:
        return decimal(100 * fraction, 2, signed=True)
    return points(fraction, signed=True)


def rounded_down(value: float) -> str:
    """An IoU or a score, never rounded up to a threshold that it missed."""
    return f"{math.floor(round(100 * value, 6)) / 100:.2f}" if abs(value) < 1e6 else f"{value:.3g}"


def count(value: float | None) -> str:
    return f"{value:,.0f}" if is_defined(value) else DASH


def p_value(p: float | None) -> str:
    if not is_defined(p):
        return DASH
    if p < 0.001:
        return "<0.001"
    # Two digits would print 0.046 and 0.054 alike, on either side of a verdict.
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_statement(p: float | None) -> str:
    """`p = 0.080`, or `p < 0.001`."""
    written = p_value(p)
    return f"p < {written[1:]}" if written.startswith("<") else f"p = {written}"
