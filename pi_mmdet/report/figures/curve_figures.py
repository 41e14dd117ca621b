"""The curves as figures for papers."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pi_mmdet.render.palette import MUTED, Style
from pi_mmdet.render.plotting import figure_style, line_style, plain_label
from pi_mmdet.report.figures.curves import PER_CENT, Y_LIMITS, Panel


def panel_figure(panel: Panel, styles: dict[str, Style], title: str, label: Callable[[str], str]) -> Figure:
    """A panel that stands alone, with its title and legend."""
    with figure_style():
        figure = Figure(figsize=(3.7, 2.9))
        axes = figure.add_subplot()
        _draw(axes, panel, styles)
        axes.set_title(title)
        # The texts are set afterwards, since matplotlib drops a label that begins with an underscore.
        names = [label(group) for group in panel.lines]
        legend = axes.legend(axes.lines[: len(names)], ["x"] * len(names), loc="upper left", bbox_to_anchor=(1, 1))
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(plain_label(name))
    return figure


def _draw(axes: Axes, panel: Panel, styles: dict[str, Style]) -> None:
    for group, (x, y) in panel.lines.items():
        axes.plot(x, y, markevery=panel.marked(group), **line_style(styles[group]))
    if panel.mark is not None:
        axes.plot([panel.mark] * 2, [0, 100], color=MUTED, linewidth=0.8, linestyle=(0, (2, 2)), zorder=1.9)
    axes.set_xticks(panel.x_ticks, [f"{tick:g}" for tick in panel.x_ticks])
    axes.set_yticks(PER_CENT, list(map(str, PER_CENT)))
    axes.set(xlim=panel.x_limits, ylim=Y_LIMITS, xlabel=panel.kind.x_label, ylabel=panel.kind.y_label)
    axes.grid(visible=True)
