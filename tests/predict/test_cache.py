"""Cached detections never outlive a change to the model."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from pi_mmdet.core.options import ModelOptions
from pi_mmdet.formats import load_labels
from pi_mmdet.predict.detector import Detector, Found
from pi_mmdet.predict.running import run_model
from pi_mmdet.predict.store import open_store
from tests.predict.scenes import DETECTOR, ROOT, calls, in_new_process, saved

PREDICT = "predict finder:detect images --out out.json"
STOPPING = """
whole = detect
def detect(image):
    if os.path.exists("stop") and os.path.exists("calls.log") and len(open("calls.log").readlines()) == 9:
        raise OSError("the server went away")
    return whole(image) | {"scores": [score(), 0.95]}
"""
#: What a score may come from without the function's own file changing.
HIDDEN_SOURCES = {
    "external data": "def score(): return float(open('model.onnx' + '.data').read())",
    "lazy import": "def score():\n    import helper\n    return helper.score",
    "lower-case global": "value = float(open('model.onnx.data').read())\ndef score(): return value",
    "environment": "def score(): return float(os.environ['SCORE'])",
}
pytestmark = pytest.mark.usefixtures("scenes")


@pytest.mark.parametrize("was_stopped", [False, True])
@pytest.mark.parametrize("source", HIDDEN_SOURCES)
def test_a_change_that_the_functions_file_does_not_show(source, was_stopped, command, monkeypatch):
    Path("finder.py").write_text(DETECTOR + STOPPING + HIDDEN_SOURCES[source])
    for score, stops in ((0.6, was_stopped), (0.7, False)):
        Path("model.onnx.data").write_text(str(score))
        Path("helper.py").write_text(f"score = {score}")
        monkeypatch.setenv("SCORE", str(score))
        Path("stop").touch() if stops else Path("stop").unlink(missing_ok=True)
        command(PREDICT, status=2 if stops else 0)
    assert [each["score"] for each in saved()] == [0.7] * 12


def test_a_functions_finished_run_is_never_reused(command):
    command(PREDICT)
    command(PREDICT)
    assert calls() == 24


@pytest.mark.slow
def test_a_killed_run_resumes_after_a_check_of_three_images(command):
    Path("kill").write_text("8")
    assert in_new_process(*PREDICT.split()).returncode == -signal.SIGKILL
    assert calls() == 8 and not Path("out.json").exists()
    Path("kill").unlink()
    assert "7 of 12 images were cached" in command(PREDICT)
    assert calls() == 3 + 5 and len(saved()) == 12


def run(score=0.9, fresh=False, **changes):
    """How many images a model with a known identity was run on, and its scores."""
    seen = []

    def detect(images):
        seen.extend(images)
        return [Found.of([image.getbbox() or (0, 0, 1, 1)], [score]) for image in images]

    model = replace(Detector("model", detect, "weights", is_identified=True), **changes)
    (found,) = run_model(ModelOptions(model, fresh=fresh), load_labels("labels.json"), "images", ["person"])
    return len(seen), set(found.scores)


def test_a_known_model_does_only_new_images_and_the_check():
    assert [run(), run()] == [(12, {0.9}), (3, {0.9})]
    Image.new("RGB", (96, 64)).save("images/000.png")
    assert [run()[0], run(fresh=True)[0], run(precision="bfloat16")[0]] == [3 + 1, 12, 12]


def test_a_known_model_that_gives_other_detections_is_run_again():
    run()
    assert run(score=0.899) == (1 + 12, {0.899})


def test_two_runs_at_once_share_nothing():
    with open_store("model") as first, open_store("model") as second:
        first.put({"first": Found.of([], [])})
        second.put({"second": Found.of([], [])})
        assert "first" not in second and "second" not in first
    with open_store("model") as later:
        assert "first" in later


def test_a_damaged_store_is_named(command):
    command(PREDICT)
    (store,) = Path("cache/detections-v1").iterdir()
    store.write_bytes(b"damaged" * 100)
    assert f"{store.name}: file is not a database. Delete that file" in command(PREDICT, status=2)


def test_the_first_version_of_the_store_opens():
    Path("cache/detections-v1").mkdir(parents=True)
    shutil.copy(ROOT / "tests/samples/kept_detections_v1.sqlite", "cache/detections-v1/model.sqlite")
    with open_store("model") as store:
        found = store["image"]
    assert json.dumps([found.boxes, found.scores, found.labels]) == '[[[1.0, 2.0, 3.0, 4.5]], [0.25], ["person"]]'
