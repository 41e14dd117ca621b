"""A scripted labeller's steps on the labelling page."""

import time

from playwright.sync_api import expect

from pi_mmdet.annotate.votes.readers.files import read_votes

expect.set_options(timeout=30_000)


def on_screen(page):
    """The item on screen, once the page takes an answer for it."""
    return page.locator("#views[data-item]:not([data-item=''])").get_attribute("data-item")


def press(page, key):
    item = on_screen(page)
    page.keyboard.press(key)
    return item


def wait_until(page, condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(10)


def stored(folder):
    return {vote.item: vote.answer for vote in read_votes(folder).votes}
