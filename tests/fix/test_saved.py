"""`fix` on saved detections, and taking the fix away."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pi_mmdet
from tests.fix.conftest import shy_of_small

OPTIONS = "--attribute build --resamples 50"
FIX, AUDIT = (f"{start} {OPTIONS} --out" for start in ("fix labels.json model.json", "audit fresh/labels.json"))
SAMPLE = Path(__file__).parents[1] / "samples/fix_v1.json"
OWN = """
from dataclasses import replace
from pi_mmdet.remedies.contract import DetectionRemedy

open("imported", "w")

class Lift(DetectionRemedy, frozen=True):
    name = "lift"
    under: float = 50

    def apply(self, runs):
        return replace(runs[0], scores=runs[0].scores ** (1 - 0.9 * (runs[0].boxes[:, 3] < self.under)))
"""


def values(folder):
    return pd.read_csv(f"{folder}/results.csv", index_col=["group", "metric"])["value"]


def test_a_fix_is_applied_at_its_own_threshold(saved, command):
    command(f"{FIX} fix --score 0.55")
    file = json.loads(Path("fix/fix.json").read_text())
    assert (file["status"], file["remedy"], file["threshold"]) == ("improved", "rescore", 0.55)
    assert "used to choose the fix" in command(f"audit labels.json model.json {OPTIONS} --fix fix/fix.json --out same")
    assert values("same")["all", "fppi"] == file["false_positives_per_image"] > 0

    assert "used to choose" not in command(f"{AUDIT} new fresh/model.json --fix fix/fix.json")
    assert values("new")["small", "miss_rate"] < 0.05
    arguments = pi_mmdet.AuditResult.load("new/audit.json").arguments
    command(f"audit {' '.join(arguments)} --out again")
    pd.testing.assert_series_equal(values("new"), values("again"))
    assert "has this fix already" in command(f"{AUDIT} twice new/detections.json --fix fix/fix.json", 2)
    assert "--score 0.55, and not 0.3" in command(f"{AUDIT} other fresh/model.json --fix fix/fix.json --score 0.3", 2)


def test_a_fusion_needs_the_same_runs_in_any_order(saved, command):
    labels, found = shy_of_small(0)
    second = [each | {"score": 0.9 - 0.001 * (place % 50)} for place, each in enumerate(found) if place % 3 == 0]
    Path("second.json").write_text(json.dumps(second))
    command(f"fix labels.json model.json second.json {OPTIONS} --remedies fuse --out fix")
    audit = f"audit labels.json {OPTIONS} --fix fix/fix.json --out audit"
    assert "fuses 2 runs (model, second)" in command(f"{audit} model.json", 2)
    command(f"{audit} second.json model.json")
    assert values("audit")["small", "miss_rate"] < 0.02
    shutil.copy("second.json", "a.json"), shutil.copy("model.json", "b.json")
    assert "made for another model" in command(f"{audit} a.json b.json", 2)


def test_a_users_remedy_runs_only_where_the_user_names_it(saved, command):
    Path("mine.py").write_text(OWN)
    command(f"{FIX} fix --remedies mine.py:Lift")
    Path("imported").unlink()
    audit = f"{AUDIT} audit fresh/model.json --fix fix/fix.json"
    assert "never loads code" in command(audit, 2) and not Path("imported").exists()
    command(f"{audit} --remedies mine.py:Lift")
    assert values("audit")["small", "miss_rate"] == 0


def test_the_first_version_of_the_file_still_applies():
    results = pi_mmdet.audit(*shy_of_small(1), attribute="build", resamples=0, fix=SAMPLE).results
    assert results.query("metric == 'miss_rate' and group == 'small'")["value"].item() == 0


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda file: file.pop("format"), "is not the result of"),
        (lambda file: file.update(version=2), "Upgrade"),
        (lambda file: file.update(threshold="high"), "is damaged"),
        (lambda file: file.update(steps=[]), "is damaged"),
        (lambda file: file.update(cut=float("nan")), "is damaged"),
        (lambda file: file["steps"][0]["settings"].clear(), "is damaged"),
        (lambda file: file["steps"][0]["settings"].update(model=None), "is damaged"),
        (lambda file: file["steps"][0]["settings"]["model"]["weights"].pop(), "is damaged"),
        (lambda file: file.update(status="nothing_shown", remedy=None, steps=[]), "holds no remedy"),
    ],
)
def test_a_damaged_fix_is_refused(tmp_path, spoil, said):
    spoil(file := json.loads(SAMPLE.read_text()))
    (tmp_path / "fix.json").write_text(json.dumps(file))
    with pytest.raises(pi_mmdet.InputError, match=said):
        pi_mmdet.audit(*shy_of_small(1, 20), attribute="build", resamples=0, fix=tmp_path / "fix.json")


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("--remedies tiles", "needs --model"),
        ("--remedies fuse", "a second model"),
        ("--remedies magic", "is unknown"),
        ("--remedies absent.py:Lift", "Cannot load"),
        ("--partial-labels", "boxes only some people"),
        ("--resamples 0", "--resamples 20"),
    ],
)
def test_what_cannot_be_judged_is_refused(saved, command, extra, said):
    assert said in command(f"{FIX} fix {extra}", 2) and not Path("fix").exists()


def test_it_needs_no_torch_and_stays_a_function(saved):
    code = """
import sys, pi_mmdet
result = pi_mmdet.fix("labels.json", "model.json", attribute="build", resamples=50, out="fix")
pi_mmdet.audit("labels.json", "model.json", attribute="build", resamples=0, fix=result)
assert callable(pi_mmdet.fix) and not {"torch", "mmdet", "cv2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}{code}"], check=True)
