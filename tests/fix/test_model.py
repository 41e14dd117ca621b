"""`fix` with a model and its images."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import pi_mmdet
from tests.predict.scenes import calls, write_scenes

FINDER = """
import os

def detect(image):
    with open("calls.log", "a") as log:
        log.write("call\\n")
    if len(open("calls.log").readlines()) == int(os.environ.get("STOP_AT", 0)):
        raise KeyboardInterrupt
    box = image.convert("L").point(lambda grey: 255 * (grey > 100)).getbbox()
    boxes = [box, (0, 0, 5, 5)] if box else []
    scores = [float(os.environ.get("SCORE", 0.9)), 0.95]
    return {"boxes": boxes, "scores": scores[: len(boxes)], "labels": ["Person", "car"][: len(boxes)]}

def other(image):
    return detect(image)
"""
pytestmark = pytest.mark.slow
MODEL = "--model finder:detect --images images --attribute site --resamples 50"
FIX = f"fix labels.json {MODEL} --remedies exposure,mirror --out fix"


@pytest.fixture(autouse=True)
def dark_at_site_b(workplace):
    write_scenes(workplace, 44, greys=(255, 40))
    Path("finder.py").write_text(FINDER)


def test_darkness_is_fixed_in_predict_audit_stress_and_python(command):
    assert "Trying exposure (1 of 2)" in command(FIX)
    assert json.loads(Path("fix/fix.json").read_text())["remedy"] == "exposure"
    assert Path("fix/report.html").read_text().count("data:image/jpeg") == 12

    command("predict finder:detect images --fix fix/fix.json --out fixed.json")
    found = json.loads(Path("fixed.json").read_text())["detections"]
    assert len(found) == 44 and min(each["score"] for each in found) >= 0.5
    command(f"audit labels.json {MODEL} --fix fix/fix.json --no-gallery --out audit")
    assert not pd.read_csv("audit/results.csv").query("metric == 'miss_rate'")["value"].any()
    command(f"stress labels.json {MODEL} --fix fix/fix.json --conditions darker --severities 1 --out stress")
    assert not pd.read_csv("stress/stress.csv").query("metric == 'miss_rate'")["value"].any()

    wrapped = pi_mmdet.with_fix("finder:detect", "fix/fix.json")(Image.open("images/001.png"))
    x, y, w, h = found[1]["bbox"]
    assert wrapped["boxes"].tolist() == [[x, y, x + w, y + h]] and wrapped["scores"].tolist() == [found[1]["score"]]

    other = "predict finder:other images --fix fix/fix.json --out other.json"
    assert "made for another model" in command(other, 2)
    command(f"{other} --assume same-model")
    assert "changes how the model runs" in command("audit labels.json fixed.json --fix fix/fix.json --out a", 2)


def test_other_weights_are_another_model(command):
    Path("a.pth").write_text("a"), Path("b.pth").write_text("b")
    command(f"{FIX} --checkpoint a.pth --no-gallery")
    assert "other weights" in command("predict finder:detect images --checkpoint b.pth --fix fix --out d.json", 2)


@pytest.mark.parametrize("score_after", ["0.9", "0.8"])
def test_a_stopped_run_resumes_but_never_from_another_models_work(command, monkeypatch, score_after):
    command(f"{FIX} --no-gallery")
    whole, trials = calls(), pd.read_csv("fix/trials.csv").drop(columns="added_seconds_per_image")
    monkeypatch.setitem(os.environ, "STOP_AT", str(whole - 10))
    command(FIX, 130)
    calls()
    monkeypatch.setitem(os.environ, "STOP_AT", "0")
    monkeypatch.setitem(os.environ, "SCORE", score_after)
    command(f"{FIX} --no-gallery")
    assert calls() < whole / 2 if score_after == "0.9" else calls() == whole
    pd.testing.assert_frame_equal(pd.read_csv("fix/trials.csv")[trials.columns], trials)


def test_a_remedy_that_the_model_cannot_run_is_reported_and_the_rest_go_on():
    def detect(image):
        assert image.width <= 96, "too large"
        box = image.convert("L").point(lambda grey: 255 * (grey > 100)).getbbox()
        return {"boxes": [box] if box else [], "scores": [90.0] if box else []}

    options = {"images": "images", "attribute": "site", "resamples": 50, "score_scale": "percent"}
    result = pi_mmdet.fix("labels.json", model=detect, remedies="resolution,exposure", **options)
    assert dict(zip(result.trials["remedy"], result.trials["verdict"], strict=True)) == {
        "exposure": "improved",
        "resolution": "failed",
    }
    assert 0.5 <= pi_mmdet.with_fix(detect, result)(Image.open("images/001.png"))["scores"].item() <= 1
