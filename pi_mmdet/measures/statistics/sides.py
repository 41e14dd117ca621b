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
SKEW = 1.25
ROUNDING = 1e-12


@dataclass(frozen=True)
class Side:
    """A share from 0 to 1, or a rate, that a statistic adds (`sign` 1) or subtracts (-1).

    A gap has its two groups. A change has what was lost and what was gained, so a change in a gap has four.

    Attributes:
        variance: that of its own value.
        clusters: Kish's count of its clusters.
        people: its distinct people, or for a rate per image its distinct images.
    """

    value: float
    variance: float
    clusters: float
    people: float
    sign: float = 1.0
    is_rate: bool = False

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


def change_sides(before: Sequence[Tally], after: Sequence[Tally]) -> tuple[Side, ...]:
    """What rose and what fell, person by person, in one group or in a gap's two.

    Two runs that agree on nearly everyone have tiny sides, and so a narrow interval.
    """
    sides = []
    for is_subtracted, (old, new) in enumerate(zip(before, after, strict=True)):
        rose, fell = Side.of(new.excess_over(old)), Side.of(old.excess_over(new))
        sides += [-rose, fell] if is_subtracted else [rose, -fell]
    return tuple(sides)


def small_sample(sides: Sequence[Side]) -> tuple[float, float]:
    """How far the correction moves the interval's centre, and what it adds to the variance."""
    shift = variance = 0.0
    clumping = _clumping(sides)
    for side in sides:
        clusters = max(side.clusters, 1.0)
        people = min(side.effective_people, 1 / (1 / max(side.people, 1.0) + clumping / clusters))
        # Where each cluster is one person, the extra success and failure already allow for the skew.
        skew = SKEW * math.sqrt(side.variance / clusters * max(1 - clusters / max(side.people, 1.0), 0.0))
        # A rate has no ceiling, so it is corrected as a share near 0 is, and one burst may be of any size.
        share, step = (0.0, 1 / people + skew) if side.is_rate else (side.value, 1 / (people + 2) + skew)
        shift += side.sign * (1 - 2 * share) * step
        variance += (share**2 + (1 - share) ** 2) * step**2
    return shift, variance


def _clumping(sides: Sequence[Side]) -> float:
    """How far outcomes come by the cluster, over all sides: 0 if people are independent, 1 if whole clusters fail.

    A small group may hold none of the failed clips, or bursts of false positives, that a large group shows. It then
    looks steady, so each side is taken to clump at least as the sides do together.
    """
    events = [side.clusters * side.unit_variance for side in sides]
    own = [side.clusters * (1 / side.effective_people - 1 / max(side.people, 1.0)) for side in sides]
    return float(np.dot(events, own)) / sum(events) if sum(events) > ROUNDING else 0.0
