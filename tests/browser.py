"""Real headless Chromium for the tests of pages. tests/conftest.py offers the fixtures to every module."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from playwright.sync_api import Page, sync_playwright

#: What the browser leaves for the page on a small laptop, and on a small phone both ways up.
SCREENS = {"laptop": (1280, 650), "phone": (375, 630), "phone sideways": (667, 330)}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Visit:
    """An open page, with every console error and uncaught exception, and the address of every request."""

    page: Page
    errors: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """`open_page(path_or_url, width=1400)` gives a `Visit`. Each has its own cookies and storage."""
    contexts = []

    def visit(target, width=1400, height=900, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        opened = Visit(contexts[-1].new_page())
        opened.page.on("console", lambda message: message.type == "error" and opened.errors.append(message.text))
        opened.page.on("pageerror", lambda error: opened.errors.append(str(error)))
        opened.page.on("request", lambda request: opened.requests.append(request.url))
        opened.page.goto(target.resolve().as_uri() if isinstance(target, Path) else target)
        return opened

    yield visit
    for context in contexts:
        context.close()
