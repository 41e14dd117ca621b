"""The three answers, in words and in real Chromium."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pi_mmdet
from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import BOX_COLUMNS, Detections
from pi_mmdet.report import terminal_text
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.views.page import page_html
from pi_mmdet.report.words.answers import FirstScreen
from pi_mmdet.report.words.headline import title
from tests.browser import SCREENS
from tests.measures.test_clips import renamed, video
from tests.report.audits import audit_of, cameras_audit, detect, scenes, sized_audit


def answers(result):
    screen = FirstScreen(result, Lookup(result))
    return {key: " ".join(f"{one.lead} {one.rest}" for one in own) for key, own in screen.answers().items()}


def missing(share, sizes, **options):
    """A detector with exact boxes that misses the same share of each group, and everyone in no group."""
    labels, found = scenes(sizes), []
    for group in filter(None, sizes):
        own = [one for one in labels["annotations"] if one["attributes"].get("skin_tone") == group]
        found += [one | {"score": 0.9} for one in own[round(share * len(own)) :]]
    stray = {"category_id": 1, "bbox": [0, 0, 5, 5], "score": 0.01}
    found += [stray | {"image_id": image["id"]} for image in labels["images"]]
    np.random.default_rng(0).shuffle(found)
    return pi_mmdet.audit(labels, found, resamples=200, **options)


@pytest.fixture(scope="module")
def good():
    return missing(0.09, {"LS": 900, "DS": 900})


@pytest.fixture(scope="module")
def poor():
    return missing(0.65, {"LS": 100, "DS": 100}, max_gap=5, max_miss_rate=90)


def test_a_model_that_misses_most_people_does_not_read_like_a_good_one(good, poor):
    assert "9.0% for LS and 9.0% for DS" in answers(good)["quality"] and "Poor" not in answers(good)["quality"]
    assert answers(poor)["quality"].startswith("Poor for everyone. The miss rate is 65.0% for LS and 65.0% for DS")
    assert title(good) == "No evidence of a gap between LS and DS."
    assert title(poor).endswith("inconclusive. Most people are missed.")
    assert terminal_text(poor).startswith("Most people are missed.\n") and "Most people" not in terminal_text(good)


def test_misses_outside_the_groups_are_not_hidden(good):
    assert "in no group, it is 55.0%" in answers(missing(0.1, {"LS": 30, "DS": 30, None: 60}))["quality"]
    assert "no group" not in answers(good)["quality"]


def test_a_narrow_result_is_told_from_an_inconclusive_one_by_one_number(good, poor):
    for result, word, other in ((good, "narrow", "inconclusive"), (poor, "inconclusive", "narrow")):
        far = 100 * max(-result.verdicts[0].low, result.verdicts[0].high)
        assert (far < 5) == (word == "narrow")
        assert re.findall(r"\d+\.\d", answers(result)["certainty"]) == [f"{far:.1f}"]
        for text in (answers(result)["certainty"].lower(), terminal_text(result)):
            assert word in text and other not in text and "reliably" not in text


def test_a_stricter_gate_makes_the_same_result_inconclusive():
    result = missing(0.09, {"LS": 900, "DS": 900}, max_gap=1)
    assert answers(result)["certainty"].startswith("Inconclusive") and "inconclusive" in result.headline


def test_an_earlier_releases_audit_gives_one_number_too():
    released = pi_mmdet.AuditResult.load(Path(__file__).parents[1] / "samples/audit_v1.json")
    assert "reliably" not in " ".join((terminal_text(released) + page_html(released, None)).split())
    assert released.verdicts[0].detectable == pytest.approx(0.141, abs=1e-3)


@pytest.mark.parametrize("reference", ["LS", "DS"])
def test_the_worse_group_is_named_whichever_is_the_reference(reference):
    result = audit_of({"LS": 90, "DS": 60}, worse="DS", reference=reference)
    verdict, said = result.verdicts[0], answers(result)
    assert said["gap"].startswith(f"Yes. DS is served worse than LS, by {100 * abs(verdict.value):.1f} points")
    low, high = sorted((abs(verdict.low), abs(verdict.high)))
    assert f"{100 * low:.1f} to {100 * high:.1f} points" in said["certainty"]


def test_the_widest_gap_leads_though_neither_group_is_the_reference():
    labels = scenes({"usual": 210, "best": 150, "worst": 150}, "kind")
    tenths = {"usual": 4, "best": 0, "worst": 8}
    kept = [one for one in labels["annotations"] if one["id"] % 10 >= tenths[one["attributes"]["kind"]]]
    result = pi_mmdet.audit(labels, [one | {"score": 0.9} for one in kept], attribute="kind", resamples=200)
    assert answers(result)["gap"].startswith("Yes. worst is served worse than best")
    assert answers(result)["quality"].startswith("Poor for worst.")
    lines = terminal_text(result).splitlines()
    assert all(any(line.startswith(finding.sentence[:60]) for line in lines) for finding in result.findings)


def test_with_no_gap_shown_the_two_groups_furthest_apart_are_named():
    labels = scenes({"usual": 60, "best": 40, "worst": 40, "rare": 5}, "kind")
    found = []
    for kind, missed in {"usual": 6, "best": 2, "worst": 7, "rare": 5}.items():
        own = [one for one in labels["annotations"] if one["attributes"]["kind"] == kind]
        found += [one | {"score": 0.9} | ({"bbox": [0, 0, 5, 5]} if at < missed else {}) for at, one in enumerate(own)]
    result = pi_mmdet.audit(labels, found, attribute="kind", resamples=200)
    values = result.results.query("metric == 'bAP'").set_index("group")["value"]
    said = answers(result)["gap"]
    assert said.startswith("No gap is shown. Of the groups with enough data, worst has the lowest")
    assert f"{100 * (values['best'] - values['worst']):.1f} points below best" in said


def test_the_first_screen_says_what_was_resampled(plain):
    labels = scenes({"LS": 90, "DS": 60})
    for image in labels["images"]:
        image["attributes"]["video"] = f"drive {image['id'] % 25}"
    clustered = pi_mmdet.audit(labels, detect(labels), resamples=20)
    for result, count, unseen in ((plain, "45 images", False), (clustered, "25 videos", True)):
        said = re.search(r'id="resampled">(.*?)<', page_html(result, None))[1]
        assert count in said and ("3 in 25 videos" in said) == unseen


def test_frames_whose_clips_are_unknown_get_no_verdict_and_the_reason():
    labels, clips = renamed(video(30, 40, speed=0.1, life=20), "hashes", 40, shuffled=True)
    sides = pd.DataFrame({"side": clips % 2}).astype(str).astype("category")
    labels = dataclasses.replace(labels, image_attributes=sides)
    boxes = labels.boxes
    found = Detections("run", boxes["image"].to_numpy(), boxes[BOX_COLUMNS].to_numpy(), np.full(len(boxes), 0.99))
    result = measure(labels, [found], Settings("side", resamples=20))
    assert title(result).startswith("No verdict") and "--cluster" in result.headline
    assert "--cluster" in answers(result)["gap"] and 'id="resampled"' not in page_html(result, None)


def test_many_people_in_few_videos_lack_videos():
    labels = scenes({"LS": 90, "DS": 60})
    for image in labels["images"]:
        image["attributes"]["video"] = f"drive {image['id'] % 4}"
    result = pi_mmdet.audit(labels, detect(labels), resamples=200, max_gap=5)
    assert title(result) == "Too few videos for a verdict."
    assert "DS has 60 people (in 4 of the videos)" in result.headline and "too few videos" in answers(result)["gap"]
    assert "DS has too few videos (4)" in result.gates[0].sentence
    assert "Label people in more videos" in page_html(result, None)
    assert title(audit_of({"LS": 60, "DS": 5})) == "Too few people for a verdict."


def test_bins_are_named_in_order_for_readers_and_keep_their_stored_names(tmp_path):
    result = sized_audit()
    low, middle, high = sorted(result.groups, key=lambda name: float(name.partition("..")[0]))
    assert result.groups[0] != low and {low, middle, high} < set(result.results["group"])
    assert "box_size = low is served worse than box_size = high" in re.sub(r" \(.*?\)", "", answers(result)["gap"])
    assert re.findall(r"^(\w+) \(.*\)  ", terminal_text(result), re.MULTILINE) == ["low", "middle", "high"]
    page = result.save(tmp_path).read_text()
    shown = re.sub(r"<[^>]*>", " ", page[page.index("<main") : page.index('id="inputs"')])
    for text in (shown, terminal_text(result, verbose=True), (tmp_path / "summary.md").read_text()):
        prose = re.sub("pi-mmdet .*", "", text)  # A command takes the stored name.
        assert "high - low" in prose and not re.search(r"\d\.\.\d", prose)
    assert f"{high} - {low}" in (tmp_path / "results.csv").read_text()


def test_sections_that_were_not_asked_for_are_left_out(plain):
    page = page_html(plain, None)
    assert not {"slices", "pairs", "models", "gallery", "about"} & set(re.findall(r'<section id="(\w+)"', page))
    assert "asked for" not in page and "adjusted" not in re.search(r"<nav.*?</nav>", page, re.DOTALL)[0]


@pytest.fixture(scope="module")
def pages(poor, full, tmp_path_factory):
    ten = audit_of({f"tone {n}": 60 - 4 * n for n in range(10)}, attribute="kind", worse="tone 3", max_gap=5)
    audits = {"poor": poor, "two models": full, "findings": cameras_audit(), "ten groups": ten}
    return {name: result.save(tmp_path_factory.mktemp("page")) for name, result in audits.items()}


@pytest.mark.parametrize("screen", SCREENS)
def test_the_answers_and_a_failed_gate_need_no_scrolling(open_page, pages, screen):
    width, height = SCREENS[screen]
    page = open_page("about:blank", width, height).page
    for name, path in pages.items():
        page.goto(path.as_uri())
        outcome = "? Gate inconclusive" if name == "poor" else "✗ Gate failed"
        assert page.locator(".badges a").first.inner_text().startswith(f"{outcome}: --max-gap 5"), name
        boxes = page.eval_on_selector_all("h1, .badges a, .answer", "all => all.map((e) => e.getBoundingClientRect())")
        assert page.locator(".answer").count() == 3
        assert all(box["top"] >= 0 and box["bottom"] <= height and box["right"] <= width for box in boxes), name
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


@pytest.mark.parametrize("screen", SCREENS)
def test_a_bar_shows_the_miss_rate_on_a_fixed_scale(open_page, good, pages, tmp_path, screen):
    for path, rate in ((good.save(tmp_path), 0.09), (pages["poor"], 0.65)):
        whole = open_page(path, *SCREENS[screen]).page.locator(".groups .whole").first
        assert whole.locator("i").bounding_box()["width"] / whole.bounding_box()["width"] == pytest.approx(rate, 0.02)
