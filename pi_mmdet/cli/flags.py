"""The declared options as flags, and back."""

import argparse
from collections.abc import Collection, Iterable
from typing import Any

from pi_mmdet.core.option import Option, Section, as_names, flag_of
from pi_mmdet.core.options import OPTIONS, AuditOptions


def add_flags(parser: argparse.ArgumentParser, wanted: Iterable[Section | str], required: Collection[str] = ()) -> None:
    """Add whole sections, and single options by name, each under its section's title."""
    asked = set(wanted)
    for section in Section:
        if options := [one for one in OPTIONS.values() if one.section is section and {section, one.name} & asked]:
            group = parser.add_argument_group(section.value)
            for one in options:
                add_flag(group, one, required=one.name in required)


def add_flag(parser: "argparse._ActionsContainer", one: Option, required: bool = False) -> None:
    help = f"{one.help} (default: {one.shown_default})" if one.shown_default else one.help
    details: dict[str, Any] = {"dest": one.name, "default": None, "help": help.replace("%", "%%")}
    if not one.is_switch:
        # What is prepared is parsed there, as it is when it comes from Python.
        kind = one.number.kind if one.number and not one.prepare else str
        details |= {"type": kind, "metavar": one.metavar, "choices": one.choices or None, "required": required}
        parser.add_argument(one.flag, action="append" if one.repeats else "store", **details)
    elif not one.default:
        details["default"] = False
        parser.add_argument(one.flag, action="store_true", **details)
    if one.off:
        nothing, flag = type(one.default)(), flag_of(f"no_{one.name}")
        parser.add_argument(flag, dest=one.name, action="store_const", const=nothing, help=one.off)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options on a command line, as keywords of `pi_mmdet.audit`."""
    given = {name: value for name, value in vars(args).items() if name in OPTIONS and value is not None}
    repeated_lists = [name for name in given if OPTIONS[name].repeats and OPTIONS[name].prepare is as_names]
    return given | {name: ",".join(given[name]) for name in repeated_lists}


def audit_options(args: argparse.Namespace) -> AuditOptions:
    return AuditOptions.of(**given_options(args))
