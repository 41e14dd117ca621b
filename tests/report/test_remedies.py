"""What to try next: a planted fault gets its own step, and that step's command runs."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from pi_mmdet import AuditResult, audit
from pi_mmdet.cli import main
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.next_steps import next_steps
from tests.report.audits import scenes

FAULTS = {
    "undetected": lambda found: None,
    "low_score": lambda found: found | {"score": 0.3},
    "loose": lambda found: found | {"bbox": [*found["bbox"][:3], 0.65 * found["bbox"][3]]},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planted(fault, where=lambda person: True, sizes=(240, 240), **options):
    """The steps for exact detections, but for a fault in every second DS person `where`, and those people's ids."""
    labels, random = scenes(dict(zip(("LS", "DS"), sizes, strict=True))), np.random.default_rng(0)
    for person in labels["annotations"]:
        person["attributes"]["age"] = int(random.integers(5, 80))
    people = labels["annotations"]
    struck = {one["id"] for one in people if one["attributes"]["skin_tone"] == "DS" and where(one) and one["id"] % 2}
    exact = [{key: one[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9} for one in people]
    found = [FAULTS[fault](each) if one["id"] in struck else each for one, each in zip(people, exact, strict=True)]
    for name, content in (("my labels", labels), ("model", list(filter(None, found))), ("retrained", exact)):
        Path(f"{name}.json").write_text(json.dumps(content))
    result = audit("my labels.json", "model.json", resamples=200, out="out", **options)
    return {step.key: step for step in next_steps(result, Lookup(result))}, struck


def run(command):
    filled = {"AUDIT": "out", "RETRAINED": "retrained.json"}
    return main([filled.get(word, word) for word in shlex.split(command)[1:]])


def exported(name):
    return {box["id"] for box in json.loads(Path(name).read_text())["annotations"]}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_error_gets_its_own_step(fault):
    steps, struck = planted(fault)
    assert FAULTS.keys() & steps.keys() == {fault}
    assert steps[fault].seen.startswith(f"{len(struck) / 240:.1%} of people in DS")
    assert run(*steps[fault].commands) == 0
    if fault == "low_score":
        assert AuditResult.load("audit_threshold/audit.json").thresholds[0].score == 0.3
    else:
        assert exported(f"failures_{fault}.json") == struck


def test_a_gap_points_to_fix_with_only_the_options_that_it_takes():
    (fix,) = planted("low_score", by=["occluded"], score=0.4, fppi=0.2, people=False)[0]["fix"].commands
    assert run(fix) == 0
    written = json.loads(Path("fix/fix.json").read_text())
    assert (written["worst_group"], written["threshold"]) == ("DS", 0.4)


def test_retraining_is_checked_against_this_model():
    (compare,) = planted("undetected")[0]["retraining"].commands
    assert run(compare) == 0
    compared = AuditResult.load("audit_retrained/audit.json")
    assert compared.runs == ("model", "retrained") and compared.gates[0].option == "max_drop"


@pytest.mark.parametrize(
    ("by", "where"),
    [("occluded", lambda one: one["attributes"]["occluded"]), ("age@60", lambda one: one["attributes"]["age"] >= 60)],
)
def test_a_gap_in_one_slice_exports_that_slices_failures(by, where):
    steps, struck = planted("undetected", where, by=[by])
    assert "--where" in steps["slice"].commands[0]
    assert run(*steps["slice"].commands) == 0 and exported("failures_slice.json") == struck


def test_a_gap_that_is_everywhere_blames_no_slice():
    assert "slice" not in planted("undetected", by=["occluded"])[0]


def test_a_small_group_calls_for_more_people_and_a_sound_model_for_nothing(capsys):
    steps, _ = planted("undetected", sizes=(90, 8))
    assert list(steps) == ["people"] and run(*steps["people"].commands) == 0
    assert "a gap of 5 points" in capsys.readouterr().out
    assert not planted("undetected", lambda person: False, sizes=(600, 600))[0]


def test_a_gap_that_an_attribute_causes_is_adjusted_before_any_retraining():
    labels = scenes({"LS": 300, "DS": 300})
    for one in labels["annotations"]:
        one["attributes"]["occluded"] = one["id"] % 10 < (8 if one["attributes"]["skin_tone"] == "DS" else 2)
    seen = [one for one in labels["annotations"] if not one["attributes"]["occluded"] or one["id"] % 3 == 0]
    Path("labels.json").write_text(json.dumps(labels))
    Path("model.json").write_text(json.dumps([one | {"score": 0.9} for one in seen]))
    result = audit("labels.json", "model.json", resamples=200)
    steps = {step.key: step for step in next_steps(result, Lookup(result))}
    assert list(steps)[-3:] == ["cause", "fix", "retraining"] and "interval includes 0" not in steps["retraining"].seen
    assert run(*steps["cause"].commands) == 0
    adjusted = AuditResult.load("audit_adjusted/audit.json")
    assert "occluded" in adjusted.settings.adjust
    assert "interval includes 0" in next_steps(adjusted, Lookup(adjusted))[-1].seen
