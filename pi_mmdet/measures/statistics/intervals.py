"""Intervals and tests from a series of resamples.

The bootstrap gives the standard error alone. Its percentiles are too narrow for a small group, so the interval is
Student's, on the smaller group's effective count of clusters. A small group that happens to hold no miss also gets a
good value and a tiny error at once, so each side is given one more success and one more failure (Agresti and Caffo).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Floats

ALPHA = 0.05
POWER = 0.8
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. What is undefined is NaN, and `p` is not yet corrected."""

    value: float
    low: float = math.nan
    high: float = math.nan
    standard_error: float = math.nan
    p: float = math.nan


@dataclass(frozen=True)
class Side:
    """A share from 0 to 1 that a gap or a change adds (`sign` 1) or subtracts (-1), with its effective clusters."""

    value: float
    clusters: float
    sign: float = 1.0


def small_sample(sides: Iterable[Side]) -> tuple[float, float]:
    """Agresti and Caffo's allowance: how far the interval's centre moves, and what its variance gains."""
    shift = variance = 0.0
    for side in sides:
        shift += side.sign * (1 - 2 * side.value) / (side.clusters + 2)
        variance += (side.value**2 + (1 - side.value) ** 2) / (side.clusters + 2) ** 2
    return shift, variance


def change_slack(sides: Sequence[Side]) -> float:
    """The continuity correction of a change in these sides.

    One group's change is a count of a few people lost or gained, and the shifts of its two sides cancel.
    """
    return 1 / (sides[0].clusters + 2) if len(sides) == 1 else 0.0


def unseen_spread(errors: Sequence[float], *countings: Sequence[float]) -> float:
    """What a gap's variance lacks of the variance that it would have if both groups varied alike.

    A small group may hold none of the rare bursts of false positives that a large one shows. Each of `countings` gives
    the two groups' sizes, as in people and in clusters. The least shortfall counts, since clusters may differ in size.
    """
    own, sizes = np.square(errors), np.maximum(countings, 1.0)
    pooled = (sizes**2 @ own) / sizes.sum(axis=1) * (1 / sizes).sum(axis=1)
    return float(np.maximum(pooled.min() - own.sum(), 0.0))


def t_quantile(clusters: float, probability: float = 1 - ALPHA / 2) -> float:
    from scipy.special import stdtrit  # An audit without resamples never pays for importing scipy.

    return float(stdtrit(_degrees(clusters), probability))


def standard_error(series: Floats, clusters: float) -> float:
    """The resamples' deviation, widened because a bootstrap of k clusters sees (k - 1) / k of the variance."""
    resamples = series[1:][~np.isnan(series[1:])]
    if len(resamples) < 2 or math.isnan(series[0]):
        return math.nan
    deviation = float(resamples.std(ddof=1))
    return 0.0 if deviation < _ROUNDING else deviation * math.sqrt(1 + 1 / _degrees(clusters))


def of_share(series: Floats, clusters: float) -> Estimate:
    """A share from 0 to 1: Wilson's interval, at the sample size that the standard error implies.

    The end towards 0.5 reaches at least as far as the small-sample allowance takes it.
    """
    value, error = float(series[0]), standard_error(series, clusters)
    if math.isnan(error):
        return Estimate(value)
    variance = value * (1 - value)
    t = t_quantile(clusters)
    pull = t * t * (error * error / variance if variance > _ROUNDING else 1 / clusters)
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(max(pull * variance, 0) + pull * pull / 4) / (1 + pull)
    shift, gained = small_sample([Side(value, clusters)])
    far_end = value + shift + math.copysign(t * math.sqrt(error * error + gained), shift)
    ends = centre - half, centre + half, far_end, value
    return Estimate(value, max(min(ends), 0.0), min(max(ends), 1.0), error)


def of_rate(series: Floats, clusters: float) -> Estimate:
    """A value with no upper limit, such as false positives per image: a t interval on its logarithm."""
    value, error = float(series[0]), standard_error(series, clusters)
    if math.isnan(error):
        return Estimate(value)
    t = t_quantile(clusters)
    if value == 0:
        return Estimate(value, 0.0, t * t / clusters, error)
    stretch = math.exp(min(t * error / value, 100))
    return Estimate(value, value / stretch, value * stretch, error)


def of_difference(
    series: Floats, clusters: float, shift: float = 0.0, gained: float = 0.0, limit: float = 1.0, slack: float = 0.0
) -> Estimate:
    """A gap or a change, at most `limit` in size, with its two-sided test against 0.

    `shift` moves the centre of the interval and of the test, but not the value. `gained` is added to the variance.
    `slack` is a continuity correction, which widens each end.
    """
    value, error = float(series[0]), math.sqrt(standard_error(series, clusters) ** 2 + gained)
    if math.isnan(error):
        return Estimate(value)
    centre, half = value + shift, t_quantile(clusters) * error + slack
    p = _two_sided(max(abs(centre) - slack, 0.0) / error, clusters) if error else float(abs(value) < _ROUNDING)
    return Estimate(value, max(min(centre - half, value), -limit), min(max(centre + half, value), limit), error, p)


def p_of_proportions(series: Floats, sides: Sequence[Side]) -> float:
    """A keener p for a gap in miss rates, whose variance is moved halfway to that of a common miss rate.

    A group that is often missed varies far more than it would with no gap, which hides the gap in a small slice. Moving
    all the way, as the score test does, raises too many false alarms at 1%.
    """
    rates, sizes = np.array([(side.value, side.clusters) for side in sides]).T
    common, clusters = rates @ sizes / sizes.sum(), float(sizes.min())
    own, pooled = (rates * (1 - rates) / sizes).sum(), common * (1 - common) * (1 / sizes).sum()
    excess = standard_error(series, clusters) ** 2 * (1 - pooled / own) if own > pooled else 0.0
    shift, gained = small_sample(sides)
    return of_difference(series, clusters, shift, gained - excess / 2).p


def of_ratio(
    top: Floats, top_sides: Sequence[Side], bottom: Floats, bottom_sides: Sequence[Side], clusters: float
) -> Estimate:
    """The ratio of two gaps on the same resamples, with Fieller's interval. It has none if `bottom` may be 0."""
    value = float(top[0] / bottom[0])
    resamples = np.stack([top[1:], bottom[1:]])
    resamples = resamples[:, ~np.isnan(resamples).any(axis=0)]
    if resamples.shape[1] < 2:
        return Estimate(value)
    shifts, gained = np.transpose([small_sample(top_sides), small_sample(bottom_sides)])
    covariance = np.cov(resamples) * (1 + 1 / _degrees(clusters)) + np.diag(gained)
    centres = np.array([top[0], bottom[0]]) + shifts
    (constant, cross), (_, square) = np.outer(centres, centres) - t_quantile(clusters) ** 2 * covariance
    if square <= 0:
        return Estimate(value)
    reach = math.sqrt(max(cross * cross - square * constant, 0.0))
    return Estimate(value, float(min((cross - reach) / square, value)), float(max((cross + reach) / square, value)))


def detectable_gap(error: float, clusters: float, tests: int, power: float = POWER) -> float:
    """The smallest true gap that a test among `tests` finds with `power`: by default four times in five."""
    return (t_quantile(clusters, 1 - ALPHA / (2 * tests)) + t_quantile(clusters, power)) * error


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's correction. NaN stands for a test that was not made, and stays NaN."""
    raw = np.asarray(p_values, np.float64)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    corrected = np.full(len(raw), np.nan)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def _two_sided(statistic: float, clusters: float) -> float:
    from scipy.special import stdtr

    return 2 * float(stdtr(_degrees(clusters), -statistic))


def _degrees(clusters: float) -> float:
    return max(clusters - 1, 1.0)
