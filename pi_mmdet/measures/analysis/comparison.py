"""One run against another, on the same resamples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from pi_mmdet.core.metrics import HOLDOUT_BOUND, primary_metric
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.rows import Row, guarded, with_corrected_p
from pi_mmdet.measures.statistics import intervals
from pi_mmdet.measures.statistics.intervals import ALPHA
from pi_mmdet.measures.statistics.sides import Side, change_sides

#: A gain under this share of the other group's loss is too small to have closed the gap.
SMALL_GAIN = 0.25


class Tested(Protocol):
    """A value with its confidence interval and test. What is undefined is NaN."""

    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...
    @property
    def p(self) -> float: ...


@dataclass(frozen=True)
class GapChange:
    """What became of one primary gap. `better` is the change of the group that the baseline served better."""

    before: Row
    gap: Row
    better: Row
    worse: Row
    levelled_down: bool


def paired_rows(baseline: Sequence[Row], later: Sequence[Row]) -> list[Row]:
    """`later` minus `baseline` for each result, in every slice. The two list the same cells in the same order."""
    sides_of = cache(change_sides)  # All of a cell's APs share one tally.
    rows = [
        _paired(before, after, sides_of(before.tallies, after.tallies))
        for before, after in zip(baseline, later, strict=True)
        if after.metric != HOLDOUT_BOUND
    ]
    return with_corrected_p(rows)


def paired_row(before: Row, after: Row) -> Row:
    """`after` minus `before`, which are results for the same people on the same resamples. `p` is left to correct."""
    return _paired(before, after, change_sides(before.tallies, after.tallies))


def _paired(before: Row, after: Row, changed: tuple[Side, ...]) -> Row:
    series = after.series - before.series
    # Equal recalls leave room for an AP to differ, by its false positives.
    is_flat = series[0] == 0 and not np.nan_to_num(series).any()
    agrees = bool(changed and is_flat and not any(side.value for side in changed))
    # A metric with no outcome for each person is corrected as if the runs had seen different people.
    sides = changed or (*after.sides, *(-side for side in before.sides))
    estimate = guarded(intervals.of_difference(series, sides, after.effective_clusters), after.supports.values())
    return replace(after, series=series, sides=sides, estimate=estimate, p=math.nan, agrees=agrees)


def gap_changes(baseline: Sequence[Row], paired: Sequence[Row], plan: EvaluationPlan) -> list[GapChange]:
    primary = primary_metric(plan.settings)
    before = {row.group: row for row in baseline if (row.slice, row.metric) == (ALL, primary)}
    change = {row.group: row for row in paired if (row.slice, row.metric) == (ALL, primary)}
    found = []
    for gap, pair in plan.gaps.items():
        better, worse = pair if before[gap].estimate.value > 0 else pair[::-1]
        rows = before[gap], change[gap], change[better], change[worse]
        found.append(GapChange(*rows, levelled_down(*(replace(row.estimate, p=row.p) for row in rows))))
    return found


def levelled_down(before: Tested, change: Tested, loss: Tested, gain: Tested) -> bool:
    """Whether a gap narrowed because the better-served group got worse, by more than noise.

    Args:
        before, change: the baseline's gap, and its change, each with its corrected p.
        loss, gain: the changes of the better-served group and of the other.
    """
    narrowed = abs(before.value + change.value) < abs(before.value)
    little_gain = gain.value < -loss.value * SMALL_GAIN or (loss.high < 0 and gain.low <= 0)
    only_noise = change.p >= ALPHA and (before.p >= ALPHA or loss.high >= 0)
    return bool(narrowed and loss.value < 0 and little_gain and not only_noise)
