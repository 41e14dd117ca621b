import hashlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from pi_mmdet import AuditResult, InputError, audit
from pi_mmdet.cli import main
from tests.oracle import coco_figures, having, images_with, row_of
from tools.benchmarks.calibration.worlds import World

LABELS, DETECTIONS = World(handicap=1.5, sizes=(120, 60)).draw(0)
COCO = {
    "images": [{"id": row + 1, "file_name": name} for row, name in enumerate(LABELS.images["name"])],
    "categories": [{"id": 1, "name": "person"}],
    "annotations": [
        {"id": box.Index, "image_id": box.image + 1, "category_id": 1, "bbox": [box.x, box.y, box.w, box.h]}
        | {"attributes": {"occluded": box.occluded == "true", "skin_tone": {"A": "LS", "B": "DS"}.get(box.group)}}
        for box in LABELS.boxes.join(LABELS.box_attributes).itertuples()
    ],
}
RESULTS = [
    {"image_id": image + 1, "category_id": 1, "bbox": box, "score": score}
    for image, box, score in zip(
        *(a.tolist() for a in (DETECTIONS.image, DETECTIONS.boxes, DETECTIONS.scores)), strict=True
    )
]
COMMAND = ["audit", "labels.json", "model.json", "--out", "out", "--resamples", "100"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "labels.json").write_text(json.dumps(COCO))
    (tmp_path / "model.json").write_text(json.dumps(RESULTS))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command_writes_its_files_and_loads_no_torch(folder):
    code = f"import sys; from pi_mmdet.cli import main; assert not main({COMMAND!r}); assert 'torch' not in sys.modules"
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "There is a gap" in shown and "report.html" in shown

    rows = pd.read_csv("out/results.csv")
    assert list(rows)[:10] == ["run", "slice", "group", "metric", "value", "low", "high", "p", "people", "images"]
    counted = having(LABELS, "group", "B")
    expected = coco_figures(LABELS, DETECTIONS, counted, images_with(LABELS, counted))["AP"]
    assert rows.query("group == 'DS' and metric == 'AP'")["value"].item() == pytest.approx(expected, abs=1e-12)
    digests = {source.path: source.sha256 for source in AuditResult.load("out/audit.json").sources}
    assert digests == {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in ("labels.json", "model.json")
    }


@pytest.mark.parametrize("file_number", range(3))
def test_ctrl_c_while_writing_leaves_the_earlier_audit_whole(file_number, folder, monkeypatch, capsys):
    def contents():
        return {path.name: path.read_bytes() for path in (folder / "out").iterdir()}

    assert main(COMMAND) == 0
    before, calls = contents(), iter(range(3))
    monkeypatch.setattr(os, "fsync", lambda _: next(calls) == file_number and signal.raise_signal(signal.SIGINT))
    assert main([*COMMAND, "--seed", "1"]) == 130
    assert "interrupted" in capsys.readouterr().err
    assert contents() == before


def test_loaded_json_gives_the_same_figures_and_writes_nothing(folder):
    loaded = audit(COCO, RESULTS, by=["occluded"], resamples=50)
    from_files = audit("labels.json", folder / "model.json", by="occluded", resamples=50)
    assert loaded.results.drop(columns="run").equals(from_files.results.drop(columns="run"))
    assert sorted(path.name for path in folder.iterdir()) == ["labels.json", "model.json"]


def test_runs_get_distinct_names(folder):
    for name in ("old", "new"):
        (folder / name / "audit").mkdir(parents=True)
        (folder / name / "audit/found.json").write_text(json.dumps(RESULTS))
    given = {
        ("old/found", "new/found"): ["old/audit/found.json", "new/audit/found.json"],
        ("model (1)", "model (2)"): ["model.json", "model.json"],
        ("a", "b"): {"a": RESULTS, "b": replace(DETECTIONS, name="other")},
    }
    for names, detections in given.items():
        assert audit(COCO, detections, resamples=0).runs == names
    assert row_of(audit(COCO, [RESULTS, []], resamples=0), "all", "AP", table="comparisons").value < 0


@pytest.mark.parametrize(("limit", "status", "words"), [("90", 0, "Gate passed"), ("3", 1, "Gate failed")])
def test_the_gate_sets_the_exit_status(folder, capsys, limit, status, words):
    assert main([*COMMAND, "--max-gap", limit]) == status
    assert words in capsys.readouterr().out
    assert (folder / "out/report.html").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--resamples", "-1"], "--resamples -1 is out of range"),
        (["--iou", "50"], "--iou 50.0 is out of range"),
        (["--max-gap", "nan"], "--max-gap nan is out of range"),
        (["--max-gap", "5", "--resamples", "0"], "gives none"),
        (["--attribute", "age"], "No attribute 'age' in labels.json"),
        (["--groups", "absent.csv"], "absent.csv"),
        (["--images", "absent"], "not a folder"),
        (["--out", "labels.json"], "is a file"),
    ],
)
def test_bad_input_exits_2_and_leaves_earlier_outputs_whole(folder, capsys, flags, words):
    (folder / "out").mkdir()
    (folder / "out/results.csv").write_text("earlier")
    assert main([*COMMAND, *flags]) == 2
    assert words in capsys.readouterr().err
    assert {path.name: path.read_text() for path in (folder / "out").iterdir()} == {"results.csv": "earlier"}


def test_a_gate_cannot_pass_for_want_of_groups():
    bare = COCO | {"annotations": [box | {"attributes": {}} for box in COCO["annotations"]]}
    assert audit(bare, RESULTS, resamples=0).groups == ()
    with pytest.raises(InputError, match="--max-gap needs two groups"):
        audit(bare, RESULTS, max_gap=100)


def test_plan_by_the_bound_and_from_an_audit(capsys):
    assert main(["plan", "--gap", "5", "--ratio", "1"]) == 0
    assert "4,794 people in the larger group" in capsys.readouterr().out  # ln(20) / 0.025 ** 2

    verdict = audit(COCO, RESULTS, out="out", resamples=200).verdicts[0]
    assert main(["plan", "out", "--gap", str(100 * verdict.detectable / 2)]) == 0
    needed = " ".join(capsys.readouterr().out.split()).split("now): ")[1].split()
    # Under 4 times, as the small-sample correction fades. Ten draws of each size detect 14.5 and 7.0 points on average.
    assert (int(needed[0]), int(needed[3])) == pytest.approx((3.5 * 120, 3.5 * 60), rel=0.1)

    assert main(["plan", "--gap", "0"]) == 2
