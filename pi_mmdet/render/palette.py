"""The look of each group and grade. Colour is never the only sign: each also has a dash, a marker or a word."""

from collections.abc import Sequence
from dataclasses import dataclass

from pi_mmdet.core.result import Grade
from pi_mmdet.core.vocabulary import DS, LS

PINK, PURPLE = "#e8649f", "#5b2a9d"
INK, MUTED, RULE, ALERT = "#1d2430", "#5a6472", "#dde1e7", "#a3261b"
NO_GROUP_COLOUR = "#ffffff"
#: As in the paper's Figure 5.
GRADE_COLOURS: dict[Grade, str] = {"tight": "#22c55e", "loose": "#fde047", "wrong": "#ef3b2c"}

# No green, yellow or red: in a picture those are the detections'.
_COLOURS = (PINK, PURPLE, "#1f78b4", "#d9822b", "#12a5b8", "#7a5230", "#6b7280", "#b5179e", "#1b2a6b", "#9d8df1")
_DASHES: tuple[tuple[float, ...], ...] = ((), (4, 2), (1, 1.5), (5, 1.5, 1, 1.5), (8, 2))
_MARKERS = tuple(zip("os^DvPX<>*", "●■▲◆▼✚✖◀▶★", strict=True))
#: Past this many, styles repeat.
DISTINCT_STYLES = len(_COLOURS)


@dataclass(frozen=True)
class Style:
    """`dashes` are in line widths. `marker` is matplotlib's name for the shape that `symbol` shows."""

    colour: str
    dashes: tuple[float, ...]
    marker: str
    symbol: str


def group_styles(groups: Sequence[str]) -> dict[str, Style]:
    """A style for each group. LS is pink and DS purple, whichever is the reference."""
    fixed = {group: index for index, group in enumerate((LS, DS)) if group in groups}
    free = (index for index in range(len(groups) + 2) if index not in fixed.values())
    return {group: _style(fixed[group] if group in fixed else next(free)) for group in groups}


def _style(index: int) -> Style:
    return Style(_COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)], *_MARKERS[index % len(_MARKERS)])
