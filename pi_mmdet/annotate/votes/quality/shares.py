"""The difference between two shares of people, where people in one image or clip are not independent."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from pi_mmdet.annotate.votes.quality.agreement import Estimate


class Sample(NamedTuple):
    """For each person, whether they count towards the share, and the name of their cluster."""

    hits: NDArray[np.bool_]
    clusters: NDArray[np.object_]


class ShareComparison(NamedTuple):
    first: Estimate
    second: Estimate
    difference: Estimate


def compare_shares(first: Sample, second: Sample, level: float = 0.95) -> ShareComparison:
    """Each share with Wilson's interval, and the first minus the second with Newcombe's (1998).

    Clustering shrinks each sample to its effective size. Clusters that occur in both samples correlate the two
    shares, so two labellings of the same people are compared as pairs. Neither sample may be empty.
    """
    codes, names = pd.factorize(np.concatenate([first.clusters, second.clusters]))
    quantile = 0.5 + level / 2
    one, pull_one = _share(first.hits, codes[: len(first.hits)], len(names), quantile)
    two, pull_two = _share(second.hits, codes[len(first.hits) :], len(names), quantile)
    spread = np.linalg.norm(pull_one) * np.linalg.norm(pull_two)
    correlation = float(pull_one @ pull_two / spread) if spread else 0.0
    # Newcombe's continuity correction for pairs: without it, two samples that happen to agree give a width of 0.
    if correlation > 0:
        correlation = max(correlation - 0.5 / (len(first.hits) * len(second.hits) * spread), 0)

    def margin(a: float, b: float) -> float:
        return float(np.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0)))

    difference = one.value - two.value
    low = difference - margin(one.value - one.low, two.high - two.value)
    high = difference + margin(one.high - one.value, two.value - two.low)
    return ShareComparison(one, two, Estimate(difference, low, high))


def _share(
    hits: NDArray[np.bool_], clusters: NDArray[np.intp], count: int, quantile: float
) -> tuple[Estimate, NDArray[np.float64]]:
    """The share, and how far each cluster pulls it; the squares of the pulls sum to its variance."""
    share, z = float(hits.mean()), float(ndtri(quantile))
    pull = np.bincount(clusters, hits - share, minlength=count) / len(hits)
    variance, occupied = float(pull @ pull), len(np.unique(clusters))
    # Where everyone is alike the variance says nothing, and only the clusters can be taken as independent.
    size = min(share * (1 - share) / variance, len(hits)) if variance > 1e-20 else occupied
    if 1 < occupied < len(hits):
        # The variance was estimated from these clusters alone: Korn and Graubard's (1998) allowance for that.
        size *= (occupied - 1) / occupied * (z / float(stdtrit(occupied - 1, quantile))) ** 2
    centre = (share + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * np.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return Estimate(share, float(max(centre - margin, 0)), float(min(centre + margin, 1))), pull
