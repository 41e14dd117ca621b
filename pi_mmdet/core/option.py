"""How an option is declared: as a field of a dataclass, with its default, check and help.

The flags of the commands, the signature of `pi_mmdet.audit`, the keys of the metric and of a study, and
docs/options.md all come from these fields. This module is light enough for `--help`.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from numbers import Integral, Real
from typing import Any, TypeVar

from pi_mmdet.core.errors import InputError

PathLike = str | os.PathLike[str]
#: One name, several with commas between them, or a list.
Names = str | Sequence[str]
Value = TypeVar("Value")
Declaring = TypeVar("Declaring", bound=Any)


class Section(Enum):
    """Where an option is listed. A command takes whole sections, so a new option reaches each command that it suits."""

    OUTPUT = "what is written"
    WHO = "who is compared"
    HOW = "how it is measured"
    WHY = "asking why"
    FURTHER = "further measures"
    GATES = "release gates, which judge the whole confidence interval and exit 1"
    PICTURES = "pictures and personal data"
    MODEL = "the model to run"
    FIX = "applying a fix"
    TRAINING = "the remedies that train"
    LABELS = "where the labels, or any other input, are in doubt"
    IMAGES = "where the images are ambiguous"
    DETECTIONS = "where the detections are ambiguous"


@dataclass(frozen=True)
class Number:
    """The check of a numeric option. `advice` completes the sentence "Give ...", for a value that is not allowed."""

    kind: type[int] | type[float]
    allows: Callable[[Any], bool]
    advice: str

    def checked(self, value: Any, flag: str) -> int | float:
        if not isinstance(value, Integral if self.kind is int else Real) or not self.allows(value):
            raise InputError(f"{flag} {value!r} is out of range. Give {self.advice}.")
        return self.kind(value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Option:
    """One option.

    Attributes:
        help: a phrase that suits the flag and the Python argument alike.
        annotation: its type in `pi_mmdet.audit`, as source text.
        unset: what happens by default, where the default is None.
        prepare: turns any form in which the value may be given into the form that is kept.
        repeats: the flag may be given more than once.
        off: the help of a flag `--no-NAME`, which sets the option to 0 or False.
        judges: it asks a question of the confidence intervals and changes no result.
        in_study: a study's `audit` may set it.
    """

    help: str
    section: Section
    name: str = ""
    default: Any = None
    annotation: str = ""
    metavar: str | None = None
    unset: str = ""
    number: Number | None = None
    choices: Sequence[str] = ()
    prepare: Callable[[Any], Any] | None = None
    repeats: bool = False
    off: str = ""
    judges: bool = False
    in_study: bool = False

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def shown_default(self) -> str:
        return self.unset or ("" if self.default is None or self.is_switch else written(self.default))

    def checked(self, value: Any) -> Any:
        """The value as it is kept, or an `InputError`."""
        if value is None and self.default is None:
            return None
        if self.prepare:
            value = self.prepare(value)
        if self.choices and value not in self.choices:
            raise InputError(f"{self.flag} {value!r} is unknown. Use one of: {', '.join(self.choices)}.")
        if self.number and isinstance(value, tuple) and self.prepare:
            return tuple(self.number.checked(each, self.flag) for each in value)
        if self.number:
            return self.number.checked(value, self.flag)
        return bool(value) if self.is_switch else value

    def arguments(self, value: Any) -> list[str]:
        """The words that give it this value on a command line."""
        if self.is_switch:
            return [self.flag if value else flag_of(f"no_{self.name}")]
        text = written(value)
        return [f"{self.flag}={text}"] if text.startswith("-") else [self.flag, text]


def option(default: Value, section: Section, help: str, **details: Any) -> Value:
    """A dataclass field that is an option. `details` are the other attributes of `Option`."""
    return field(default=default, metadata={Option: Option(help, section, default=default, **details)})


def options_of(declaring: Any) -> dict[str, Option]:
    """The options that a dataclass declares. Its module must keep annotations as text, as they go into a signature."""
    declared = ((each, each.metadata[Option]) for each in fields(declaring) if Option in each.metadata)
    return {
        each.name: replace(one, name=each.name, annotation=one.annotation or str(each.type)) for each, one in declared
    }


def with_checked_options(values: Declaring) -> Declaring:
    return replace(values, **{name: one.checked(getattr(values, name)) for name, one in options_of(values).items()})


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def written(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def as_names(names: Names | None) -> tuple[str, ...]:
    listed = () if names is None else names.split(",") if isinstance(names, str) else names
    if not isinstance(listed, Iterable):
        raise InputError(f"{names!r} is neither a name nor a list of names. Give one of those.")
    return tuple(name for name in (str(name).strip() for name in listed) if name)
