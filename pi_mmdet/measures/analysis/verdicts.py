"""The verdict on each primary gap, and the findings that the verdict does not cover."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pi_mmdet.core.metrics import (
    BACKGROUND_FPPI,
    BACKGROUND_PER_PERSON,
    MISS_RATE,
    TRACK_METRICS,
    judged_metrics,
    primary_metric,
)
from pi_mmdet.core.result import Status
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.measures.scoring.rows import Row, corrected_together
from pi_mmdet.measures.statistics.intervals import ALPHA, detectable_gap, p_of_proportions

#: Each family of findings adds at most this much to the verdict's 5% of false alarms.
FINDING_ALPHA = 0.01


@dataclass(frozen=True)
class Judged:
    """One primary gap.

    Attributes:
        tests: the size of its family.
        detectable: the smallest true gap that this sample would show four times in five; NaN without a test.
    """

    row: Row
    status: Status
    tests: int
    detectable: float


def judge(rows: Sequence[Row], settings: Settings) -> list[Judged]:
    """A verdict for each slice and gap."""
    gaps = [row for row in rows if row.is_gap and row.metric == primary_metric(settings)]
    tests = Counter(row.family for row in gaps if not math.isnan(row.p))
    return [_judge(row, tests[row.family]) for row in gaps]


def find(rows: Sequence[Row], pairs: Sequence[Row], settings: Settings) -> list[Row]:
    """One run's findings, by family and then by strength. Each `p` is corrected within the finding's family."""
    gaps = [row for row in rows if row.is_gap]
    families = (
        [*(row for row in gaps if (row.slice, row.metric) == (ALL, MISS_RATE)), *_background_gaps(gaps)],
        [_in_slice(row) for row in gaps if row.slice != ALL and row.metric in judged_metrics(settings)],
        pairs,
        [row for row in gaps if row.slice == ALL and row.metric in TRACK_METRICS],
        [row for row in gaps if row.slice != ALL and row.metric in TRACK_METRICS],
    )
    shown = ([row for row in corrected_together(family) if row.p < FINDING_ALPHA] for family in families)
    return [row for family in shown for row in sorted(family, key=lambda row: row.estimate.p)]


def _judge(row: Row, tests: int) -> Judged:
    if row.too_few or math.isnan(row.p):
        return Judged(row, "too_few" if row.too_few else "not_tested", tests, math.nan)
    detectable = detectable_gap(row.estimate.standard_error, row.effective_clusters, tests)
    return Judged(row, "gap" if row.p < ALPHA else "no_evidence", tests, detectable)


def _in_slice(row: Row) -> Row:
    if row.metric != MISS_RATE or math.isnan(row.estimate.p):
        return row
    return replace(row, estimate=replace(row.estimate, p=p_of_proportions(row.series, row.sides)))


def _background_gaps(gaps: Sequence[Row]) -> list[Row]:
    """A busier place has more false positives per image or per person for no fault of the detector: both must hold."""
    per_person = {row.group: row.estimate for row in gaps if row.metric == BACKGROUND_PER_PERSON}
    tested = []
    for row in gaps:
        if row.metric == BACKGROUND_FPPI and not math.isnan(row.estimate.p):
            other = per_person[row.group]
            p = max(row.estimate.p, other.p) if row.estimate.value * other.value > 0 else 1.0
            tested.append(replace(row, estimate=replace(row.estimate, p=p)))
    return tested
