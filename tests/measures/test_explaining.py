from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.measures.statistics import smoothing
from tests.oracle import (
    countable,
    having,
    literal_balanced_ap,
    make_detections,
    make_labels,
    matches_against_everyone,
    random_scenes,
    row_of,
)
from tools.benchmarks.calibration.worlds import World

BOX = [0, 0, 100, 100]


def one_person_an_image(cast):
    """From (group, pose, found, how many). With no false positives, balanced AP is recall."""
    people = [person[:3] for person in cast for _ in range(person[3])]
    group, pose, found = zip(*people, strict=True)
    labels = make_labels(range(len(people)), [BOX] * len(people), len(people), {"skin_tone": group, "pose": pose})
    return labels, [make_detections([[image, *BOX, 0.9] for image in np.flatnonzero(found)])]


#: Everyone standing is found, and half of those seated. The pooled mix is 100 standing to 60 seated.
CONFOUNDED = [("LS", "standing", True, 80), ("LS", "seated", True, 10), ("LS", "seated", False, 10)]
CONFOUNDED += [("DS", "standing", True, 20), ("DS", "seated", True, 20), ("DS", "seated", False, 20)]


def test_adjusting_reweights_each_group_to_the_pooled_mix():
    result = measure(*one_person_an_image(CONFOUNDED), Settings(adjust=("pose",), resamples=200))
    assert row_of(result, "LS - DS", "bAP").value == pytest.approx(0.9 - 2 / 3)
    assert [row_of(result, group, "bAP_adjusted").value for group in ("LS", "DS")] == pytest.approx([130 / 160] * 2)
    assert result.adjustments[0].share_explained == pytest.approx(1)
    assert result.adjustments[0].lacking == ()


def test_a_stratum_that_a_group_lacks_is_named_and_left_out():
    cast = [*CONFOUNDED, ("LS", "cycling", False, 30), ("LS", None, False, 2)]
    result = measure(*one_person_an_image(cast), Settings(adjust=("pose",), resamples=50))
    assert row_of(result, "LS", "bAP_adjusted").value == pytest.approx(130 / 160)
    assert result.adjustments[0].lacking == ("DS: pose=missing", "DS: pose=cycling")
    assert "leaves out 32 people" in result.adjustments[0].sentence


def test_groups_with_no_stratum_in_common_cannot_be_adjusted():
    cast = [("LS", "standing", True, 30), ("DS", "seated", True, 25)]
    result = measure(*one_person_an_image(cast), Settings(adjust=("pose",), resamples=50))
    assert np.isnan(row_of(result, "LS - DS", "bAP_adjusted").value)
    assert "cannot be adjusted" in result.adjustments[0].sentence


def test_equal_mixes_leave_balanced_ap_as_it_is():
    labels, detections = World().draw(0)
    labels = replace(labels, box_attributes=labels.box_attributes.assign(alike=1.0))
    result = measure(labels, [detections], Settings(attribute="group", adjust=("alike",), resamples=30))
    draws = [result.draws["synthetic", "all", "B", metric] for metric in ("bAP", "bAP_adjusted")]
    assert draws[0] == pytest.approx(draws[1], abs=1e-12)
    assert result.adjustments[0].share_explained is None


def test_the_miss_rate_is_adjusted_too_and_each_share_has_an_interval():
    result = measure(*one_person_an_image(CONFOUNDED), Settings(adjust=("pose",), resamples=500))
    assert [row_of(result, group, "miss_rate_adjusted").value for group in ("LS", "DS")] == pytest.approx(
        [30 / 160] * 2
    )
    (one,) = result.adjustments
    assert 0.3 < one.share_low < 0.8 and one.share_high > 1.3
    # Balanced AP equals recall here, but has a larger small-sample correction.
    assert one.share_low < one.miss_rate_share_low < 1 < one.miss_rate_share_high < one.share_high
    by_recall = Settings(adjust=("pose",), resamples=500, partial_labels=True)
    (recall,) = measure(*one_person_an_image(CONFOUNDED), by_recall).adjustments
    assert (one.miss_rate_share_low, one.miss_rate_share_high) == pytest.approx((recall.share_low, recall.share_high))


def test_a_persons_weight_applies_to_the_false_positives_on_them():
    labels, detections = random_scenes(1, images=40, people=300)
    result = measure(labels, [detections], Settings(attribute="time_of_day", adjust=("occluded",), resamples=0))
    own, hidden = having(labels, "time_of_day", "night"), having(labels, "occluded", "true")
    pooled, share = hidden[countable(labels)].mean(), hidden[own].mean()
    weights = own * np.where(hidden, pooled / share, (1 - pooled) / (1 - share))
    expected = literal_balanced_ap(matches_against_everyone(labels, detections), weights).mean()
    assert row_of(result, "night", "bAP_adjusted").value == pytest.approx(expected, abs=1e-9)


def by_distance(seed, people=600):
    """Distance alone decides who is found, and B stands further away, within every bin too."""
    random = np.random.default_rng(seed)
    distance = random.random(people)
    group = np.where(random.random(people) < 0.05 + 0.9 * distance, "B", "A")
    found = np.flatnonzero(random.random(people) > distance)
    labels = make_labels(range(people), [BOX] * people, people, {"group": group, "distance": distance})
    return labels, [make_detections([[image, *BOX, 0.9] for image in found])]


@pytest.mark.slow
def test_a_measurement_leaves_no_remainder_and_the_error_is_the_true_spread():
    settings = Settings(attribute="group", reference="A", adjust=("distance/2",), resamples=100)
    rows = [row_of(measure(*by_distance(seed), settings), "A - B", "miss_rate_adjusted") for seed in range(80)]
    values, errors = np.array([[row.value, row.standard_error] for row in rows]).T
    assert abs(values.mean()) < 0.015, "two bins alone leave 0.1"
    assert errors.mean() == pytest.approx(values.std(ddof=1), rel=0.25)


def test_smooth_weights_reach_the_pooled_means_and_shares():
    random = np.random.default_rng(0)
    size, stratum = random.lognormal(size=2000), random.integers(3, size=2000)
    own, basis = random.random(2000) < 1 / (1 + size), smoothing.rank_basis([size], 500)
    shares = np.bincount(stratum) / 2000
    weights = smoothing.balancing_weights(basis[own], stratum[own], shares, basis.mean(axis=0))
    assert np.average(basis[own], axis=0, weights=weights) == pytest.approx(basis.mean(axis=0), abs=1e-4)
    assert np.bincount(stratum[own], weights) / own.sum() == pytest.approx(shares)


def test_groups_whose_measurements_do_not_overlap_cannot_be_adjusted():
    labels, runs = by_distance(0, people=200)
    apart = pd.Categorical(np.where(labels.box_attributes["distance"] > 0.5, "B", "A"))
    labels = replace(labels, box_attributes=labels.box_attributes.assign(group=apart))
    result = measure(labels, runs, Settings(attribute="group", adjust=("distance",), resamples=50))
    assert "cannot be adjusted" in result.adjustments[0].sentence


def test_a_confounder_that_only_lowers_scores_ranks_by_the_miss_rate():
    labels, (detections,) = one_person_an_image([(*person[:2], True, person[3]) for person in CONFOUNDED])
    scores = np.where(labels.box_attributes["pose"] == "seated", 0.3, 0.9)
    (row,) = measure(labels, [replace(detections, scores=scores)], Settings(resamples=0)).confounders.itertuples()
    assert (row.explained, row.miss_rate_cost, row.miss_rate_explained) == pytest.approx((0, 1, 0.2 - 2 / 3))


def test_a_confounders_imbalance_and_cost():
    (row,) = measure(*one_person_an_image(CONFOUNDED), Settings(resamples=0)).confounders.itertuples()
    assert (row.attribute, row.imbalance, row.cost) == ("pose", pytest.approx(2 / 3 - 0.2), pytest.approx(0.5))
    assert row.explained == pytest.approx(0.9 - 2 / 3)


def test_a_real_gap_is_not_put_down_to_an_uneven_but_harmless_attribute():
    cast = [("LS", "standing", True, 80), ("LS", "seated", True, 20)]
    cast += [
        ("DS", pose, found, count) for pose, count in (("standing", 10), ("seated", 20)) for found in (True, False)
    ]
    (row,) = measure(*one_person_an_image(cast), Settings(resamples=0)).confounders.itertuples()
    assert row.imbalance > 0.4 and (row.cost, row.explained) == pytest.approx((0, 0))


def test_the_true_confounder_ranks_first():
    labels, detections = World(occluded=(0.2, 0.6)).draw(0)
    ranked = measure(labels, [detections], Settings(attribute="group", resamples=0)).confounders
    assert ranked["attribute"][0] == "occluded" and set(ranked["attribute"]) == {"occluded", "box_size", "crowding"}
