"""A program, config or command line that was written for a released version must keep working."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import public_surface as surface

RELEASED = json.loads((Path(__file__).with_name("samples") / "released.json").read_text())
#: The wider forms of an argument's `nargs`, which accept every command line that it did.
WIDER = {None: ("?", "+", "*"), "+": ("*",), "?": ("*",)}


def broken_calls(old, new):
    """How a call that the `old` signature accepted could fail on the `new` one."""
    problems = [f"the keyword {name} is gone" for name in old["keywords"] if name not in new["keywords"]]
    problems += [f"{name} is now required" for name in new["required"] if name not in old["required"]]
    if new["positional"][: len(old["positional"])] != old["positional"]:
        problems.append(f"the positional arguments were {old['positional']}")
    return problems


def accepts(old, new):
    return (
        new["nargs"] in (old["nargs"], *WIDER.get(old["nargs"], ()))
        and (not new["choices"] or set() < set(old["choices"]) <= set(new["choices"]))
        and new["required"] <= old["required"]
    )


def broken_command_lines(old, new):
    """How a command line that the `old` parser accepted could fail on the `new` one."""
    was, now = old["flags"], new["flags"]
    problems = [f"{flag} is gone" for flag in was if flag not in now]
    problems += [f"{flag} accepts less" for flag in was if flag in now and not accepts(was[flag], now[flag])]
    problems += [f"{flag} is new and required" for flag in now if flag not in was and now[flag]["required"]]
    was, now = old["positional"], new["positional"]
    if len(now) < len(was) or not all(map(accepts, was, now)) or any(added["required"] for added in now[len(was) :]):
        problems.append("the positional arguments changed")
    return problems


def slow_with_torch(name):
    needs_torch = name.startswith(("pi_mmdet.plugins", "pi_mmdet.torch_metric"))
    return pytest.param(name, marks=[pytest.mark.slow] if needs_torch else [])


@pytest.mark.parametrize("name", [slow_with_torch(name) for name in RELEASED["python"]])
def test_a_stable_name_imports_from_its_released_place_and_takes_its_released_arguments(name):
    assert not broken_calls(RELEASED["python"][name], surface.arguments_of(surface.imported(name)))


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED["registered"])
def test_a_registry_name_takes_its_released_arguments(name):
    assert surface.registered(name) is not None
    assert not broken_calls(RELEASED["registered"][name], surface.arguments_of(surface.registered(name)))


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_takes_its_released_flags(command):
    assert not broken_command_lines(RELEASED["commands"][command], surface.commands()[command])


@pytest.mark.parametrize("kind", ["result_members", "configs", "routes"])
def test_no_released_name_is_gone(kind):
    assert not set(RELEASED[kind]) - set(getattr(surface, kind)())


@pytest.mark.parametrize("script", RELEASED["tools"])
def test_a_tool_is_still_there_and_reads_its_released_variables(script):
    assert set(RELEASED["tools"][script]) <= set(surface.tools()[script])


@pytest.mark.parametrize("command", ["train", "test"])
def test_a_tool_takes_the_released_flags_of_its_command(command):
    script = surface.ROOT / "tools" / f"{command}.py"
    shown = subprocess.check_output([sys.executable, script, "--help"], text=True, env=os.environ | {"COLUMNS": "500"})
    words = set(shown.replace(",", " ").split())
    # The launcher's own flags are hidden from `--help`.
    assert set(RELEASED["commands"][command]["flags"]) - words <= {"--local-rank", "--local_rank"}


def test_the_checks_notice_a_break_and_allow_an_addition():
    def released(labels, out=None, *, seed=0): ...
    def extended(labels, out=None, images=None, *, seed=0, model=None): ...
    def renamed(labels, out=None, *, random_state=0): ...
    def reordered(out, labels=None, *, seed=0): ...

    old = surface.arguments_of(released)
    assert not broken_calls(old, surface.arguments_of(extended))
    assert broken_calls(old, surface.arguments_of(renamed)) == ["the keyword seed is gone"]
    assert len(broken_calls(old, surface.arguments_of(reordered))) == 2

    merge = RELEASED["commands"]["votes merge"]
    flags = {flag: takes for flag, takes in merge["flags"].items() if flag != "--seed"}
    flags["--rule"] = flags["--rule"] | {"choices": ["majority"]}
    assert broken_command_lines(merge, merge | {"flags": flags}) == ["--seed is gone", "--rule accepts less"]
