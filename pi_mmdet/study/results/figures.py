"""The charts of a study."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pi_mmdet.render.palette import MUTED, group_styles
from pi_mmdet.render.plotting import figure_style, line_style, plain_label
from pi_mmdet.study.planning.design import Variant
from pi_mmdet.study.planning.schema import TrainingCurve
from pi_mmdet.study.results.cells import Cells, Reading, Where
from pi_mmdet.study.results.sections import OutputSection, missing_seeds_note

_PANEL_INCHES = 3.1, 2.6


def training_curve(section: OutputSection, output: TrainingCurve, cells: Cells) -> None:
    """The paper's Figure 4: each group's AP at each checkpoint."""
    plan, variant = cells.plan, cells.plan.design.one(output.model)
    if obstacle := plan.obstacle(variant, output.split):
        section.remarks.append(f"Empty: {obstacle.rstrip('.')}.")
        return
    groups, schedule = plan.groups([variant], output.split), plan.schedule(variant)
    curves: dict[tuple[str, str], list[Reading]] = {
        (metric, group): [] for metric in output.metrics for group in groups
    }
    for (metric, group), curve in curves.items():
        for index, step in enumerate(schedule.steps):
            where = Where(output.split, group, metric, checkpoint=index)
            curve.append(section.keep(variant.name, where, cells.read(variant, where), step=step))
    readings = [reading for curve in curves.values() for reading in curve]
    missing = dict.fromkeys(reading.reason for reading in readings if not reading.defined)
    section.remarks += [f"Where a point is missing: {reason.rstrip('.')}." for reason in missing]
    section.remarks += missing_seeds_note("A point", readings)
    if not any(reading.defined for reading in readings):
        return
    section.remarks.append(
        f"{variant.title}. A line is the mean over seeds. A band is their standard deviation: training noise only."
    )
    styles = group_styles(groups)
    with figure_style():
        section.chart, panels = _panels(1, len(output.metrics), plan.synthetic)
        for axes, metric in zip(panels[0], output.metrics, strict=True):
            for group in groups:
                mean, deviation = (_percentages(curves[metric, group], part) for part in ("value", "deviation"))
                axes.plot(schedule.steps, mean, **line_style(styles[group]))
                band: dict[str, Any] = {"color": styles[group].colour, "alpha": 0.15, "linewidth": 0}
                axes.fill_between(schedule.steps, mean - deviation, mean + deviation, **band)
            axes.set(title=f"{metric} (%)", xlabel=f"Training {schedule.unit}")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        _legend(section.chart, panels[0][0].lines, groups)


def trade_off_chart(
    variants: Sequence[Variant],
    baseline: Variant,
    wanted: Sequence[Where],
    levels: Mapping[tuple[Variant, Where], Reading],
    changes: Mapping[tuple[Variant, Where], Reading],
    synthetic: bool,
) -> Figure:
    """A row a metric: each group's figure for each model, and its change from the baseline."""
    metrics = list(dict.fromkeys(where.metric for where in wanted))
    groups = list(dict.fromkeys(where.group for where in wanted))
    styles = group_styles(groups)
    others = [variant for variant in variants if variant is not baseline]
    with figure_style():
        figure, panels = _panels(len(metrics), 2, synthetic, widen=max(1.3, len(variants) / 4))
        handles = {}
        for where in wanted:
            left, right = panels[metrics.index(where.metric)]
            style = line_style(styles[where.group])
            shift = 0.3 * ((groups.index(where.group) + 0.5) / len(groups) - 0.5)
            # A line joins only the points of one grid.
            for _, grid in groupby(enumerate(variants), lambda placed: placed[1].name.split("/")[0]):
                places, members = zip(*grid, strict=True)
                readings = [levels[variant, where] for variant in members]
                mean, deviation = _percentages(readings, "value"), _percentages(readings, "deviation")
                (handles[where.group],) = left.plot(np.add(places, shift), mean, **style)
                left.vlines(np.add(places, shift), mean - deviation, mean + deviation, style["color"], linewidth=1)
            readings, at = [changes[variant, where] for variant in others], np.arange(len(others)) + shift
            right.plot(at, _percentages(readings, "value"), **dict[str, Any](style, linestyle="none"))
            right.vlines(at, _percentages(readings, "low"), _percentages(readings, "high"), style["color"])
        for metric, (left, right) in zip(metrics, panels, strict=True):
            _name_models(left, variants, f"{metric} (%)")
            _name_models(right, others, f"Change in {metric} from {plain_label(baseline.title, 24)} (points)")
            right.axhline(0, color=MUTED, linewidth=0.8)
        _legend(figure, list(handles.values()), groups)
    return figure


def _panels(rows: int, columns: int, synthetic: bool, widen: float = 1) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure((_PANEL_INCHES[0] * columns * widen, _PANEL_INCHES[1] * rows + 0.3), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for axes in panels.flat:
        axes.grid(axis="y")
    if synthetic:
        figure.suptitle("Synthetic data", x=1, ha="right", fontsize=8, color=MUTED)
    return figure, panels.tolist()


def _name_models(axes: Axes, variants: Sequence[Variant], title: str) -> None:
    axes.set_xticks(range(len(variants)), [textwrap.fill(plain_label(variant.title), 12) for variant in variants])
    axes.set(title=title, xlim=(-0.5, len(variants) - 0.5))


def _legend(figure: Figure, handles: Sequence[Artist], groups: Sequence[str]) -> None:
    figure.legend(list(handles), list(map(plain_label, groups)), loc="outside lower center", ncols=min(len(groups), 5))


def _percentages(readings: Sequence[Reading], part: str) -> np.ndarray:
    return 100 * np.array([getattr(reading.pooled, part) for reading in readings])
