"""A quick seeded cut of tools/benchmarks/calibration."""

import pytest
from scipy.stats import binom

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.grouping.plan import make_plan
from tools.benchmarks.calibration.catalogue import SYNTHETIC, real_cases
from tools.benchmarks.calibration.real_worlds import RealData
from tools.benchmarks.calibration.recipes import WorldRecipe
from tools.benchmarks.calibration.steps import detector
from tools.benchmarks.calibration.trials import audit_draws, audit_once, true_gaps
from tools.benchmarks.calibration.worlds import ATTRIBUTE

RESAMPLES = 60
#: False alarms are counted over these simulations together, since none has enough draws to tell 6% from 10%.
NO_GAP, DRAWS_EACH = ("blind", "clustered", "video", "cities"), 100
DRAWS = len(NO_GAP) * DRAWS_EACH
MOST_ALARMS = 32


def test_the_limit_on_alarms_tells_ten_percent_from_the_nominal_six():
    assert binom.sf(MOST_ALARMS, DRAWS, 0.10) > 0.89
    assert binom.sf(MOST_ALARMS, DRAWS, 0.06) < 0.05


def test_a_blind_detector_rarely_raises_an_alarm():
    alarms = {}
    for name in NO_GAP:
        trials = audit_draws(SYNTHETIC[name].draw, range(DRAWS_EACH), RESAMPLES)
        assert len(trials.tested) == DRAWS_EACH, name
        assert abs(trials.mean_points()) <= 3 * trials.spread_points() / DRAWS_EACH**0.5, name
        alarms[name] = trials.tested["alarm"].sum()
    assert sum(alarms.values()) <= MOST_ALARMS, alarms
    assert max(alarms.values()) <= binom.ppf(0.995, DRAWS_EACH, 0.06), alarms


def test_video_that_is_resampled_by_frame_raises_false_alarms():
    alarms = SYNTHETIC["video-by-frame"].audit(range(60), RESAMPLES).draws["alarm"].sum()
    assert alarms > binom.ppf(0.97, 60, 0.06)


def test_shuffled_video_is_not_taken_for_whole_clips():
    plans = (make_plan(SYNTHETIC["shuffled-video"].draw(seed)[0], Settings()) for seed in range(10))
    assert {plan.resampled.basis for plan in plans} == {"unknown"}


def test_a_blind_detector_has_a_large_raw_gap():
    assert SYNTHETIC["blind"].audit(range(8), resamples=0).mean_points("AP_shared") > 4


@pytest.mark.parametrize("name", ["night-gap", "occlusion", "phantoms", "three-groups", "drop-limit", "search"])
def test_a_brief_audit_decides_as_a_whole_one_does(name):
    case = SYNTHETIC[name]
    labels, *runs = case.draw(0)
    settings = Settings(ATTRIBUTE, resamples=RESAMPLES, people=False, **case.options)
    brief, whole = audit_once(labels, runs, settings, brief=True), measure(labels, runs, settings)
    for part in ("verdicts", "findings", "gates", "adjustments", "changes"):
        assert getattr(brief, part) == getattr(whole, part), part
    for table in ("results", "comparisons"):
        # Only everyone's AP is measured, so it has no family to be corrected in. No decision reads that p.
        kept, every = getattr(brief, table), getattr(whole, table)
        for rows, columns in ((kept[kept["metric"] != "AP"], []), (kept, ["p"])):
            assert len(rows.drop(columns=columns).merge(every)) == len(rows)


#: Simulations that broke an earlier method so often that a few draws show it.
REGRESSIONS = [
    *("lower-scores", "hidden-gap", "small-group", "pairs", "occluded-city", "three-groups", "night-scores"),
    *("unnamed-video", "low-scores", "phantoms", "cluttered-city", "planted", "blind-large"),
]
FEW_DRAWS = 15


def assert_consistent_with_targets(case):
    """Each result is within its target, or beyond it by no more than the sampling error of so few draws."""
    tested = case.audit(range(FEW_DRAWS), RESAMPLES).tested
    for target in case.truth.targets:
        observed = tested[target.name]
        assert observed.count() == FEW_DRAWS, target.name
        if target.in_points:
            assert abs(observed.mean()) <= target.most + 2 * observed.sem(), target.name
        else:
            least, most = max(target.least, 0), min(target.most, 1)
            assert least == 0 or observed.sum() >= max(binom.ppf(0.01, FEW_DRAWS, least), 1), target.name
            assert observed.sum() <= (most and binom.ppf(0.99, FEW_DRAWS, most)), target.name


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_synthetic_simulation_meets_its_targets(name):
    assert_consistent_with_targets(SYNTHETIC[name])


@pytest.mark.parametrize("name", ["real-tiled", "real-dim", "real-size"])
def test_a_simulation_of_real_people_meets_its_targets(real_data, name):
    labels = load_labels(real_data / "bdd100k_detections/labels.json")
    detections = read_detections(real_data / "bdd100k_detections/cascade_rcnn.json", labels)
    assert_consistent_with_targets(real_cases(RealData(labels, detections))[name])


def test_a_large_draw_measures_the_gap_that_was_planted():
    # With exact boxes and no false positive on anyone, bAP is the share of people who are found.
    recipe = WorldRecipe((detector(miss=(0.05, 0.01, 0.09), box_error=0),), (4000, 4000, 4000))
    assert true_gaps(recipe, people=24_000) == pytest.approx((8, 8), abs=1)


@pytest.mark.parametrize("name", SYNTHETIC)
def test_a_seed_fixes_a_simulation(name):
    (labels, first, *_), (again, second, *_) = SYNTHETIC[name].draw(1), SYNTHETIC[name].draw(1)
    assert labels.boxes.equals(again.boxes)
    assert (first.boxes == second.boxes).all()
