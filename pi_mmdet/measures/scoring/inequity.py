"""Predictive inequity (the paper's Eq. 1): the mean of `max(loss(a) - loss(b), 0)` over all pairs of two groups."""

import numpy as np

from pi_mmdet.core.arrays import Floats, Ints, ratio
from pi_mmdet.core.compiled import kernel
from pi_mmdet.measures.scoring.outcomes import Outcomes
from pi_mmdet.measures.statistics.resampling import Draws, Weights


def losses(outcomes: Outcomes) -> dict[str, Floats]:
    """Each person's loss in the two forms of Eq. 1: `1 - IoU`, and a miss."""
    return {"inequity": outcomes.loss, "miss_inequity": outcomes.is_miss.astype(np.float64)}


def inequity_series(reference: Outcomes, other: Outcomes, name: str, draws: Draws) -> Floats:
    """Eq. 1 with one of the `losses`, shape (2, length): the excess loss of the reference, then that of the other."""
    image = np.concatenate([reference.image, other.image])
    side = np.repeat([0, 1], [len(reference.image), len(other.image)])
    sizes = np.stack([draws.total(reference.image), draws.total(other.image)])
    loss = np.concatenate([losses(reference)[name], losses(other)[name]])
    order = np.argsort(loss, kind="stable")
    people = draws.cluster[image[order]], side[order], loss[order]
    found = np.empty(sizes.shape)
    for part, weights in draws.parts():
        below, excess = np.zeros((2, 2, weights.shape[1]))
        _sum_excess(weights, *people, sizes[:, part], below=below, excess=excess)
        found[:, part] = excess
    return ratio(found, sizes[0] * sizes[1])


@kernel
def _sum_excess(
    weights: Weights, cluster: Ints, side: Ints, loss: Floats, sizes: Floats, *, below: Floats, excess: Floats
) -> None:
    """Each step between neighbouring losses counts once for every pair that has one member on each side of it."""
    lanes = weights.shape[1]
    for person in range(len(loss) - 1):
        row, own, step = cluster[person], side[person], loss[person + 1] - loss[person]
        for lane in range(lanes):
            below[own, lane] += weights[row, lane]
        if step > 0:
            for worse in range(2):
                for lane in range(lanes):
                    excess[worse, lane] += step * (sizes[worse, lane] - below[worse, lane]) * below[1 - worse, lane]
