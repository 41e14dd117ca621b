"""A study on labels that box only some of the people."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Detections
from pi_mmdet.formats import write_detections
from pi_mmdet.study.planning import data
from tests.study.support import inherit, plan_of

RECALL_STUDY = """
audit = dict(partial_labels=True)
outputs = dict(scores=dict(metrics=["AR"]), trade_off=dict(metrics=["miss_rate"]), curve=None)
"""


@pytest.mark.parametrize("said_by", ["study", "metric", "format"])
def test_a_metric_that_counts_false_positives_is_refused_before_any_job(study, monkeypatch, said_by):
    options = {
        "study": {"audit.partial_labels": True},
        "metric": {"options.test_evaluator.partial_labels": True},
        "format": {},
    }
    if said_by == "format":
        monkeypatch.setattr(data, "only_images", lambda labels, rows: replace(labels, is_partial=True))
    with pytest.raises(InputError, match=r"outputs.scores: AP counts false positives.*metrics=\['AR', 'miss_rate'\]"):
        plan_of(options=options[said_by])


@pytest.mark.slow
def test_the_gap_is_in_recall(study):
    """Every LS person is found exactly. DS people are all missed at α = 1, and all found at α = 5."""
    config = inherit(RECALL_STUDY)
    for need in plan_of(config).needs["scores"]:
        labels = need.data.labels
        found = labels.is_person() & ((labels.attribute("skin_tone") != "DS") | ("alpha=5" in need.job.name))
        boxes = labels.boxes[found]
        detections = Detections("", boxes["image"].to_numpy(), boxes[BOX_COLUMNS].to_numpy(), np.ones(len(boxes)))
        write_detections(need.job.detections, detections, labels)
        for job in (need.job.training, need.job):
            job.finish(1)
    assert main(["study", config, "--work-dir", "work"]) == 0
    gaps = pd.read_csv("work/results.csv").query("group == 'LS - DS'")
    assert list(zip(gaps["output"], gaps["metric"], gaps["value"], strict=True)) == [
        ("scores", "AR", 1),
        ("scores", "AR", 0),
        ("trade_off", "AR", -1),
    ]
    page = Path("work/report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Recall gap", "Δ recall gap", "Only some people are boxed"))
    assert "balanced gap" not in page.lower()
