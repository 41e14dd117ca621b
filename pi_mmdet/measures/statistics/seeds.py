"""Pool a value over several trainings, with a confidence interval that covers both the images and the seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from pi_mmdet.core.tally import Tally
from pi_mmdet.measures.statistics.sides import Side, bounded, change_sides, small_sample

FALSE_ALARMS = 0.05


@dataclass(frozen=True, eq=False)
class ResampledValue:
    """One model's value on one set of images.

    Attributes:
        draws: the value on each resample. Two models can be combined only if they used the same resamples.
        standard_error: the bootstrap's, without the small-sample correction, which `sides` determine.
        clusters: the effective number of images, or clips, behind it.
        sides: the shares that add up to it: one for a group, two for a gap or a change, four for a change in a gap.
        tallies: each person's outcome, for its group or its two groups. A change is paired on them.
    """

    value: float
    draws: NDArray[np.float64]
    standard_error: float
    clusters: float
    sides: tuple[Side, ...] = ()
    tallies: tuple[Tally, ...] = ()


@dataclass(frozen=True)
class Pooled:
    """A mean over seeds. What is undefined is NaN.

    Attributes:
        deviation: the standard deviation over seeds, which is training noise only.
        low, high: the 95% confidence interval of the mean over all possible trainings and images. With one seed it
            covers the images only.
        p: the test of a mean of 0 that agrees with the interval.
    """

    value: float
    deviation: float
    low: float
    high: float
    p: float


def average(estimates: Sequence[ResampledValue]) -> ResampledValue:
    """The mean of these particular models. The images are treated as a random sample, and the models are not.

    Each side stays one side. All models are scored on the same people, so more models make a small group no larger.
    """
    mean = _weighted_sum(estimates, np.full(len(estimates), 1 / len(estimates)))
    by_side = zip(*(estimate.sides for estimate in estimates), strict=True)
    return replace(mean, sides=tuple(map(_mean_side, by_side)))


def difference(estimate: ResampledValue, baseline: ResampledValue) -> ResampledValue:
    """`estimate - baseline`, paired by resample, so that what the images do to both cancels."""
    change = _weighted_sum([estimate, baseline], np.array([1.0, -1.0]))
    return replace(change, sides=change_sides(baseline.tallies, estimate.tallies))


def pool_seeds(estimates: Sequence[ResampledValue]) -> Pooled:
    """Pool the estimates, one per seed.

    All seeds are scored on the same images, so more seeds do not shrink the images' share of the error, nor do more
    images shrink the seeds'. Each share gets its own t quantile, and the two half-widths add in squares (Banerjee's
    interval). Welch and Satterthwaite's single t is narrower, but covers too seldom with two or three seeds.
    The small-sample correction widens the images' share and moves the interval's centre, as in an audit.
    """
    mean, seeds = average(estimates), len(estimates)
    deviation = float(np.std([estimate.value for estimate in estimates], ddof=1)) if seeds > 1 else math.nan
    shift, gained = small_sample(mean.sides)
    centre = mean.value + shift
    shares = [(math.sqrt(mean.standard_error**2 + gained), max(mean.clusters - 1, 1))]
    if seeds > 1:
        shares.append((deviation / math.sqrt(seeds), seeds - 1))

    def half_width(false_alarms: float) -> float:
        return math.hypot(*(error * special.stdtrit(freedom, false_alarms / 2) for error, freedom in shares))

    half = half_width(FALSE_ALARMS)
    # An error of exactly 0 does not show that the value is certain.
    if not half > 0:
        return Pooled(mean.value, deviation, math.nan, math.nan, math.nan)
    p = smallest_p = 1e-12
    if half_width(smallest_p) > abs(centre):
        p = optimize.brentq(lambda level: half_width(level) - abs(centre), smallest_p, 1) if centre else 1.0
    return Pooled(mean.value, deviation, *bounded(mean.value, centre - half, centre + half, mean.sides), float(p))


def _mean_side(same: Sequence[Side]) -> Side:
    value, variance = np.mean([(side.value, side.variance) for side in same], axis=0).tolist()
    return replace(same[0], value=value, variance=variance)


def _weighted_sum(estimates: Sequence[ResampledValue], weights: NDArray[np.float64]) -> ResampledValue:
    value = float(weights @ [estimate.value for estimate in estimates])
    clusters = min(estimate.clusters for estimate in estimates)
    draws = np.stack([estimate.draws for estimate in estimates])
    combined = weights @ draws
    # A resample that happens to hold nobody of a group has no value.
    defined = np.isfinite(combined)
    if defined.sum() < 2:
        return ResampledValue(value, combined, math.nan, clusters)
    spread = draws[:, defined].var(axis=1, ddof=1).sum()
    stated = sum(estimate.standard_error**2 for estimate in estimates)
    # A bootstrap of few clusters sees too little variance. The audit's errors correct for that, and so must this one.
    correction = stated / spread if spread > 0 else 1.0
    return ResampledValue(value, combined, math.sqrt(correction * combined[defined].var(ddof=1)), clusters)
