"""The honest choice."""

from dataclasses import replace

import numpy as np
import pytest

import pi_mmdet
from pi_mmdet.fix.choosing import Family, best
from pi_mmdet.fix.trying import Trained, Trials
from pi_mmdet.remedies.contract import RIGHT, DetectionRemedy
from pi_mmdet.remedies.menu import BUILT_IN
from tests.fix.conftest import shy_of_small
from tools.benchmarks.fix.false_alarms import HarmOnly, Sample, ThresholdOnly, Trade, World

QUICK = {"attribute": "build", "resamples": 100}


class Memorise(DetectionRemedy, frozen=True):
    """Perfect on the images that it was fitted on, and no use on any other."""

    name = "memorise"
    right: tuple[float, ...] = ()

    def fit(self, runs, grade):
        return Memorise(tuple(runs[0].scores[grade(runs[0]) == RIGHT].tolist()))

    def apply(self, runs):
        return replace(runs[0], scores=np.where(np.isin(runs[0].scores, self.right), 1.0, runs[0].scores))


def test_miss_rates_are_those_at_the_unchanged_models_false_positives():
    labels, found = shy_of_small(0)
    small, _, wrong = np.reshape([each["score"] for each in found], (-1, 3)).T
    result = pi_mmdet.fix(labels, found, **QUICK)
    row = result.trials.set_index("group").loc["small"]
    assert (result.status, result.remedy, result.worst_group) == ("improved", "rescore", "small")
    assert row["before"] == np.mean(small <= wrong[wrong < 0.5].max())
    assert row["fppi_before"] == row["fppi_after"] == np.mean(wrong >= 0.5)
    assert row["after"] == 0 and row["gained"] == round(120 * row["before"])


def test_a_remedy_is_judged_on_images_that_it_was_not_fitted_on():
    result = pi_mmdet.fix(*shy_of_small(0), remedies=[Memorise], **QUICK)
    assert (result.status, result.remedy) == ("nothing_shown", None) and not result.trials["change"].any()
    assert 0 < result.detectable_gain < 0.3


def test_a_lower_threshold_is_no_remedy_even_where_it_adds_no_false_positive():
    labels, found = shy_of_small(0)
    result = pi_mmdet.fix(
        labels, [each for place, each in enumerate(found) if place % 3 < 2], remedies=[ThresholdOnly], **QUICK
    )
    assert result.remedy is None and not result.trials["change"].any()
    assert "adds no false positive" in " ".join(repr(result).split())


@pytest.mark.parametrize("remedy", [HarmOnly(), Trade()])
def test_a_remedy_that_harms_the_better_served_group_is_not_chosen(remedy):
    (trial,), judge = Sample(World(150, gap=0.0 if remedy == HarmOnly() else 1.0), 1).trials([remedy])
    assert best([trial], judge.worst) is None
    assert trial.verdict == "dropped" or (trial.verdict == "harms" and "g1" in trial.harmed)


def test_p_is_corrected_for_every_remedy_pair_and_group_and_the_hopeless_are_dropped():
    sample = Sample(World(gap=1.5, gain=2.0), 0)
    trials, judge = sample.trials([BUILT_IN["tiles"], BUILT_IN["mirror"], HarmOnly()])
    tiles = trials[0]
    assert best(trials, judge.worst) is tiles and judge.could_be_worst() == 1
    assert tiles.p == pytest.approx(tiles.changes["g0"].p * 3 / 0.8)
    assert trials[2].verdict == "dropped"
    assert Sample(World(groups=5), 0).trials([ThresholdOnly()])[1].could_be_worst() == 5
    family = Family(singles=4, pairs=6, groups=2)
    assert 2 * (4 / family.tests() + 6 / family.tests(is_pair=True)) == pytest.approx(1)


def test_a_training_remedy_must_beat_plain_training_too():
    sample = Sample(World(gap=1.5, gain=2.0), 0)
    _, judge = sample.trials([ThresholdOnly()])
    better, _ = sample.run([BUILT_IN["tiles"]], judge.images, "")
    trained = [Trained("no better", "", better, better), Trained("better", "", better, sample.baseline)]
    trials, _ = Trials(sample.labels, judge, [sample.baseline], None, print).of([], trained)
    assert [each.verdict for each in trials] == ["no_evidence", "improved"]


def test_losing_the_people_in_no_group_is_harm():
    labels, found = shy_of_small(0)
    for person in labels["annotations"][1::4]:
        del person["attributes"]["build"]
    lost = {tuple(person["bbox"][:2]) for person in labels["annotations"][1::4]}

    class Careless(DetectionRemedy, frozen=True):
        name = "careless"

        def apply(self, runs):
            is_lost = [tuple(box[:2]) in lost for box in runs[0].boxes]
            return replace(runs[0], scores=np.where(is_lost, 0, np.where(runs[0].boxes[:, 3] < 50, 1, runs[0].scores)))

    assert set(pi_mmdet.fix(labels, found, remedies=[Careless], **QUICK).trials["verdict"]) == {"harms"}


def test_one_cluster_or_a_few_people_show_nothing():
    labels, found = shy_of_small(0, images=15)
    assert pi_mmdet.fix(labels, found, **QUICK).detectable_gain is None
    labels, found = shy_of_small(0, images=40)
    for image in labels["images"]:
        image["attributes"] = {"video": f"clip {image['id'] % 2}"}
    assert pi_mmdet.fix(labels, found, **QUICK).status == "nothing_shown"
