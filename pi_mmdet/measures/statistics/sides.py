"""The small-sample correction, which is counted on the shares that a statistic adds and subtracts.

A small group that happens to hold no miss gets a good value and a tiny error at once. So each share is given one more
success and one more failure (Agresti and Caffo), among as many independent people as would vary as it does (Korn and
Graubard). docs/statistics.md has the formula, and tools/benchmarks/coverage.py simulates it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pi_mmdet.core.tally import Tally

#: Clusters' rates are skewed, so a sample that lacks the worst clusters has a small variance too. Set by simulation.
SKEW = 1.5
#: Until a share's own outcomes show otherwise, up to this many people of one cluster are taken to fail together.
MOST_TOGETHER = 3
_Z = 1.96
ROUNDING = 1e-12


@dataclass(frozen=True)
class Side:
    """A share from 0 to 1, or a rate, that a statistic adds (`sign` 1) or subtracts (-1).

    A gap has its two groups. A change has what was lost and what was gained, so a change in a gap has four.

    Attributes:
        variance: that of its own value.
        clusters: Kish's count of its clusters.
        people: its distinct people, or for a rate per image its distinct images.
        is_balanced_ap: one person's false positives lower everyone's precision, so they can cost more than a miss.
        is_change: it is what was lost or gained between two runs.
    """

    value: float
    variance: float
    clusters: float
    people: float
    sign: float = 1.0
    is_rate: bool = False
    is_balanced_ap: bool = False
    is_change: bool = False

    @classmethod
    def of(cls, tally: Tally) -> "Side":
        """With the jackknife's variance, which leaves out one cluster at a time."""
        totals = np.bincount(tally.cluster, tally.amounts)
        sizes = np.bincount(tally.cluster, tally.sizes).astype(np.float64)
        size = float(sizes.sum())
        if not size:
            return cls(math.nan, math.nan, 0.0, 0.0, is_rate=tally.is_rate)
        value = float(totals.sum()) / size
        moves = (value * sizes - totals) / np.maximum(size - sizes, ROUNDING * size)
        variance = float(np.square(moves).sum()) if np.count_nonzero(sizes) > 1 else math.nan
        return cls(value, variance, size * size / float(np.square(sizes).sum()), tally.distinct, 1.0, tally.is_rate)

    def __neg__(self) -> "Side":
        return replace(self, sign=-self.sign)

    @property
    def unit_variance(self) -> float:
        """The variance of one independent person's outcome: binomial for a share, and Poisson for a rate."""
        return max(self.value if self.is_rate else self.value * (1 - self.value), 0.0)

    @property
    def effective_people(self) -> float:
        """How many independent people would vary as much. It is never more than there are."""
        people = max(self.people, 1.0)
        if self.variance <= ROUNDING**2 or self.unit_variance <= ROUNDING:
            return people
        # The unbiased variance of a share of n independent people divides by n - 1.
        return min(people, self.unit_variance / self.variance + (0 if self.is_rate else 1))

    @property
    def cautious_people(self) -> float:
        """The same for a side that stands alone, whose few events say little of whether they come by the cluster.

        It is given one more event, in which a small cluster fails as a whole.
        """
        seen, events = self.effective_people, self.unit_variance * self.effective_people
        together = min(seen, max(self.clusters, self.people / MOST_TOGETHER, 1.0))
        return (events + 1) / (events / seen + 1 / together)


def change_sides(before: Sequence[Tally], after: Sequence[Tally]) -> tuple[Side, ...]:
    """What rose and what fell, person by person, in one group or in a gap's two.

    Two runs that agree on nearly everyone have tiny sides, and so a narrow interval.
    """
    sides = []
    for is_subtracted, (old, new) in enumerate(zip(before, after, strict=True)):
        rose, fell = (replace(Side.of(each), is_change=True) for each in (new.excess_over(old), old.excess_over(new)))
        sides += [-rose, fell] if is_subtracted else [rose, -fell]
    return tuple(sides)


def small_sample(sides: Sequence[Side]) -> tuple[float, float]:
    """How far the correction moves the interval's centre, and what it adds to the variance."""
    clumping = _clumping(sides)
    # A rate has no ceiling, so it is corrected as a share near 0 is.
    shares = [0.0 if side.is_rate else side.value for side in sides]
    pulls = [side.sign * (1 - 2 * share) for side, share in zip(sides, shares, strict=True)]
    steps, skews = [_step(side, clumping) for side in sides], [_skew(side) for side in sides]
    skew = sum(pull * each for pull, each in zip(pulls, skews, strict=True))
    # Two sides that are skewed alike have a symmetric difference, so only what does not cancel widens the interval.
    left = abs(skew) / (sum(abs(pull) * each for pull, each in zip(pulls, skews, strict=True)) + ROUNDING)
    variance = sum(
        (share**2 + (1 - share) ** 2) * (step + left * each) ** 2
        for share, step, each in zip(shares, steps, skews, strict=True)
    )
    if len(sides) == 2 and all(side.is_balanced_ap for side in sides):
        variance = max(variance, _unseen_variance(sides))
    return skew + sum(pull * step for pull, step in zip(pulls, steps, strict=True)), variance


def bounded(value: float, low: float, high: float, sides: Sequence[Side]) -> tuple[float, float]:
    """An interval's final ends, which hold the value and no more than these sides can add up to.

    In one group's change, the steps of the two sides cancel, and a loss of a few people would get too low an upper end.
    So each end reaches as far as Wilson's bound on its own side takes it. None is moved across 0, so the test stands.
    """
    if len(sides) == 2 and all(side.is_change for side in sides):
        high = max(high, value + _wilsons_reach(sides[0])) if high > 0 else high
        low = min(low, value - _wilsons_reach(sides[1])) if low < 0 else low
    if sides and not any(side.is_rate for side in sides):
        low, high = max(low, -sum(side.sign < 0 for side in sides)), min(high, sum(side.sign > 0 for side in sides))
    return float(min(low, value)), float(max(high, value))


def _wilsons_reach(side: Side) -> float:
    pull = _Z * _Z / side.effective_people
    half = math.sqrt(_Z * _Z * side.variance + pull * pull / 4)
    return pull / 2 + half if side.is_rate else (pull * (0.5 - side.value) + half) / (1 + pull)


def _step(side: Side, clumping: float) -> float:
    """How much one more independent person counts for. In a rate, that is a burst, which may be of any size."""
    people = min(side.effective_people, 1 / (1 / max(side.people, 1.0) + clumping / max(side.clusters, 1.0)))
    return 1 / people if side.is_rate else 1 / (people + 2)


def _skew(side: Side) -> float:
    """Where each cluster is one person, the extra success and failure already allow for the skew."""
    return SKEW * math.sqrt(side.variance * max(1 / max(side.clusters, 1.0) - 1 / max(side.people, 1.0), 0.0))


def _unseen_variance(sides: Sequence[Side]) -> float:
    """What a gap's variance lacks of the variance that it would have if both groups varied alike.

    A small group may hold none of the rare bursts of duplicate boxes that a large one shows, and bAP varies too little
    for `_clumping` to see them. It is the lesser of a count in people and one in clusters, which may differ in size.
    """
    own = np.array([side.variance for side in sides])
    sizes = np.maximum([[side.people for side in sides], [side.clusters for side in sides]], 1.0)
    pooled = (sizes**2 @ own) / sizes.sum(axis=1) * (1 / sizes).sum(axis=1)
    return float(pooled.min() - own.sum())


def _clumping(sides: Sequence[Side]) -> float:
    """How far outcomes come by the cluster, over all sides: 0 if people are independent, 1 if whole clusters fail.

    A small group may hold none of the failed clips, or bursts of phantoms, that a large group shows. It then
    looks steady, so each side is taken to clump at least as the sides do together.
    """
    events = [side.clusters * side.unit_variance for side in sides]
    own = [side.clusters * (1 / side.effective_people - 1 / max(side.people, 1.0)) for side in sides]
    return sum(weight * each for weight, each in zip(events, own, strict=True)) / (sum(events) + ROUNDING)
