"""Smooth weights that give a group the pooled distribution of some measurements, such as box size.

Bins alone leave a remainder: within the bin of small boxes, one group's may still be the smaller. These weights are
Hainmueller's entropy balancing (2012), on piecewise linear functions of each measurement's rank.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Floats, Ints, ratio

#: One straight line cannot follow an effect that sets in steeply, and would leave part of it in the adjusted gap.
FEWEST_SEGMENTS, MOST_SEGMENTS = 2, 10
PEOPLE_PER_SEGMENT = 25
#: Keeps the weights finite where no weights can balance the group exactly.
_PENALTY = 0.01
_MOST_STEPS = 100


def rank_basis(measurements: Sequence[Floats], smallest_group: int) -> Floats:
    """Hat functions of each measurement's rank, shape (people, functions). They are 0 where it is missing."""
    segments = int(np.clip(smallest_group // (PEOPLE_PER_SEGMENT * len(measurements)), FEWEST_SEGMENTS, MOST_SEGMENTS))
    places = [segments * pd.Series(values).rank(pct=True).to_numpy() for values in measurements]
    hats = [1 - np.abs(place[:, None] - np.arange(segments + 1)) for place in places]
    return np.nan_to_num(np.hstack(hats)).clip(min=0)


def balancing_weights(basis: Floats, stratum: Ints, shares: Floats, target: Floats) -> Floats:
    """The most even weights at which the strata have these `shares`, and the mean of `basis` is `target`."""
    penalty = _PENALTY / len(basis)

    def weigh(slopes: Floats) -> tuple[Floats, float]:
        logits = basis @ slopes
        highest = np.full(len(shares), -np.inf)
        np.maximum.at(highest, stratum, logits)
        raw = np.exp(logits - highest[stratum])
        totals, used = np.bincount(stratum, raw, len(shares)), shares > 0
        cost = shares[used] @ (np.log(totals[used]) + highest[used]) - target @ slopes + penalty * slopes @ slopes / 2
        return raw * shares[stratum] / totals[stratum], float(cost)

    slopes = np.zeros(basis.shape[1])
    weights, cost = weigh(slopes)
    for _ in range(_MOST_STEPS):  # Newton's method, on a convex cost.
        gradient = weights @ basis - target + penalty * slopes
        centred = _within_strata(basis, stratum, weights)
        step = np.linalg.solve((centred.T * weights) @ centred + penalty * np.eye(len(slopes)), gradient)
        if gradient @ step < 1e-12:
            break
        while weigh(slopes - step)[1] > cost:
            step /= 2
        slopes = slopes - step
        weights, cost = weigh(slopes)
    return weights * len(basis)


def slopes_of(outcome: Floats, basis: Floats, stratum: Ints, weights: Floats) -> Floats:
    """How an outcome follows `basis` within the strata, by weighted least squares."""
    centred = _within_strata(basis, stratum, weights)
    ridge = _PENALTY * np.eye(basis.shape[1])
    return np.asarray(
        np.linalg.solve((centred.T * weights) @ centred + ridge, (centred.T * weights) @ outcome), np.float64
    )


def _within_strata(basis: Floats, stratum: Ints, weights: Floats) -> Floats:
    sums = np.column_stack([np.bincount(stratum, weights * column) for column in basis.T])
    return basis - ratio(sums, np.bincount(stratum, weights)[:, None], undefined=0.0)[stratum]
