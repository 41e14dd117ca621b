import io

import pytest

from pi_mmdet.io import progress


@pytest.mark.parametrize(("terminal", "delay", "drawn"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_a_bar_is_drawn_only_for_long_work_on_a_terminal(terminal, delay, drawn, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    progress._console.cache_clear()
    pairs = [(a, b) for a in progress.track(range(3), "Outer [run]") for b in progress.track(iter("xy"), "Inner", 2)]
    progress._console.cache_clear()
    assert pairs == [(a, b) for a in range(3) for b in "xy"]
    assert ("Outer [run]" in stderr.getvalue()) == bool(stderr.getvalue()) == drawn
