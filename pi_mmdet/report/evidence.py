"""What a stored result shows: who is served worse, and whether a verdict of no evidence says much."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pi_mmdet.core.metrics import METRICS, MISS_RATE, primary_metric
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.result import Gate, GateOutcome, Result, Verdict
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import FEWEST_PEOPLE

#: In points. The paper reported a gap of about this size, so a result that cannot rule it out settles little.
GAP_THAT_MATTERS = 5.0
POOR_MISS_RATE = 0.5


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


def too_few_of(sizes: Iterable[int], resampled: Resampled) -> str:
    """What groups of these sizes lacked for a verdict. Hundreds of people in five videos lack videos, not people."""
    return "people" if any(size < FEWEST_PEOPLE for size in sizes) else resampled.unit


def lacking(result: Result) -> str:
    """`too_few_of` the audit's groups."""
    census = result.census
    return too_few_of(census["people"][census["counted"] & census["who"].isin(result.groups)], result.resampled)


def primary_verdicts(result: Result, run: str | None = None) -> list[Verdict]:
    return [verdict for verdict in result.verdicts if verdict.slice == ALL and run in (None, verdict.run)]


def unstated_verdicts(result: Result) -> list[Verdict]:
    """The primary verdicts that the headline only counts, as it does where a run has several."""
    verdicts = primary_verdicts(result)
    return verdicts if len(verdicts) > len(result.runs) else []


def score_of(result: Result, run: str) -> float:
    """A run's confidence threshold."""
    return result.settings.of_run(result.runs.index(run)).score


def miss_rates(result: Result, run: str) -> list[Any]:
    """The rows of each group's miss rate in the whole set, in the order shown. Without groups, everyone's."""
    rows = result.results
    rows = rows[(rows["run"] == run) & (rows["slice"] == ALL) & (rows["metric"] == MISS_RATE) & rows["value"].notna()]
    by_group = {row.group: row for row in rows.itertuples(index=False)}
    return [by_group[group] for group in result.names.in_order or (ALL,) if group in by_group]


def misses_most_people(result: Result) -> bool:
    rates = [row.value for run in result.runs for row in miss_rates(result, run)]
    return bool(rates) and min(rates) > POOR_MISS_RATE


def gate_outcome(gates: Iterable[Gate]) -> GateOutcome:
    """Of several gates together. A failure outweighs a doubt."""
    outcomes = {gate.outcome for gate in gates}
    return "failed" if "failed" in outcomes else "inconclusive" if "inconclusive" in outcomes else "passed"


def worse_and_better(sides: tuple[str, str], metric: str, gap: float) -> tuple[str, str]:
    first, second = sides
    return (second, first) if (gap > 0) == METRICS[metric].higher_is_better else (first, second)


def shown_gaps(result: Result, run: str) -> list[ShownGap]:
    """One run's gaps in the verdict's metric and the whole set, the widest first, then the rest, the surest first."""
    sides, shown = result.names.sides, []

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
