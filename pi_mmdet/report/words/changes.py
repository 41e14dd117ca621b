"""The sentences about who changed between runs, and about a run of builds."""

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.measures.statistics.intervals import ALPHA, holm
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.next_steps import failures_command


def turnover_sentences(result: Result) -> list[str]:
    """Each later run against the first, or of a run of builds the last. In video, a person has many boxes."""
    sentences, stated = [], result.runs if result.successive.empty else result.runs[-1:]
    for one in result.turnover:
        if (one.baseline, one.group) == (result.runs[0], ALL) and one.run in stated:
            lost = "1 person is" if one.lost == 1 else f"{one.lost:,} people are"
            frames = ", counting a person once in each image" if result.resampled.is_clustered else ""
            sentences.append(f"From {one.baseline} to {one.run}, {lost} lost and {one.gained:,} gained{frames}.")
    return sentences


def slide_sentences(result: Result) -> list[str]:
    """The miss rates and gaps that differ between the first build and the last, and whether any one step shows it."""
    if result.successive.empty:
        return []
    total, steps, names = Lookup(result, "comparisons"), Lookup(result, "successive"), result.names
    first, *later = result.runs
    rows = [row for name in (*(names.in_order or [ALL]), *total.gaps) if (row := total.row(later[-1], name, MISS_RATE))]
    sentences = []
    for row, p in zip(rows, holm([row.p_uncorrected for row in rows]), strict=True):
        if not p < ALPHA:
            continue
        own = {run: steps.row(run, row.group, MISS_RATE) for run in later}
        shown = {run: abs(one.value) for run, one in own.items() if min(one.low * row.value, one.high * row.value) > 0}
        cell = total.cell(row.run, row.group, MISS_RATE)
        subject = f"gap {names.gap(row.group)} in miss rate" if row.is_gap else f"miss rate for {names.who(row.group)}"
        interval = " to ".join(cell.interval or ())
        how = f"The largest step is at {max(shown, key=shown.__getitem__)}." if shown else "No single step shows it."
        sentences.append(
            f"From {first} to {row.run}, the {subject} changes by {cell.text} points "
            f"(95% confidence interval {interval}). {how}"
        )
    return sentences


def lost_command(result: Result) -> str:
    """For the last run."""
    return failures_command(result, ["--change", "lost"], "lost")
