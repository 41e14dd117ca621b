"""Imports run one way, the audit stays light, and the measures stay pure.

The imports are read from the source, so those inside a function or under `TYPE_CHECKING` count too.
"""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pi_mmdet
from pi_mmdet.cli import COMMANDS

PACKAGE = Path(pi_mmdet.__file__).parent
STACK = {"torch", "torchvision", "mmdet", "mmcv", "mmengine"}
#: From the top down. A part may import only itself and the parts after it. `__init__` is `pi_mmdet` itself.
LAYERS = (
    "__main__",
    "cli",
    "diagnosis",
    "annotate",
    "__init__",
    "fix",
    "study",
    "stress",
    "plugins",
    "synthetic",
    "torch_metric",
    "audit",
    "remedies",
    "predict",
    "gpu_check",
    "report",
    "render",
    "formats",
    "measures",
    "grouping",
    "shipped",
    "io",
    "core",
)


@cache
def imports_in(package):
    """For each module of a package, such as `pi_mmdet.cli.__init__`, the modules that it imports."""
    paths = {".".join(path.relative_to(package.parent).with_suffix("").parts): path for path in package.rglob("*.py")}

    def module_of(name):
        if name.split(".")[0] != package.name:
            return name
        return next((known for known in (name, f"{name}.__init__") if known in paths), None) or module_of(
            name.rpartition(".")[0]
        )

    def names_in(node, module):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            return [f"{source}.{alias.name}" for alias in node.names]
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            return [argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant)]
        return []

    return {
        module: {module_of(name) for node in ast.walk(ast.parse(path.read_text())) for name in names_in(node, module)}
        for module, path in paths.items()
    }


def own_imports(package):
    imports = imports_in(package)
    return sorted((module, target) for module in imports for target in imports[module] if target in imports)


def part_of(module):
    return module.split(".")[1]


def upward_imports(package, layers):
    return [
        f"{module} imports {target}"
        for module, target in own_imports(package)
        if layers.index(part_of(module)) > layers.index(part_of(target))
    ]


def cycles_in(package):
    """One cycle for each folder whose files and sub-folders import each other in a circle, as the imports that make it.

    Any cycle of modules shows up in the deepest folder that holds them all.
    """
    graphs = defaultdict(lambda: defaultdict(dict))
    for module, target in own_imports(package):
        for depth, (one, other) in enumerate(zip(module.split("."), target.split("."), strict=False)):
            if one != other:
                graphs[tuple(module.split(".")[:depth])][one][other] = f"{module} imports {target}"
                break
    cycles = []
    for graph in graphs.values():
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1]
            cycles.append(sorted(graph[one][other] for other, one in zip(circle, circle[1:], strict=False)))
    return cycles


def imported_by(part):
    return {target for module, found in imports_in(PACKAGE).items() if part_of(module) == part for target in found}


def loaded_by(code):
    listing = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    return set(listing.splitlines()[-1].split())


def test_imports_run_downwards_only():
    assert not {part_of(module) for module in imports_in(PACKAGE)} - set(LAYERS), "Give each new part a layer."
    assert not upward_imports(PACKAGE, LAYERS)


def test_no_modules_or_folders_import_each_other_in_a_cycle():
    assert not cycles_in(PACKAGE)


def planted(folder, files):
    for name, source in files.items():
        (folder / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "toy" / name).write_text(source)
    return folder / "toy"


@pytest.mark.parametrize(
    "hidden",
    [
        "def show():\n    from toy.high import page",
        "def show():\n    from toy import high",
        "def show():\n    import toy.high",
        "def show():\n    from .high import page",
        "def show():\n    return import_module('toy.high')",
        "if TYPE_CHECKING:\n    from toy.high import Page",
    ],
)
def test_the_checker_catches_a_planted_lazy_cycle(tmp_path, hidden):
    files = {"__init__.py": "", "high.py": "from toy.low import show"}
    sound, tied = planted(tmp_path / "a", files | {"low.py": ""}), planted(tmp_path / "b", files | {"low.py": hidden})
    assert cycles_in(sound) == upward_imports(sound, ("high", "low")) == []
    assert cycles_in(tied) == [["toy.high imports toy.low", "toy.low imports toy.high"]]
    assert upward_imports(tied, ("high", "low")) == ["toy.low imports toy.high"]


def test_the_checker_catches_a_cycle_of_folders_whose_modules_make_none(tmp_path):
    files = {"p/a/one.py": "import toy.p.b.two", "p/a/two.py": "", "p/b/one.py": "import toy.p.a.two", "p/b/two.py": ""}
    assert cycles_in(planted(tmp_path, files)) == [
        ["toy.p.a.one imports toy.p.b.two", "toy.p.b.one imports toy.p.a.two"]
    ]


def test_only_the_parts_that_run_models_import_the_stack():
    importers = {part for part in LAYERS if STACK & {name.split(".")[0] for name in imported_by(part)}}
    assert "plugins" in importers
    assert importers <= {"fix", "gpu_check", "plugins", "study", "predict", "stress", "torch_metric"}


def test_measures_depend_on_nothing_that_reads_or_shows():
    names = imported_by("measures")
    assert {part_of(name) for name in names if name.startswith("pi_mmdet.")} == {"measures", "grouping", "core"}
    assert not {name.split(".")[0] for name in names} & {"pathlib", "io", "json", "csv", "logging"}


def test_measures_word_nothing_for_users():
    assert not {"pi_mmdet.core.errors"} & imported_by("measures")
    for path in (PACKAGE / "measures").rglob("*.py"):
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
        assert not [text for text in texts if isinstance(text, str) and re.search(r"\w \w", text)], path


def test_io_knows_nothing_of_boxes():
    ours = {name for name in imported_by("io") if name.startswith("pi_mmdet.") and part_of(name) != "io"}
    assert ours == {"pi_mmdet.core.errors"}
    for path in (PACKAGE / "io").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        names = {getattr(node, field, None) or "" for node in nodes for field in ("id", "name", "arg")}
        assert not [name for name in names if re.search("box|coordinate|detection", name, re.IGNORECASE)], path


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
