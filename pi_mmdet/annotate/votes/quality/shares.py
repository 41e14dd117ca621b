"""The difference between two shares of people, where people in one image or clip are not independent."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from pi_mmdet.annotate.votes.quality.agreement import VoteStatistic


class Sample(NamedTuple):
    """For each person, whether they count towards the share, and the name of their cluster."""

    hits: NDArray[np.bool_]
    clusters: NDArray[np.object_]


class ShareComparison(NamedTuple):
    first: VoteStatistic
    second: VoteStatistic
    difference: VoteStatistic


def compare_shares(first: Sample, second: Sample, level: float = 0.95) -> ShareComparison:
    """Each share with Wilson's interval, and the first minus the second with Newcombe's (1998).

    Clustering shrinks each sample to its effective size. Clusters that occur in both samples correlate the two
    shares, so two labellings of the same people are compared as pairs. Neither sample may be empty.
    """
    codes, names = pd.factorize(np.concatenate([first.clusters, second.clusters]))
    quantile = 0.5 + level / 2
    one, influence_one = _share(first.hits, codes[: len(first.hits)], len(names), quantile)
    two, influence_two = _share(second.hits, codes[len(first.hits) :], len(names), quantile)
    spread = np.linalg.norm(influence_one) * np.linalg.norm(influence_two)
    correlation = float(influence_one @ influence_two / spread) if spread else 0.0
    # Newcombe's continuity correction for pairs: without it, two samples that happen to agree give a width of 0.
    if correlation > 0:
        correlation = max(correlation - 0.5 / (len(first.hits) * len(second.hits) * spread), 0)

    def margin(a: float, b: float) -> float:
        return float(np.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0)))

    difference = one.value - two.value
    low = difference - margin(one.value - one.low, two.high - two.value)
    high = difference + margin(one.high - one.value, two.value - two.low)
    return ShareComparison(one, two, VoteStatistic(difference, low, high))


def _share(
    hits: NDArray[np.bool_], clusters: NDArray[np.intp], count: int, quantile: float
) -> tuple[VoteStatistic, NDArray[np.float64]]:
    """The share, and each cluster's influence on it. The squared influences sum to the share's variance."""
    share, z = float(hits.mean()), float(ndtri(quantile))
    influence = np.bincount(clusters, hits - share, minlength=count) / len(hits)
    variance, occupied = float(influence @ influence), len(np.unique(clusters))
    # If the share is 0 or 1, the variance is 0, so the number of clusters stands in as the effective sample size.
    size = min(share * (1 - share) / variance, len(hits)) if variance > 1e-20 else occupied
    if 1 < occupied < len(hits):
        # Korn and Graubard's (1998) degrees-of-freedom correction, since the variance comes from these clusters alone.
        size *= (occupied - 1) / occupied * (z / float(stdtrit(occupied - 1, quantile))) ** 2
    centre = (share + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * np.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return VoteStatistic(share, float(max(centre - margin, 0)), float(min(centre + margin, 1))), influence
