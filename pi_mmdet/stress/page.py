"""The page of a stress test: each group against severity, and the tests of each gap's change."""

from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pi_mmdet.core.metrics import METRICS, MISS_RATE
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.palette import Style, group_styles
from pi_mmdet.render.plotting import figure_address, figure_style, line_style
from pi_mmdet.render.templating import render
from pi_mmdet.stress import summary
from pi_mmdet.stress.conditions import Condition
from pi_mmdet.stress.result import CLEAN, StressResult, by_place


def page_html(result: StressResult) -> str:
    styles = group_styles(result.groups or [ALL])
    kinds = {kind: list(own) for kind, own in groupby(result.conditions, lambda condition: condition.kind)}
    sections = [
        {
            "metric": metric,
            "name": summary.metric_name(metric),
            "title": summary.metric_name(metric).capitalize() if metric == MISS_RATE else metric,
            "meaning": METRICS[metric].meaning_for(result.settings),
            "charts": {
                kind: figure_address(severity_figure(result, metric, own, styles)) for kind, own in kinds.items()
            },
            "gaps": summary.gap_table(result, metric),
            "groups": summary.group_table(result, metric),
        }
        for metric in result.metrics
    ]
    return render(
        "stress.html",
        folder=Path(__file__).with_name("templates"),
        synthetic=result.settings.synthetic,
        result=result,
        questions=summary.STRESS_QUESTIONS,
        answers=summary.answers(result),
        sentences=summary.sentences(result),
        sections=sections,
        styles=styles,
        too_few={each.group for each in result.levels if each.too_few},
        inputs={Path(source.path).name: source.sha256 for source in result.sources},
    )


def severity_figure(result: StressResult, metric: str, conditions: list[Condition], styles: dict[str, Style]) -> Figure:
    """Each group's value with its confidence interval, from clean images to the worst of one kind of degradation."""
    levels = by_place(result.levels)
    names, severities = [CLEAN, *(each.name for each in conditions)], [0, *(each.severity for each in conditions)]
    with figure_style():
        figure = Figure(figsize=(3.1, 2.4), layout="constrained")
        axes = figure.add_subplot()
        for place, (group, style) in enumerate(styles.items()):
            values = [levels[name, group, metric] for name in names]
            value, low, high = 100 * np.array([(each.value, each.low, each.high) for each in values], float).T
            # Groups stand slightly apart, so that their intervals do not hide each other.
            at = np.add(severities, 0.05 * severities[-1] * ((place + 0.5) / len(styles) - 0.5))
            axes.plot(at, value, clip_on=False, **line_style(style))
            axes.vlines(at, low, high, style.colour, linewidth=1)
        axes.set_xticks(severities, [CLEAN, *(f"{each.severity} ({each.amount:g})" for each in conditions)])
        label = f"{summary.metric_name(metric)} (%)"
        axes.set(ylim=(0, 100), xlabel=f"Severity ({conditions[0].unit})", ylabel=label)
        axes.grid(axis="y")
    return figure
