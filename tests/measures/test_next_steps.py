"""Partial labels, the search for a slice, and the choice of a threshold."""

from dataclasses import replace

import numpy as np
import pytest

from pi_mmdet import AuditResult, InputError
from pi_mmdet.audit.running import measure
from pi_mmdet.cli import main
from pi_mmdet.core.settings import Settings
from tests.oracle import make_detections, make_labels, row_of
from tools.benchmarks.calibration.worlds import World

BOX = [0, 0, 100, 100]
SETTINGS = Settings(attribute="group", resamples=200)


def scene(chance_of_a_miss, seed=0, people=4000):
    """One person per image, with five flags. The chance is a function of the attributes."""
    random = np.random.default_rng(seed)
    columns = {name: random.choice(["false", "true"], people) for name in "abcde"}
    columns["group"] = np.where(np.arange(people) < 0.6 * people, "A", "B")
    labels = make_labels(range(people), [BOX] * people, people, columns)
    found = np.flatnonzero(random.random(people) >= chance_of_a_miss(labels.box_attributes))
    return labels, [make_detections([[image, *BOX, random.uniform(0.5, 1)] for image in found])]


def in_one_pair(people):
    return np.where((people["group"] == "B") & (people["b"] == "true") & (people["d"] == "false"), 0.4, 0.03)


def test_the_search_finds_the_pair_and_not_the_slices_that_overlap_it(tmp_path):
    labels, runs = scene(in_one_pair)
    result = measure(labels, runs, replace(SETTINGS, discover=True, max_gap=20))
    discovered = [one for one in result.findings if one.discovered]
    assert {one.slice for one in discovered} == {"b+d=true+false"}
    assert "Where b = true and d = false, B is missed more often" in result.headline and not result.passed
    assert any("tried 50 slices" in note.text for note in result.notes)

    asked = measure(labels, runs, replace(SETTINGS, by=("b+d",)))
    for one in discovered:
        row = row_of(asked, one.gap, one.metric, one.slice)
        assert one.value == pytest.approx(row.value) and one.low < row.low and row.high < one.high
    result.save(tmp_path)
    assert AuditResult.load(tmp_path / "audit.json").findings == result.findings


@pytest.mark.parametrize("seed", range(3))
def test_an_even_gap_is_widest_nowhere(seed):
    labels, runs = scene(lambda people: np.where(people["group"] == "B", 0.2, 0.03), seed)
    result = measure(labels, runs, replace(SETTINGS, discover=True))
    assert result.verdicts[0].status == "gap" and not any(one.discovered for one in result.findings)


def test_a_slice_that_is_hard_for_everyone_is_no_finding():
    labels, runs = scene(lambda people: np.where(people["a"] == "true", 0.4, 0.03))
    assert not measure(labels, runs, replace(SETTINGS, discover=True)).findings


def test_the_threshold_is_the_highest_that_passes_the_ceiling():
    labels, detections = World(handicap=0.5).draw(0)
    (chosen,) = measure(labels, [detections], replace(SETTINGS, target_miss_rate=45)).thresholds
    at, above = (
        measure(labels, [detections], replace(SETTINGS, score=score, max_miss_rate=45))
        for score in (chosen.score, chosen.score + 0.001)
    )
    assert chosen.group == "B" and at.passed and not above.passed
    assert chosen.fppi == pytest.approx(row_of(at, "all", "fppi").value) and f"is {chosen.score:g}." in chosen.sentence


@pytest.mark.parametrize(
    ("world", "target", "words"),
    [(World(), 1, "must improve"), (World(), 7, "More labelled people"), (World(sizes=(300, 19)), 90, "too few")],
)
def test_it_says_when_no_threshold_exists(world, target, words):
    labels, detections = world.draw(0)
    (chosen,) = measure(labels, [detections], replace(SETTINGS, target_miss_rate=target)).thresholds
    assert chosen.score is None and words in chosen.sentence


class TestPartialLabels:
    labels, detections = World(handicap=1.5, occluded=(0.2, 0.6)).draw(0)
    settings = replace(SETTINGS, by=("occluded",), adjust=("occluded",), max_gap=5, target_miss_rate=80, discover=True)

    def test_recall_decides_and_nothing_counts_a_false_positive(self):
        result = measure(replace(self.labels, is_partial=True), [self.detections], self.settings)
        whole = measure(self.labels, [self.detections], self.settings)
        assert not [name for name in set(result.results["metric"]) if "AP" in name or "fppi" in name or "log" in name]
        assert result.verdicts[0].value == row_of(whole, "A - B", "AR").value and "average recall" in result.headline
        assert {one.metric for one in result.findings} == {"AR", "miss_rate"} and not result.passed
        assert 0 < result.adjustments[0].share_explained < 1 and result.thresholds[0].fppi is None

    @pytest.mark.slow
    @pytest.mark.parametrize("grouped", [True, False])
    def test_no_output_speaks_of_balanced_ap(self, tmp_path, grouped):
        settings = self.settings if grouped else Settings(by=("occluded",), resamples=50)
        runs = [self.detections, replace(self.detections, name="again")]
        result = measure(self.labels, runs, replace(settings, partial_labels=True, max_drop=5))
        page = result.save(tmp_path)
        assert main(["report", str(tmp_path), "--export", "md,svg"]) == 0
        texts = [repr(result), page.read_text(), *(path.read_text() for path in (tmp_path / "export").glob("*.*[dg]"))]
        assert not [text for text in texts if "balanced ap" in text.lower()]
        assert "Only some people are boxed" in " ".join(texts[0].split())

    def test_a_set_up_is_refused(self):
        with pytest.raises(InputError, match="only some people"):
            measure(self.labels, [self.detections], replace(SETTINGS, partial_labels=True, setup="all"))
