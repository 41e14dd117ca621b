"""Each group's curves, as panels. The page draws them as SVG itself, since importing matplotlib takes half a second."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pi_mmdet.core.metrics import FOUND_BY_FRAME, FOUND_IN_FRAME, TRACK_CURVES
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.palette import DISTINCT_STYLES, Style, group_styles
from pi_mmdet.report.evidence import score_of

PER_CENT = (0, 25, 50, 75, 100)
Y_LIMITS = (-2, 103)
_MARKERS_PER_LINE = 5
#: The edges of the axes in the page's SVG, whose `viewBox` is 330 by 250.
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 318, 5, 208


@dataclass(frozen=True)
class CurveKind:
    """A curve of `Result.curves`. Its x is multiplied by `x_scale`, and its y is always shown in per cent."""

    title: str
    x_label: str
    y_label: str
    x_ticks: tuple[float, ...] = PER_CENT
    x_scale: float = 100


_SINCE = "Frames since the person appeared"
KINDS = {
    "precision_recall_50": CurveKind("Precision and recall, IoU 0.5", "Recall (%)", "Precision (%)"),
    "precision_recall_75": CurveKind("Precision and recall, IoU 0.75", "Recall (%)", "Precision (%)"),
    "recall_by_iou": CurveKind("Recall against IoU", "IoU threshold", "Recall (%)", (0.5, 0.65, 0.8, 0.95), 1),
    "miss_rate_by_score": CurveKind(
        "Miss rate against the threshold", "Confidence threshold", "Miss rate (%)", (0, 0.25, 0.5, 0.75, 1), 1
    ),
    FOUND_BY_FRAME: CurveKind("Found so far", _SINCE, "Tracks found at least once (%)", (0, 1, 2, 3, 4), 1),
    FOUND_IN_FRAME: CurveKind("Found in each frame", _SINCE, "Tracks found in the frame (%)", (0, 1, 2, 3, 4), 1),
}


@dataclass(frozen=True)
class Panel:
    """One chart: each group's x and y, as `kind` labels them. `mark` is an x to draw a line at."""

    run: str
    curve: str
    lines: dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]
    mark: float | None

    @property
    def kind(self) -> CurveKind:
        kind = KINDS[self.curve]
        balanced = self.curve.startswith("precision") and ALL not in self.lines
        return replace(kind, y_label="Balanced precision (%)") if balanced else kind

    @cached_property
    def x_ticks(self) -> list[float]:
        """The usual ticks, unless the data goes beyond them, as scores from 0 to 100 do."""
        ticks = self.kind.x_ticks
        low = min(ticks[0], *(x.min() for x, _ in self.lines.values()))
        high = max(ticks[-1], *(x.max() for x, _ in self.lines.values()))
        if self.curve in TRACK_CURVES:
            return [float(np.ceil(high / ticks[-1]) * tick) for tick in ticks]
        if np.allclose((low, high), (ticks[0], ticks[-1])):
            return list(ticks)
        return [float(f"{tick:.3g}") for tick in np.linspace(low, high, 5)]

    @property
    def x_limits(self) -> tuple[float, float]:
        margin = (self.x_ticks[-1] - self.x_ticks[0]) / 60
        return self.x_ticks[0] - margin, self.x_ticks[-1] + margin

    def marked(self, group: str) -> slice:
        """The points of a line that carry a marker. They are staggered, so that lines that coincide all show."""
        step = max(1, len(self.lines[group][0]) // _MARKERS_PER_LINE)
        return slice(list(self.lines).index(group) * step // len(self.lines), None, step)

    def svg_x(self, x: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(x, float), self.x_limits, (_LEFT, _RIGHT)).round(1)

    def svg_y(self, y: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(y, float), Y_LIMITS, (_BOTTOM, _TOP)).round(1)

    def svg_points(self, group: str) -> list[tuple[float, float]]:
        x, y = self.lines[group]
        return list(zip(self.svg_x(x).tolist(), self.svg_y(y).tolist(), strict=True))


def drawn_groups(result: Result) -> dict[str, Style]:
    """The groups that get a line: as many as can be told apart."""
    styles = group_styles(result.groups or (ALL,))
    drawn = list(styles)[:DISTINCT_STYLES]
    return {group: styles[group] for group in result.names.in_order or (ALL,) if group in drawn}


def panels(result: Result) -> list[Panel]:
    points = dict(iter(result.curves.dropna(subset=["x", "y"]).groupby(["run", "curve", "group"], sort=False)))
    found = []
    for run in result.runs:
        for curve, kind in KINDS.items():
            lines = {
                group: (line["x"].to_numpy(float) * kind.x_scale, line["y"].to_numpy(float) * 100)
                for group in drawn_groups(result)
                if (line := points.get((run, curve, group))) is not None
            }
            if lines:
                marks = {"miss_rate_by_score": score_of(result, run), FOUND_BY_FRAME: result.settings.within - 1}
                found.append(Panel(run, curve, lines, marks.get(curve)))
    return found
