"""The manual's commands run, and its links lead somewhere.

A block fenced as `sh` or, on the page about Python, as `python` runs in a folder where the demo has run. One fenced as
`console` needs the reader's own files or hardware, so its `pi-mmdet` commands are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pi_mmdet.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_OUR_COMMAND = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(command, folder, environment=os.environ):
    env = environment | WITH_OUR_COMMAND
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run(["pi-mmdet", "demo", "--iters", "20", "--train-images", "16", "--val-images", "60"], folder)
    return folder


@pytest.fixture
def checkout(demo, tmp_path):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True, symlinks=True)
    for name in ("configs", "tools"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@each([page for page in PAGES if blocks(page, "sh")])
def test_shell_examples_run(page, checkout, lean_environment):
    run(["bash", "-euo", "pipefail", "-c", "\n".join(blocks(page, "sh"))], checkout, lean_environment)


def test_the_python_example_runs(checkout):
    code = "\n".join(blocks(ROOT / "docs/python.md", "python"))
    assert "LS - DS" in run([sys.executable, "-c", code], checkout)


@each([page for page in PAGES if any("$ pi-mmdet " in block for block in blocks(page, "console"))])
def test_commands_that_cannot_run_here_at_least_parse(page):
    for line in "\n".join(blocks(page, "console")).replace("\\\n", " ").splitlines():
        if line.strip().startswith("$ pi-mmdet "):
            arguments = shlex.split(line, comments=True)[2:]
            assert build_parser(arguments[0]).parse_args(arguments).command == arguments[0]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text()))
