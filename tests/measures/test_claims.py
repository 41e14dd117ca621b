"""Sentences and plans claim no more than the figures behind them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.cli import main
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import BOX_COLUMNS
from pi_mmdet.grouping.overlap import iou_matrix
from pi_mmdet.measures.statistics.sample_size import people_by_error
from pi_mmdet.report.words.explanations import why_it_narrowed
from tests.oracle import row_of
from tools.benchmarks.calibration.worlds import World

SETTINGS = Settings(attribute="group", resamples=100)


def test_losing_one_person_is_not_levelling_down():
    labels, old = World(handicap=1.5).draw(0)
    in_a = labels.boxes[labels.box_attributes["group"] == "A"]
    on_a = np.where(
        old.image[:, None] == in_a["image"].to_numpy(), iou_matrix(old.boxes, in_a[BOX_COLUMNS].to_numpy()), 0
    )
    kept = np.arange(len(old.scores)) != on_a.max(axis=1).argmax()
    new = replace(old, name="new", image=old.image[kept], boxes=old.boxes[kept], scores=old.scores[kept])
    result = measure(labels, [old, new], SETTINGS)
    assert result.verdicts[0].status == "gap" and row_of(result, "A - B", "bAP", table="comparisons").value < 0
    assert "within noise" in result.changes[0].sentence and not result.changes[0].levelled_down


def test_a_gap_did_not_narrow_only_by_a_loss_where_a_gain_was_measured():
    assert why_it_narrowed("A", "B", loss=-0.3, gain=0.0).startswith("only because")
    assert "only" not in why_it_narrowed("A", "B", loss=-0.3, gain=0.15)


def test_no_share_is_explained_from_a_handful_who_share_a_stratum():
    labels, detections = World(handicap=1.5).draw(0)
    group = labels.box_attributes["group"]
    place = group.astype(object).where(group.groupby(group, observed=True).cumcount() >= 5, "shared")
    labels = replace(labels, box_attributes=labels.box_attributes.assign(place=place.astype("category")))
    result = measure(labels, [detections], replace(SETTINGS, adjust=("place",)))
    assert result.verdicts[0].status == "gap"
    assert result.adjustments[0].share_explained is None and "Too few people" in result.adjustments[0].sentence


def test_no_evidence_among_several_groups_gives_one_bound_which_covers_them_all():
    labels, detections = World().draw(0)
    labels = replace(labels, box_attributes=pd.DataFrame({"group": np.arange(len(labels.boxes)) % 3.0}))
    result = measure(labels, [detections], SETTINGS)
    furthest = max(max(-each.low, each.high) for each in result.verdicts)
    assert re.findall(r"\d+\.\d", result.headline) == [f"{100 * furthest:.1f}"]


@pytest.mark.parametrize(("share", "enough"), [(0.98, False), (1.02, True)])
def test_the_plan_agrees_with_the_verdict_on_few_clips(tmp_path, capsys, share, enough):
    labels, detections = World(clips=20).draw(0)
    result = measure(labels, [detections], SETTINGS)
    result.save(tmp_path)
    assert main(["plan", str(tmp_path), "--gap", str(100 * share * result.verdicts[0].detectable)]) == 0
    assert ("You have enough" in " ".join(capsys.readouterr().out.split())) == enough


def test_a_plan_keeps_the_clusters_that_a_verdict_needs():
    assert people_by_error(0.9, (2000, 1000), 0.01, clusters=20, effective_clusters=20) == (1000, 500)
