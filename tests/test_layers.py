"""The rules that keep the audit light and the measures pure."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pi_mmdet
from pi_mmdet.cli import COMMANDS

PACKAGE = Path(pi_mmdet.__file__).parent
STACK = {"torch", "torchvision", "mmdet", "mmcv", "mmengine"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_by(code):
    listing = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    return set(listing.splitlines()[-1].split())


def test_only_plugins_compat_and_study_import_the_stack():
    importers = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if STACK & {name.split(".")[0] for name in imports_of(path)}
    }
    assert "plugins" in importers
    assert importers <= {"plugins", "compat", "study"}


def test_measures_depend_on_nothing_that_reads_or_shows():
    allowed = {"measures", "tables", "result", "settings", "vocabulary", "errors", "metrics"}
    for path in (PACKAGE / "measures").glob("*.py"):
        names = [name.split(".") for name in imports_of(path)]
        assert {name[1] for name in names if name[0] == "pi_mmdet"} <= allowed, path
        assert not {name[0] for name in names} & {"pathlib", "io", "json", "csv", "logging"}, path


def test_importing_the_package_loads_nothing_heavy():
    assert not loaded_by("import pi_mmdet") & {*STACK, "numpy", "pandas"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(command):
    code = f"""
import contextlib, io
from pi_mmdet.cli import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()) as shown:
    main([{command!r}, "--help"])
assert "example:" in shown.getvalue() and "pi-mmdet {command}" in shown.getvalue().split("example:")[1]
"""
    assert not loaded_by(code) & {*STACK, "numpy", "pandas", "matplotlib", "flask"}
