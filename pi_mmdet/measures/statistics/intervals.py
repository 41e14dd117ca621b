"""Intervals and tests, from a series of resamples or from each person's outcome.

The bootstrap gives the standard error alone. Its percentiles are too narrow for a small group, so the interval is
Student's, on the smaller group's effective count of clusters, with the small-sample correction of `sides.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.metrics import BAP, is_rate
from pi_mmdet.core.tally import Tally
from pi_mmdet.measures.statistics.sides import ROUNDING, Side, bounded, change_sides, small_sample

ALPHA = 0.05
POWER = 0.8
#: Bursts of false positives vary in size, so the largest is seldom in the sample. One of this many times the typical
#: size is allowed for. Set by simulation.
UNSEEN_BURST = 2


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. What is undefined is NaN, and `p` is not yet corrected."""

    value: float
    low: float = math.nan
    high: float = math.nan
    standard_error: float = math.nan
    p: float = math.nan


def t_quantile(clusters: float, probability: float = 1 - ALPHA / 2) -> float:
    from scipy.special import stdtrit  # An audit without resamples never pays for importing scipy.

    return float(stdtrit(_degrees(clusters), probability))


def standard_error(series: Floats, clusters: float) -> float:
    """The resamples' deviation, widened because a bootstrap of k clusters sees (k - 1) / k of the variance."""
    resamples = series[1:][~np.isnan(series[1:])]
    if len(resamples) < 2 or math.isnan(series[0]):
        return math.nan
    deviation = float(resamples.std(ddof=1))
    return 0.0 if deviation < ROUNDING else deviation * math.sqrt(1 + 1 / _degrees(clusters))


def side_of(series: Floats, clusters: float, people: float, metric: str = "") -> Side:
    """One group's value, with the resamples' variance. It is a share, unless `metric` says otherwise."""
    variance = standard_error(series, clusters) ** 2
    return Side(float(series[0]), variance, clusters, people, 1.0, is_rate(metric), metric.startswith(BAP))


def of_side(side: Side) -> Estimate:
    """One group's share, with Wilson's interval, or its rate, with a t interval on the logarithm.

    Both ends reach at least as far as the small-sample correction takes them.
    """
    if math.isnan(side.variance):
        return Estimate(side.value)
    corrected = of_sides(side.value, side.variance, [side])
    low, high = _on_logarithm(side) if side.is_rate else _wilson(side)
    return Estimate(side.value, max(min(low, corrected.low), 0.0), max(high, corrected.high), math.sqrt(side.variance))


def of_sides(value: float, variance: float, sides: Sequence[Side], clusters: float | None = None) -> Estimate:
    """A gap or a change, with its two-sided test against 0. The correction moves both, but not the value.

    `clusters` sets the degrees of freedom, and is by default the least of the sides'.
    """
    clusters = min(side.clusters for side in sides) if clusters is None else clusters
    shift, gained = small_sample(sides)
    error = math.sqrt(variance + gained)
    if math.isnan(error):
        return Estimate(value)
    centre, half = value + shift, t_quantile(clusters) * error
    p = _two_sided(abs(centre) / error, clusters) if error else float(abs(value) < ROUNDING)
    return Estimate(value, *bounded(value, centre - half, centre + half, sides), error, p)


def of_difference(series: Floats, sides: Sequence[Side], clusters: float) -> Estimate:
    """A gap or a change, with the resamples' variance."""
    return of_sides(float(series[0]), standard_error(series, clusters) ** 2, sides, clusters)


def of_tally(tally: Tally) -> Estimate:
    """A share or a rate, from each person's outcome and cluster alone."""
    return of_side(Side.of(tally))


def of_tally_change(before: Tally, after: Tally) -> Estimate:
    """`after` minus `before`, from the outcomes of the same people in two runs."""
    net = Side.of(replace(after, amounts=np.subtract(after.amounts, before.amounts, dtype=np.float64)))
    return of_sides(net.value, net.variance, change_sides([before], [after]))


def p_of_proportions(series: Floats, sides: Sequence[Side]) -> float:
    """A keener p for a gap in miss rates, whose variance is moved halfway to that of a common miss rate.

    A group that is often missed varies far more than it would with no gap, which hides the gap in a small slice. Moving
    all the way, as the score test does, raises too many false alarms at 1%.
    """
    rates, sizes = np.array([(side.value, side.clusters) for side in sides]).T
    common, clusters = rates @ sizes / sizes.sum(), float(sizes.min())
    own, pooled = (rates * (1 - rates) / sizes).sum(), common * (1 - common) * (1 / sizes).sum()
    kept = (1 + pooled / own) / 2 if own > pooled else 1.0
    return of_sides(float(series[0]), kept * standard_error(series, clusters) ** 2, sides).p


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


def _wilson(side: Side) -> tuple[float, float]:
    pull = t_quantile(side.clusters) ** 2 / side.cautious_people
    centre, half = side.value + pull / 2, math.sqrt(pull * side.unit_variance + pull * pull / 4)
    return (centre - half) / (1 + pull), min((centre + half) / (1 + pull), 1.0)


def _on_logarithm(side: Side) -> tuple[float, float]:
    t, error, burst = t_quantile(side.clusters), math.sqrt(side.variance), UNSEEN_BURST / side.cautious_people
    stretch = math.exp(min(t * error / side.value, 100)) if side.value else 1.0
    return side.value / stretch, max(side.value * stretch, side.value + burst + t * math.hypot(error, burst))


def _two_sided(statistic: float, clusters: float) -> float:
    from scipy.special import stdtr

    return 2 * float(stdtr(_degrees(clusters), -statistic))


def _degrees(clusters: float) -> float:
    return max(clusters - 1, 1.0)
