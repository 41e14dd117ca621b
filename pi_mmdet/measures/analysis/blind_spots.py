"""What the labels and the settings may hide from one run's results."""

import math
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.vocabulary import ALL, UNKNOWN
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.matching import AT_50
from pi_mmdet.measures.scoring.rows import gap_row
from pi_mmdet.measures.statistics.intervals import ALPHA


@dataclass(frozen=True)
class UnknownPeople:
    """The people labelled `unknown`, with their miss rate and that of the people in groups."""

    count: int
    miss_rate: float
    labelled_miss_rate: float


@dataclass(frozen=True)
class BlindSpots:
    """What a user should be told about a run.

    Attributes:
        beyond_cap: how many detections the paper's AP leaves out.
        found_beyond_cap: how many people only such a detection finds.
        fppi_unreached: the run has too few false positives to reach `Settings.fppi`.
        baseline_fppi_unreached: it has too few to reach the first run's rate.
        all_below_threshold: it has detections, and none reaches the confidence threshold.
        unknown_missed_more: the people labelled `unknown`, if they are missed more often than the labelled.
    """

    beyond_cap: int
    found_beyond_cap: int
    fppi_unreached: bool
    baseline_fppi_unreached: bool
    all_below_threshold: bool
    unknown_missed_more: UnknownPeople | None


def blind_spots(scorer: Scorer) -> BlindSpots:
    ranking, scores = scorer.ranking, scorer.ranking.scores
    hits = ranking.contenders[scorer.everyone.outcome[:, AT_50] >= 0]
    beyond_cap = ~ranking.within_cap & (not scorer.plan.settings.partial_labels)
    return BlindSpots(
        beyond_cap=int(np.count_nonzero(beyond_cap)),
        found_beyond_cap=int(np.count_nonzero(beyond_cap[hits])),
        fppi_unreached=bool(len(scores) and scorer.score_floor is not None and np.isinf(scorer.score_floor[0])),
        baseline_fppi_unreached=scorer.short_of_baseline,
        all_below_threshold=bool(len(scores) and scores[0] < scorer.plan.settings.score),
        unknown_missed_more=_unknown_missed_more(scorer),
    )


def _unknown_missed_more(scorer: Scorer) -> UnknownPeople | None:
    plan, factor = scorer.plan, scorer.plan.factor
    if factor is None or not plan.gaps or not scorer.saw_every_image:
        return None
    unknown = plan.people.countable & np.isin(factor.codes, factor.codes_of([UNKNOWN]))
    if not unknown.any():
        return None

    pair = {UNKNOWN: scorer.miss_rate(unknown), ALL: scorer.miss_rate(plan.grouped)}
    excess = gap_row("", ALL, MISS_RATE, pair).estimate
    # The test is one-sided. Too few people for one still have an interval, unless nothing was resampled.
    is_shown = excess.p < 2 * ALPHA or excess.low > 0 or math.isnan(excess.low)
    if excess.value <= 0 or not is_shown:
        return None
    return UnknownPeople(int(np.count_nonzero(unknown)), *(float(one.series[0]) for one in pair.values()))
