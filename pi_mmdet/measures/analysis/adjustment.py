"""bAP and the miss rate at an equal mix of confounders: each group is reweighted to the pooled mix."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.metrics import ADJUSTED, AR_ADJUSTED, BAP_ADJUSTED, MISS_RATE_ADJUSTED, judged_metrics
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.grouping.strata import Strata
from pi_mmdet.measures.scoring.balanced import PersonWeights, balanced_ap
from pi_mmdet.measures.scoring.cells import Cell, Measured, Scorer
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.measures.statistics import intervals, smoothing
from pi_mmdet.measures.statistics.intervals import ALPHA, Estimate
from pi_mmdet.measures.statistics.resampling import Draws


@dataclass(frozen=True)
class Explanation:
    """One gap in one metric before and after adjusting.

    Attributes:
        share: the share of the gap that the mix explains; None where the gap may be 0, or people are too few.
    """

    before: Row
    after: Row
    share: Estimate | None


class Adjuster:
    """The weights of each group that takes part. Each resample has its own, since the mixes are estimates too."""

    def __init__(self, plan: EvaluationPlan, strata: Strata, draws: Draws) -> None:
        self._image, self._strata, self._draws = plan.people.image, strata, draws
        self._kept = np.logical_or.reduce(list(strata.groups.values()))
        self._own = self._kept.astype(np.float64)
        self._basis: Floats | None = None
        measurements = [factor.numbers[self._kept] for factor in plan.adjust if factor.numbers is not None]
        if measurements and self._kept.any():
            self._smooth(measurements)
        own_weights = np.stack([self._by_stratum(members, self._own) for members in strata.groups.values()])
        self._is_shared = (own_weights > 0).all(axis=0)
        self._pooled = self._by_stratum(self._kept, np.ones(len(self._kept))) * self._is_shared
        self._factors = dict(zip(strata.groups, ratio(self._pooled, own_weights, undefined=0.0), strict=True))

    def with_adjusted(self, cell: Cell, group: str, scorer: Scorer) -> Cell:
        """Add the adjusted metrics to a group's cell of the whole set."""
        people, settings = scorer.plan.people, scorer.plan.settings
        if group not in self._factors:
            undefined = np.full(self._draws.length, np.nan)
            added = {
                ADJUSTED[name]: replace(cell.measured[name], series=undefined) for name in judged_metrics(settings)
            }
            return replace(cell, measured=cell.measured | added)

        members, factor, size = self._strata.groups[group], self._factors[group], self._pooled.sum(axis=0)
        weights = PersonWeights(self._own, self._strata.stratum, factor)
        recall, missed = np.zeros((2, len(members)))
        recall[cell.outcomes.person], missed[cell.outcomes.person] = cell.outcomes.recall, cell.outcomes.is_miss
        if settings.partial_labels:
            series = {AR_ADJUSTED: self._weighted_mean(group, recall) - self._drift(group, recall)}
        else:
            balanced = balanced_ap(scorer.charges.among(members), people, self._draws, size, weights).mean(axis=0)
            series = {BAP_ADJUSTED: balanced - self._drift(group, recall)}
        series[MISS_RATE_ADJUSTED] = self._weighted_mean(group, missed) - self._drift(group, missed)
        weight = self._own * factor[self._strata.stratum, 0]
        support, cluster = scorer.plan.support(members, weight), scorer.plan.cluster[self._image[members]]
        added = {}
        for metric, one in series.items():
            amounts = weight * (missed if metric == MISS_RATE_ADJUSTED else recall)
            tally = Tally(cluster, amounts[members], support.distinct_people, weight[members])
            added[metric] = Measured(one, support, people.images_of(members), tally)
        return replace(cell, measured=cell.measured | added)

    def _smooth(self, measurements: Sequence[Floats]) -> None:
        kept, stratum, groups = self._kept, self._strata.stratum, self._strata.groups.values()
        basis = smoothing.rank_basis(measurements, min(int(members.sum()) for members in groups))
        shares = np.bincount(stratum[kept], minlength=self._strata.count) / np.count_nonzero(kept)
        for members in groups:
            own = basis[members[kept]]
            self._own[members] = smoothing.balancing_weights(own, stratum[members], shares, basis.mean(axis=0))
        self._basis = basis

    def _drift(self, group: str, outcome: Floats) -> Floats | float:
        """What fitting the smooth weights again would take off each resample, to first order."""
        if self._basis is None:
            return 0.0
        members, kept, stratum = self._strata.groups[group], self._kept, self._strata.stratum
        slopes = smoothing.slopes_of(outcome[members], self._basis[members[kept]], stratum[members], self._own[members])
        expected = np.zeros(len(kept))
        expected[kept] = self._basis @ slopes
        pooled = ratio((self._by_stratum(kept, expected) * self._is_shared).sum(axis=0), self._pooled.sum(axis=0))
        drift = self._weighted_mean(group, expected) - pooled
        return drift - drift[0]

    def _weighted_mean(self, group: str, values: Floats) -> Floats:
        sums = self._by_stratum(self._strata.groups[group], self._own * values) * self._factors[group]
        return ratio(sums.sum(axis=0), self._pooled.sum(axis=0))

    def _by_stratum(self, chosen: Flags, amount: Floats) -> Floats:
        stratum: Ints = self._strata.stratum
        return self._draws.count(self._image[chosen], stratum[chosen], self._strata.count, amount[chosen])


def explain(rows: Sequence[Row], plan: EvaluationPlan) -> list[Mapping[str, Explanation]]:
    """For each gap of one run, what adjusting does to each judged metric."""
    whole = {(row.group, row.metric): row for row in rows if row.slice == ALL}
    return [
        {name: _explain(whole[gap, name], whole[gap, ADJUSTED[name]], plan) for name in judged_metrics(plan.settings)}
        for gap in plan.gaps
    ]


def _explain(before: Row, after: Row, plan: EvaluationPlan) -> Explanation:
    # A share of a gap that may be 0 can be any number at all.
    is_shown = before.p < ALPHA or (not plan.settings.resamples and before.estimate.value)
    if not is_shown or math.isnan(after.estimate.value) or (after.too_few and not before.too_few):
        return Explanation(before, after, None)
    clusters = min(before.effective_clusters, after.effective_clusters)
    left = intervals.of_ratio(after.series, after.sides, before.series, before.sides, clusters)
    return Explanation(before, after, Estimate(1 - left.value, 1 - left.high, 1 - left.low))
