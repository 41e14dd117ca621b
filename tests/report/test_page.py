"""The page in real Chromium."""

import csv
import dataclasses
import json
import re

import numpy as np
import pytest

import pi_mmdet
from pi_mmdet.core.listed import LISTED_COLUMNS
from tests.report.audits import HOSTILE, audit_of, cameras_audit, scenes

FIGURES = """[...document.querySelectorAll("[data-metric]")].map((cell) => ({
    ...cell.dataset,
    value: cell.querySelector(".value").textContent,
    why: cell.querySelector(".value").title,
    interval: cell.querySelector(".interval")?.textContent ?? "",
    mark: cell.querySelector("sup")?.textContent ?? "",
    italic: getComputedStyle(cell).fontStyle === "italic",
}))"""
OPEN_ALL = "document.querySelectorAll('details').forEach((details) => { details.open = true })"
SPILL = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def stored(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [{"group": row.get("gap"), "too_few": "False"} | row for row in csv.DictReader(file)]
    return {(row["run"], row["slice"], row["group"], row["metric"]): row for row in rows}


def assert_figures_match(page, folder):
    """Every figure on the page against the CSV files, read with nothing of ours."""
    files = {path.stem: stored(path) for path in folder.glob("*.csv") if path.stem not in LISTED_COLUMNS}
    cells = page.evaluate(FIGURES)
    for cell in cells:
        row = files[cell["source"]][cell["run"], cell["slice"], cell["group"], cell["metric"]]
        if not row["value"]:
            assert (cell["value"], cell["why"]) == ("–", row["reason"]) and cell["mark"].isalpha(), cell
            continue
        scale, half_digit = (1, 0.0005) if cell["metric"].startswith(("fppi", "background")) else (100, 0.05)
        shown = [cell["value"], *(cell["interval"].split(" to ") if cell["interval"] else ())]
        for text, column in zip(shown, ("value", "low", "high"), strict=False):
            assert abs(float(text.replace("−", "-")) - scale * float(row[column])) <= half_digit + 1e-9, cell
        assert cell["italic"] == (cell["mark"] == "†") == (row["too_few"].lower() == "true"), cell
    return cells


def choose(page, name, label):
    """Set a filter of the gallery. An option's text also holds a count, which changes."""
    select = page.locator(f"select[name={name}]")
    select.select_option(
        index=select.evaluate("select => [...select.options].map((o) => o.dataset.label)").index(label)
    )


def assert_sound(visit):
    assert visit.errors == []
    assert [url for url in visit.requests if not url.startswith("data:")] == [visit.page.url]
    assert visit.page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    visit.page.evaluate(OPEN_ALL)
    assert visit.page.evaluate(SPILL) == 0
    assert not re.search(r"\b(nan|None|inf)\b", visit.page.inner_text("main"))


@pytest.mark.parametrize("width", [380, 1400])
def test_the_page_is_offline_whole_and_fits(open_page, full_folder, width):
    visit = open_page(full_folder / "report.html", width)
    assert_sound(visit)
    sections = visit.page.eval_on_selector_all("section", "all => all.map((section) => section.id)")
    assert sections == [
        *("next", "people", "paper", "slices", "gaps", "curves", "misses", "errors"),
        *("confounders", "models", "changed", "labels", "gallery", "method", "inputs"),
    ]
    assert visit.page.locator(".chart svg").count() == 8


def test_every_figure_equals_the_csv(open_page, full_folder):
    cells = assert_figures_match(open_page(full_folder / "report.html").page, full_folder)
    assert {cell["source"] for cell in cells} == {"results", "comparisons", "findings"}
    assert {"AP", "AP75", "bAP", "bAP_adjusted", "AR", "miss_rate", "fppi", "loose"} <= {
        cell["metric"] for cell in cells
    }
    assert any(cell["italic"] for cell in cells) and sum(bool(cell["interval"]) for cell in cells) > 100


def test_the_forest_draws_each_interval_where_its_scale_says(open_page, full, full_folder):
    forest = open_page(full_folder / "report.html").page.locator("header .forest")
    ticks = [
        (float(tick.inner_text().replace("−", "-")), tick.bounding_box()) for tick in forest.locator(".scale b").all()
    ]
    (first, left), (last, right) = ((value, box["x"] + box["width"] / 2) for value, box in (ticks[0], ticks[-1]))
    for verdict, bar in zip([v for v in full.verdicts if v.slice == "all"], forest.locator(".bar").all(), strict=True):
        box = bar.bounding_box()
        ends = [first + (x - left) / (right - left) * (last - first) for x in (box["x"], box["x"] + box["width"])]
        assert ends == pytest.approx([100 * verdict.low, 100 * verdict.high], abs=0.3)


def test_a_curve_is_drawn_where_its_axes_say(open_page, full, full_folder):
    chart = open_page(full_folder / "report.html").page.locator("[data-curve=recall_by_iou]").first
    drawn = np.array(chart.locator("polyline").first.evaluate("line => [...line.points].map((p) => [p.x, p.y])"))
    curve = full.curves.query("run == 'first' and group == 'LS' and curve == 'recall_by_iou'")
    for column, (axis, scale) in enumerate((("x", 1), ("y", 100))):
        ticks = [(float(t.text_content()), float(t.get_attribute(axis))) for t in chart.locator(f".{axis}.tick").all()]
        place = np.poly1d(np.polyfit(*zip(*ticks, strict=True), 1))
        assert drawn[:, column] == pytest.approx(place(scale * curve[axis].to_numpy()), abs=0.2)


def test_the_page_opens_with_the_verdict_and_claims_only_the_engines_gaps(open_page, full, full_folder):
    page = open_page(full_folder / "report.html").page
    assert page.inner_text("h1") == "There is a gap in both models."
    assert " ".join(page.locator(".lead").all_text_contents()) == full.headline
    claimed = page.eval_on_selector_all(".line.gap .number", "all => all.map((cell) => ({...cell.dataset}))")
    assert {(cell["run"], cell["slice"], cell["group"], cell["metric"]) for cell in claimed} == {
        (verdict.run, verdict.slice, verdict.gap, "bAP") for verdict in full.verdicts if verdict.status == "gap"
    } | {(finding.run, finding.slice, finding.gap, finding.metric) for finding in full.findings}
    assert "Synthetic data" in page.inner_text(".synthetic") and "synthetic" in page.title()
    assert all(source.sha256 in page.inner_text("#inputs") for source in full.sources)
    assert page.locator("[data-gate=failed]").count() == 2


def test_a_gap_in_a_slice_alone_is_named_and_is_not_the_verdict(open_page, full, tmp_path):
    def only_in_a_slice(verdict):
        kept = (verdict.run, verdict.slice) == ("second", "occluded=false")
        return dataclasses.replace(verdict, status="gap" if kept else "no_evidence")

    result = dataclasses.replace(full, verdicts=tuple(map(only_in_a_slice, full.verdicts)), findings=())
    page = open_page(result.save(tmp_path)).page
    assert page.inner_text("h1").startswith("No evidence") and "one slice shows a gap" in page.inner_text("header")
    assert page.inner_text("#slices .finding").startswith("occluded = false. second: ")


def test_findings_lead_a_page_whose_balanced_ap_shows_no_gap(open_page, tmp_path):
    result = cameras_audit()
    assert {verdict.status for verdict in result.verdicts if verdict.slice == "all"} == {"no_evidence"}
    visit = open_page(result.save(tmp_path), 380)
    assert_sound(visit)
    assert visit.page.inner_text("h1").startswith("There is a gap in the miss rate")
    cells = assert_figures_match(visit.page, tmp_path)
    shown = {(cell["slice"], cell["group"], cell["metric"]) for cell in cells if cell["source"] == "findings"}
    assert shown == {(finding.slice, finding.gap, finding.metric) for finding in result.findings}
    assert shown >= {
        ("all", "good - dim", "miss_rate"),
        ("all", "good - haunted", "background_fppi"),
        ("occluded=false", "good - dim", "miss_rate"),
        ("all", "dim - haunted", "miss_rate"),
    }
    assert {"miss_rate_adjusted", "background_per_person"} <= {cell["metric"] for cell in cells}
    assert "Miss rate" in visit.page.inner_text("#pairs .strong")
    assert visit.page.locator("[data-gate=failed]").count() == 2
    adjustment = result.adjustments[0]
    share = visit.page.locator("[data-name=adjusted] tbody tr").nth(1).locator("td").last.inner_text()
    stored_share = adjustment.miss_rate_share_explained, adjustment.miss_rate_share_low, adjustment.miss_rate_share_high
    assert list(map(float, re.findall(r"-?[\d.]+", share.replace("−", "-")))) == [
        round(100 * s, 1) for s in stored_share
    ]


def test_the_gallery_filters(open_page, full, full_folder):
    page = open_page(full_folder / "report.html").page
    shown = page.locator(".pictures figure:visible")
    assert shown.count() == len(full.examples) == 24
    assert shown.first.inner_text().startswith("Missed")
    assert "sensitive label" in page.inner_text("#gallery")
    wanted = list(full.examples)
    for name, choice, keeps in [
        ("Group", "DS", lambda example: example.group == "DS"),
        ("Slice", "occluded = false", lambda example: "occluded=false" in example.slices),
        ("Model", "second", lambda example: example.run == "second"),
        ("Cause", "No detection", lambda example: example.kind == "undetected"),
    ]:
        before, wanted = len(wanted), list(filter(keeps, wanted))
        choose(page, name, choice)
        assert 0 < len(wanted) < before
        assert sorted(shown.locator("span:last-child").all_inner_texts()) == sorted(e.scene.image for e in wanted)
        assert page.inner_text("output").startswith(f"Pictures of {len(wanted)} of the ")
    for select in page.locator("select").all():
        select.select_option(index=0)
    assert shown.count() == 24


def test_print_unfolds_everything_and_cuts_no_table(open_page, full_folder):
    page = open_page(full_folder / "report.html", 680).page  # The text width of an A4 sheet.
    page.emulate_media(media="print")
    folded = page.locator("details:not([open])").count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert folded > 0 and page.locator("details:not([open])").count() == 0
    assert page.evaluate(SPILL) == 0 and not page.is_visible("nav")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details:not([open])").count() == folded
    pdf = page.pdf(format="A4")
    assert 5 < len(re.findall(rb"/Type /Page\b", pdf)) < 25 and len(pdf) < 4e6


def test_names_stay_text(open_page, hostile, tmp_path):
    visit = open_page(hostile.save(tmp_path), 380)
    assert_sound(visit)
    assert visit.page.locator("script").count() == 1 and visit.page.locator("img[src=x]").count() == 0
    assert hostile.runs[0] in visit.page.title()
    assert set(hostile.groups) == set(HOSTILE) <= set(visit.page.locator("#people tbody th").all_inner_texts())
    choose(visit.page, "Group", HOSTILE[0])
    expected = [example for example in hostile.examples if example.group == HOSTILE[0]]
    assert 0 < visit.page.locator(".pictures figure:visible").count() == len(expected) < 10


def without_everyone():
    result = audit_of({"LS": 40, "DS": 30})
    kept = {name: getattr(result, name).query("group != 'all'") for name in ("results", "curves")}
    return dataclasses.replace(result, **kept)


UNUSUAL = {
    "no groups": lambda: audit_of({None: 40}, by=["occluded"], runs=("a", "b")),
    "one group": lambda: audit_of({"LS": 40, None: 5}),
    "twelve groups": lambda: audit_of(
        {f"tone {n}": 36 - 3 * n for n in range(12)}, attribute="kind", by=["time_of_day"]
    ),
    "no resamples": lambda: audit_of({"LS": 40, "DS": 30}, resamples=0, adjust=["occluded"]),
    "no detections": lambda: pi_mmdet.audit(scenes({"LS": 40, "DS": 30}), [], resamples=200),
    "one person": lambda: audit_of({"LS": 40, "DS": 1}, by=["occluded"]),
    "no row for everyone": without_everyone,
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_audits(open_page, tmp_path, case):
    result = UNUSUAL[case]()
    visit = open_page(result.save(tmp_path), 380)
    assert_sound(visit)
    cells = assert_figures_match(visit.page, tmp_path)
    assert {cell["group"] for cell in cells} >= set(result.groups or ["all"])
    assert any(cell["value"] == "–" for cell in cells) == (case in ("twelve groups", "one person"))
    assert max(map(len, repr(result).splitlines())) <= 100


def test_coin_flips_show_no_gap(open_page, real_data, tmp_path):
    folder = real_data / "bdd100k_detections"
    pi_mmdet.audit(
        folder / "labels.json",
        [folder / "cascade_rcnn.json", folder / "csp.json"],
        groups=[folder / "coin_flips.csv", folder / "contrast.csv"],
        attribute="coin",
        by=["contrast"],
        protocol="shared-images",
        resamples=200,
        out=tmp_path,
    )
    page = open_page(tmp_path / "report.html").page
    assert_figures_match(page, tmp_path)
    # The raw gap is nine points, and the true one is 0.
    assert page.locator("[data-name=paper] tbody .value").all_inner_texts()[:2] == ["58.7", "49.9"]
    assert "not yet evidence" in page.inner_text("#paper")
    verdicts = json.loads((tmp_path / "audit.json").read_text())["verdicts"]
    assert all(verdict["low"] * verdict["high"] > 0 for verdict in verdicts if verdict["status"] == "gap")
    assert page.inner_text("h1").startswith("No evidence of a gap in either model")
    assert page.locator("header .gap, #gaps .gap, .synthetic").count() == 0
