"""Tables and the page, from scripted detections that stand in for finished jobs."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pi_mmdet
from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Detections
from pi_mmdet.formats import write_detections
from pi_mmdet.measures.statistics.seeds import Pooled, difference, pool_seeds
from pi_mmdet.measures.statistics.sides import Side
from pi_mmdet.render.table import TableCell, TableRow
from pi_mmdet.study.execution import worker
from pi_mmdet.study.jobs import read_record
from pi_mmdet.study.planning.digests import key_of
from pi_mmdet.study.results import page
from pi_mmdet.study.results.audits import audit_of, read_cached
from pi_mmdet.study.results.cells import Cells, Reading, Where
from pi_mmdet.study.results.changes import _direction
from pi_mmdet.study.results.terminal import table_text
from tests.study.support import ROOT, inherit, plan_of, write_study

STUDY = """
seeds = [0, 1, 2]
models = dict(
    levelled=dict(config="model.py", label="<b>=1+1</b>", options={"model.roi_head.group_weights.LS": 0}),
    given=dict(config="model.py", train=False, checkpoint="hf://owner/model"),
    lacking=dict(config="model.py", train=False),
)
outputs = dict(
    people=dict(type="counts", model="given"),
    trade_off=dict(models=["weighted", "levelled"]),
    others=dict(type="scores", models=["given", "lacking"], average=True),
    times=dict(type="scores", models=["weighted/alpha=1"], slices=["time_of_day=night", "weather=snowy"]),
    night=dict(type="scores", models=["weighted/alpha=1"], slices=["time_of_day=night"]),
    examples=dict(type="gallery", model="given"),
)
published = dict(
    credit="A printed source.",
    tables=dict(scores=dict(columns=["DS/AP", "LS/AP"], rows={"weighted/alpha=5": ["53.9 ± 1.1", "56.4 ± 0.4"]})),
)
"""
#: The share of LS and of DS that each scripted model finds.
RECALL = {"weighted/alpha=5": (0.95, 0.95), "levelled": (0.35, 0.35)}


def script(need, recall, seed):
    labels, rng = need.data.labels, np.random.default_rng(seed)
    # A person who is hard for one model is hard for all.
    difficulty = np.random.default_rng(0).random(len(labels.boxes)) + rng.normal(0, 0.02, len(labels.boxes))
    found = labels.is_person() & (difficulty < np.where(labels.attribute("skin_tone") == "DS", recall[1], recall[0]))
    boxes = labels.boxes[BOX_COLUMNS].to_numpy()[found] + rng.normal(0, 0.3, (found.sum(), 4))
    detections = Detections("", labels.boxes["image"].to_numpy()[found], boxes, rng.uniform(0.6, 1, found.sum()))
    write_detections(need.job.detections, detections, labels)
    for job in filter(None, (need.job.training, need.job)):
        job.finish(1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_study(folder, val_images=80)
        plan = plan_of(inherit(STUDY))
        needs = {need.job: need for needs in plan.needs.values() for need in needs}
        for seed, need in enumerate(needs.values(), 1):
            script(need, RECALL.get(need.job.name.split()[1], (0.95, 0.35)), seed)
        plan.inference(plan.design.one("levelled"), "val", 2, -1)[0].finish(1, "out of memory")
        cells = Cells(plan)
        sections = page.build_sections(cells)
        page.write_results(sections, cells)
    return cells, {section.name: section for section in sections}


def rows_of(finished, **where):
    results = pd.read_csv(finished[0].plan.work_dir / "results.csv")
    return results[np.logical_and.reduce([results[column] == value for column, value in where.items()])]


@cache
def audited_alone(plan, model, seed, **options):
    data = plan.work_dir.parent / "data"
    job, _ = plan.inference(plan.design.one(model), "val", seed, -1)
    labels, groups = data / "labels/bdd100k_labels_images_val.json", data / "groups/val.csv"
    results = pi_mmdet.audit(labels, job.detections, groups=groups, resamples=200, **options).results
    return results.set_index(["slice", "group", "metric"])


def test_a_cell_is_the_mean_and_deviation_of_separate_audits(finished):
    audits = [audited_alone(finished[0].plan, "weighted/alpha=1", seed, by="time_of_day") for seed in range(3)]
    for output, within in (("scores", "all"), ("times", "time_of_day=night")):
        rows = rows_of(finished, output=output, model="weighted/alpha=1", slice=within)
        assert len(rows) == 7
        for row in rows.itertuples():
            values = [audit.loc[(within, row.group, row.metric), "value"] for audit in audits]
            assert (row.value, row.deviation) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    (last,) = rows_of(finished, output="curve", step=4, group="DS", metric="AP")["value"]
    assert last == pytest.approx(np.mean([audit.loc[("all", "DS", "AP"), "value"] for audit in audits]))


def test_a_model_that_is_not_trained_has_the_interval_of_its_own_audit(finished):
    expected = audited_alone(finished[0].plan, "given", None).loc[("all", "LS - DS", "bAP")]
    (row,) = rows_of(finished, model="given", group="LS - DS").itertuples()
    assert (row.value, row.low, row.high, row.p) == pytest.approx(tuple(expected[["value", "low", "high", "p"]]))


def test_one_seeds_change_has_the_interval_of_the_audit_that_compares_the_two_runs(finished):
    plan = finished[0].plan
    passes = [plan.inference(plan.design.one(f"weighted/alpha={alpha}"), "val", 0, -1) for alpha in (1, 5)]
    before, after = (audit_of(job, data, "all").scores for job, data in passes)
    both = pi_mmdet.audit(passes[0][1].labels, [job.detections for job, _ in passes], resamples=200).comparisons
    rows = both[both["metric"].isin(["AP", "bAP", "miss_rate"]) & (both["group"] != "all")]
    assert len(rows) == 9
    for row in rows.itertuples():
        cell = "all", row.group, row.metric
        pooled = pool_seeds([difference(after[cell].estimate, before[cell].estimate)])
        assert (pooled.value, pooled.low, pooled.high) == pytest.approx((row.value, row.low, row.high))


def test_an_audit_by_the_first_definition_is_not_reused(study):
    (need, *_) = plan_of(options={"seeds": [0]}).needs["scores"]
    script(need, (1, 1), 0)
    options = need.data.audit_options | {"by": ()}
    old = need.job.audits / f"{key_of(1, '0.1.0', need.data.labels_key, options)}.npz"
    old.parent.mkdir()
    shutil.copy(ROOT / "tests/samples/study_v1/audit.npz", old)
    audit = audit_of(need.job, need.data, "all")
    assert read_cached(old) is None
    assert audit.scores["all", "LS - DS", "bAP"].people == need.data.people("LS") + need.data.people("DS")


def test_a_gap_closed_by_a_gain_is_told_from_one_closed_by_a_loss(finished):
    gained, levelled = finished[1]["trade_off"].conclusions
    assert gained.startswith("α = 5: the balanced gap LS - DS is lower") and "Warning" not in gained
    assert "is lower" in levelled and "the better-served group got worse" in levelled
    (unchanged,) = rows_of(finished, baseline="weighted/alpha=1", model="weighted/alpha=5", group="LS").itertuples()
    assert unchanged.low < 0 < unchanged.high


def test_a_gap_that_falls_past_zero_is_not_passed_off_as_closed():
    def gap(value):
        return Reading(Pooled(value, 0.01, value - 0.03, value + 0.03, 0.5))

    said = [_direction(gap(old), gap(new), ("LS", "DS")) for old, new in ((0.005, -0.068), (0.2, 0.1), (0.2, 0.01))]
    assert said == [
        " It goes from +0.5 to -6.8: a wider gap, in which LS is served worse.",
        " It goes from +20.0 to +10.0: a narrower gap, in which DS is served worse.",
        " It goes from +20.0 to +1.0.",
    ]


def test_only_gaps_and_changes_are_tested(finished):
    assert rows_of(finished, output="scores", group="LS")["p"].isna().all()
    assert rows_of(finished, output="scores", group="LS - DS")["p"].notna().all()
    assert rows_of(finished, baseline="weighted/alpha=1", group="DS")["p"].notna().all()


def test_a_change_uses_only_the_seeds_that_both_models_have(finished):
    cells, sections = finished
    change = cells.change(*map(cells.plan.design.one, ("levelled", "weighted/alpha=1")), Where("val", "LS", "AP"))
    after, before = (
        [audited_alone(cells.plan, model, seed).loc[("all", "LS", "AP"), "value"] for seed in (0, 1)]
        for model in ("levelled", "weighted/alpha=1")
    )
    assert change.pooled.value == pytest.approx(np.mean(after) - np.mean(before))
    assert "uses only 2 of 3 seeds" in sections["trade_off"].table.notes[0]
    assert "out of memory" in sections["trade_off"].table.notes[0]


def test_where_a_gap_goes_is_told_from_the_seeds_of_its_change(finished):
    before, after = (
        np.mean([audited_alone(finished[0].plan, model, seed).loc["all", "LS - DS", "bAP"].value for seed in (0, 1)])
        for model in ("weighted/alpha=1", "levelled")
    )
    assert f"from {100 * before:+.1f} to {100 * after:+.1f}" in finished[1]["trade_off"].conclusions[1]


def test_a_table_says_what_it_was_scored_on(finished):
    for output in ("night", "trade_off"):
        text = (finished[0].plan.work_dir / f"tables/{output}.csv").read_text(encoding="utf-8")
        assert all(part in text for part in ("labels_images_val.json", "own-images", "3 seeds", "resample images"))
        assert ("time_of_day=night" in text) == (output == "night")


def test_an_average_names_who_is_missing_wherever_it_is_written(finished):
    assert set(rows_of(finished, model="average")["reason"]) == {"The average leaves out lacking"}
    assert "The average leaves out lacking." in finished[1]["others"].table.notes


def test_a_pass_whose_detections_are_damaged_has_failed_and_is_run_again(study, capsys):
    config = inherit("""
        models = dict(weighted=None, given=dict(config="model.py", train=False, checkpoint="hf://owner/model"))
        outputs = dict(scores=dict(models=["given"]), trade_off=None, curve=None)
    """)
    (need,) = plan_of(config).needs["scores"]
    script(need, (1, 1), 0)
    need.job.detections.write_bytes(need.job.detections.read_bytes()[:200])
    assert main(["study", config, "--work-dir", "work"]) == 1
    assert "1 failed" in capsys.readouterr().out and not need.job.done


def test_a_seed_that_detects_nobody_has_failed_and_does_not_dilute_the_gap(study):
    options = {"models.weighted.grid.alpha.values": [1], "outputs.trade_off": None}
    plan = plan_of(options=options)
    for need in plan.needs["curve"]:
        script(need, (2, -1) if need == plan.needs["scores"][0] else (-1, -1), 0)
    cells, model = Cells(plan), plan.design.one("weighted")
    gap = cells.read(model, Where("val", "LS - DS", "miss_rate"))
    assert (gap.pooled.value, gap.seeds) == (-1, 1)
    assert [job.name for job in plan.jobs(plan.needs) if job.error] == ["run weighted/alpha=1 seed 1 on val"]
    early = cells.read(model, Where("val", "LS", "AP", checkpoint=0))
    assert (early.pooled.value, early.seeds) == (0, 2)


def test_what_was_made_from_a_job_goes_when_the_job_is_done_again(study, monkeypatch):
    plan = plan_of(options={"seeds": [0]})
    need, earlier = plan.needs["scores"][0], plan.needs["curve"][0]
    training = need.job.training

    def recall_after(recall, jobs):
        monkeypatch.setattr(worker, "attempt", lambda job: script(need, (recall,) * 2, 0) if job.training else None)
        worker.Chain(tuple(job for job in jobs if not job.done), 1)()
        return 1 - audit_of(need.job, need.data, "all").scores["all", "LS", "miss_rate"].estimate.value

    assert recall_after(2, [training, need.job]) == 1
    need.job.detections.unlink()
    assert 0 < recall_after(0.5, [training, need.job]) < 1
    script(earlier, (1, 1), 0)
    (training.folder / "job.json").unlink()
    assert recall_after(2, [training, need.job]) == 1
    assert not earlier.job.done


def test_an_empty_cell_says_why_and_an_average_says_who_is_missing(finished):
    given, lacking, average = finished[1]["others"].table.rows
    assert all(cell.undefined and "models.lacking.checkpoint=FILE" in cell.reason for cell in lacking.cells[1:])
    assert (average.cells[0].text, average.cells[1:]) == ("Average of 1 of 2", given.cells[1:])
    assert all("'weather'" in cell.reason for cell in finished[1]["times"].table.rows[1].cells[1:])


def test_published_figures_stand_under_ours_by_name_and_with_credit(finished):
    table = finished[1]["scores"].table
    assert [cell.text for cell in table.rows[2].cells[:5]] == ["", "published", "56.4 ± 0.4", "53.9 ± 1.1", ""]
    assert "A printed source." in table.notes[-1]
    assert "published" not in table_text(finished[1]["others"].table)
    assert max(map(len, table_text(table).splitlines())) <= 100
    assert "Synthetic" in (finished[0].plan.work_dir / "tables/scores.tex").read_text()


@pytest.mark.parametrize("width", [380, 1400])
def test_the_page_is_whole_and_offline_and_shows_the_results(finished, open_page, width):
    visit = open_page(finished[0].plan.work_dir / "report.html", width=width)
    assert not visit.errors
    assert len([address for address in visit.requests if not address.startswith("data:")]) == 1
    assert visit.page.evaluate("document.documentElement.scrollWidth") <= width
    assert visit.page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3
    assert "<b>=1+1</b>" in visit.page.inner_text("#output-trade_off")
    row = next(rows_of(finished, output="scores").itertuples())
    assert visit.page.locator("#output-scores .value").first.inner_text() == (
        f"{100 * row.value:.1f} ± {100 * row.deviation:.1f}"
    )


def test_the_widest_of_the_papers_tables_shows_its_last_column_whole(finished, open_page, tmp_path, monkeypatch):
    cells, sections = finished
    monkeypatch.chdir(cells.plan.work_dir.parent)
    table = sections["scores"].table
    figures = [TableCell("43.0 ± 11.8", too_few=True)] * 6 + [TableCell("+9.0", ("-42.9", "+60.9"))]
    wide = replace(table, rows=[TableRow([TableCell("Night"), TableCell("this study"), *figures])])
    elsewhere = Cells(plan_of("mine.py", work_dir=tmp_path))
    visit = open_page(page.write_results([replace(sections["scores"], table=wide)], elsewhere))
    assert visit.page.locator("#output-scores .scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0


@pytest.mark.parametrize("width", [380, 1400])
def test_a_table_that_scrolls_breaks_no_ordinary_word(finished, open_page, tmp_path, monkeypatch, width):
    cells, sections = finished
    monkeypatch.chdir(cells.plan.work_dir.parent)
    table = sections["scores"].table
    others = [TableCell("4" * 20)] * (len(table.columns) - 1)
    wide = replace(table, rows=[TableRow([TableCell(name), *others]) for name in ("α", "Automatically", "x" * 200)])
    elsewhere = Cells(plan_of("mine.py", work_dir=tmp_path))
    visit = open_page(page.write_results([replace(sections["scores"], table=wide)], elsewhere), width=width)
    lines = visit.page.locator("#output-scores tbody th").evaluate_all(
        "all => all.map(cell => { const text = new Range(); text.selectNodeContents(cell); "
        "return text.getClientRects().length })"
    )
    assert lines[:2] == [1, 1] and lines[2] > 1


def test_the_files_of_an_output_that_is_gone_go_too_but_a_users_stay(finished, tmp_path, monkeypatch):
    cells, sections = finished
    folder = shutil.copytree(cells.plan.work_dir, tmp_path / "work") / "figures"
    (folder / "mine.png").write_text("mine")
    (folder / "curve.svg").write_text("edited")
    monkeypatch.chdir(cells.plan.work_dir.parent)
    page.write_results([sections["people"]], Cells(plan_of("mine.py", work_dir=folder.parent)))
    assert sorted(path.name for path in folder.iterdir()) == ["curve.svg", "mine.png"]


def test_what_a_pass_left_out_is_on_the_page(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(finished[0].plan.work_dir.parent)
    plan = plan_of("mine.py", work_dir=shutil.copytree(finished[0].plan.work_dir, tmp_path / "work"))
    job, _ = plan.inference(plan.design.one("levelled"), "val", 1, -1)
    lost, skipped = "7 detections are not finite, and were left out.", "The model ran on only 9 of the 80 images."
    job.detections.write_text(json.dumps(json.loads(job.detections.read_text()) | {"warnings": [lost, skipped]}))
    job.forget_results()
    for _ in ("audited", "stored"):
        assert Cells(plan).warnings == [f"In {job.name}: {lost}"]
    assert lost in page.write_results([], Cells(plan)).read_text()


def test_stored_files_are_read_and_later_ones_refused(tmp_path):
    samples = ROOT / "tests/samples/study_v1"
    assert read_record(samples / "job.json").name == "run weighted/alpha=1 seed 0 on val"
    assert read_cached(ROOT / "tests/samples/study_v2/audit.npz") is None, "an older cache is made again"
    score = read_cached(ROOT / "tests/samples/study_v3/audit.npz").scores["all", "DS", "miss_rate"]
    assert (score.estimate.value, score.estimate.draws.tolist(), score.people) == (0.25, [0.0, 0.5], 4)
    assert score.estimate.sides == (Side(0.25, 0.125, 2, 4),)
    assert [(tally.cluster.tolist(), tally.amounts.tolist()) for tally in score.estimate.tallies] == [
        ([0, 0, 1, 1], [True, False, False, False])
    ]

    record = Path(shutil.copy(samples / "job.json", tmp_path))
    record.write_text(record.read_text()[:20])
    assert read_record(record) is None
    assert read_cached(record) is None
    record.write_text(json.dumps({"version": 2}))
    with pytest.raises(InputError, match="Upgrade pi_mmdet"):
        read_record(record)
