"""A program that imports us, or calls `audit()` or `cli.main`, keeps its own process-wide settings."""

import json
import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest

from pi_mmdet.core.guest import as_guest

PROGRAM = """
import gc, os, sys, threading, warnings
import matplotlib

matplotlib.rcParams["font.size"] = 31
gc.set_threshold(123)

def state():
    settings = dict(dict.items(matplotlib.rcParams))
    collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    return collector, list(warnings.filters), dict(os.environ), threading.enumerate(), settings, sys.stdout.errors

before = state()
import pi_mmdet.cli
assert state() == before, "import"
pi_mmdet.audit("labels.json", "found.json", out="first")
assert state() == before, "audit()"
assert pi_mmdet.cli.main(["audit", "labels.json", "found.json", "--out", "second"]) == 0
assert state() == before, "cli.main"
"""


@pytest.mark.slow
def test_importing_and_auditing_change_nothing(tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 90]}
    images, categories = [{"id": 1, "file_name": "a.jpg"}], [{"id": 1, "name": "person"}]
    labels = {"images": images, "annotations": [box | {"id": 1}], "categories": categories}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "found.json").write_text(json.dumps([box | {"score": 0.9}]))
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_what_a_runner_sets_is_undone_even_after_an_error(monkeypatch):
    threads = [7]
    torch = SimpleNamespace(get_num_threads=lambda: threads[-1], set_num_threads=threads.append)
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setenv("KEPT", "1")
    monkeypatch.setenv("CHANGED", "1")
    before = dict(os.environ), list(warnings.filters)
    with pytest.raises(KeyboardInterrupt), as_guest():
        os.environ |= {"CHANGED": "2", "ADDED": "3"}
        del os.environ["KEPT"]
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        raise KeyboardInterrupt
    assert (dict(os.environ), warnings.filters) == before and threads[-1] == 7
