"""The labelling page in real Chromium. Every vote here is scripted, and says nothing about anyone's skin."""

import random
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from pi_mmdet.annotate.tasks.folder import picture_name
from tests.annotate.downstream import audit_by_agreement, prepare_penn_fudan, train_a_step
from tests.annotate.labeller import on_screen, press, stored, wait_until
from tests.annotate.scenes import AGE_SCHEME, ids, merge, prepare
from tests.annotate.servers import serving

KEYS = {"LS": "l", "DS": "d", "unknown": "u"}
PICTURES_FETCHED = "performance.getEntriesByType('resource').filter(({name}) => name.includes('/picture/')).length"
#: The half second before an answer counts is tested on a clock of its own, in test_page_on_devices.py.
NO_PAUSE = "() => { const wait = setTimeout; window.setTimeout = (then, ms) => wait(then, ms === 500 ? 0 : ms); }"


@pytest.fixture
def start(open_page):
    """Open a link, and close the instructions that greet a newcomer."""

    def started(link, **size):
        visit = open_page(link, **size)
        expect(visit.page.locator("#instructions")).to_be_visible()
        visit.page.keyboard.press("Enter")
        return visit

    return started


@contextmanager
def held_back(page, address):
    """The next request to this address reaches the server only when the block ends, as on a slow network."""
    waiting = []
    page.route(address, lambda route: waiting.append(route), times=1)
    yield
    wait_until(page, lambda: waiting)
    waiting[0].continue_()


def test_keys_answer_and_undo_and_a_vote_waits_out_a_dead_server(start, task_folder):
    with serving(task_folder, ["a"]) as server:
        visit = start(server.links["a"])
        page = visit.page
        first, second = press(page, "l"), press(page, "D")
        page.keyboard.press("z")
        press(page, "Backspace")
        assert press(page, "u") == first
        assert on_screen(page) == second
        page.keyboard.down("n")
        on_screen(page)
        page.keyboard.down("n")
        page.keyboard.up("n")
        page.keyboard.press("Control+d")
        expect(page.locator("#status")).to_have_text("Saved: Not a person")
        expect(page.locator("#count")).to_have_text("2 done, 10 open to you")
        assert stored(task_folder) == {first: "unknown", second: "not_person"}

        with held_back(page, "**/api/turn"):
            page.reload()
            expect(page.locator("#undo")).to_be_visible()
            assert page.locator("#tools #undo:disabled, #answers button:disabled").count() == 5, "no key acts yet"
        expect(page.locator("#undo")).to_be_enabled()
        page.keyboard.press("z")
        assert press(page, "d") == second
        expect(page.locator("#status")).to_have_text("Saved: Darker skin")
        wait_until(page, lambda: page.evaluate(PICTURES_FETCHED) >= 8)  # Two views of that person and the next three.
        token = server.links["a"].split("#")[1]
        assert not visit.errors and not [url for url in visit.requests if token in url]
        assert all(url.removeprefix("blob:").startswith(f"http://127.0.0.1:{server.port}/") for url in visit.requests)

        server.kill()
        third = press(page, "l")
        expect(page.locator("#status")).to_contain_text("Not saved yet")
        assert on_screen(page) not in (first, second, third), "the next person was preloaded"
    with serving(task_folder, ["a"], port=server.port):
        expect(page.locator("#status")).to_have_text("Saved: Lighter skin")
    assert stored(task_folder) == {first: "unknown", second: "DS", third: "LS"}


def test_a_phone_a_wrong_link_a_damaged_picture_and_markup_in_a_scheme(start, open_page, scenes, tmp_path):
    (tmp_path / "age.toml").write_text(AGE_SCHEME)
    folder = prepare(scenes, scheme=tmp_path / "age.toml", sample=4)
    damaged, lost, *whole = ids(folder)
    (folder / picture_name(damaged, "crop")).write_bytes(b"not a picture")
    (folder / picture_name(lost, "context")).unlink()
    with serving(folder, ["<i>a</i>"]) as server:
        stranger = open_page(f"http://127.0.0.1:{server.port}/#wrong").page
        expect(stranger.locator("#message")).to_contain_text("private link")
        assert stranger.locator("img").count() == 0

        page = start(server.links["<i>a</i>"], width=360, height=640).page
        expect(page.locator("h1")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("#who")).to_have_text("<i>a</i>")
        for _ in whole:
            on_screen(page)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            button = page.get_by_role("button", name='Under <b>12</b> & "small"')
            expect(button).to_be_in_viewport(ratio=1)
            button.click()
        expect(page.locator("#message")).to_contain_text("All done. Your 2 answers are saved.")
        log = server.kill()
    assert stored(folder) == dict.fromkeys(whole, "1")
    assert damaged in log and lost in log


def test_all_done_waits_until_the_server_has_heard_of_a_damaged_picture(open_page, scenes):
    folder = prepare(scenes, sample=1)
    (damaged,) = ids(folder)
    (folder / picture_name(damaged, "crop")).write_bytes(b"not a picture")
    with serving(folder, ["a"]) as server:
        page, notices = open_page("about:blank").page, []
        page.route(
            "**/api/turn",
            lambda route: notices.append(route) if damaged in route.request.post_data else route.continue_(),
        )
        page.goto(server.links["a"])
        wait_until(page, lambda: notices)
        assert page.text_content("#message") == "Loading…"
        notices[0].continue_()
        expect(page.locator("#message")).to_contain_text("All done.")
        assert damaged in server.kill()


def test_three_scripted_labellers_feed_an_audit_and_a_training_step(
    start, open_page, real_data, tmp_path, lean_environment
):
    folder = prepare_penn_fudan(real_data, tmp_path / "tasks", people=24)
    patterns = ["LS LS LS", "DS DS DS", "LS DS LS", "DS DS unknown", "LS LS LS", "LS DS unknown"] * 4
    script = dict(zip(ids(folder), map(str.split, random.Random(0).sample(patterns, 24)), strict=True))
    names = ["scripted1", "scripted2", "scripted3"]
    with serving(folder, names) as server:
        visits = [start(server.links[name]) for name in names]
        for visit in visits:
            visit.page.evaluate(NO_PAUSE)
        for _ in script:
            for turn, visit in enumerate(visits):
                visit.page.keyboard.press(KEYS[script[on_screen(visit.page)][turn]])
        for visit in visits:
            expect(visit.page.locator("#message")).to_contain_text("All done. Your 24 answers are saved.")
            assert not visit.errors

    _, agreement = merge(folder, out=tmp_path / "merged", draw=True)
    assert (agreement["consensus"]["LS"], agreement["consensus"]["DS"], agreement["discarded"]) == (12, 8, 4)
    report = open_page(tmp_path / "merged" / "quality.html", width=390)
    expect(report.page.locator("[data-name=agreement]")).to_contain_text(f"{agreement['fleiss_kappa']:.4f}")
    assert not report.errors and report.page.evaluate("document.documentElement.scrollWidth") == 390

    groups = tmp_path / "merged" / "groups.csv"
    people = audit_by_agreement(real_data, groups, tmp_path / "audit")
    assert [people["all", "LS"], people["agreement=unanimous", "LS"], people["agreement=split", "DS"]] == [12, 8, 4]
    log = train_a_step(real_data, groups, tmp_path / "run", lean_environment)
    assert re.search(r"LS +12 .*\n +DS +8 ", log) and re.search(r"Iter\(train\) \[1/1\].*DS/loss", log)
