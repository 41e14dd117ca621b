"""The labelling page on a laptop and on a phone both ways up. Every vote is scripted, and every picture synthetic.

The page's clock stands still unless a test moves it, so a busy machine cannot make a double click slow.
"""

import io
import json
import re
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import Page, expect
from werkzeug.serving import make_server

from pi_mmdet.annotate.server.app import create_app
from pi_mmdet.annotate.server.store import Rules, VoteStore
from pi_mmdet.annotate.tasks.folder import picture_name, read_tasks
from tests.annotate.labeller import stored, wait_until
from tests.annotate.scenes import ids, prepare

PHONE = {"has_touch": True, "is_mobile": True}
DEVICES = {
    "laptop": {"width": 1366, "height": 650},
    "upright": {"width": 360, "height": 640, **PHONE},
    "sideways": {"width": 640, "height": 320, **PHONE},
}
on_every_device = pytest.mark.parametrize("device", DEVICES)
by_mouse_and_finger = pytest.mark.parametrize("device", ["laptop", "upright"])


@dataclass
class Seat:
    page: Page
    folder: Path
    store: VoteStore
    touch: bool

    def middle(self, selector):
        box = self.page.locator(selector).first.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def tap(self, target):
        """Press a place or an element at once, as a person does, whether or not it is ready."""
        place = self.middle(target) if isinstance(target, str) else target
        (self.page.touchscreen.tap if self.touch else self.page.mouse.click)(*place)

    def wait(self, milliseconds):
        self.page.clock.run_for(milliseconds)

    def look(self):
        """Look at the person on screen for long enough to answer, and return their item."""
        expect(self.page.locator("#views")).to_be_visible()
        self.wait(600)
        return self.page.get_attribute("#views", "data-item")

    def answer(self):
        item = self.look()
        self.tap("#answers button")
        return item

    def votes(self):
        """What is on disk once the page has nothing more to send."""
        expect(self.page.locator("#status")).not_to_have_text(re.compile("Saving…|Not saved yet"))
        return stored(self.folder)

    def hang(self):
        """From now on no vote reaches the server. Returns the requests that wait."""
        waiting = []
        self.page.route("**/api/vote", lambda route: waiting.append(route))
        return waiting


@pytest.fixture
def device():
    """For the tests that no screen or pointer could change."""
    return "laptop"


@pytest.fixture
def sit(open_page, scenes, device):
    visits = []

    def seated(labels=scenes, *, start=True, **options):
        folder = prepare(labels, **options)
        tasks = read_tasks(folder)
        store = stack.enter_context(closing(VoteStore(folder / "votes.sqlite", tasks.scheme, Rules(votes=1))))
        store.offer(ids(folder))
        server = make_server("127.0.0.1", 0, create_app(folder, tasks, store), threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.shutdown)
        visits.append(open_page("about:blank", **DEVICES[device]))
        page = visits[-1].page
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.goto(f"http://127.0.0.1:{server.port}/#{store.invite('a')}")
        stack.callback(page.close)
        seat = Seat(page, folder, store, device != "laptop")
        expect(page.locator("#instructions")).to_be_visible()
        # The two pictures of everyone who is held for this labeller.
        held = min(len(tasks.items), 3)
        wait_until(page, lambda: sum(url.startswith("blob:") for url in visits[-1].requests) >= 2 * held)
        if start:
            seat.tap("#start")
        return seat

    with ExitStack() as stack:
        yield seated
    assert not [error for visit in visits for error in visit.errors if "Failed to load resource" not in error]


@by_mouse_and_finger
def test_one_look_gives_one_answer(sit):
    seat = sit(start=False)
    page, answer = seat.page, "#answers button"
    seat.wait(5000)
    seat.tap("#start")
    seat.wait(150)
    seat.tap(answer)
    expect(page.locator("#hint")).to_be_in_viewport()
    assert seat.votes() == {}, "a double tap on Start"

    expected = {seat.answer(): "LS"}
    for _ in range(4):
        seat.wait(300)
        seat.tap(answer)
    assert seat.votes() == expected, "a burst of taps"

    expected[seat.answer()] = "LS"
    for key in ("Space", "Enter"):
        seat.look()
        page.keyboard.press(key)
    assert seat.votes() == expected, "Space or Enter after a click"

    expected[seat.look()] = "DS"
    for step in (page.keyboard.down, page.keyboard.up):
        step("d")
        step("l")
    assert seat.votes() == expected, "two keys together"

    page.mouse.move(*seat.middle(answer))
    page.mouse.down()
    seat.look()
    page.mouse.up()
    assert seat.votes() == expected, "a press that began before the look"

    page.keyboard.press("?")
    seat.wait(5000)
    page.keyboard.press("Escape")
    page.keyboard.press("l")
    assert seat.votes() == expected, "a key as the instructions close"

    page.focus(answer)
    for key in ("Space", "Enter"):
        expected[seat.look()] = "LS"
        page.keyboard.down(key)
        seat.wait(1000 * (key == "Enter"))
        page.keyboard.down(key)
        page.keyboard.up(key)
    assert seat.votes() == expected, "someone who moves by Tab answers once for each press"


@by_mouse_and_finger
def test_undo_takes_back_one_answer_and_survives_a_reload(sit):
    seat = sit()
    first, second, third = (seat.answer() for _ in range(3))
    seat.tap("#undo")
    seat.wait(150)
    seat.tap("#undo")
    assert seat.look() == third
    seat.page.keyboard.press("Space")
    assert list(seat.votes()) == [first, second]

    seat.tap("#undo")
    seat.tap("#answers button")
    assert list(seat.votes()) == [first]
    seat.page.reload()
    assert [seat.answer(), seat.answer()] == [second, third]


@on_every_device
def test_saved_is_said_only_of_what_is_saved(sit):
    seat = sit()
    status = seat.page.locator("#status")
    seat.answer()
    expect(status).to_have_text("Saved: Lighter skin")
    waiting = seat.hang()
    taken = seat.answer()
    assert status.text_content() == "Saving…"
    seat.answer()
    seat.wait(2000)
    assert status.text_content().startswith("Not saved yet: 2 answers.")
    expect(status).to_be_in_viewport(ratio=1)

    seat.store.turn("a", skip=[taken])
    seat.store.vote("b", taken, "DS")
    for number in range(2):
        wait_until(seat.page, lambda: len(waiting) > number)  # noqa: B023
        assert "Saved" not in status.text_content()
        waiting[number].continue_()
    expect(seat.page.locator("#count")).to_contain_text("2 done")
    expect(status).to_contain_text("1 answer not saved: someone else took your place")


@on_every_device
def test_a_revoked_link_counts_every_answer_that_was_lost(sit):
    seat = sit()
    waiting = seat.hang()
    for _ in range(3):
        seat.answer()
    seat.store.revoke("a")
    waiting[0].continue_()
    message = seat.page.locator("#message")
    expect(message).to_have_text(
        "Your private link no longer works. Ask for a new one. Not saved: your last 3 answers."
    )
    expect(message).to_be_in_viewport(ratio=1)
    assert stored(seat.folder) == {}


def check_start_covers_no_words(page):
    """Start is always in reach, on an opaque bar of its own, and the last of the instructions scrolls clear of it."""
    bar = page.locator("#instructions form")
    expect(page.locator("#start")).to_be_in_viewport(ratio=0.99)
    expect(bar).to_have_css("background-color", "rgb(255, 255, 255)")
    page.locator("#instructions").evaluate("(dialog) => (dialog.scrollTop = dialog.scrollHeight)")
    last = page.locator(".aside").bounding_box()
    assert last["y"] + last["height"] <= bar.bounding_box()["y"]


@on_every_device
@pytest.mark.parametrize("scheme", ["ls_ds", "fitzpatrick", "monk"])
def test_the_person_is_large_and_every_control_is_on_screen(sit, device, scheme):
    seat = sit(scheme=scheme, start=False)
    page = seat.page
    check_start_covers_no_words(page)
    seat.tap("#start")
    seat.hang()
    seat.answer()
    buttons = "[...document.querySelectorAll('#answers button')].map((b) => b.getBoundingClientRect().toJSON())"
    before = page.evaluate(buttons)
    seat.wait(3000)
    expect(page.locator("#status")).to_contain_text("Not saved yet")
    assert page.evaluate(buttons) == before, "a long status moves no button"
    assert min(min(button["width"], button["height"]) for button in before) >= 44
    for control in page.locator("h1, #tools button, #answers button, #status, #views img").all():
        expect(control).to_be_in_viewport(ratio=0.99)
    crop = page.locator("#crop img").bounding_box()
    assert crop["height"] >= (350 if device == "laptop" else 180)


def large_scene(folder):
    """One dark red person on grey, in a picture that is shrunk to fit and cut off on the right and below."""
    picture = Image.new("RGB", (2400, 1800), (120, 120, 120))
    picture.paste((120, 0, 0), (1700, 700, 2100, 1600))
    picture.save(folder / "images" / "large.png")
    return one_person(folder, "large.png", [1700, 700, 400, 900])


def one_person(folder, image, box):
    coco = {
        "images": [{"id": 1, "file_name": image}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": box}],
        "categories": [{"id": 1, "name": "person"}],
    }
    (folder / "one.json").write_text(json.dumps(coco))
    return folder / "one.json"


def screen_pixels(page, selector):
    shot = page.screenshot(clip=page.locator(selector).bounding_box())
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)


@on_every_device
def test_a_small_crop_enlarges_to_its_face_in_its_own_colours(sit, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 100, (60, 60, 3), np.uint8)
    pixels[12:18, 25:31] += np.array([150, 0, 0], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "images" / "small.png")
    seat = sit(one_person(tmp_path, "small.png", [20, 10, 16, 40]), min_area=0)
    crop = np.asarray(Image.open(seat.folder / picture_name(seat.look(), "crop"))).astype(int)
    assert np.abs(crop - pixels[10:50, 20:36]).max() <= 4, "JPEG's own rounding"
    colours = {*map(tuple, crop.reshape(-1, 3).tolist()), (0x77, 0x77, 0x77)}
    for presses in (0, 2):
        for _ in range(presses):
            seat.tap("#zoom")
        shown = screen_pixels(seat.page, "#crop")[2:-2, 2:-2]
        assert {tuple(colour.to_bytes(3)) for colour in np.unique(shown @ [65536, 256, 1]).tolist()} <= colours
    face = shown[..., 0] > 140
    assert face[face.shape[0] // 2, face.shape[1] // 2] and face.sum() >= 170**2


@on_every_device
def test_the_outline_shows_on_all_sides_and_the_pictures_zoom(sit, tmp_path):
    seat = sit(large_scene(tmp_path), scheme="monk")
    page = seat.page
    seat.look()
    pixels = screen_pixels(page, "#context")
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 80)
    across, down = pixels[int(rows.mean())], pixels[:, int(columns.mean())]
    for line, inside in ((across, columns), (down, rows)):
        for beside in (line[inside.min() - 5 : inside.min()], line[inside.max() + 1 : inside.max() + 6]):
            assert (beside.min(axis=1) > 240).sum() >= 2

    def frame(view):
        return page.locator(f"#{view} .frame").bounding_box()

    whole = {view: frame(view)["width"] for view in ("crop", "context")}

    def zooms():
        """On a phone, a zoomed crop takes the place of its surroundings, and is measured in that pane."""
        if page.locator("#context").is_visible():
            return [round(frame(view)["width"] / width, 1) for view, width in whole.items()]
        pane = page.locator("#crop").bounding_box()
        assert seat.touch and pane["width"] >= 340
        return [round(frame("crop")["height"] / pane["height"], 1)]

    def zoomed(crop, context):
        return [crop] if seat.touch and crop > 1 else [crop, context]

    for zoom in (2, 4, 1):
        seat.tap("#zoom")
        assert zooms() == zoomed(zoom, zoom)
        if len(zooms()) == 2:
            expect(page.locator(".outline")).to_be_in_viewport()
    seat.tap("#crop")
    assert zooms() == zoomed(3, 1)
    top, (x, y) = frame("crop")["y"], seat.middle("#crop")
    if seat.touch:
        screen = page.context.new_cdp_session(page)

        def drag(*steps):
            for kind, places in zip(("touchStart", "touchMove", "touchEnd"), (*steps, []), strict=True):
                points = [{"x": x, "y": y + offset} for offset in places]
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        drag([0], [40])
        assert frame("crop")["y"] == pytest.approx(top + 40, abs=1)
        drag([-20, 20], [-40, 40])
    else:
        page.mouse.down()
        page.mouse.move(x, y + 40)
        page.mouse.up()
        assert frame("crop")["y"] == pytest.approx(top + 40, abs=1)
        page.mouse.wheel(0, -300)
    wait_until(page, lambda: zooms() == zoomed(6, 1))
    page.keyboard.press("-")
    assert zooms() == zoomed(3, 1) and seat.votes() == {}


def test_a_press_that_slides_off_a_button_leaves_nothing_for_space_to_press(sit):
    seat = sit()
    page, expected = seat.page, {seat.answer(): "LS"}
    for button in ("#answers button", "#undo", "#help"):
        seat.look()
        page.mouse.move(*seat.middle(button))
        page.mouse.down()
        page.mouse.move(*seat.middle("h1"))
        page.keyboard.press("Space")
        page.mouse.up()
        for key in ("Space", "Enter"):
            page.keyboard.press(key)
        assert seat.votes() == expected, button
        expect(page.locator("#instructions")).to_be_hidden()


@pytest.mark.parametrize("slow", [False, True])
def test_undo_after_a_refused_answer_leaves_the_answer_before_it(sit, slow):
    seat = sit()
    page, first = seat.page, seat.answer()
    taken = seat.look()
    assert list(seat.votes()) == [first]
    seat.store.turn("a", skip=[taken])
    seat.store.vote("b", taken, "DS")
    waiting = seat.hang() if slow else []
    seat.answer()
    if not slow:
        expect(page.locator("#status")).to_contain_text("someone else took your place")
    seat.tap("#undo")
    if slow:
        wait_until(page, lambda: waiting)
        waiting[0].continue_()
    assert seat.votes() == {first: "LS", taken: "DS"}
    assert "Undone" not in page.text_content("#status") and seat.look() not in (first, taken)
    seat.tap("#undo")
    assert seat.look() == first and seat.votes() == {taken: "DS"}


def test_undo_follows_this_window_when_another_has_answered_too(sit):
    seat = sit()
    here, elsewhere = seat.look(), seat.store.turn("a").queue[1]
    for item in (here, elsewhere):
        seat.store.vote("a", item, "DS")
    seat.answer()
    expect(seat.page.locator("#status")).to_contain_text("another window")
    seat.tap("#undo")
    assert seat.votes() == {elsewhere: "DS"} and seat.look() == here
