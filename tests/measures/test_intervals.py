import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.measures.statistics import intervals
from pi_mmdet.measures.statistics.resampling import Draws
from pi_mmdet.measures.statistics.sides import Side, small_sample
from tests.oracle import random_scenes, row_of
from tools.benchmarks.calibration.worlds import World


def resampled_mean(values, resamples=20_000):
    images = np.arange(len(values))
    draws = Draws.of(images, resamples, seed=0)
    return draws.total(images, values) / draws.total(images)


def test_a_resampled_mean_gets_students_interval():
    values = np.random.default_rng(0).normal(0.05, 0.1, 12)
    estimate, expected = intervals.of_difference(resampled_mean(values), (), clusters=12), stats.ttest_1samp(values, 0)
    assert (estimate.low, estimate.high) == pytest.approx(expected.confidence_interval(), abs=0.001)
    assert estimate.p == pytest.approx(expected.pvalue, rel=0.05)


@pytest.mark.parametrize("hits", [0, 3, 200, 400])
def test_a_share_of_independent_people_gets_wilsons_interval_or_a_little_more(hits):
    estimate = intervals.of_side(intervals.side_of(resampled_mean(1.0 * (np.arange(400) < hits), 5000), 400, 400))
    low, high = proportion_confint(hits, 400, method="wilson")
    assert estimate.high == pytest.approx(high, abs=0.0015)
    assert low - 0.003 < estimate.low <= low + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_holm_agrees_with_statsmodels(seed):
    p = np.random.default_rng(seed).beta(0.3, 2, 9)
    corrected = intervals.holm([np.nan, *p])
    assert np.isnan(corrected[0])
    assert corrected[1:] == pytest.approx(multipletests(p, method="holm")[1])


def test_slices_are_corrected_together_and_apart_from_the_primary_test():
    labels, detections = World(handicap=0.3).draw(0)
    rows = measure(
        labels, [detections], Settings(attribute="group", by=("occluded", "box_size"), resamples=100)
    ).results
    gaps = rows[rows["is_gap"] & (rows["metric"] == "bAP") & ~rows["too_few"]].set_index("slice")
    assert gaps["p"]["all"] == gaps["p_uncorrected"]["all"]
    slices = gaps.drop("all")
    assert len(slices) == 5
    assert slices["p"].tolist() == pytest.approx(multipletests(slices["p_uncorrected"], method="holm")[1])


@pytest.mark.parametrize("seed", range(5))
def test_every_figure_lies_in_its_interval(seed):
    labels, detections = random_scenes(seed, images=40, people=200)
    result = measure(labels, [detections], Settings(by=("occluded",), adjust=("time_of_day",), resamples=60))
    rows = result.results[result.results["metric"] != "holdout_bound"]
    assert ((rows["low"] <= rows["value"]) & (rows["value"] <= rows["high"]) & (rows["reason"] == "")).all()
    shares = rows[~rows["is_gap"] & (rows["metric"] != "fppi")]
    assert shares["low"].min() >= 0 and shares["high"].max() <= 1 and shares["p"].isna().all()
    tested = rows.dropna(subset="p")
    assert ((tested["p_uncorrected"] < 0.05) == ((tested["low"] > 0) | (tested["high"] < 0))).all()


def test_the_seed_alone_decides_the_draws():
    labels, detections = random_scenes(0)
    first, again, other = (measure(labels, [detections], Settings(resamples=40, seed=seed)) for seed in (1, 1, 2))
    assert first.results.equals(again.results)
    assert first.results["value"].equals(other.results["value"])
    assert row_of(first, "LS", "AP").standard_error != row_of(other, "LS", "AP").standard_error


def test_the_small_sample_correction_by_hand():
    sides = [Side(0.9, 0.09 / 198, 198, 198), -Side(1.0, 0.0, 18, 18)]
    assert small_sample(sides) == pytest.approx((-0.8 / 200 + 1 / 20, 0.82 / 200**2 + 1 / 20**2))
    # 400 people in 16 clips vary as 101 independent ones would.
    step = 1 / 103 + 1.5 * 0.03 / 4 * 0.96**0.5
    assert small_sample([Side(0.1, 0.03**2, 16, 400)]) == pytest.approx((0.8 * step, 0.82 * step**2))


@pytest.mark.parametrize(("first", "second"), [((25, 500), (0, 30)), ((40, 200), (3, 40))])
def test_a_gap_between_independent_people_is_near_agresti_and_caffos(first, second):
    series = [resampled_mean(1.0 * (np.arange(people) < misses), 4000) for misses, people in (first, second)]
    sides = intervals.side_of(series[0], first[1], first[1]), -intervals.side_of(series[1], second[1], second[1])
    estimate = intervals.of_difference(series[0] - series[1], sides, second[1])
    expected = confint_proportions_2indep(*first, *second, method="agresti-caffo")
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.008)


def test_fiellers_interval_ends_where_the_test_of_that_ratio_is_at_5_percent():
    random = np.random.default_rng(0)
    bottom = np.append(0.1, random.normal(0.1, 0.02, 500))
    top = 0.3 * bottom + np.append(0.02, random.normal(0.02, 0.01, 500))
    estimate = intervals.of_ratio(top, (), bottom, (), clusters=50)
    assert estimate.value == pytest.approx(0.5)
    ends = [intervals.of_difference(top - end * bottom, (), clusters=50).p for end in (estimate.low, estimate.high)]
    assert ends == pytest.approx([0.05, 0.05])
    assert np.isnan(intervals.of_ratio(top, (), bottom - 0.09, (), clusters=50).low)


@pytest.mark.parametrize("rate", [0.03, 0.15, 0.4])
def test_the_keener_test_of_miss_rates_keeps_its_level(rate):
    """The exact chance of a false alarm, for 96 and 48 independent people."""
    sizes, chance = np.array([96, 48]), 0.0
    for misses in np.ndindex(*(stats.binom.ppf(0.9999, sizes, rate).astype(int) + 1)):
        rates = misses / sizes
        gap, spread = rates[0] - rates[1], np.sqrt((rates * (1 - rates) / sizes).sum() / 2)
        sides = [
            Side(rate, rate * (1 - rate) / n, n, n, sign) for rate, n, sign in zip(rates, sizes, (1, -1), strict=True)
        ]
        p = intervals.p_of_proportions(np.array([gap, gap - spread, gap + spread]), sides)
        chance += stats.binom.pmf(misses, sizes, rate).prod() * (p < 0.01)
    assert chance <= 0.01
