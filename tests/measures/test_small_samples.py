"""The small-sample correction: paired changes, each guard against the case that needs it, and its coverage."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tally import Tally
from pi_mmdet.measures.analysis import comparison
from pi_mmdet.measures.statistics import intervals
from pi_mmdet.measures.statistics.sample_size import people_by_error
from pi_mmdet.measures.statistics.sides import Side, change_sides, small_sample
from tests.oracle import random_scenes
from tools.benchmarks.coverage import SCENARIOS, Simulation, simulate


def people(missed, count, together=1):
    """`count` people, `together` in each cluster, of whom the first `missed` are missed."""
    return Tally(np.arange(count) // together, np.arange(count) < missed, count)


def test_a_sides_variance_is_that_of_leaving_out_each_cluster():
    random = np.random.default_rng(0)
    cluster, missed = random.integers(7, size=90), random.random(90) < 0.3
    moves = [missed[cluster != each].mean() - missed.mean() for each in range(7)]
    side = Side.of(Tally(cluster, missed, 90))
    assert (side.value, side.variance) == pytest.approx((missed.mean(), np.square(moves).sum()))


def test_a_change_rests_on_the_people_lost_and_gained():
    before, after = (Tally(np.arange(5), np.array(each), 5) for each in ([1, 1, 0, 0, 0.5], [1, 0, 1, 1, 0.25]))
    assert [(side.sign, side.value) for side in change_sides([before], [after])] == [(1, 0.4), (-1, 0.25)]
    assert [side.sign for side in change_sides([before] * 2, [after] * 2)] == [1, -1, -1, 1]
    assert intervals.of_tally_change(before, after).value == pytest.approx(0.15)


@pytest.mark.parametrize("missed", [0, 40])
def test_two_models_that_agree_get_about_the_exact_bound_on_an_unseen_loss(missed):
    estimate = intervals.of_tally_change(people(missed, 80), people(missed, 80))
    exact = stats.binomtest(0, 80).proportion_ci().high
    assert exact <= estimate.high == -estimate.low < exact + 0.002


def test_one_cluster_gives_a_value_and_no_interval():
    one = people(3, 30, together=30)
    for estimate in (intervals.of_tally(one), intervals.of_tally_change(people(0, 30, together=30), one)):
        assert estimate.value == pytest.approx(0.1) and np.isnan([estimate.low, estimate.high]).all()


@pytest.mark.parametrize("count", [30, 60, 200])
@pytest.mark.parametrize("lost", [0.02, 0.05, 0.1])
def test_a_true_loss_is_seldom_above_the_interval(count, lost):
    """The exact chance that a gate at the true loss passes."""
    highs = [intervals.of_tally_change(people(0, count), people(each, count)).high for each in range(count // 5)]
    assert stats.binom.pmf(np.flatnonzero(np.array(highs) <= lost), count, lost).sum() <= 0.03


def test_small_clips_may_fail_whole_though_none_was_seen_to():
    exact = stats.binomtest(0, 30).proportion_ci().high
    assert intervals.of_tally(people(0, 60, together=2)).high == pytest.approx(exact, abs=0.01)
    assert intervals.of_tally(people(0, 3000, together=100)).high < 0.005


def test_a_small_group_is_taken_to_fail_by_the_clip_where_a_large_one_does():
    """A tenth of A's clips fail whole. That none of B's 15 does happens one time in five."""
    lucky = -Side.of(people(0, 450, together=30))
    by_clip = people(450, 4500, together=30)
    scattered = replace(by_clip, amounts=np.arange(4500) % 10 == 0)
    p = [intervals.of_sides(0.1, side.variance, [side, lucky]).p for side in map(Side.of, (by_clip, scattered))]
    assert p[0] > 0.3 and p[1] < 0.001


def test_a_steady_small_group_gets_the_large_groups_spread_in_balanced_ap():
    large, small = Side(0.6, 0.01**2, 900, 900, is_balanced_ap=True), Side(0.6, 0, 100, 100, -1, is_balanced_ap=True)
    assert small_sample([large, small])[1] == pytest.approx(0.09 * 0.9 * (1 / 900 + 1 / 100) - 0.01**2)
    assert small_sample([replace(large, is_balanced_ap=False), small])[1] < 0.01**2


def test_the_correction_shrinks_faster_than_the_variance_in_a_plan():
    error = 0.1 / 2.801585  # A gap of 10 points is then found four times in five.
    assert people_by_error(0.05, (300, 100), error, correction=error**2) == pytest.approx((600, 200), abs=1)


def test_runs_are_paired_in_every_slice_and_agree_only_where_nothing_changed(monkeypatch):
    labels, run = random_scenes(0, images=40, people=200)
    at_night = labels.image_attributes["time_of_day"].to_numpy()[run.image] == "night"
    dimmed = replace(run, name="dimmed", scores=np.where(at_night, run.scores / 4, run.scores))
    paired, pair = [], comparison.paired_rows
    monkeypatch.setattr(comparison, "paired_rows", lambda *rows: paired.extend(pair(*rows)) or paired)
    measure(labels, [run, dimmed], Settings(by=("time_of_day",), resamples=60))
    rows = [row for row in paired if row.metric in ("miss_rate", "fppi")]
    assert {row.group for row in rows if row.slice == "time_of_day=night"} == {"all", "LS", "DS", "LS - DS"}
    assert all(row.agrees == (row.slice not in ("all", "time_of_day=night")) for row in rows)
    assert all(row.estimate.low < row.estimate.value <= row.estimate.high for row in rows)


@pytest.mark.parametrize(("kind", "scenario"), list(zip(["video without ids", "strong"], SCENARIOS, strict=True)))
def test_intervals_cover_the_truth_and_are_sharp(kind, scenario):
    found = simulate(Simulation(kind, scenario, 60, is_uneven=False), 200, np.random.default_rng(0))
    # 0.92 is two standard errors of this simulation under 0.95.
    assert found["coverage"].min() >= 0.92
    assert found["width"].median() <= 1.35
