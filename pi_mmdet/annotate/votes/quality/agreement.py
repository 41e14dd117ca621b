"""Inter-rater agreement. `counts` holds numbers of votes, with one row per item and one column per label."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from pi_mmdet.core.arrays import Floats

Counts = NDArray[np.int64]
#: With fewer items than this, a statistic gets no confidence interval.
MIN_ITEMS = 10
_DRAWS_AT_ONCE = 250


class VoteStatistic(NamedTuple):
    """A value and its 95% confidence interval. Each is NaN where it is undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan


def fleiss_kappa(counts: Counts, resamples: int = 0, seed: int = 0) -> VoteStatistic:
    """Fleiss' κ over the items with two votes or more. Each item has the same weight, however many it has."""
    return _bootstrap(_kappa, counts, resamples, seed)


def krippendorff_alpha(counts: Counts, resamples: int = 0, seed: int = 0) -> VoteStatistic:
    """Krippendorff's nominal α."""
    return _bootstrap(_alpha, counts, resamples, seed)


def agreement_with_others(counts: Counts, items: NDArray[np.int64], labels: NDArray[np.int64]) -> VoteStatistic:
    """The share of the other voters who gave one voter's `labels`, averaged over that voter's `items`."""
    others = counts[items].sum(axis=1) - 1
    shared = others > 0
    return _mean((counts[items, labels] - 1)[shared] / others[shared], lowest=0)


def lean(counts: Counts, items: NDArray[np.int64], labels: NDArray[np.int64], towards: int) -> VoteStatistic:
    """How much more often one voter chose the label `towards` than the other voters did on the same items."""
    others = counts[items].sum(axis=1) - 1
    shared = others > 0
    own = (labels == towards).astype(float)[shared]
    return _mean(own - (counts[items, towards][shared] - own) / others[shared], lowest=-1)


def _mean(values: Floats, lowest: float) -> VoteStatistic:
    if len(values) < MIN_ITEMS:
        return VoteStatistic(float(values.mean()) if len(values) else np.nan)
    mean = float(values.mean())
    # If all values are equal, the t interval has no width, so the rule of three gives the margin.
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)) or 3 / len(values)
    return VoteStatistic(mean, float(max(mean - margin, lowest)), float(min(mean + margin, 1)))


def _kappa(patterns: Counts, weights: Floats) -> Floats:
    votes = patterns.sum(axis=1)
    items = weights.sum(axis=1)
    observed = weights @ ((patterns * (patterns - 1)).sum(axis=1) / (votes * (votes - 1))) / items
    expected = ((weights @ (patterns / votes[:, None]) / items[:, None]) ** 2).sum(axis=1)
    return (observed - expected) / (1 - expected)


def _alpha(patterns: Counts, weights: Floats) -> Floats:
    votes = patterns.sum(axis=1)
    observed = weights @ ((votes**2 - (patterns**2).sum(axis=1)) / (votes - 1))
    totals = weights @ patterns
    total = totals.sum(axis=1)
    return 1 - (total - 1) * observed / (total**2 - (totals**2).sum(axis=1))


def _bootstrap(
    statistic: Callable[[Counts, Floats], Floats], counts: Counts, resamples: int, seed: int
) -> VoteStatistic:
    """A percentile bootstrap over items. Items with the same votes are interchangeable, so it resamples counts."""
    patterns, items = np.unique(counts[counts.sum(axis=1) >= 2], axis=0, return_counts=True)
    if np.count_nonzero(patterns.sum(axis=0)) < 2:
        return VoteStatistic(np.nan)
    value = float(statistic(patterns, items[None].astype(float))[0])
    # If nobody ever disagrees, every resample gives 1, and the interval [1, 1] would claim too much certainty.
    if not resamples or items.sum() < MIN_ITEMS or (np.count_nonzero(patterns, axis=1) == 1).all():
        return VoteStatistic(value)
    rng = np.random.default_rng(seed)
    sizes = (min(_DRAWS_AT_ONCE, resamples - done) for done in range(0, resamples, _DRAWS_AT_ONCE))
    weights = (rng.multinomial(items.sum(), items / items.sum(), size).astype(float) for size in sizes)
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = np.concatenate([statistic(patterns, batch) for batch in weights])
    if not np.isfinite(draws).any():
        return VoteStatistic(value)
    low, high = np.quantile(draws[np.isfinite(draws)], [0.025, 0.975])
    return VoteStatistic(value, float(low), float(high))
