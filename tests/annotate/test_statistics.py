import krippendorff
import numpy as np
import pytest
from statsmodels.stats import inter_rater, proportion

from pi_mmdet.annotate.votes.dawid_skene import dawid_skene
from pi_mmdet.annotate.votes.quality.agreement import agreement_with_others, fleiss_kappa, krippendorff_alpha, lean
from pi_mmdet.annotate.votes.quality.shares import Sample, compare_shares


def scripted_votes(rng, items, voters=3, accuracy=0.8):
    """Shape (items, voters): each voter gives the true one of three labels, or else any."""
    truth = rng.choice(3, items, p=[0.6, 0.3, 0.1])
    return np.where(rng.random((items, voters)) < accuracy, truth[:, None], rng.integers(0, 3, (items, voters)))


def counted(votes):
    return np.stack([(votes == label).sum(axis=1) for label in range(3)], axis=1)


def independent(hits, total, prefix):
    return Sample(np.arange(total) < hits, np.array([f"{prefix}{n}" for n in range(total)], dtype=object))


@pytest.mark.parametrize("seed", range(10))
def test_kappa_equals_statsmodels_and_alpha_equals_krippendorff(seed):
    rng = np.random.default_rng(seed)
    votes = scripted_votes(rng, 60, voters=2 + seed % 4)
    assert fleiss_kappa(counted(votes)).value == pytest.approx(inter_rater.fleiss_kappa(counted(votes)), abs=1e-12)
    gappy = np.where(rng.random(votes.shape) < 0.3, np.nan, votes)
    expected = krippendorff.alpha(gappy.T, level_of_measurement="nominal")
    assert krippendorff_alpha(counted(gappy)).value == pytest.approx(expected, abs=1e-12)


def test_kappa_by_hand_with_unequal_numbers_of_votes():
    # Pairs agree in 1, 1/3 and 1 of cases; the first label's mean share is 5/9; the single vote is ignored.
    chance = (5 / 9) ** 2 + (4 / 9) ** 2
    value = fleiss_kappa(np.array([[2, 0], [2, 1], [0, 4], [1, 0]])).value
    assert value == pytest.approx((7 / 9 - chance) / (1 - chance))


@pytest.mark.parametrize("measure", [fleiss_kappa, krippendorff_alpha])
def test_what_cannot_be_measured_is_nan(measure):
    assert np.isnan(measure(np.array([[3, 0]] * 20), 100)).all()
    assert np.isnan(measure(np.array([[1, 0], [0, 1]]), 100)).all()
    value, low, _ = measure(np.array([[3, 0], [0, 3]] * 10), 100)
    assert value == 1 and np.isnan(low)


def test_the_interval_is_that_of_literally_resampled_items():
    rng = np.random.default_rng(0)
    counts = counted(scripted_votes(rng, 200))
    draws = [inter_rater.fleiss_kappa(counts[rng.integers(0, 200, 200)]) for _ in range(3000)]
    estimate = fleiss_kappa(counts, 3000, seed=1)
    assert estimate[1:] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.01)
    assert estimate == fleiss_kappa(counts, 3000, seed=1)


@pytest.mark.parametrize("measure", [fleiss_kappa, krippendorff_alpha])
def test_intervals_cover_the_truth(measure):
    rng = np.random.default_rng(1)
    truth = measure(counted(scripted_votes(rng, 100_000))).value
    estimates = [measure(counted(scripted_votes(rng, 150)), 500) for _ in range(300)]
    assert 0.91 <= np.mean([low <= truth <= high for _, low, high in estimates]) <= 0.98


def test_agreement_and_lean_by_hand():
    votes = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 1]])
    items = np.arange(4)
    assert agreement_with_others(counted(votes), items, votes[:, 0]).value == pytest.approx((0 + 0.5 + 1 + 1) / 4)
    assert lean(counted(votes), items, votes[:, 0], towards=1).value == pytest.approx((1 + 0.5 + 0 + 0) / 4)
    assert lean(counted(votes), items, votes[:, 2], towards=1).value == pytest.approx((-0.5 - 1 + 0 + 0) / 4)


def test_one_step_of_dawid_skene_by_hand():
    # Votes 00, 01 and 11 start at (1, 0), (1/2, 1/2) and (0, 1). Voter 0 then says 0 with probability 1 for a true
    # 0 and 1/3 for a true 1, and voter 1 says 0 with 2/3 and 0; so only the split item stays in doubt.
    votes = np.array([[0, 0], [0, 1], [1, 1]])
    items, voters = np.indices(votes.shape).reshape(2, -1)
    posterior = dawid_skene(items, voters, votes.ravel(), (4, 2), iterations=1)
    assert posterior == pytest.approx(np.array([[1, 0], [0.5, 0.5], [0, 1], [0, 0]]), abs=1e-8)


def test_dawid_skene_equals_what_crowd_kit_gave():
    # From Crowd-Kit 1.4.2: DawidSkene(n_iter=3, tol=-inf).fit_predict_proba. It is too large to install for tests.
    recorded = {
        0: [0.799465, 0.200535, 0],
        3: [0.130274, 0.869726, 0],
        4: [0.198077, 0.801923, 0],
        7: [0.002734, 0, 0.997266],
        9: [0.892466, 0, 0.107534],
    }
    votes = np.array(
        [[*map(int, item)] for item in ("001", "000", "111", "101", "011", "001", "110", "220", "212", "020")]
    )
    items, voters = np.indices(votes.shape).reshape(2, -1)
    posterior = dawid_skene(items, voters, votes.ravel(), (10, 3), iterations=3)
    assert posterior[list(recorded)] == pytest.approx(np.array(list(recorded.values())), abs=1e-6)


def test_dawid_skene_outdoes_the_majority_when_some_voters_guess():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 600)
    votes = np.where(rng.random((600, 7)) < [0.9] * 3 + [0] * 4, truth[:, None], rng.integers(0, 3, (600, 7)))
    items, voters = np.indices(votes.shape).reshape(2, -1)
    posterior = dawid_skene(items, voters, votes.ravel(), (600, 3))
    assert (posterior.argmax(axis=1) == truth).mean() > 0.97 > 0.92 > (counted(votes).argmax(axis=1) == truth).mean()


@pytest.mark.parametrize("counts", [(789, 3513, 100, 487), (0, 30, 5, 40), (25, 25, 1, 9)])
def test_independent_shares_equal_statsmodels(counts):
    first, _, difference = compare_shares(independent(*counts[:2], "a"), independent(*counts[2:], "b"))
    assert first[1:] == pytest.approx(proportion.proportion_confint(*counts[:2], method="wilson"))
    assert difference[1:] == pytest.approx(proportion.confint_proportions_2indep(*counts, method="newcomb"))


def test_copies_of_one_person_add_no_certainty():
    first, second = independent(10, 40, "a"), independent(30, 50, "b")
    copied = Sample(first.hits.repeat(8), first.clusters.repeat(8))
    once, many = compare_shares(first, second).difference, compare_shares(copied, second).difference
    assert once.low - 0.01 < many.low <= once.low and once.high <= many.high < once.high + 0.01


@pytest.mark.parametrize("design", ["clustered", "paired"])
def test_shares_that_are_equal_raise_few_false_alarms(design):
    rng = np.random.default_rng(0)
    clusters = np.arange(80).repeat(5).astype(object)
    intervals = []
    for _ in range(600):
        first, second = rng.random((2, 400)) < rng.beta(1, 3, (2, 80)).repeat(5, axis=1)
        if design == "paired":
            first, second = first ^ (rng.random((2, 400)) < 0.05)
        others = clusters if design == "paired" else clusters + 80
        intervals.append(compare_shares(Sample(first, clusters), Sample(second, others)).difference)
    assert 0.02 <= np.mean([low > 0 or high < 0 for _, low, high in intervals]) <= 0.075
