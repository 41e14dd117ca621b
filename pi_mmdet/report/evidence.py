"""What a stored result shows: who is served worse, and whether a verdict of no evidence says much."""

from collections.abc import Iterable
from dataclasses import dataclass

from pi_mmdet.core.metrics import METRICS, primary_metric
from pi_mmdet.core.result import Result, Verdict
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import FEWEST_PEOPLE, resampled_unit
from pi_mmdet.report.words.terms import INCONCLUSIVE, STATUS_WORDS

#: In points. The paper reported a gap of about this size, so a result that cannot rule it out settles little.
GAP_THAT_MATTERS = 5.0


@dataclass(frozen=True)
class ShownGap:
    """A verdict of a gap, or a finding. `size`, `low` and `high` are the worse group's disadvantage."""

    slice: str
    gap: str
    metric: str
    worse: str
    better: str
    size: float
    low: float
    high: float
    p: float | None
    is_verdict: bool = False
    discovered: bool = False


def gap_that_matters(settings: Settings) -> float:
    """In points. A release gate can make it smaller, and never larger."""
    return min(settings.max_gap or GAP_THAT_MATTERS, GAP_THAT_MATTERS)


def could_hide(verdict: Verdict) -> float:
    return max(abs(verdict.low or 0), abs(verdict.high or 0))


def is_inconclusive(verdict: Verdict, settings: Settings) -> bool:
    return verdict.status == "no_evidence" and 100 * could_hide(verdict) > gap_that_matters(settings)


def verdict_word(verdict: Verdict, settings: Settings) -> str:
    return INCONCLUSIVE if is_inconclusive(verdict, settings) else STATUS_WORDS[verdict.status]


def too_few_of(sizes: Iterable[int], settings: Settings) -> str:
    """What groups of these sizes lacked for a verdict. Hundreds of people in five videos lack videos, not people."""
    return "people" if any(size < FEWEST_PEOPLE for size in sizes) else resampled_unit(settings)


def lacking(result: Result) -> str:
    """`too_few_of` the audit's groups."""
    census = result.census
    return too_few_of(census["people"][census["counted"] & census["who"].isin(result.groups)], result.settings)


def primary_verdicts(result: Result, run: str | None = None) -> list[Verdict]:
    return [verdict for verdict in result.verdicts if verdict.slice == ALL and run in (None, verdict.run)]


def gap_sides(result: Result) -> dict[str, tuple[str, str]]:
    """The two groups of each gap. Its name cannot be split, since a group's name may hold ` - `."""
    return {f"{first} - {second}": (first, second) for first in result.groups for second in result.groups}


def worse_and_better(sides: tuple[str, str], metric: str, gap: float) -> tuple[str, str]:
    first, second = sides
    return (second, first) if (gap > 0) == METRICS[metric].higher_is_better else (first, second)


def shown_gaps(result: Result, run: str) -> list[ShownGap]:
    """One run's gaps in the verdict's metric and the whole set, the widest first, then the rest, the surest first."""
    sides, shown = gap_sides(result), []

    def add(where: str, gap: str, metric: str, values: tuple[float, ...], p: float | None, **kind: bool) -> None:
        value, low, high = values
        worse, better = worse_and_better(sides.get(gap, (gap, gap)), metric, value)
        ends = (low, high) if value > 0 else (-high, -low)
        shown.append(ShownGap(where, gap, metric, worse, better, abs(value), *ends, p, **kind))

    for one in primary_verdicts(result, run):
        if one.status == "gap":
            values = one.value or 0.0, one.low or 0.0, one.high or 0.0
            add(ALL, one.gap, primary_metric(result.settings), values, one.p, is_verdict=True)
    for each in sorted(result.findings, key=lambda finding: (finding.slice != ALL, finding.p, -abs(finding.value))):
        if each.run == run and each.metric in METRICS:
            values = each.value, each.low, each.high
            add(each.slice, each.gap, each.metric, values, each.p, discovered=each.discovered)
    primary = ALL, primary_metric(result.settings)
    return sorted(shown, key=lambda gap: -gap.size if (gap.slice, gap.metric) == primary else 0)
