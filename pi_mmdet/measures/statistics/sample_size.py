"""How many labelled people a gap needs."""

import math

from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE
from pi_mmdet.measures.statistics.intervals import ALPHA, POWER, detectable_gap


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
) -> tuple[int, int]:
    """The sizes at which the audit finds `gap` with `power`, given its standard error at the present `sizes`.

    The error shrinks with the square root of the sample, and the counts of clusters grow with it, if new people come
    in scenes like the present ones.
    """
    from scipy.optimize import brentq

    def shortfall(growth: float) -> float:
        return detectable_gap(standard_error / math.sqrt(growth), effective_clusters * growth, tests, power) - gap

    growth = max(FEWEST_PEOPLE / min(sizes), FEWEST_CLUSTERS / clusters)
    if shortfall(growth) > 0:
        # More clusters only lower the t quantiles, so the error's own shrinking is enough by here.
        enough = growth * (1 + shortfall(growth) / gap) ** 2
        growth = brentq(shortfall, growth, 2 * enough)
    return math.ceil(round(sizes[0] * growth, 6)), math.ceil(round(sizes[1] * growth, 6))


def clusters_behind(value: float, low: float, high: float, standard_error: float) -> float:
    """The effective count of clusters on which a gap's t interval was made. One end may have been cut off at 1."""
    from scipy.special import stdtridf

    if not standard_error:
        return math.inf
    half = (high - low) / 2 if low > -1 and high < 1 else max(high - value, value - low)
    return 1 + float(stdtridf(1 - ALPHA / 2, half / standard_error))
