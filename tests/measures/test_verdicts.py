from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from tests.oracle import row_of
from tools.benchmarks.calibration.worlds import World


def audit_of(world, seed=0, **options):
    labels, detections = world.draw(seed)
    return measure(labels, [detections], Settings(**{"attribute": "group", "resamples": 200} | options))


def test_a_gap_names_who_is_served_worse_whichever_is_the_reference():
    for reference in ("A", "B"):
        (verdict,) = audit_of(World(handicap=1.5), reference=reference).verdicts
        assert verdict.status == "gap" and "B is served worse than A" in verdict.sentence
        assert (verdict.value > 0) == (reference == "A")


@pytest.mark.parametrize(("names", "spoken"), [(("1", "10"), "monk = 10"), (("false", "true"), "monk = true")])
def test_a_number_or_a_flag_is_named_with_its_attribute(names, spoken):
    labels, detections = World(handicap=1.5).draw(0)
    renamed = labels.box_attributes["group"].map(dict(zip("AB", names, strict=True)))
    labels = replace(labels, box_attributes=pd.DataFrame({"monk": renamed}))
    result = measure(labels, [detections], Settings(attribute="monk", resamples=200))
    assert result.groups == names and f"{spoken} is served worse than monk = {names[0]}." in result.headline


def test_no_evidence_comes_with_what_could_hide():
    (verdict,) = audit_of(World()).verdicts
    assert verdict.status == "no_evidence"
    assert f"hide a gap of up to {100 * max(-verdict.low, verdict.high):.1f} points" in verdict.sentence
    assert verdict.detectable == pytest.approx((verdict.high - verdict.low) / 2 * 2.8 / 1.96, rel=0.02)


@pytest.mark.parametrize(
    ("world", "status"),
    [
        (World(sizes=(300, 19), handicap=4), "too_few"),
        (World(sizes=(300, 20), handicap=4), "gap"),
        (World(clips=9, handicap=4), "too_few"),
    ],
)
def test_small_cells_show_figures_and_no_verdict(world, status):
    (verdict,) = audit_of(world).verdicts
    assert verdict.status == status and verdict.value > 0.1
    assert (verdict.p is None) == (status == "too_few")


def test_without_resamples_nothing_is_claimed():
    result = audit_of(World(handicap=2), resamples=0)
    assert result.verdicts[0].status == "not_tested"
    assert result.results[["low", "high", "p"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("world", "max_gap", "outcome"),
    [
        (World(), 15, "passed"),
        (World(), 2, "inconclusive"),
        (World(handicap=1.5), 5, "failed"),
        (World(handicap=1.5), 50, "passed"),
        (World(sizes=(300, 19)), 100, "inconclusive"),
    ],
)
def test_the_gate(world, max_gap, outcome):
    result = audit_of(world, max_gap=max_gap)
    assert result.gates[0].outcome == outcome
    assert result.passed == (outcome == "passed")


def test_a_run_that_finds_nobody_fails_the_gate():
    labels, found = World().draw(0)
    astray = replace(found, name="astray", boxes=found.boxes + [5000, 0, 0, 0])
    result = measure(labels, [found, astray], Settings(attribute="group", resamples=200, max_gap=15))
    assert [gate.outcome for gate in result.gates] == ["passed", "failed"]
    assert "Nobody in any group was found" in result.gates[1].sentence


def test_ten_groups_are_each_compared_with_the_reference():
    labels, detections = World(sizes=(900, 100), handicap=2).draw(0)
    in_b = (labels.box_attributes["group"] == "B").to_numpy()
    tones = np.where(in_b, 10.0, np.arange(len(in_b)) % 9 + 1)
    labels = replace(labels, box_attributes=pd.DataFrame({"monk": tones}))
    result = measure(labels, [detections], Settings(attribute="monk", reference="3", resamples=200))
    assert result.groups == ("3", "1", "2", "4", "5", "6", "7", "8", "9", "10")
    assert [verdict.gap for verdict in result.verdicts if verdict.status == "gap"] == ["3 - 10"]
    assert result.headline.startswith("There is a gap in 1 of 9 comparisons with monk = 3.")
    assert row_of(result, "3 - 10", "bAP").p == pytest.approx(9 * row_of(result, "3 - 10", "bAP").p_uncorrected)


class TestComparing:
    labels, unfair = World(handicap=1.5).draw(0)

    def compared(self, other):
        runs = [replace(self.unfair, name="old"), replace(other, name="new")]
        return measure(self.labels, runs, Settings(attribute="group", resamples=200))

    def test_a_run_against_itself_changes_by_nothing_within_the_small_sample_allowance(self):
        result = self.compared(self.unfair)
        assert (result.comparisons["value"] == 0).all()
        assert result.comparisons["low"].tolist() == pytest.approx((-result.comparisons["high"]).tolist())
        assert (
            0
            < row_of(result, "A", "bAP", table="comparisons").high
            < row_of(result, "B", "bAP", table="comparisons").high
        )
        assert not result.changes[0].levelled_down

    def test_lifting_the_worse_served_group_is_no_warning(self):
        result = self.compared(World().draw(0)[1])
        change = row_of(result, "A - B", "bAP", table="comparisons")
        assert change.high < 0 and (change.run, change.baseline) == ("new", "old")
        assert not result.changes[0].levelled_down
        before, after = (result.draws[run, "all", "A", "bAP"] for run in ("old", "new"))
        assert np.std(after - before) < row_of(result, "A", "bAP", table="comparisons").standard_error < np.std(after)

    def test_closing_the_gap_by_losing_the_better_served_group_is(self):
        boxes = self.labels.boxes
        with_b = boxes["image"][self.labels.box_attributes["group"] == "B"]
        kept = np.isin(self.unfair.image, with_b) | (self.unfair.image % 2 == 0)
        fewer = {name: getattr(self.unfair, name)[kept] for name in ("image", "boxes", "scores")}
        (change,) = self.compared(replace(self.unfair, **fewer)).changes
        assert change.levelled_down and "only because A, the better-served group, got worse" in change.sentence
