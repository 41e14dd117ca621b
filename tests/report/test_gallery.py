"""The gallery against people.csv, and its filters in real Chromium."""

import re

import pandas as pd
import pytest

import pi_mmdet
from tests.browser import SCREENS
from tests.report.audits import audit_of, detect, scenes, write_images
from tests.report.test_page import choose

ORDER = ["Missed", "Loose box", "Found"]
each_screen = pytest.mark.parametrize("screen", SCREENS)


def test_every_slice_with_a_miss_has_an_example_though_its_people_are_the_smallest(tmp_path):
    labels = scenes({"LS": 150, "DS": 90})
    people = sorted(labels["annotations"], key=lambda one: one["bbox"][2] * one["bbox"][3])
    for place, person in enumerate(people):
        person["attributes"]["site"] = f"site {place // 30}"
    images = write_images(labels, tmp_path)
    result = pi_mmdet.audit(labels, detect(labels, "DS"), by=["site"], images=images, gallery=8, resamples=0)
    missed = {one["id"] for one in people} & set(result.people.query("outcome == 'missed'")["label_id"].astype(int))
    assert len({one["attributes"]["site"] for one in people if one["id"] in missed}) == 8
    assert len({example.slices for example in result.examples if example.kind in ("undetected", "low_score")}) == 8


def test_failures_of_every_model_come_before_any_success(open_page, tmp_path):
    sizes = {"LS": 12, "DS": 9}
    result = audit_of(sizes, runs=("a", "b"), images=write_images(scenes(sizes), tmp_path / "images"), resamples=0)
    titles = open_page(result.save(tmp_path)).page.locator(".pictures figcaption strong").all_inner_texts()
    places = [ORDER.index(title.partition(":")[0]) for title in titles]
    assert len(places) == 42 and places == sorted(places) and places[0] < places[-1] == 2


def test_the_filters_count_every_such_case(open_page, full_folder):
    people = pd.read_csv(full_folder / "people.csv").dropna(subset="group")
    page = open_page(full_folder / "report.html", *SCREENS["phone"]).page
    for name, choice, condition in [
        ("Error", "Missed", "outcome == 'missed'"),
        ("Cause", "No detection", "cause == 'undetected'"),
        ("Slice", "occluded = true", "occluded"),
        ("Group", "DS", "group == 'DS'"),
        ("Model", "second", "run == 'second'"),
    ]:
        people = people.query(condition)
        assert f"{choice} ({len(people)})" in page.locator(f"select[name={name}] option").all_text_contents()
        choose(page, name, choice)
        shown = page.locator(".pictures figure:visible").count()
        assert page.inner_text("output").startswith(f"Pictures of {shown} of the {len(people)} such cases.")


def test_the_filters_survive_back_and_a_reload(open_page, full_folder):
    page = open_page(full_folder / "report.html").page
    choose(page, "Group", "DS")
    choose(page, "Error", "Missed")

    def state():
        return page.inner_text("output"), page.locator(".pictures figure:visible strong").all_inner_texts()

    chosen = state()
    assert set(chosen[1]) == {"Missed: DS"}
    for before_leaving in (lambda: None, lambda: page.click("nav a[href='#misses']"), page.reload):
        before_leaving()
        page.goto("about:blank")
        page.go_back()
        assert state() == chosen


@each_screen
def test_a_picture_enlarges_within_the_screen_and_names_its_box(open_page, full_folder, screen):
    width, height = SCREENS[screen]
    page = open_page(full_folder / "report.html", width, height).page
    small = page.locator(".pictures img").first
    small.click()
    large = page.locator("dialog img").bounding_box()
    assert large["width"] > 1.4 * small.bounding_box()["width"]
    for part in ("img", "figcaption", "button"):
        box = page.locator(f"dialog {part}").bounding_box()
        assert min(box["x"], box["y"]) >= 0 and box["x"] + box["width"] <= width and box["y"] + box["height"] <= height
    caption = page.inner_text("dialog figcaption")
    label, *box = map(int, re.search(r"Label (\d+) at x (\d+), y (\d+), (\d+) × (\d+) px", caption).groups())
    person = pd.read_csv(full_folder / "people.csv").query(f"label_id == {label} and outcome == 'missed'").iloc[0]
    assert person[["x", "y", "w", "h"]].tolist() == box and caption.endswith(person["image"])
    page.click("dialog button")
    assert not page.is_visible("dialog")
