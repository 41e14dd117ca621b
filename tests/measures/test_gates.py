"""The release gates, on a street with one person per image, or several, in which each outcome is chosen by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.formats import load_labels, read_detections
from tests.oracle import make_detections, make_labels, row_of

LIMITS = {"max_gap": 5, "max_miss_rate": 15, "max_drop": 3}
SKY = [0, 0, 30, 30]
CLIPS = {"per_image": 10, "per_clip": 2}
MATCHED = "miss_rate_at_baseline_fppi"


class Street:
    """`parts` are (group, hour, people). A model finds everyone with a score of 0.9, but for one in 25."""

    def __init__(self, *parts, per_image=1, per_clip=None):
        groups, hours, sizes = zip(*parts, strict=True)
        self.group, self.hour = np.repeat(groups, sizes), np.repeat(hours, sizes)
        self.person = np.arange(len(self.group))
        self.image, self.night = self.person // per_image, self.hour == "night"
        self.images = np.unique(self.image)
        # Nobody stands where the last image's people stood, so that no video is seen in these.
        corner = np.column_stack([self.person % per_image * 100 + self.image % 7 * 3000, 100 + self.image % 11 * 200])
        self.boxes = np.column_stack([corner, np.full((len(corner), 2), 80)])
        of_images = {"hour": self.hour[::per_image]}
        of_images |= {"video": [f"clip{image // per_clip}" for image in self.images]} if per_clip else {}
        self.labels = make_labels(self.image, self.boxes, len(self.images), {"group": self.group}, of_images)
        self.usual = self.person % 25 == 24

    def run(self, lost=False, phantoms=(), phantom_score=0.95, gained=False):
        rows = np.column_stack([self.image, self.boxes, np.full(len(self.image), 0.9)])
        found = rows[~((self.usual | lost) & ~np.array(gained))]
        return make_detections([*found, *([image, *SKY, phantom_score] for image in phantoms)])

    def audit(self, *runs, **options):
        named = dict(zip(("old", "new"), runs, strict=False))
        options = {"attribute": "group", "by": "hour", "resamples": 100, "people": False} | options
        return audit(self.labels, named, **options)

    def gates(self, new, old=None, **options):
        """The candidate's gates, by option."""
        return {gate.option: gate for gate in self.audit(old or self.run(), new, **options).gates if gate.run == "new"}

    def drop(self, new, old=None, limit=3, **options):
        return self.gates(new, old, max_drop=limit, **options)["max_drop"]

    def at_random(self, share, seed=0):
        return np.random.default_rng(seed).random(len(self.person)) < share


def outcomes(gates):
    return {option: gate.outcome for option, gate in gates.items()}


def city(*more, **options):
    return Street(("A", "day", 1500), ("B", "day", 1500), *more, **options)


def assert_harmless_changes_pass(street, **limits):
    new = street.run(street.at_random(0.003), phantoms=street.images[1::400])
    assert set(outcomes(street.gates(new, **limits or LIMITS)).values()) == {"passed"}


@pytest.mark.parametrize("score", [0.95, 0.55], ids=["above the true boxes", "below them"])
@pytest.mark.parametrize("per_image", [1, 100], ids=["sparse", "crowded"])
def test_phantoms_in_every_image_are_a_drop(score, per_image):
    street = city(per_image=per_image)
    gates = street.gates(street.run(phantoms=street.images, phantom_score=score), **LIMITS)
    assert outcomes(gates) == {"max_gap": "passed", "max_miss_rate": "passed", "max_drop": "failed"}
    assert "false positives per image changes by +1.000" in gates["max_drop"].sentence


def test_phantoms_under_the_threshold_and_a_few_above_it_are_harmless():
    street = city()
    assert street.drop(street.run(phantoms=street.images, phantom_score=0.2)).outcome == "passed"
    assert_harmless_changes_pass(street)


def test_phantoms_in_one_small_slice_are_a_drop():
    street = city(("A", "night", 30))
    new = street.run(phantoms=street.images[street.night], phantom_score=0.55)
    assert (street.drop(new).outcome, street.drop(new, by=()).outcome) == ("failed", "passed")
    limited = (street.gates(new, max_fppi=0.1, by=by)["max_fppi"].outcome for by in ("hour", ()))
    assert list(limited) == ["failed", "passed"]


def test_as_many_false_positives_in_other_crowded_images_are_harmless():
    street, random = Street(("A", "day", 4000), ("B", "day", 4000), per_image=20), np.random.default_rng(0)
    old, new = (street.run(phantoms=random.choice(street.images, 400), phantom_score=0.55) for _ in range(2))
    assert street.drop(new, old).outcome == "passed"


@pytest.mark.parametrize("value", ["unknown", None])
@pytest.mark.parametrize("count", [400, 30], ids=["many", "too few to move everyone"])
def test_losing_the_people_in_no_group_is_a_drop(value, count):
    street = city((value, "day", count))
    assert street.drop(street.run(street.person >= 3000)).outcome == "failed"
    assert_harmless_changes_pass(street)


def test_losing_the_night_is_a_drop():
    street = city(("A", "night", 30), ("B", "night", 29))
    gates = street.gates(street.run(street.night), **LIMITS)
    assert outcomes(gates) == {"max_gap": "passed", "max_miss_rate": "failed", "max_drop": "failed"}
    assert street.drop(street.run(street.night), by=()).outcome == "passed"
    assert_harmless_changes_pass(street)


@pytest.mark.parametrize(("night", "layout"), [(19, {}), (180, CLIPS)], ids=["19 in stills", "180 in nine clips"])
def test_a_slice_wholly_beyond_the_limit_fails_however_small(night, layout):
    street = city(("A", "night", 200), ("B", "night", night), **layout)
    gates = street.gates(street.run(street.night & (street.group == "B")), **LIMITS)
    assert set(outcomes(gates).values()) == {"failed"}
    assert all("hour = night" in gate.sentence for gate in gates.values())
    assert_harmless_changes_pass(street)


def test_a_gap_in_twelve_night_clips_is_a_finding():
    street = city(*[("A", "night", 20), ("B", "night", 20)] * 12, per_image=20, per_clip=2)
    lost = street.night & (street.group == "B") & street.at_random(0.27)
    result = street.audit(street.run(lost), max_gap=5)
    assert ("hour=night", "miss_rate") in {(finding.slice, finding.metric) for finding in result.findings}
    assert result.gates[0].outcome == "failed"
    assert_harmless_changes_pass(street)


def test_a_slice_of_one_clip_has_no_interval_and_still_stops_a_model_that_loses_it():
    street = city(("A", "night", 20), **CLIPS)
    gates = street.gates(street.run(street.night), max_drop=3, max_miss_rate=15)
    assert set(outcomes(gates).values()) == {"inconclusive"}
    assert_harmless_changes_pass(street)


@pytest.mark.parametrize("night", [1, 5, 19, 40])
def test_one_person_lost_in_a_small_slice_does_not_stop_a_good_model(night):
    street = city(("B", "night", night))
    gates = street.gates(street.run(street.person == 3000), **LIMITS)
    assert set(outcomes(gates).values()) == {"passed"}
    assert "hour = night" in gates["max_drop"].sentence, "it must say what it could not show"


def test_a_few_people_lost_at_random_pass():
    street = city(("A", "night", 200), ("B", "night", 60), ("A", "dusk", 25), ("B", "dusk", 5), ("unknown", "day", 50))
    later = {f"draw {seed}": street.run(street.at_random(0.005, seed)) for seed in range(5)}
    result = audit(street.labels, {"old": street.run()} | later, attribute="group", by="hour", resamples=50, max_drop=3)
    assert [gate.outcome for gate in result.gates] == ["passed"] * 5


def test_a_small_group_is_inconclusive_unless_it_is_plainly_lost():
    street = city(("C", "day", 12))
    gate = street.drop(street.run(street.person == 0))
    assert (gate.outcome, gate.smallest_limit) == ("inconclusive", None) and gate.data_needed > 20 / 12
    assert street.drop(street.run(street.group == "C")).outcome == "failed"


def test_runs_that_agree_pass_on_any_data_and_so_does_one_that_only_gains():
    street = Street(("A", "day", 50), ("B", "night", 10), per_clip=10)
    old = street.run(phantoms=[3, 7])
    assert street.drop(old, old, limit=0).outcome == "passed"
    assert street.drop(street.run(phantoms=[3], gained=True), old).outcome == "passed"
    for new in (street.run(phantoms=[3, 8]), street.run(street.person == 0, [3, 7], gained=street.usual)):
        assert street.drop(new, old).outcome == "inconclusive"


def test_looser_boxes_are_a_drop_though_nobody_is_lost():
    street = city()
    new = street.run()
    errors = np.random.default_rng(0).uniform(-5, 5, new.boxes.shape)
    assert street.drop(replace(new, boxes=new.boxes + errors)).outcome == "failed"


def test_no_gate_passes_a_model_that_finds_nobody():
    street = city()
    dim = replace(street.run(), scores=street.run().scores / 2)
    assert set(outcomes(street.gates(dim, dim, max_fppi=1, **LIMITS)).values()) == {"failed"}
    assert street.drop(street.run(), dim).outcome == "inconclusive"


def test_no_gate_on_false_positives_passes_where_images_were_skipped():
    street = city()
    run = replace(street.run(), skips_uncounted=True)
    gates = street.gates(run, run, max_fppi=1, max_drop=3, max_miss_rate=15)
    assert outcomes(gates) == {"max_miss_rate": "passed", "max_drop": "inconclusive", "max_fppi": "inconclusive"}


@pytest.mark.parametrize(("limit", "outcome"), [(0.3, "passed"), (0.205, "inconclusive"), (0.1, "failed")])
def test_the_ceiling_on_false_positives(limit, outcome):
    street = city()
    assert street.audit(street.run(phantoms=street.images[::5]), max_fppi=limit).gates[0].outcome == outcome


def test_partial_labels_have_no_false_positives_to_judge():
    street = city()
    assert street.drop(street.run(phantoms=street.images), partial_labels=True).outcome == "passed"
    with pytest.raises(InputError, match="--max-fppi"):
        street.audit(street.run(), max_fppi=1, partial_labels=True)


@pytest.mark.parametrize(
    ("option", "limit"), [("max_gap", 3), ("max_miss_rate", 8), ("max_drop", 2), ("max_fppi", 0.03)]
)
def test_an_inconclusive_gate_passes_at_the_limit_and_with_the_data_that_it_names(option, limit):
    def gate(times, limit):
        street = Street(("A", "day", 100 * times), ("B", "day", 100 * times))
        new = street.run(street.person % 100 == 0, street.images[::100], phantom_score=0.55)
        # With exact boxes AP moves by whole points, on any amount of data. Partial labels have recall instead.
        return street.gates(new, by=(), partial_labels=option == "max_drop", resamples=500, **{option: limit})[option]

    first = gate(1, limit)
    assert first.outcome == "inconclusive" and f"{first.smallest_limit:g} or more" in first.sentence
    step = 0.001 if option == "max_fppi" else 0.1
    assert [gate(1, first.smallest_limit - less).outcome for less in (0, step)] == ["passed", "inconclusive"]
    assert gate(math.ceil(first.data_needed * 1.15), limit).outcome == "passed"
    assert gate(math.floor(first.data_needed / 1.5), limit).outcome == "inconclusive"


def test_a_value_beyond_the_limit_names_the_data_that_would_fail_it():
    def gate(times):
        street = Street(("A", "day", 100 * times))
        return street.audit(street.run(street.person % 10 == 0), max_miss_rate=10, resamples=500).gates[0]

    first = gate(1)
    assert first.outcome == "inconclusive" and "and fail it" in first.sentence
    assert gate(math.ceil(first.data_needed * 1.15)).outcome == "failed"


def test_each_run_is_judged_at_its_own_score():
    street = city()
    old = street.run(phantoms=street.images[::10], phantom_score=0.6)
    halved = replace(old, scores=old.scores / 2)
    for score, change, outcome in ((0.5, 0.96, "failed"), ([0.5, 0.25], 0, "passed")):
        result = street.audit(old, halved, score=score, max_drop=3, people=True)
        assert row_of(result, "all", "miss_rate", table="comparisons").value == pytest.approx(change)
        assert row_of(result, "all", MATCHED, table="comparisons").value == 0
        assert result.gates[0].outcome == outcome
    assert result.false_positives["run"].value_counts().tolist() == [300, 300]


def test_the_change_at_the_first_runs_false_positives_by_hand():
    street = Street(("A", "day", 10), ("B", "day", 10))
    old = street.run(street.person < 2, phantoms=[0, 1])
    # The candidate's third false positive scores 0.35, which costs it the 7 people who score 0.05 to 0.35.
    found = np.column_stack([street.image, street.boxes, (street.person + 1) / 20])
    new = make_detections([*found, *([0, *SKY, score] for score in (0.99, 0.8, 0.35, 0.1))])
    result = street.audit(old, new)
    changes = [row_of(result, group, MATCHED, table="comparisons").value for group in ("all", "A", "B")]
    assert changes == pytest.approx([(7 - 2) / 20, (7 - 2) / 10, 0])
    short = street.audit(old, street.run(phantoms=[0]))
    assert [sum(note.topic == MATCHED for note in one.notes) for one in (result, short)] == [0, 1]
    assert MATCHED not in set(street.audit(old).results["metric"])


def test_kaist(real_data):
    labels = load_labels(real_data / "kaist/labels.json.gz")
    mlpd = read_detections(real_data / "kaist/mlpd.json.gz", labels)
    rows = np.column_stack([mlpd.image, mlpd.boxes, mlpd.scores])
    sky = [[image, x, 5, 20, 40, 0.99] for image in range(len(labels.images)) for x in (50, 400)]
    runs = {"mlpd": mlpd, "copy": mlpd, "sky": make_detections([*rows, *sky])}
    result = audit(labels, runs, by="time_of_day", max_drop=3, resamples=200, people=False)
    assert {gate.run: gate.outcome for gate in result.gates} == {"copy": "passed", "sky": "failed"}
