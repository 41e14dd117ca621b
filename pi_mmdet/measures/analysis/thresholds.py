"""The highest confidence threshold at which every group's miss rate meets a target."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.matching import AT_OPERATING
from pi_mmdet.measures.statistics.intervals import Estimate, of_side, side_of

#: A threshold is rounded down to this many digits, so that the printed one meets the target too.
_DIGITS = Context(prec=4, rounding=ROUND_FLOOR)


@dataclass(frozen=True)
class Choice:
    """One threshold for all groups.

    Attributes:
        score: None where no threshold meets the target.
        group: the group that sets it, or that cannot meet the target.
        miss_rate: that group's, at the threshold or else with every detection. None if it has too few people.
        fppi: false positives per image at the threshold, on all images; NaN where they cannot be counted.
        present_fppi: the same at `Settings.score`.
    """

    score: float | None
    group: str
    miss_rate: Estimate | None
    fppi: float = math.nan
    present_fppi: float = math.nan


def choose_threshold(scorer: Scorer, target: float) -> Choice:
    """Judge each group by the upper limit of its confidence interval. `target` is a fraction.

    The lowest of the groups' own thresholds is too high for a group only if that group's own is. So the number of
    groups needs no correction.
    """
    plan = scorer.plan
    groups = plan.groups or {ALL: plan.people.countable}
    for name, members in groups.items():
        if plan.support(members).too_few:
            return Choice(None, name, None)
    highest = {name: _highest_for(scorer, members, target) for name, members in groups.items()}
    if short := [name for name in groups if highest[name] == -math.inf]:
        at_best = {name: _miss_rate(scorer, groups[name], np.finfo(float).min) for name in short}
        worst = max(short, key=lambda name: at_best[name].high)
        return Choice(None, worst, at_best[worst])
    binding = min(groups, key=highest.__getitem__)
    score = float(_DIGITS.create_decimal(repr(highest[binding])))
    rates = (_fppi(scorer, threshold) for threshold in (score, plan.settings.score))
    return Choice(score, binding, _miss_rate(scorer, groups[binding], score), *rates)


def _highest_for(scorer: Scorer, members: Flags, target: float) -> float:
    scores = scorer.outcomes.among(members).score
    candidates = np.unique(scores[scores > -np.inf]).tolist()
    first_too_high = bisect_left(candidates, True, key=lambda score: _miss_rate(scorer, members, score).high > target)
    return float(candidates[first_too_high - 1]) if first_too_high else -math.inf


def _miss_rate(scorer: Scorer, members: Flags, threshold: float) -> Estimate:
    outcomes = scorer.outcomes.among(members)
    series = scorer.draws.mean(outcomes.image, (outcomes.score < threshold).astype(np.float64))
    support = scorer.plan.support(members)
    return of_side(side_of(series, support.effective_clusters, support.distinct_people))


def _fppi(scorer: Scorer, threshold: float) -> float:
    if scorer.plan.settings.partial_labels or not scorer.saw_every_image:
        return math.nan
    wrong = scorer.everyone.false_positives(scorer.ranking, AT_OPERATING) & (scorer.ranking.scores >= threshold)
    return int(np.count_nonzero(wrong)) / int(scorer.plan.slices[0].images.sum())
