import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pi_mmdet.core.tally import Tally
from pi_mmdet.measures.statistics.seeds import ResampledValue, average, difference, pool_seeds
from pi_mmdet.measures.statistics.sides import Side

IMAGES = 40


def resampled_means(scores, counts):
    """An estimate for each row of per-image scores, all on the same resamples."""
    errors = scores.std(axis=1, ddof=1) / math.sqrt(IMAGES)
    draws = scores @ counts.T / IMAGES
    return [ResampledValue(row.mean(), *rest, IMAGES) for row, *rest in zip(scores, draws, errors, strict=True)]


@pytest.fixture
def counts():
    return np.random.default_rng(0).multinomial(IMAGES, np.full(IMAGES, 1 / IMAGES), size=400)


def test_one_seed_gives_the_t_interval_over_images(counts):
    scores = np.random.default_rng(1).normal(0.3, 1, (1, IMAGES))
    pooled, oracle = pool_seeds(resampled_means(scores, counts)), stats.ttest_1samp(scores[0], 0)
    assert (pooled.low, pooled.high, pooled.p) == pytest.approx((*oracle.confidence_interval(), oracle.pvalue))
    assert math.isnan(pooled.deviation)


def test_without_image_noise_it_is_the_t_interval_over_seeds():
    values = [0.1, 0.4, 0.3]
    pooled = pool_seeds([ResampledValue(value, np.full(10, value), 0.0, IMAGES) for value in values])
    oracle = stats.ttest_1samp(values, 0)
    assert (pooled.low, pooled.high, pooled.p) == pytest.approx((*oracle.confidence_interval(), oracle.pvalue))
    assert pooled.deviation == pytest.approx(np.std(values, ddof=1))


def test_more_seeds_do_not_shrink_the_noise_of_the_images(counts):
    (one,) = resampled_means(np.random.default_rng(2).normal(size=(1, IMAGES)), counts)
    assert pool_seeds([one] * 10).high == pytest.approx(pool_seeds([one]).high)
    assert average([one] * 10).standard_error == pytest.approx(one.standard_error)


def test_pairing_cancels_what_the_images_do_to_both(counts):
    rng = np.random.default_rng(3)
    before = rng.normal(size=IMAGES)
    after = before + rng.normal(0.1, 0.1, IMAGES)
    change = pool_seeds([difference(*resampled_means(np.stack([after, before]), counts))])
    assert (change.low, change.high) == pytest.approx(stats.ttest_rel(after, before).confidence_interval(), abs=0.004)


@pytest.mark.parametrize("draws", [np.empty(0), np.full(5, np.nan), np.zeros(5)])
def test_no_interval_is_made_up_where_nothing_was_resampled_or_nothing_varies(draws):
    pooled = pool_seeds([ResampledValue(0.0, draws, 0.0, IMAGES)] * 2)
    assert pooled.value == 0
    assert np.isnan([pooled.low, pooled.high, pooled.p]).all()


@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize(("seed_noise", "image_noise"), [(0.02, 1), (0.5, 1), (1, 0.1)])
def test_the_interval_covers_the_truth_whichever_noise_rules(counts, seeds, seed_noise, image_noise):
    rng, worlds, covered = np.random.default_rng(4), 500, 0
    for _ in range(worlds):
        scores = rng.normal(0, seed_noise, (seeds, 1)) + rng.normal(0, image_noise, IMAGES)
        pooled = pool_seeds(resampled_means(scores + rng.normal(0, 0.3 * image_noise, scores.shape), counts))
        covered += pooled.low <= 0 <= pooled.high
        assert (pooled.p >= 0.05) == (pooled.low <= 0 <= pooled.high)
    # 0.93 is two standard errors of this simulation under 0.95.
    assert 0.93 <= covered / worlds < 1


def miss_rate(missed, counts):
    people, rate = len(missed), missed.mean()
    error = missed.std(ddof=1) / math.sqrt(people)
    tally = Tally(np.arange(people), missed, people)
    return ResampledValue(
        rate, counts @ missed / people, error, people, (Side(rate, error**2, people, people),), (tally,)
    )


def gap_between(first, second):
    gap = difference(replace(first, tallies=()), replace(second, tallies=()))
    return replace(gap, sides=(*first.sides, -second.sides[0]), tallies=first.tallies + second.tallies)


@pytest.mark.parametrize("seeds", [1, 10])
def test_the_small_sample_correction_does_not_shrink_with_more_seeds(seeds):
    large, small = (miss_rate(np.zeros(people), np.ones((5, people))) for people in (98, 23))
    pooled = pool_seeds([gap_between(large, small)] * seeds)
    centre, half = 1 / 100 - 1 / 25, stats.t.ppf(0.975, 22) * math.hypot(1 / 100, 1 / 25)
    assert (pooled.value, pooled.low, pooled.high) == pytest.approx((0, centre - half, centre + half))


@pytest.mark.parametrize("seeds", [1, 5])
@pytest.mark.parametrize("of_change", [False, True])
def test_false_alarms_are_rare_for_25_people_and_a_very_good_detector(seeds, of_change):
    """Both groups are missed 5% of the time, and the second model misses nobody. Seeds miss much the same people."""
    rng, worlds = np.random.default_rng(5), 300
    counts = [rng.multinomial(people, np.full(people, 1 / people), size=200) for people in (250, 25)]

    def gap(difficulty, rate):
        missed = (1.0 * (each + rng.normal(0, 0.002, len(each)) < rate) for each in difficulty)
        return gap_between(*map(miss_rate, missed, counts))

    alarms = np.zeros(2)
    for _ in range(worlds):
        difficulty = rng.random(250), rng.random(25)
        estimates = [gap(difficulty, 0.05) for _ in range(seeds)]
        if of_change:
            estimates = [difference(gap(difficulty, -1), each) for each in estimates]
        assert len(estimates[0].sides) == (4 if of_change else 2)
        alarms += pool_seeds(estimates).p < 0.05, pool_seeds([replace(each, sides=()) for each in estimates]).p < 0.05
    with_allowance, without = alarms / worlds
    assert with_allowance <= 0.05 and without > 0.15
