"""The one table of metrics."""

import dataclasses
import math
import re
from pathlib import Path

import pandas as pd

import pi_mmdet
from pi_mmdet.core.metrics import METRICS, Metric
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.report.views.exports import export_files
from pi_mmdet.report.views.page import page_html
from tests import videos
from tests.report.audits import audit_of, cameras_audit


def test_the_table_lists_what_the_engine_measures_with_its_range():
    partial = audit_of({"LS": 40, "DS": 30}, partial_labels=True, adjust=["occluded"], resamples=0)
    compared = audit_of({"LS": 40, "DS": 30}, runs=("old", "new"), resamples=0)
    tracked = videos.audit([videos.Track("a", 1, "x....."), videos.Track("a", 2, ".....x", "B")], resamples=0)
    results = pd.concat([cameras_audit().results, partial.results, compared.results, tracked.results])
    assert set(results["metric"]) == set(METRICS)
    for name, rows in results.groupby("metric"):
        metric = METRICS[name]
        assert rows["value"][~rows["is_gap"]].between(metric.lowest, metric.highest).all(), name
        assert metric.needs_group == ("all" not in set(rows["group"])), name


def test_a_new_metric_needs_only_its_computation_and_its_entry(monkeypatch, tmp_path):
    scored = Scorer.cell

    def with_tenfold(*arguments):
        cell = scored(*arguments)
        cell.measured["tenfold"] = dataclasses.replace(cell.measured["fppi"], series=10 * cell.measured["fppi"].series)
        return cell

    monkeypatch.setattr(Scorer, "cell", with_tenfold)
    entry = Metric("tenfold", "FP per ten images", "Counted at a score of {score}.", "misses", False, math.inf)
    monkeypatch.setitem(METRICS, entry.name, entry)
    result = audit_of({"LS": 60, "DS": 45}, score=0.2)
    row = result.results.set_index(["group", "metric"]).loc["DS", "tenfold"]
    assert 1 < row.low < row.value < row.high
    page, table = page_html(result, None), export_files(result, None, tmp_path, ["md"])[tmp_path / "misses.md"]
    assert all("FP per ten images" in text and f"{row.value:.3f}" in text for text in (page, table))
    assert "Counted at a score of 0.2." in page


def test_only_the_table_spells_out_balanced_aps_name():
    sources = [path for pattern in ("*.py", "*.html") for path in Path(pi_mmdet.__file__).parent.rglob(pattern)]
    assert [path.name for path in sources if re.search(r"""["']bAP\w*["']""", path.read_text())] == ["metrics.py"]
