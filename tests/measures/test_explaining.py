from dataclasses import replace

import numpy as np
import pytest

from pi_mmdet.auditing import measure
from pi_mmdet.settings import Settings
from pi_mmdet.synthetic.worlds import World
from tests.oracle import make_detections, make_labels, row_of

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


def test_a_citys_own_false_positives_are_reweighted_too():
    city, night = np.repeat(["A", "B"], 100), np.r_[np.arange(100) < 20, np.arange(100) < 80]
    labels = make_labels(range(200), [BOX] * 200, 200, None, {"city": city, "night": night.astype(str)})
    rows = [[image, *BOX, 0.5] for image in range(200)] + [
        [image, 500, 0, 9, 9, 0.9] for image in np.flatnonzero(night)
    ]
    result = measure(labels, [make_detections(rows)], Settings(attribute="city", adjust=("night",), resamples=0))
    assert row_of(result, "A - B", "bAP").value > 0.25
    assert row_of(result, "A - B", "bAP_adjusted").value == pytest.approx(0, abs=0.001)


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
