"""The forest plots and the error split as figures for papers."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pi_mmdet.render import numbers
from pi_mmdet.render.palette import ALERT, INK, MUTED, RULE
from pi_mmdet.render.plotting import figure_style, plain_label
from pi_mmdet.render.table import TOO_FEW_MARK
from pi_mmdet.render.table_files import typeset_number
from pi_mmdet.report.figures.error_split import ERROR_COLOURS, Bar
from pi_mmdet.report.figures.forest import Forest, ForestLine
from pi_mmdet.report.words.terms import ERROR_WORDS

_INCHES_PER_ROW = 0.24
_WIDTH = 3.4


def forest_figure(forest: Forest, title: str) -> Figure:
    rows: list[str | ForestLine] = []
    for section, lines in forest.sections():
        rows += [section, *lines] if section else lines
    with figure_style():
        figure, axes = _rows([line if isinstance(line, str) else line.label for line in rows], title)
        for y, (line, label) in enumerate(zip(rows, axes.get_yticklabels(), strict=True)):
            if isinstance(line, str):
                label.set_fontweight("bold")
            else:
                _draw_line(axes, y, line)
        if forest.band is not None:
            axes.axvspan(-forest.band, forest.band, color=RULE, alpha=0.6, linewidth=0, zorder=0)
        axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
        margin = (forest.ticks[-1] - forest.ticks[0]) / 40
        axes.set(xticks=forest.ticks, xlim=(forest.ticks[0] - margin, forest.ticks[-1] + margin))
        for x, side, text in (
            (0, "left", f"← {plain_label(forest.left, 28)}"),
            (1, "right", f"{plain_label(forest.right, 28)} →"),
        ):
            axes.annotate(text, (x, 0), (0, -16), "axes fraction", "offset points", ha=side, va="top", color=MUTED)
        bounded = any(line.cell.interval for line in forest.lines)
        axes.set_xlabel("Points, with 95% intervals" if bounded else "Points", labelpad=16)
        axes.grid(axis="x")
    return figure


def error_figure(bars: Sequence[Bar], title: str) -> Figure:
    several = len({bar.run for bar in bars}) > 1
    names = [
        (f"{bar.run}: " if several else "") + bar.label + (f" {TOO_FEW_MARK}" if bar.too_few else "") for bar in bars
    ]
    with figure_style():
        figure, axes = _rows(names, title)
        starts = [0.0] * len(bars)
        for kind, colour in ERROR_COLOURS.items():
            widths = [100 * bar.shares[kind] for bar in bars]
            axes.barh(range(len(bars)), widths, 0.7, starts, color=colour, edgecolor=INK, linewidth=0.4)
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
        too_few = f"; {TOO_FEW_MARK} too few for a verdict" if any(bar.too_few for bar in bars) else ""
        axes.set(xlim=(0, 100), xlabel=f"People (%){too_few}")
        axes.legend(axes.containers, list(ERROR_WORDS.values()), loc="upper left", bbox_to_anchor=(1.04, 1.1))
    return figure


def _rows(labels: Sequence[str], title: str) -> tuple[Figure, Axes]:
    """Axes that fill the figure, with a line for each label. Saving makes room for the text around them."""
    figure = Figure(figsize=(_WIDTH, _INCHES_PER_ROW * (len(labels) + 0.4)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_yticks(range(len(labels)), [plain_label(label) for label in labels], color=INK)
    axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.spines["left"].set_visible(False)
    axes.set_title(title)
    return figure, axes


def _draw_line(axes: Axes, y: int, line: ForestLine) -> None:
    cell = line.cell
    colour = ALERT if line.shows_gap else INK if line.status and not cell.too_few else MUTED
    if numbers.is_defined(line.low) and numbers.is_defined(line.high):
        ends = [100 * line.low, 100 * line.high]
        axes.plot(ends, [y, y], color=colour, linestyle=":" if cell.too_few else "-")
    if numbers.is_defined(line.value):
        marker = "D" if line.shows_gap else "o"
        axes.plot(100 * line.value, y, marker=marker, color=colour, markerfacecolor="white" if cell.too_few else colour)
    text = f"{cell.text} ({cell.interval[0]} to {cell.interval[1]})" if cell.interval else cell.text
    remark = (
        plain_label(cell.reason, 70) if cell.undefined else line.verdict.lower() or ("too few" if cell.too_few else "")
    )
    axes.text(
        1.03, y, f"{typeset_number(text)}  {remark}", transform=axes.get_yaxis_transform(), va="center", color=colour
    )
