"""Each group's miss rate, and each gap, over a run of builds. The axis fits the values, so that a slow slide shows."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Result
from pi_mmdet.render.palette import MUTED, Style
from pi_mmdet.render.plotting import figure_style, line_style, plain_label
from pi_mmdet.report.figures.curves import drawn_groups
from pi_mmdet.report.lookup import Lookup

_MOST_NAMED, _LONGEST_NAME = 12, 20
#: More bands than this would hide each other. The table has every interval.
_MOST_BANDS = 4


def build_figures(result: Result, lookup: Lookup) -> Iterator[tuple[str, str, Figure]]:
    """Each figure's name, its title, and the figure without it."""
    if result.successive.empty:
        return
    groups = drawn_groups(result)
    yield "builds_miss_rate", "Miss rate, build by build", _figure(result, lookup, groups, "Miss rate (%)")
    if gaps := {gap: groups[other] for gap in lookup.gaps if (other := result.names.sides[gap][1]) in groups}:
        yield "builds_gap", "The gap, build by build", _figure(result, lookup, gaps, "Gap in miss rate (points)")


def _figure(result: Result, lookup: Lookup, styles: Mapping[str, Style], label: str) -> Figure:
    places = np.arange(len(result.runs))
    with figure_style():
        figure = Figure(figsize=(3.7, 2.4))
        axes, lines = figure.add_subplot(), []
        for name, style in styles.items():
            rows = [lookup.row(run, name, MISS_RATE) for run in result.runs]
            figures = [(row.value, row.low, row.high) if row else (np.nan,) * 3 for row in rows]
            value, low, high = 100 * np.array(figures, float).T
            lines += axes.plot(places, value, **line_style(style))
            if len(styles) <= _MOST_BANDS:
                axes.fill_between(places, low, high, color=style.colour, alpha=0.12, linewidth=0)
        if next(iter(styles)) in lookup.gaps:
            axes.axhline(0, color=MUTED, linewidth=0.8)
        named = np.unique(np.linspace(0, places[-1], _MOST_NAMED).round().astype(int))
        names = [plain_label(result.runs[place], _LONGEST_NAME) for place in named]
        axes.set_xticks(named, names, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_ylabel(label)
        axes.grid(visible=True)
        # The texts are set afterwards, since matplotlib drops a label that begins with an underscore.
        legend = axes.legend(lines, ["x"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1))
        for text, name in zip(legend.get_texts(), styles, strict=True):
            text.set_text(plain_label(result.names.group(name, short=True), _LONGEST_NAME))
    return figure
