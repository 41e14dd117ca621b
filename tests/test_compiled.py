"""Kernels give what their Python gives, and later processes run them without numba."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pi_mmdet.core import code_cache, machine_code
from pi_mmdet.core.compiled import kernel

OFFSET = 1


def add_rows(rows, factor, *, sums) -> int:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            sums[column] += factor * rows[row, column]
    return len(rows) + OFFSET


def allocate(size) -> int:
    return len(np.empty(size))


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return tmp_path_factory.mktemp("code")


@pytest.fixture
def folder(code, monkeypatch):
    monkeypatch.setattr(code_cache, "folders", lambda: [Path(os.devnull, "not writable"), code])
    return code


@pytest.fixture
def compilations(folder, monkeypatch):
    assert kernel(add_rows)(np.ones((1, 1)), 1.0, sums=np.zeros(1)) == 2
    calls, compile_ = [], machine_code._compile
    monkeypatch.setattr(machine_code, "_compile", lambda *given: calls.append(given) or compile_(*given))
    return calls


def test_any_layout_and_type_is_read_as_python_reads_it(folder):
    compiled, rows = kernel(add_rows), np.random.default_rng(0).random((7, 40))
    for given in (rows, np.asfortranarray(rows), rows[::-2, ::3], rows[:0], (rows * 255).astype(np.uint8)):
        expected, found = np.zeros((2, given.shape[1]))
        assert compiled(given, 0.3, sums=found) == add_rows(given, 0.3, sums=expected)
        assert np.array_equal(found, expected)


def test_a_result_is_never_written_into_a_copy(folder):
    with pytest.raises(ValueError, match="sums"):
        kernel(add_rows)(np.ones((2, 2)), 1.0, sums=np.zeros(4)[::2])


def test_kept_code_is_used_until_a_constant_changes(compilations, monkeypatch):
    assert kernel(add_rows)(np.ones((3, 1)), 1.0, sums=np.zeros(1)) == 4 and not compilations
    monkeypatch.setitem(globals(), "OFFSET", 10)
    assert kernel(add_rows)(np.ones((3, 1)), 1.0, sums=np.zeros(1)) == 13


def test_damaged_code_is_compiled_again(folder, compilations):
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    for _ in range(2):
        assert kernel(add_rows)(np.ones((3, 1)), 1.0, sums=np.zeros(1)) == 4 and len(compilations) == 1


def test_code_that_needs_numba_runs_and_is_not_kept(folder):
    assert kernel(allocate)(5) == 5
    assert not list(folder.glob("allocate*"))


AUDIT = """
import sys, numpy as np, pi_mmdet
random = np.random.default_rng(0)
boxes = [np.hstack([corner := random.uniform(0, 500, (4, 2)), corner + 60]) for _ in range(60)]
labels = [{"boxes": one, "age": ["adult", "child"] * 2, "file_name": f"{n}.jpg"} for n, one in enumerate(boxes)]
found = [{"boxes": np.vstack([one + 3, one[:1] + 90]), "scores": random.random(5)} for one in boxes]
pi_mmdet.audit(labels, found, attribute="age", resamples=20)
print("numba" in sys.modules)
"""


@pytest.mark.slow
def test_an_audit_needs_no_numba_once_its_kernels_are_kept():
    runs = (subprocess.check_output([sys.executable, "-c", AUDIT], text=True).strip() for _ in range(2))
    assert "False" in runs
