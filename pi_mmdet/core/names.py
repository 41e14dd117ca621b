"""Groups, slices and bins as values. Their names are made from them, and are never read back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pi_mmdet.core.vocabulary import ALL

_BIN_WORDS = {
    1: ("",),
    2: ("low", "high"),
    3: ("low", "middle", "high"),
    4: ("low", "lower middle", "upper middle", "high"),
    5: ("very low", "low", "middle", "high", "very high"),
}


def plain_number(number: float) -> str:
    return np.format_float_positional(number + 0.0, trim="-")


def gap_name(first: str, second: str) -> str:
    return f"{first} - {second}"


@dataclass(frozen=True)
class Bin:
    """The numbers from `low` to below `high`: bin number `place`, from 0, of `count`. The last includes its `high`."""

    low: float
    high: float
    place: int
    count: int

    @property
    def name(self) -> str:
        return f"{plain_number(self.low)}..{plain_number(self.high)}"

    @property
    def is_last(self) -> bool:
        return self.place >= self.count - 1

    def label(self, *, short: bool) -> str:
        """`low (11.4 to 56)`, or in short `low`."""
        word = dict(enumerate(_BIN_WORDS.get(self.count, ()))).get(self.place, f"bin {self.place + 1}")
        span = f"{plain_number(self.low)} to {plain_number(self.high)}"
        return (word if short else f"{word} ({span})") if word else span


@dataclass(frozen=True)
class Trait:
    """One value of one attribute. It is None for people who have no value."""

    attribute: str
    value: str | Bin | None

    @property
    def name(self) -> str:
        return self.value.name if isinstance(self.value, Bin) else self.label()

    def label(self, *, short: bool = False) -> str:
        if isinstance(self.value, Bin):
            return self.value.label(short=short)
        return "missing" if self.value is None else self.value


@dataclass(frozen=True)
class Level:
    """The people who have all these traits: a group, a slice or a stratum."""

    traits: tuple[Trait, ...]

    @property
    def attribute(self) -> str:
        return "+".join(trait.attribute for trait in self.traits)

    @property
    def name(self) -> str:
        """As a group in the data files: `DS+11.4..56`."""
        return "+".join(trait.name for trait in self.traits)

    @property
    def slice_name(self) -> str:
        """As a slice in the data files: `skin_tone+age=DS+11.4..56`."""
        return f"{self.attribute}={self.name}"

    def label(self, *, short: bool = False) -> str:
        return "+".join(trait.label(short=short) for trait in self.traits)


@dataclass(frozen=True)
class Names:
    """The value behind each stored name of an audit, and how readers see it. Any other name is shown as it is.

    Attributes:
        groups: the reference first.
        slices: all but the whole set, including those that `--discover` found.
    """

    groups: dict[str, Level] = field(default_factory=dict)
    slices: dict[str, Level] = field(default_factory=dict)

    def with_slices(self, levels: Iterable[Level]) -> "Names":
        return replace(self, slices=self.slices | {level.slice_name: level for level in levels})

    @cached_property
    def sides(self) -> dict[str, tuple[str, str]]:
        """The two groups of every possible gap, by its name."""
        return {gap_name(first, second): (first, second) for first in self.groups for second in self.groups}

    @cached_property
    def in_order(self) -> tuple[str, ...]:
        """The groups as they are shown: bins from low to high, and otherwise the reference first."""

        def place(group: str) -> list[tuple[str, float]]:
            traits = self.groups[group].traits
            return [("", one.value.low) if isinstance(one.value, Bin) else (one.name, 0) for one in traits]

        has_bins = any(isinstance(trait.value, Bin) for level in self.groups.values() for trait in level.traits)
        return tuple(sorted(self.groups, key=place) if has_bins else self.groups)

    def group(self, name: str, *, short: bool = False) -> str:
        """A group, a gap or everyone, as the heading of a row."""
        if name in self.groups:
            return self.groups[name].label(short=short)
        return "Everyone" if name == ALL else self.gap(name)

    def who(self, name: str, *, short: bool = False) -> str:
        """The same inside a sentence, where a number or a flag says nothing without its attribute."""
        if name not in self.groups:
            return "everyone" if name == ALL else self.gap(name)
        level = self.groups[name]
        is_bare = name.removeprefix("-")[:1].isdigit() or name in ("true", "false")
        return f"{level.attribute} = {level.label(short=short)}" if is_bare else level.label(short=short)

    def gap(self, name: str) -> str:
        if name not in self.sides:
            return name
        return gap_name(*(self.groups[side].label(short=True) for side in self.sides[name]))

    def slice(self, name: str) -> str:
        """`occluded = true and hour = night`."""
        if name not in self.slices:
            return "Whole set" if name == ALL else name
        return " and ".join(f"{trait.attribute} = {trait.label()}" for trait in self.slices[name].traits)
