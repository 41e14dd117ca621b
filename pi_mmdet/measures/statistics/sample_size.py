"""How many labelled people a gap needs."""

import math
from collections.abc import Sequence

from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE
from pi_mmdet.measures.statistics.intervals import ALPHA, POWER, detectable_gap
from pi_mmdet.measures.statistics.sides import Side, small_sample


def holdout_bound(people: int, models: int = 1, delta: float = ALPHA) -> float:
    """The paper's `sqrt(ln(k / δ) / n)`: with probability `1 - δ`, each of k models' values is this near the truth."""
    return math.sqrt(math.log(models / delta) / people) if people else math.nan


def people_by_bound(gap: float, ratio: float, models: int = 1, delta: float = ALPHA) -> tuple[int, int]:
    """The sizes of two groups, the first `ratio` times the second, at which their bounds add up to `gap`."""
    second = math.log(models / delta) * ((1 + ratio**-0.5) / gap) ** 2
    return math.ceil(second * ratio), math.ceil(second)


def people_by_error(
    gap: float,
    sizes: tuple[int, int],
    standard_error: float,
    tests: int = 1,
    power: float = POWER,
    *,
    clusters: float = math.inf,
    effective_clusters: float = math.inf,
    correction: float = 0.0,
) -> tuple[int, int]:
    """The sizes at which the audit finds `gap` with `power`, given its standard error at the present `sizes`.

    If new people come in scenes like the present ones, the counts of clusters grow with the sample, and the variance
    shrinks with it. The part that the small-sample correction adds, `correction`, shrinks with its square.
    """
    from scipy.optimize import brentq

    correction = min(correction, standard_error**2)

    def shortfall(growth: float) -> float:
        error = math.sqrt((standard_error**2 - correction) / growth + correction / growth**2)
        return detectable_gap(error, effective_clusters * growth, tests, power) - gap

    growth = max(FEWEST_PEOPLE / min(sizes), FEWEST_CLUSTERS / clusters)
    if shortfall(growth) > 0:
        # More clusters only lower the t quantiles, so the error's own shrinking is enough by here.
        enough = growth * (1 + shortfall(growth) / gap) ** 2
        growth = brentq(shortfall, growth, 2 * enough)
    return math.ceil(round(sizes[0] * growth, 6)), math.ceil(round(sizes[1] * growth, 6))


def correction_behind(groups: Sequence[tuple[float, float, int, int]], effective_clusters: float) -> float:
    """What the small-sample correction added to a stored gap's variance, given the gap's effective clusters.

    `groups` has each one's value, standard error, people and clusters. Boxes stand in for distinct people, which are
    not stored. The standard errors hold most of what a video's repeats do.
    """
    evenness = effective_clusters / min(clusters for *_, clusters in groups)
    first, second = (Side(value, error**2, clusters * evenness, people) for value, error, people, clusters in groups)
    return small_sample([first, -second])[1]


def clusters_behind(value: float, low: float, high: float, standard_error: float) -> float:
    """The effective count of clusters on which a gap's t interval was made. One end may have been cut off at 1."""
    from scipy.special import stdtridf

    if not standard_error:
        return math.inf
    half = (high - low) / 2 if low > -1 and high < 1 else max(high - value, value - low)
    return 1 + float(stdtridf(1 - ALPHA / 2, half / standard_error))
