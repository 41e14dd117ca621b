"""Attributes as levels: named, built in, binned or intersected."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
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
        codes: an index into `levels` for each of `People`, or `MISSING`.
        image_codes: the same for each image, where the attribute is a whole image's.
        no_group: the levels that put a person in no group.
        numbers: each person's own value, where the levels are bins of a measurement.
        notes: what to tell a user who asked for this attribute.
    """

    name: str
    levels: tuple[str, ...]
    codes: Ints
    image_codes: Ints | None
    no_group: frozenset[str] = frozenset()
    numbers: Floats | None = None
    notes: tuple[Note, ...] = ()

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
    whole = find_attribute(spec, labels)
    parts = [_read_part(part.strip(), labels, people, among) for part in ([whole] if whole else spec.split("+"))]
    return parts[0] if len(parts) == 1 else intersect(parts, people)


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
    binned, notes = None, []
    if pd.api.types.is_float_dtype(values):
        numbers = values.to_numpy(np.float64)
        of_people = numbers[people.image] if of_image else numbers
        levels, codes = _each_number(numbers) if each else _number_levels(numbers, of_people[among], bins, cuts)
        binned = of_people if levels and ".." in levels[0] else None
        if binned is not None and not bins and not cuts:
            notes = _binned_code_notes(name, numbers, levels)
    else:
        levels, codes = _text_levels(values)
    no_group = frozenset(level for level in levels if level.casefold() in NO_GROUP)
    image_codes = codes if of_image else None
    return Factor(name, levels, codes[people.image] if of_image else codes, image_codes, no_group, binned, tuple(notes))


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


def _binned_code_notes(name: str, numbers: Floats, levels: Sequence[str]) -> list[Note]:
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if is_measurement_name(name) or (distinct % 1).any():
        return []
    message = (
        f"`{name}` holds {len(distinct):,} different whole numbers, which are put into the bins {', '.join(levels)}. "
        f"If they are codes, write {name}/{EACH} to keep each one apart. If they are quantities, "
        f"{name}/{DEFAULT_BINS} silences this."
    )
    return [Note(message, "warning")]


def _parse(spec: str, labels: Labels) -> tuple[str, int, tuple[float, ...], bool]:
    """The attribute, its number of bins, its cuts, and whether each value is to be a level."""
    if name := find_attribute(spec, labels):
        return name, 0, (), False
    typed, mark, rest = re.split(r"([/@]|$)", spec, maxsplit=1)
    if not (name := find_attribute(typed, labels)):
        raise unknown_attribute(typed, labels)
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
    return tuple(map(_plain, distinct)), np.where(known, np.searchsorted(distinct, numbers), MISSING)


def _number_levels(numbers: Floats, sample: Floats, bins: int, cuts: Sequence[float]) -> tuple[tuple[str, ...], Ints]:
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
    levels = tuple(f"{_plain(low)}..{_plain(high)}" for low, high in zip(edges, edges[1:], strict=False))
    return levels, np.where(known, np.searchsorted(inner, numbers, side="right"), MISSING)


def _spread(distinct: Floats) -> float:
    """The middle half's width: an outlier must not coarsen the rounding of every edge."""
    return float(np.ptp(np.quantile(distinct, [0.25, 0.75]))) or 1.0


def _plain(number: float) -> str:
    return np.format_float_positional(number + 0.0, trim="-")


def intersect(parts: Sequence[Factor], people: People) -> Factor:
    image_codes = [part.image_codes for part in parts if part.image_codes is not None]
    of_image = len(image_codes) == len(parts)
    stacked = np.stack(image_codes if of_image else [part.codes for part in parts], axis=1)
    known = (stacked != MISSING).all(axis=1)
    combinations, inverse = np.unique(stacked[known], axis=0, return_inverse=True)
    codes = np.full(len(stacked), MISSING, np.int64)
    codes[known] = inverse.ravel()

    names = [[part.levels[code] for part, code in zip(parts, row, strict=True)] for row in combinations]
    levels = tuple("+".join(name) for name in names)
    no_group = frozenset("+".join(name) for name in names if any(value.casefold() in NO_GROUP for value in name))
    name = "+".join(part.name for part in parts)
    notes = tuple(note for part in parts for note in part.notes)
    return Factor(
        name, levels, codes[people.image] if of_image else codes, codes if of_image else None, no_group, notes=notes
    )
