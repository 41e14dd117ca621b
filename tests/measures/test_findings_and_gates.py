"""Hand-made scenes of one person per image, in which a score of None is a miss."""

from dataclasses import replace

import numpy as np
import pytest

from pi_mmdet import InputError
from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from tests.oracle import make_detections, make_labels, row_of

BOX, ELSEWHERE = [0, 0, 100, 100], [500, 0, 50, 50]


def people(group, count, missed=0, score=0.9, hour="day"):
    return [(group, hour, None if index < missed else score) for index in range(count)]


def run_of(cast, name="run", phantoms=()):
    rows = [[image, *BOX, person[2]] for image, person in enumerate(cast) if person[2] is not None]
    return make_detections([*rows, *([image, *ELSEWHERE, 0.99] for image in phantoms)], name)


def audit_of(cast, *later, **options):
    group, hour, _ = zip(*cast, strict=True)
    labels = make_labels(range(len(cast)), [BOX] * len(cast), len(cast), {"group": group, "hour": hour})
    runs = [run_of(cast), *(run_of(one, "new") for one in later)]
    return measure(labels, runs, Settings(**{"attribute": "group", "resamples": 200} | options))


def found(result):
    return [(one.slice, one.gap, one.metric) for one in result.findings]


def test_halved_scores_are_a_finding_that_leads_the_headline_and_fails_the_gate():
    result = audit_of([*people("A", 400, 12), *people("B", 300, 9, score=0.45)], max_gap=5)
    assert result.verdicts[0].status == "no_evidence" and found(result) == [("all", "A - B", "miss_rate")]
    assert result.findings[0].value == pytest.approx(-0.97) and result.findings[0].high < -0.9
    assert result.headline.startswith("B is missed more often than A") and "No evidence" not in result.headline
    assert result.gates[0].outcome == "failed"


def test_a_gap_in_one_slice_fails_the_gate_only_beyond_its_limit():
    cast = [*people("A", 2000, 60), *people("B", 1900, 57)]
    cast += [*people("A", 100, 3, hour="night"), *people("B", 100, 35, hour="night")]
    narrow, wide = (audit_of(cast, by=("hour",), max_gap=limit) for limit in (5, 40))
    assert set(found(narrow)) >= {("hour=night", "A - B", "bAP"), ("hour=night", "A - B", "miss_rate")}
    assert "Where hour = night, B is missed more often than A" in narrow.headline
    assert not narrow.passed and "Where hour = night" in narrow.gates[0].sentence
    assert wide.passed and audit_of(cast, max_gap=5).passed


def test_two_groups_that_are_not_the_reference_are_compared_too():
    result = audit_of([*people("middle", 4000, 200), *people("best", 3000, 60), *people("worst", 3000, 240)], max_gap=5)
    assert ("all", "best - worst", "miss_rate") in found(result)
    assert row_of(result, "best - worst", "bAP", table="pairs").value == pytest.approx(0.06)
    assert all(one.low > -0.05 and one.high < 0.05 for one in result.verdicts)
    assert not result.passed and "best - worst" in result.gates[0].sentence


def test_the_headline_counts_the_findings_that_it_has_no_room_for():
    result = audit_of([person for index in range(8) for person in people(f"g{index}", 200, 25 * index)])
    assert sum(one.sentence in result.headline for one in result.findings) == 8
    assert f"has {len(result.findings) - 8} more" in result.headline


def cameras(people_per_image, phantoms):
    """Camera A has images 0 to 399, and B has 400 to 799."""
    image = np.repeat(np.arange(800), people_per_image)
    boxes = [[150 * place, 200, 100, 100] for place in np.arange(len(image)) - np.searchsorted(image, image)]
    labels = make_labels(image, boxes, 800, None, {"camera": np.repeat(["A", "B"], 400)})
    rows = [[on, *box, 0.9] for on, box in zip(image, boxes, strict=True)] + [[on, *ELSEWHERE, 0.99] for on in phantoms]
    return measure(
        labels, [make_detections(rows)], Settings(attribute="camera", reference="A", resamples=200, max_gap=5)
    )


def test_phantoms_in_one_cameras_empty_frames_are_a_finding():
    result = cameras(np.arange(800) % 2, range(400, 800, 2))
    assert row_of(result, "A - B", "bAP").value == 0 and found(result) == [("all", "A - B", "background_fppi")]
    assert result.findings[0].value == -0.5 and result.headline.startswith("B has more background false positives")
    assert not result.passed


@pytest.mark.parametrize("phantoms", [range(0, 800, 2), [*range(0, 400, 4), *(i for i in range(400, 800) if i % 4)]])
def test_a_busier_camera_is_not_blamed(phantoms):
    result = cameras(np.repeat([1, 3], 400), phantoms)
    assert min(row_of(result, "A - B", metric).p for metric in ("background_fppi", "background_per_person")) < 1e-4
    assert not result.findings and result.passed


def test_a_threshold_that_misses_everyone_fails_and_asks_for_another():
    cast = [*people("A", 400, score=0.3), *people("B", 400, score=0.3)]
    (gate,) = audit_of(cast, max_gap=5).gates
    assert gate.outcome != "passed" and "--score" in gate.sentence
    assert audit_of(cast, max_gap=5, score=0.25).passed


@pytest.mark.parametrize(("limit", "outcome"), [(20, "passed"), (11, "inconclusive"), (5, "failed")])
def test_the_ceiling_on_each_miss_rate(limit, outcome):
    (gate,) = audit_of([*people("A", 400, 4), *people("B", 200, 20)], max_miss_rate=limit).gates
    assert (gate.option, gate.outcome) == ("max_miss_rate", outcome)


def test_twenty_people_with_no_miss_do_not_show_a_low_miss_rate():
    assert not audit_of([*people("A", 400), *people("B", 20)], max_miss_rate=10).passed


@pytest.mark.parametrize("attribute", ["group", None])
@pytest.mark.parametrize(
    ("worse", "outcome"),
    [({"missed": 4}, "passed"), ({"missed": 20}, "failed"), ({"missed": 200}, "failed"), ({"score": 0.4}, "failed")],
)
def test_a_drop_for_everyone_fails(worse, outcome, attribute):
    old, new = ([*people("A", 400, **change), *people("B", 400, **change)] for change in ({}, worse))
    (gate,) = audit_of(old, new, max_drop=5, attribute=attribute).gates
    assert (gate.run, gate.option, gate.outcome) == ("new", "max_drop", outcome)
    assert audit_of(new, old, max_drop=5, score=0.3, attribute=attribute).passed


def test_a_small_group_cannot_show_that_it_lost_nothing():
    cast = [*people("A", 400), *people("B", 25)]
    one_lost = [*people("A", 400, 1), *people("B", 25)]
    assert audit_of(cast, one_lost, max_drop=5).gates[0].outcome == "inconclusive"


def test_a_drop_needs_a_baseline():
    with pytest.raises(InputError, match="baseline"):
        audit_of(people("A", 30), max_drop=5)


@pytest.mark.parametrize(
    ("value", "missed", "warned"), [("unknown", 40, True), ("unknown", 6, False), ("not_person", 40, False)]
)
def test_unknown_people_who_are_missed_more_may_hide_a_gap(value, missed, warned):
    result = audit_of([*people("A", 400, 20), *people("B", 100, 5), *people(value, 100, missed)])
    assert any("40.0% against 5.0%" in note.text or "may be larger" in note.text for note in result.notes) == warned


def test_the_scale_of_one_groups_scores_leaves_balanced_ap_as_it_is():
    cast = [*people("A", 50), *people("B", 50)]
    labels = make_labels(range(100), [BOX] * 100, 100, {"group": [person[0] for person in cast]})
    random = np.random.default_rng(0)
    rows = [[image, *random.normal(BOX, 8), random.random()] for image in random.integers(100, size=300)]
    before = make_detections(rows)
    after = replace(before, name="halved", scores=before.scores * np.where(before.image < 50, 1, 0.5))
    result = measure(labels, [before, after], Settings(attribute="group", resamples=0))
    assert row_of(result, "B", "bAP", table="comparisons").value == 0
    assert row_of(result, "B", "miss_rate", table="comparisons").value > 0.5


def test_one_detection_finds_one_person():
    labels = make_labels([0, 0], [BOX, [10, 0, 100, 100]], 1, {"group": ["A", "B"]})
    result = measure(labels, [make_detections([[0, *BOX, 0.9]])], Settings(attribute="group", resamples=0))
    assert [row_of(result, group, "miss_rate").value for group in "AB"] == [0, 1]
    assert [row_of(result, group, "AP50").value for group in "AB"] == pytest.approx([1, 1]), "as in the paper"
