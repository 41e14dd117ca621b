"""Describes what users' programs can rely on: signatures, registry names, configs, routes and flags.

`samples/released.json` is this description of the latest release. To make it anew, run this file with that checkout
first on `PYTHONPATH`, and save what it prints, less any member of `AuditResult` that its manual does not show.
"""

import argparse
import inspect
import json
import re
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pi_mmdet
from pi_mmdet.cli import COMMANDS, build_parser

ROOT = Path(pi_mmdet.__file__).parents[1]
STABLE_NAMES = {
    "pi_mmdet": ["audit", "AuditResult", "InputError", "__version__"],
    "pi_mmdet.torch_metric": ["AuditMetric"],
    "pi_mmdet.formats": ["load_labels", "read_detections", "write_detections"],
    "pi_mmdet.plugins.running": ["load_config", "train", "test"],
    "pi_mmdet.plugins.data": ["CLASS_LIMIT"],
    "pi_mmdet.synthetic": ["write_dataset"],
    "pi_mmdet.shipped": ["CONFIGS"],
    "pi_mmdet.report": ["write_audit", "terminal_text", "notebook_html"],
    "pi_mmdet.report.drawing": ["draw_scene"],
    "pi_mmdet.annotate.collecting": ["collect_votes"],
    "pi_mmdet.annotate.merging": ["merge_votes"],
    "pi_mmdet.annotate.prepare": ["prepare_tasks"],
    "pi_mmdet.annotate.export": ["export_tasks"],
    "pi_mmdet.annotate.comparing": ["compare_label_sets"],
    "pi_mmdet.annotate.quality": ["read_quality"],
}
REGISTERED = {
    "DATASETS": ["GroupedDataset"],
    "DATA_SAMPLERS": ["GroupBalancedSampler", "TotalBatchSampler"],
    "MODELS": [
        *(f"GroupWeighted{head}Head" for head in ("RoI", "CascadeRoI", "RPN", "Retina", "FCOS", "RTMDet", "DETR")),
        *("DetectronRoIExtractor", "DetectronRoIHead"),
    ],
    "TASK_UTILS": ["DetectronAnchorGenerator", "DetectronBoxCoder"],
    "METRICS": ["GroupedCocoMetric", "PersonDetections"],
    "HOOKS": ["SceneDrawingHook"],
    "RUNNERS": ["CheckedRunner"],
}


def arguments_of(thing):
    """The names that a call may give by position, those that it may give by keyword, and those that it must give."""
    is_never_called = thing is pi_mmdet.InputError or thing is pi_mmdet.AuditResult
    if is_never_called or not (inspect.isroutine(thing) or inspect.isclass(thing)):
        return {"positional": [], "keywords": [], "required": []}
    own = inspect.signature(thing).parameters.values()
    parameters = list(own)
    # A constructor that takes `**kwargs` hands them to its base class, which may be one of ours.
    for base in thing.__mro__[1:] if inspect.isclass(thing) else ():
        if not parameters or parameters[-1].kind != inspect.Parameter.VAR_KEYWORD:
            break
        if base.__module__.startswith("pi_mmdet.") and "__init__" in vars(base):
            parameters += list(inspect.signature(base).parameters.values())
    return {
        "positional": [p.name for p in own if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)],
        "keywords": sorted({p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}),
        "required": [p.name for p in own if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)],
    }


def imported(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def registered(name):
    import_module("pi_mmdet.plugins")
    registry, key = name.split(".")
    return getattr(import_module("mmdet.registry"), registry).get(key)


def result_members():
    names = {*dir(pi_mmdet.AuditResult), *inspect.signature(pi_mmdet.AuditResult).parameters}
    return sorted(name for name in names if not name.startswith("_"))


def commands():
    """For each command and action, its positional arguments in order and each of its flags."""
    found = {}

    def describe(name, parser):
        entry = found[name] = {"positional": [], "flags": {}}
        for action in parser._actions:
            takes = {"nargs": action.nargs, "choices": list(action.choices or ()), "required": action.required}
            if isinstance(action, argparse._SubParsersAction):
                for word, inner in action.choices.items():
                    describe(f"{name} {word}", inner)
            elif action.option_strings:
                entry["flags"] |= dict.fromkeys(action.option_strings, takes)
            else:
                entry["positional"].append(takes)

    for command in COMMANDS:
        (chooser,) = (a for a in build_parser(command)._actions if isinstance(a, argparse._SubParsersAction))
        describe(command, chooser.choices[command])
    return found


def configs():
    folder = imported("pi_mmdet.shipped.CONFIGS")
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.py"))


def tools():
    """Each script directly in `tools/`, with the environment variables that it reads."""
    pattern = r"""(?:\$\{|environ\.get\(["'])([A-Z_]+)"""
    scripts = [path for path in sorted((ROOT / "tools").iterdir()) if path.is_file()]
    return {path.name: sorted(set(re.findall(pattern, path.read_text()))) for path in scripts}


def routes():
    """The labelling server's routes. Its modules are private, so they are found by the command that uses them."""
    source = inspect.getsource(import_module("pi_mmdet.cli.annotate"))

    def used(name):
        return imported(re.search(rf"from (\S+) import .*\b{name}\b", source)[1] + f".{name}")

    tasks = used("read_tasks")(Path(__file__).with_name("samples") / "labelling_v1")
    with tempfile.TemporaryDirectory() as name, closing(used("VoteStore")(Path(name, "votes"), tasks.scheme)) as store:
        rules = used("create_app")(Path(name), tasks, store).url_map.iter_rules()
        return sorted(f"{method} {rule.rule}" for rule in rules for method in rule.methods - {"HEAD", "OPTIONS"})


def describe_release():
    names = [f"{module}.{name}" for module, names in STABLE_NAMES.items() for name in names]
    keys = [f"{registry}.{name}" for registry, names in REGISTERED.items() for name in names]
    return {
        "python": {name: arguments_of(imported(name)) for name in names},
        "registered": {key: arguments_of(registered(key)) for key in keys},
        "result_members": result_members(),
        "commands": commands(),
        "configs": configs(),
        "tools": tools(),
        "routes": routes(),
    }


if __name__ == "__main__":
    print(json.dumps(describe_release(), indent=1))
