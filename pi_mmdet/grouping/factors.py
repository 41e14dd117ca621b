"""Attributes as levels: named, built in, binned or intersected."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats, Ints, distinct_rows
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.names import Bin, Level, Trait, plain_number
from pi_mmdet.core.tables import Labels
from pi_mmdet.core.vocabulary import ATTRIBUTE_ALIASES, MOST_DISTINCT_NUMBERS, NO_GROUP, is_measurement_name
from pi_mmdet.grouping.overlap import crowding
from pi_mmdet.grouping.people import People
from pi_mmdet.io.limits import MAX_NAME_CHARACTERS

MISSING = -1
DEFAULT_BINS = 3
MOST_BINS = 100
#: `NAME/each` makes a level of every value.
EACH = "each"
PHOTOMETRIC = ("brightness", "contrast")

BUILT_IN: dict[str, Callable[[People], Floats]] = {
    "box_size": lambda people: np.sqrt(people.boxes[:, 2] * people.boxes[:, 3]),
    "crowding": crowding,
}
# Most people overlap nobody, so equal-count bins of crowding would collapse into one.
_DEFAULT_CUTS = {"crowding": (0.05, 0.25)}
_ALIASES = ATTRIBUTE_ALIASES | {"size": "box_size"}


@dataclass(frozen=True)
class Factor:
    """An attribute's levels, and each person's.

    Attributes:
        codes: an index into `values` for each of `People`, or `MISSING`.
        image_codes: the same for each image, where the attribute is a whole image's.
        numbers: each person's own value, where the levels are bins of a measurement.
        doubt: why the bins are a guess, where the numbers may be codes.
    """

    attributes: tuple[str, ...]
    values: tuple[Level, ...]
    codes: Ints
    image_codes: Ints | None
    numbers: Floats | None = None
    doubt: str = ""

    @property
    def name(self) -> str:
        return "+".join(self.attributes)

    @property
    def spec(self) -> str:
        """How a user asks for the default levels of this attribute."""
        return f"{self.name}/{DEFAULT_BINS}" if self.doubt else self.name

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The name of each of `values`."""
        return tuple(level.name for level in self.values)

    @cached_property
    def no_group(self) -> frozenset[str]:
        """The levels that put a person in no group."""
        return frozenset(self.levels[code] for code in self.codes_of(NO_GROUP))

    def codes_of(self, words: Collection[str]) -> list[int]:
        """The levels in which some attribute has one of these values, in any case."""
        return [
            code for code, level in enumerate(self.values) if any(one.name.casefold() in words for one in level.traits)
        ]

    def level(self, code: int) -> Level:
        return Level(tuple(Trait(name, None) for name in self.attributes)) if code == MISSING else self.values[code]

    @property
    def is_free_text(self) -> bool:
        """Whether a value, such as a caption, or the attribute's own name is too long to show as a name."""
        return max(map(len, (self.name, *self.levels))) > MAX_NAME_CHARACTERS

    def sizes(self, among: Flags) -> Ints:
        return np.bincount(self.codes[among & (self.codes != MISSING)], minlength=len(self.levels))


def read_factor(spec: str, labels: Labels, people: People, among: Flags) -> Factor:
    """Resolve `NAME`, `NAME/BINS`, `NAME/each`, `NAME@CUT@CUT` or several of those joined by `+`.

    Numbers are cut into bins that hold equal shares of the people `among`.
    """
    parts = [_read_part(part, labels, people, among) for part in _parts(spec, labels)]
    return parts[0] if len(parts) == 1 else intersect(parts, people)


def read_asked_factor(spec: str, labels: Labels, people: People, among: Flags) -> Factor:
    """The same for an attribute that the user named, whose levels must be neither a guess nor ambiguous."""
    factor = read_factor(spec, labels, people, among)
    if factor.doubt:
        raise InputError(factor.doubt)
    if twins := [name for name, count in Counter(factor.levels).items() if count > 1]:
        raise InputError(f"Two levels of {factor.name!r} would both be named {twins[0]!r}. Rename a value with a `+`.")
    return factor


def attributes_in(spec: str, labels: Labels) -> list[str]:
    """The attributes of the labels that a spec such as `skin_tone+age/3` names."""
    return [name for part in _parts(spec, labels) if (name := _named(part, labels)[0])]


def find_attribute(name: str, labels: Labels) -> str | None:
    """The attribute that a user means by `name`, in any case, or None."""
    known = {*labels.attribute_names, *BUILT_IN}
    typed = name.strip().lower()
    joined = re.sub(r"[\s-]+", "_", typed)
    return next((each for each in (typed, joined, _ALIASES.get(joined)) if each in known), None)


def unknown_attribute(name: str, labels: Labels) -> InputError:
    known = list(dict.fromkeys([*labels.attribute_names, *BUILT_IN]))
    if name.lower() in PHOTOMETRIC:
        fix = "It is measured from the pictures: give their folder with --images."
    elif close := difflib.get_close_matches(name.lower(), known, n=1):
        fix = f"Did you mean {close[0]!r}?"
    else:
        fix = "Name one of those, or add a table with that column with --groups."
    files = ", ".join(source.path for source in labels.sources) or "the labels"
    return InputError(f"No attribute {name!r} in {files}. The attributes are: {', '.join(known)}. {fix}")


def natural_key(text: str) -> list[tuple[int, float, str]]:
    """Sorts `2` before `10`."""
    pieces = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    return [(0, float(piece), "") if index % 2 else (1, 0.0, piece.casefold()) for index, piece in enumerate(pieces)]


def _parts(spec: str, labels: Labels) -> list[str]:
    """A spec cut at each `+` that is not inside an attribute's own name, as it is in `age+t`."""
    pieces, parts = spec.split("+"), []
    while pieces:
        joined = ["+".join(pieces[:count]) for count in range(1, len(pieces) + 1)]
        count = max((at for at, part in enumerate(joined, start=1) if _is_one_part(part, labels)), default=1)
        parts.append(joined[count - 1].strip())
        del pieces[:count]
    return parts


def _is_one_part(spec: str, labels: Labels) -> bool:
    name, _, bins = _named(spec, labels)
    return name is not None and "+" not in bins


def _named(part: str, labels: Labels) -> tuple[str | None, str, str]:
    """The attribute with the longest name that starts a part, the `/` or `@` after it, and the rest."""
    for mark in reversed(list(re.finditer("[/@]|$", part))):
        if name := find_attribute(part[: mark.start()], labels):
            return name, mark[0], part[mark.end() :]
    return None, "", ""


def _read_part(spec: str, labels: Labels, people: People, among: Flags) -> Factor:
    name, bins, cuts, each = _parse(spec, labels)
    of_image = name in labels.image_attributes
    if of_image:
        values = labels.image_attributes[name]
    elif name in labels.box_attributes:
        values = labels.box_attributes[name].take(people.rows)
    else:
        values = pd.Series(BUILT_IN[name](people))
        cuts = cuts or (() if bins else _DEFAULT_CUTS.get(name, ()))
        bins = bins or DEFAULT_BINS

    if (bins or cuts) and not pd.api.types.is_float_dtype(values):
        values = _as_numbers(values, spec, name)
    binned, doubt = None, ""
    found: Sequence[str | Bin]
    if pd.api.types.is_float_dtype(values):
        numbers = values.to_numpy(np.float64)
        of_people = numbers[people.image] if of_image else numbers
        found, codes = _each_number(numbers) if each else _number_levels(numbers, of_people[among], bins, cuts)
        if found and isinstance(found[0], Bin):
            binned, doubt = of_people, "" if bins or cuts else _may_be_codes(name, numbers)
    else:
        found, codes = _text_levels(values)
    levels = tuple(Level((Trait(name, value),)) for value in found)
    if of_image:
        return Factor((name,), levels, codes[people.image], codes, binned, doubt)
    return Factor((name,), levels, codes, None, binned, doubt)


def _as_numbers(values: pd.Series, spec: str, name: str) -> pd.Series:
    """Codes that were kept as text, such as `007`, can still be binned on request."""
    codes, found = pd.factorize(values)
    texts = pd.Series(found.astype(str))
    numbers = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    words = texts[numbers.isna() & ~texts.str.lower().isin(["none", "na", *NO_GROUP])]
    if len(words) or numbers.isna().all():
        example = next(iter([*words, *texts]), "")
        raise InputError(f"{spec!r} asks for bins, but {name!r} holds text such as {example!r}. Write {name!r} alone.")
    return pd.Series(np.append(numbers, np.nan)[codes])


def _may_be_codes(name: str, numbers: Floats) -> str:
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if is_measurement_name(name) or (distinct % 1).any():
        return ""
    return (
        f"`{name}` holds {len(distinct):,} different whole numbers, which may be codes or quantities. "
        f"Write {name}/{EACH} to keep each one apart, or {name}/{DEFAULT_BINS} for three bins."
    )


def _parse(spec: str, labels: Labels) -> tuple[str, int, tuple[float, ...], bool]:
    """The attribute, its number of bins, its cuts, and whether each value is to be a level."""
    name, mark, rest = _named(spec, labels)
    if name is None:
        raise unknown_attribute(re.split("[/@]", spec)[0], labels)
    if not mark:
        return name, 0, (), False
    if mark == "/" and rest.strip().lower() == EACH:
        return name, 0, (), True
    try:
        if mark == "/" and 2 <= int(rest) <= MOST_BINS:
            return name, int(rest), (), False
        if mark == "@" and np.isfinite(cuts := [float(cut) for cut in rest.split("@")]).all():
            return name, 0, tuple(cuts), False
    except ValueError:
        pass
    raise InputError(
        f"Cannot read the bins in {spec!r}. Write {name}/4 for four equal bins (2 to {MOST_BINS}), "
        f"{name}@30@60 to cut at 30 and 60, or {name}/{EACH} to keep each value apart."
    )


def _text_levels(values: pd.Series) -> tuple[tuple[str, ...], Ints]:
    codes, found = pd.factorize(values)
    levels = sorted(map(str, found), key=lambda level: (natural_key(level), level))
    place = {level: index for index, level in enumerate(levels)}
    return tuple(levels), np.array([*(place[str(level)] for level in found), MISSING], np.int64)[codes]


def _each_number(numbers: Floats) -> tuple[tuple[str, ...], Ints]:
    known = np.isfinite(numbers)
    distinct = np.unique(numbers[known])
    return tuple(map(plain_number, distinct)), np.where(known, np.searchsorted(distinct, numbers), MISSING)


def _number_levels(
    numbers: Floats, sample: Floats, bins: int, cuts: Sequence[float]
) -> tuple[Sequence[str | Bin], Ints]:
    known = np.isfinite(numbers)
    distinct = np.unique(numbers[known])
    if not len(distinct) or (not bins and not cuts and len(distinct) <= MOST_DISTINCT_NUMBERS):
        return _each_number(numbers)

    # Edges are rounded before they cut, so that a bin's name says exactly who is in it.
    digits = max(0, 2 - int(np.floor(np.log10(_spread(distinct)))))
    if not cuts:
        sample = sample[np.isfinite(sample)]
        shares = np.linspace(0, 1, (bins or DEFAULT_BINS) + 1)[1:-1]
        cuts = np.quantile(sample if len(sample) else distinct, shares).round(digits).tolist()
    inner = sorted({cut for cut in cuts if distinct[0] < cut <= distinct[-1]})
    unit = 10.0**digits
    edges = [np.floor(round(distinct[0] * unit, 6)) / unit, *inner, np.ceil(round(distinct[-1] * unit, 6)) / unit]
    levels = [Bin(float(low), float(high), at, len(inner) + 1) for at, (low, high) in enumerate(pairwise(edges))]
    return levels, np.where(known, np.searchsorted(inner, numbers, side="right"), MISSING)


def _spread(distinct: Floats) -> float:
    """The middle half's width: an outlier must not coarsen the rounding of every edge."""
    return float(np.ptp(np.quantile(distinct, [0.25, 0.75]))) or 1.0


def intersect(parts: Sequence[Factor], people: People) -> Factor:
    image_codes = [part.image_codes for part in parts if part.image_codes is not None]
    of_image = len(image_codes) == len(parts)
    stacked = np.stack(image_codes if of_image else [part.codes for part in parts], axis=1)
    known = (stacked != MISSING).all(axis=1)
    combinations, inverse = distinct_rows(stacked[known])
    codes = np.full(len(stacked), MISSING, np.int64)
    codes[known] = inverse

    levels = tuple(
        Level(tuple(trait for part, code in zip(parts, row, strict=True) for trait in part.values[code].traits))
        for row in combinations
    )
    attributes = tuple(name for part in parts for name in part.attributes)
    doubt = next((part.doubt for part in parts if part.doubt), "")
    if of_image:
        return Factor(attributes, levels, codes[people.image], codes, doubt=doubt)
    return Factor(attributes, levels, codes, None, doubt=doubt)
