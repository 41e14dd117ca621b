"""A labelling's quality as one offline page, with the paper's Figure 3 and Table 1 as files."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pi_mmdet.annotate.votes.consensus import DISCARDED, UNFINISHED
from pi_mmdet.annotate.votes.quality import summary
from pi_mmdet.annotate.votes.quality.assessment import Pattern, Quality
from pi_mmdet.core.vocabulary import DS, LS, NO_GROUP, NOT_PERSON, UNKNOWN
from pi_mmdet.render.palette import INK, MUTED, RULE, group_styles
from pi_mmdet.render.plotting import figure_address, figure_files, figure_style, plain_label
from pi_mmdet.render.table_files import table_files
from pi_mmdet.render.templating import render

PAGE_NAME = "quality.html"
_LETTERS = {LS: "L", DS: "D", UNKNOWN: "U", NOT_PERSON: "N"}
#: Three votes on four labels make 20 combinations. More votes or labels would give too many bars to read.
_MOST_BARS = 24


def quality_files(quality: Quality, folder: Path) -> dict[Path, str | bytes]:
    """The page, the figure and the table, ready for `atomic.write_files`."""
    figure, counts = vote_histogram(quality), summary.count_table(quality)
    page = render(
        PAGE_NAME,
        folder=Path(__file__).with_name("templates"),
        quality=quality,
        synthetic=quality.synthetic,
        progress=summary.progress_sentence(quality.progress),
        progress_table=summary.progress_table(quality.progress),
        headline=summary.headline(quality),
        histogram=figure_address(figure, crop=True),
        histogram_text="; ".join(f"{_votes_text(bar)}: {bar.items}" for bar in quality.histogram),
        counts=counts,
        agreement=summary.agreement_table(quality),
        labellers=summary.labeller_table(quality),
        left_out=summary.left_out_table(quality),
        left_out_sentences=summary.left_out_sentences(quality),
    )
    return {folder / PAGE_NAME: page, **figure_files(figure, folder, "figure3", ["pdf"]), **table_files(counts, folder)}


def vote_histogram(quality: Quality) -> Figure:
    """Figure 3: the number of items with each set of votes, coloured by what became of them."""
    commonest = sorted(quality.histogram, key=lambda bar: -bar.items)[:_MOST_BARS]
    order = [*quality.consensus, DISCARDED, UNFINISHED]
    bars = sorted(commonest, key=lambda bar: order.index(bar.outcome))
    styles = group_styles([label for label in quality.consensus if label not in NO_GROUP])
    colours = {group: style.colour for group, style in styles.items()}
    colours |= {UNKNOWN: MUTED, NOT_PERSON: INK, DISCARDED: RULE, UNFINISHED: "white"}
    names = [plain_label(_votes_text(bar)) for bar in bars]
    with figure_style():
        figure = Figure(figsize=(6.6, 2.8))
        axes = figure.add_subplot()
        fills = [colours[bar.outcome] for bar in bars]
        drawn = axes.bar(range(len(bars)), [bar.items for bar in bars], color=fills, edgecolor=INK, linewidth=0.4)
        axes.bar_label(drawn, fmt="{:,.0f}", fontsize=8, padding=2)
        slanted = len(bars) * (max(map(len, names)) + 1) > 60
        rotation, anchor = (60, "right") if slanted else (0, "center")
        axes.set_xticks(range(len(bars)), names, rotation=rotation, ha=anchor, rotation_mode="anchor")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.margins(y=0.12)
        key = ", ".join(f"{letter} = {label}" for label, letter in _LETTERS.items() if label in quality.consensus)
        hidden = quality.items - sum(bar.items for bar in bars)
        rest = f"\nNot drawn: {hidden:,} items with rarer sets of votes" if hidden else ""
        axes.set(xlabel=f"Votes ({key}){rest}", ylabel="Items (synthetic images)" if quality.synthetic else "Items")
        outcomes = dict.fromkeys(bar.outcome for bar in bars)
        patches = [Patch(facecolor=colours[outcome], edgecolor=INK, linewidth=0.4) for outcome in outcomes]
        axes.legend(patches, map(plain_label, outcomes), title="Outcome", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _votes_text(bar: Pattern) -> str:
    """`LLD`, as in the paper, or `2× adult + 1× U` where letters would not do."""
    if bar.votes.keys() <= _LETTERS.keys() and sum(bar.votes.values()) <= 7:
        return "".join(_LETTERS[label] * votes for label, votes in bar.votes.items()) or "none"
    return " + ".join(f"{votes}× {_LETTERS.get(label, label)}" for label, votes in bar.votes.items())
