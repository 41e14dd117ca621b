"""The release gates: which results each one judges, and what it decides. `limits` judges a single result."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import cast

from pi_mmdet.core.metrics import (
    AR,
    BACKGROUND_FPPI,
    DROPPED,
    FPPI,
    GUARDED_SHARES,
    METRICS,
    MISS_RATE,
    TRACK_METRICS,
    is_rate,
    judged_metrics,
    overall_metric,
    primary_metric,
)
from pi_mmdet.core.result import GateOption, GateOutcome
from pi_mmdet.core.vocabulary import ALL, NOT_PERSON
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.limits import Burden, Check, Standing
from pi_mmdet.measures.scoring.cells import OperatingPoint, Scorer
from pi_mmdet.measures.scoring.rows import Row, value_row

#: Where every group is missed this often, equal miss rates say that the confidence threshold is wrong, and no more.
UNSUITED_MISS_RATE = 0.8
#: From this share of the limit, the data that a value needs depends on little but its last digit.
NEAR_LIMIT = 0.9
#: The `group` of the rows of the people who are in no group. Only the gates read those rows.
UNGROUPED = ""


class Obstacle(Enum):
    """Why a gate cannot pass at any limit."""

    NOBODY_FOUND = auto()
    UNSUITED_THRESHOLD = auto()
    BACKGROUND_FINDING = auto()
    BASELINE_FINDS_NOBODY = auto()
    SKIPPED_IMAGES = auto()
    UNKNOWN_CLIPS = auto()

    @property
    def fails(self) -> bool:
        """Whether the fault is the model's, and not the data's."""
        return self.value <= Obstacle.BACKGROUND_FINDING.value


@dataclass(frozen=True)
class Evidence:
    """What the gates know of one run. `paired` is its change from the `baseline`, which the first run lacks."""

    rows: Sequence[Row]
    pairs: Sequence[Row]
    findings: Sequence[Row]
    point: OperatingPoint
    saw_every_image: bool
    paired: Sequence[Row] = ()
    baseline: OperatingPoint | None = None


@dataclass(frozen=True)
class Decision:
    """One gate for one run.

    Attributes:
        limit: as the user gave it: in points, or for `max_fppi` in false positives per image.
        background: the findings of background false positives that stand behind `Obstacle.BACKGROUND_FINDING`.
    """

    run: str
    option: GateOption
    limit: float
    checks: Sequence[Check]
    obstacles: Sequence[Obstacle]
    background: Sequence[Row] = ()

    @property
    def scale(self) -> float:
        """How many of the limit's units make one of the results'."""
        return 1.0 if self.option == "max_fppi" else 100.0

    @property
    def bound(self) -> float:
        """The limit in the unit of the results."""
        return self.limit / self.scale

    @cached_property
    def standings(self) -> list[tuple[Standing, Check]]:
        """The gravest first, and the whole set before its parts."""
        judged = [(check.standing(self.bound), check) for check in self.checks]
        return sorted(judged, key=lambda one: (one[0].value, one[1].burden.value, -one[1].passing_limit, -one[1].harm))

    @property
    def stopping(self) -> list[tuple[Standing, Check]]:
        return [(standing, check) for standing, check in self.standings if standing.stops]

    @property
    def outcome(self) -> GateOutcome:
        if any(obstacle.fails for obstacle in self.obstacles) or any(standing.fails for standing, _ in self.stopping):
            return "failed"
        return "inconclusive" if self.obstacles or self.stopping else "passed"

    @property
    def smallest_limit(self) -> float | None:
        """The smallest limit that an inconclusive gate would pass, rounded up so that it does."""
        if self.outcome != "inconclusive" or self.obstacles:
            return None
        needed = max(check.passing_limit for _, check in self.stopping)
        return math.ceil(needed * 1000) / (1000 / self.scale) if math.isfinite(needed) else None

    @cached_property
    def assumes_noise(self) -> bool:
        """Whether `data_needed` takes the differences that are within noise to be 0, as one is too large to pass."""
        return any(check.may_be_noise and check.harm >= NEAR_LIMIT * self.bound for _, check in self.stopping)

    @property
    def heading_beyond(self) -> list[Check]:
        """The results that more data would show to be beyond the limit, if their values hold."""
        return [check for _, check in self.stopping if self._expected(check) > self.bound]

    def _expected(self, check: Check) -> float:
        return 0.0 if self.assumes_noise and check.may_be_noise else check.harm

    @property
    def data_needed(self) -> float | None:
        """How many times as much data would decide an inconclusive gate, rounded up to two digits."""
        if self.outcome != "inconclusive" or self.obstacles:
            return None
        if beyond := self.heading_beyond:
            times = min(check.growth(self.bound, check.harm) for check in beyond)
        else:
            times = max(check.growth(self.bound, self._expected(check)) for _, check in self.stopping)
        if not math.isfinite(times):
            return None
        step = 10.0 ** (math.floor(math.log10(times)) - 1)
        return round(math.ceil(times / step) * step, 1)


def ungrouped_rows(run: str, scorer: Scorer) -> list[Row]:
    """The miss rate of the people in no group, for `--max-drop`. They may be too few to move everyone's."""
    plan, factor = scorer.plan, scorer.plan.factor
    if plan.settings.max_drop is None or factor is None:
        return []
    people = plan.people.countable & ~plan.grouped
    if NOT_PERSON in factor.levels:
        people &= factor.codes != factor.levels.index(NOT_PERSON)
    return [value_row(run, ALL, UNGROUPED, MISS_RATE, scorer.miss_rate(people))] if people.any() else []


def decide(evidence: Evidence, plan: EvaluationPlan) -> list[Decision]:
    """The gates of one run."""
    decisions = []
    for name, limit in plan.settings.gates.items():
        option = cast(GateOption, name)
        if option == "max_drop" and evidence.baseline is None:
            continue
        checks = [check for check in _CHECKS[option](evidence, plan) if not math.isnan(check.harm)]
        tests = Counter((check.row.metric, check.burden) for check in checks)
        checks = [replace(check, tests=tests[check.row.metric, check.burden]) for check in checks]
        background = [row for row in evidence.findings if option == "max_gap" and is_rate(row.metric)]
        obstacles = [*_obstacles(option, evidence, plan), *([Obstacle.BACKGROUND_FINDING] if background else [])]
        decisions.append(Decision(evidence.rows[0].run, option, limit, checks, obstacles, background))
    return decisions


def needs_every_image(option: str, plan: EvaluationPlan) -> bool:
    """Whether a gate answers for the images in which nobody is in a group, as a group of whole images does."""
    groups_of_images = any(plan.images_of_group(group) is not None for group in plan.groups)
    return option in ("max_drop", "max_fppi") or (option == "max_gap" and groups_of_images)


def _gaps(evidence: Evidence, plan: EvaluationPlan) -> Iterator[Check]:
    """Every pair of groups in the whole set, each gap in each slice, and what `--discover` found."""
    findings = {(row.slice, row.group, row.metric): row for row in evidence.findings}
    gaps = findings | {(row.slice, row.group, row.metric): row for row in [*evidence.rows, *evidence.pairs]}
    for key, row in gaps.items():
        if row.is_gap and row.metric in judged_metrics(plan.settings):
            sign = math.copysign(1, row.estimate.value)
            if row.slice == ALL:
                yield Check(row, Burden.PROOF, sign)
            else:
                yield Check(row, Burden.NONE, sign, is_finding=key in findings)


def _miss_rates(evidence: Evidence, plan: EvaluationPlan) -> Iterator[Check]:
    """Each group, in the whole set and in each slice.

    People without a label are often the distant ones, who would set the limit for every group. So everyone is judged
    together only where there are no groups, or in a slice where that pools the groups and nobody else.
    """
    ungrouped = plan.people.countable & ~plan.grouped
    pooled = {within.name for within in plan.slices[1:] if not (within.people & ungrouped).any()}
    for row in evidence.rows:
        if row.metric == MISS_RATE and not row.is_gap and (row.group != ALL or not plan.groups or row.slice in pooled):
            yield Check(row, Burden.PROOF if row.slice == ALL else Burden.NONE, is_difference=False)


def _false_positives(evidence: Evidence, plan: EvaluationPlan) -> Iterator[Check]:
    """All the images, and each slice or group of whole images."""
    for row in _rates(evidence.rows, evidence, plan):
        is_whole = (row.slice, row.group) == (ALL, ALL)
        yield Check(row, Burden.PROOF if is_whole else Burden.NONE, is_difference=False)


def _drops(evidence: Evidence, plan: EvaluationPlan) -> Iterator[Check]:
    """Everyone and each group, in the whole set and in each slice, with the people in no group and false positives."""
    whole = Burden.VALUE if _loses_nothing(evidence, plan) else Burden.PROOF
    for row in evidence.paired:
        is_seen = evidence.saw_every_image or row.group in plan.groups
        if row.metric == DROPPED and not _loses_somebody(evidence):
            continue  # Only someone who is found can be dropped, so a run that merely finds more may drop more.
        if is_seen and not row.is_gap and row.metric in (_ranking_metric(row, plan), *GUARDED_SHARES):
            # Tracks may be few where only some people have ids, or few stay for `within` frames.
            is_part = row.slice != ALL or row.group == UNGROUPED or (row.metric in TRACK_METRICS and row.too_few)
            burden = Burden.NONE if is_part else whole
            yield Check(row, burden, -1 if METRICS[row.metric].higher_is_better else 1)
    for row in _rates(evidence.paired, evidence, plan):
        # Crowded images hold more false positives, and so more noise. There, one of them weighs as much as one miss.
        people_per_image = row.supports[row.group].people / row.images
        burden = whole if (row.slice, row.group) == (ALL, ALL) else Burden.NONE
        yield Check(row, burden, leeway=max(people_per_image, 1.0))


_CHECKS: dict[GateOption, Callable[[Evidence, EvaluationPlan], Iterator[Check]]] = {
    "max_gap": _gaps,
    "max_miss_rate": _miss_rates,
    "max_drop": _drops,
    "max_fppi": _false_positives,
}


def _ranking_metric(row: Row, plan: EvaluationPlan) -> str:
    """The metric of how well people are boxed and ranked. A slice's AP would answer for other slices' mistakes."""
    if row.group in plan.groups:
        return primary_metric(plan.settings)
    return overall_metric(plan.settings) if (row.slice, row.group) == (ALL, ALL) else AR


def _rates(rows: Sequence[Row], evidence: Evidence, plan: EvaluationPlan) -> list[Row]:
    """False positives per image, wherever the images are chosen by an attribute of their own."""
    every_image = plan.slices[0].images
    of_images = {ALL, *(within.name for within in plan.slices if (within.images != every_image).any())}
    return [
        row
        for row in rows
        if evidence.saw_every_image and not row.is_gap and row.slice in of_images
        if row.metric == (FPPI if row.group == ALL else BACKGROUND_FPPI)
    ]


def _loses_somebody(evidence: Evidence) -> bool:
    return evidence.baseline is not None and bool((evidence.baseline.found & ~evidence.point.found).any())


def _loses_nothing(evidence: Evidence, plan: EvaluationPlan) -> bool:
    """Whether the run finds all whom the baseline finds, and has more false positives in no image."""
    before, after = evidence.baseline, evidence.point
    if before is None or _loses_somebody(evidence):
        return False
    return plan.settings.partial_labels or bool((after.false_positives <= before.false_positives).all())


def _obstacles(option: GateOption, evidence: Evidence, plan: EvaluationPlan) -> Iterator[Obstacle]:
    # A broken export, or scores on another scale, fail every group alike: they show no gap and no false positive.
    whole = [row for row in evidence.rows if row.slice == ALL and row.group in (plan.groups or [ALL])]
    fewest_misses = min(row.estimate.value for row in whole if row.metric == MISS_RATE)
    if not any(row.estimate.value for row in whole if row.metric == AR):
        yield Obstacle.NOBODY_FOUND
    elif fewest_misses == 1 or (fewest_misses > UNSUITED_MISS_RATE and option == "max_gap"):
        yield Obstacle.UNSUITED_THRESHOLD
    elif option == "max_drop" and evidence.baseline is not None and not evidence.baseline.found.any():
        yield Obstacle.BASELINE_FINDS_NOBODY

    if needs_every_image(option, plan) and not evidence.saw_every_image:
        yield Obstacle.SKIPPED_IMAGES
    if plan.resampled.basis == "unknown":
        yield Obstacle.UNKNOWN_CLIPS
