"""The release gates. Each passes only when whole confidence intervals lie within its limit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from pi_mmdet.core.metrics import AR, METRICS, MISS_RATE, is_rate, judged_metrics, overall_metric
from pi_mmdet.core.result import GateOption
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.measures.statistics.intervals import ALPHA

#: Where every group is missed this often, equal miss rates say that the confidence threshold is wrong, and no more.
UNSUITED_MISS_RATE = 0.8


class Fault(Enum):
    """Why a gate fails, the gravest first."""

    BEYOND_LIMIT = auto()
    SHOWN_AND_REACHES_LIMIT = auto()
    FINDING = auto()
    NOBODY_FOUND = auto()
    UNSUITED_THRESHOLD = auto()
    TOO_FEW = auto()
    REACHES_LIMIT = auto()

    @property
    def is_real(self) -> bool:
        """Whether the data show the fault, so that more data would not lift it."""
        return self.value <= Fault.FINDING.value


@dataclass(frozen=True)
class Decision:
    """One gate for one run. It passes if it has no faults. `limit` is in points."""

    run: str
    option: GateOption
    limit: float
    faults: Sequence[tuple[Fault, Row]]


def decide(
    rows: Sequence[Row], pairs: Sequence[Row], findings: Sequence[Row], paired: Sequence[Row], plan: EvaluationPlan
) -> list[Decision]:
    """The gates of one run. `paired` is its change from the baseline, and is empty for the baseline itself."""
    settings, groups = plan.settings, plan.groups or [ALL]
    whole = [row for row in rows if row.slice == ALL]
    of_groups = [row for row in whole if not row.is_gap and row.group in groups]
    decisions = []

    def add(option: GateOption, limit: float, faults: Iterable[tuple[Fault, Row]]) -> None:
        gravest_first = sorted(faults, key=lambda fault: (fault[0].value, -abs(fault[1].estimate.value)))
        decisions.append(Decision(rows[0].run, option, limit, gravest_first))

    if settings.max_gap is not None:
        limit = settings.max_gap / 100
        gaps = [row for row in [*whole, *pairs] if row.is_gap and row.metric in judged_metrics(settings)]
        faults = [fault for row in gaps for fault in _outside(row, -limit, limit)]
        for row in findings:
            if is_rate(row.metric) or (row.slice != ALL and abs(row.estimate.value) > limit):
                faults.append((Fault.FINDING, row))
        add("max_gap", settings.max_gap, [*faults, *_equally_bad(of_groups)])
    if settings.max_miss_rate is not None:
        rates, limit = [row for row in of_groups if row.metric == MISS_RATE], settings.max_miss_rate / 100
        add("max_miss_rate", settings.max_miss_rate, [fault for row in rates for fault in _outside(row, 0, limit)])
    if settings.max_drop is not None and paired:
        # Balanced AP belongs to groups, so without any the paper's AP stands in for it.
        judged = judged_metrics(settings) if plan.groups else (overall_metric(settings), MISS_RATE)
        limit, faults = settings.max_drop / 100, []
        for row in paired:
            if row.slice == ALL and not row.is_gap and row.group in groups and row.metric in judged:
                allowed = (-limit, math.inf) if METRICS[row.metric].higher_is_better else (-math.inf, limit)
                faults += _outside(row, *allowed)
        add("max_drop", settings.max_drop, faults)
    return decisions


def _outside(row: Row, lowest: float, highest: float) -> list[tuple[Fault, Row]]:
    estimate = row.estimate
    if row.too_few or math.isnan(estimate.low):
        return [(Fault.TOO_FEW, row)]
    if lowest <= estimate.low and estimate.high <= highest:
        return []
    if estimate.low > highest or estimate.high < lowest:
        return [(Fault.BEYOND_LIMIT, row)]
    return [(Fault.SHOWN_AND_REACHES_LIMIT if row.p < ALPHA else Fault.REACHES_LIMIT, row)]


def _equally_bad(of_groups: Sequence[Row]) -> list[tuple[Fault, Row]]:
    """A broken export, or scores on another scale, fail every group alike and so show no gap."""
    best_recall = max((row for row in of_groups if row.metric == AR), key=lambda row: row.estimate.value)
    if not best_recall.estimate.value:
        return [(Fault.NOBODY_FOUND, best_recall)]
    fewest_misses = min((row for row in of_groups if row.metric == MISS_RATE), key=lambda row: row.estimate.value)
    return [(Fault.UNSUITED_THRESHOLD, fewest_misses)] if fewest_misses.estimate.value > UNSUITED_MISS_RATE else []
