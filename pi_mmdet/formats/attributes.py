"""Collect the attributes of a file's records into typed columns with standard names."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Raw
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import ATTRIBUTE_ALIASES, SKIN_TONE
from pi_mmdet.formats.column_types import categorical, hashable, missing_notes, typed_column
from pi_mmdet.formats.records import Codes
from pi_mmdet.formats.tones import TONE_SCALES, read_tones
from pi_mmdet.io import limits
from pi_mmdet.io.spreadsheet import plain_key

_STRUCTURAL = re.compile(
    r"id|(image|category|label|scalabel|frame)_?id|(im_|file_?|category_)?name|category|supercategory"
    r"|area|width|height|license|score|timestamp|date_captured|(frame_?)?index|manual_?(shape|attributes)|rotation"
    r"|segmentation|(num_)?keypoints|(.*_)?(bbox|url|path|file)|box2d|poly2d|attributes|keyframe|unnamed:_\d+|"
)
#: Inside an `attributes` object, these keys are the user's attributes, such as a person's height.
_OWN_WHEN_NESTED = ("height", "width", "area", "category")


def attribute_name(key: str) -> str | None:
    """Our name for a file's key, or None if the key is part of a format's structure."""
    name = plain_key(key)
    return None if _STRUCTURAL.fullmatch(name) else ATTRIBUTE_ALIASES.get(name, name)


def overlaid(name: str, lower: pd.Series, upper: pd.Series, where: str) -> pd.Series:
    """`upper`, with its missing values filled from `lower`."""
    if lower.dtype == upper.dtype == np.float64:
        return upper.fillna(lower)
    (upper_codes, upper_values), (lower_codes, lower_values) = pd.factorize(upper), pd.factorize(lower)
    codes = np.where(upper_codes >= 0, upper_codes, np.where(lower_codes >= 0, lower_codes + len(upper_values), -1))
    return without_unused(typed_column(name, [*upper_values, *lower_values], codes, where))


def without_unused(column: pd.Series) -> pd.Series:
    """The column without the categories that no row has."""
    if column.dtype == np.float64:
        return column
    codes = column.cat.codes.to_numpy()
    used = np.bincount(codes[codes >= 0], minlength=len(column.cat.categories))
    return categorical(
        [text if count else None for text, count in zip(column.cat.categories, used, strict=True)], codes
    )


def fold_skin_tone(
    columns: Mapping[str, pd.Series], tone_scale: str | None, where: str
) -> tuple[dict[str, pd.Series], list[Note]]:
    """Map `skin_tone` to LS and DS, and keep the steps of a finer scale under that scale's name.

    A column that is named for a scale is used when there is no `skin_tone`.
    """
    result, notes = dict(columns), []
    for name in (SKIN_TONE, *TONE_SCALES):
        if name not in columns:
            continue
        codes, values = pd.factorize(columns[name])
        scale = tone_scale if name == SKIN_TONE else name
        groups, steps, scale = read_tones(values, scale, f"{where}, `{name}`")
        notes += missing_notes(list(values), [group is None for group in groups], codes, f"{where}, `{name}`")
        if name == SKIN_TONE or SKIN_TONE not in result:
            result[SKIN_TONE] = categorical(groups, codes)
        if name == scale or (scale not in columns and not np.isnan(steps).all()):
            result[scale] = pd.Series(np.array([*steps, np.nan])[codes])
    return result, notes


class AttributeCollector:
    """Collects attributes, both from a record's own keys and from its `attributes` object."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._count = 0
        self._nested = Codes()
        self._flat: dict[str, Codes] = {}

    def extend(self, nested: Sequence[Raw | None], flat: Mapping[str, Sequence[Any]]) -> None:
        """Add a chunk. `nested` has one item per record, and `flat` has one list per attribute."""
        # Nearly all `attributes` objects repeat byte for byte, so each distinct one is decoded once.
        self._nested.extend([b"null"] * len(nested) if nested and nested[0] is None else list(map(bytes, nested)))  # type: ignore[arg-type]
        for name in {**self._flat, **flat}:
            if name not in self._flat:
                self._flat[name] = Codes()
                self._flat[name].extend([None] * self._count)
            values = flat.get(name, [None] * len(nested))
            if not set(map(type, values)) <= {str, int, float, type(None)}:
                values = [hashable(value) for value in values]
            self._flat[name].extend(values)
        self._count += len(nested)

    def columns(self, notes: list[Note]) -> dict[str, pd.Series]:
        """The typed columns that have any value. Notes on how they were read are added to `notes`."""
        where, nested_codes = self._where, self._nested.codes
        columns = {
            name: typed_column(name, found.values, found.codes, where, notes) for name, found in self._flat.items()
        }
        for name, values in self._nested_values().items():
            column = typed_column(name, values, nested_codes, where, notes)
            columns[name] = overlaid(name, columns[name], column, where) if name in columns else column
        return {name: column for name, column in columns.items() if column.notna().any()}

    def nested_numbers(self, key: str) -> NDArray[np.float64] | None:
        """Each record's number under a structural key of its `attributes`, or NaN; None if all are 0 or missing."""
        values = [
            next((value for name, value in _items(text, self._where) if name.strip().lower() == key), None)
            if key.encode() in text.lower()
            else None
            for text in self._nested.values
        ]
        if not any(values):
            return None
        numbers = pd.to_numeric(pd.Series([*map(str, values)]), errors="coerce").to_numpy(np.float64)
        return numbers[self._nested.codes]

    def _nested_values(self) -> dict[str, list[Any]]:
        objects = self._nested.values
        names: dict[str, str | None] = {}
        values: dict[str, list[Any]] = {}
        for position, text in enumerate(objects):
            for key, value in _items(text, self._where):
                if key not in names:
                    names[key] = plain_key(key) if plain_key(key) in _OWN_WHEN_NESTED else attribute_name(key)
                    if len(names) > limits.MAX_KEYS:
                        raise InputError(f"{self._where} has over {limits.MAX_KEYS} attributes, the limit.")
                if (name := names[key]) and value is not None:
                    if name not in values:
                        values[name] = [None] * len(objects)
                    values[name][position] = value
        return values


def flat_attributes(keys: Iterable[str], get: Callable[..., list[Any]]) -> dict[str, list[Any]]:
    """The columns of those keys that are attributes, by attribute name. `get` reads the first of several keys."""
    spellings: dict[str, list[str]] = {}
    for key in keys:
        if name := attribute_name(key):
            spellings.setdefault(name, []).append(key)
    return {name: get(*found) for name, found in spellings.items()}


def _items(text: bytes, where: str) -> Iterable[tuple[str, Any]]:
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise InputError(f"{where}: the attributes {text[:80]!r} are malformed: {error}. Fix them.") from None
    if isinstance(value, dict):
        return value.items()
    if not value:
        return ()
    if isinstance(value, list) and all(isinstance(item, dict) and {"name", "value"} <= item.keys() for item in value):
        return [(str(item["name"]), item["value"]) for item in value]
    raise InputError(f"{where}: `attributes` must be an object of names and values, and one is {value!r:.80}.")
