import numpy as np
from scipy.special import expit

from pi_mmdet.measures.statistics.smoothing import balancing_weights, rank_basis


def gap_that_is_left(random):
    """Between two groups' chances of a miss, which distance alone sets, and steeply. The far group has 45 people."""
    distance, is_far = np.append(random.normal(size=400), random.normal(1, size=45)), np.arange(445) >= 400
    kept = (distance >= distance[is_far].min()) & (distance <= distance[~is_far].max())
    distance, is_far = distance[kept], is_far[kept]
    chance, stratum = expit(3 * distance - 4), (distance > np.median(distance)).astype(int)
    basis, shares = rank_basis([distance], is_far.sum()), np.bincount(stratum) / len(stratum)
    near, far = (
        np.average(chance[own], weights=balancing_weights(basis[own], stratum[own], shares, basis.mean(axis=0)))
        for own in (~is_far, is_far)
    )
    return far - near


def test_a_steep_measurement_leaves_no_gap_in_a_small_group():
    random = np.random.default_rng(0)
    assert abs(np.mean([gap_that_is_left(random) for _ in range(100)])) < 0.01
