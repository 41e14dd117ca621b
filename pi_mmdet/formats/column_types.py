"""Decide whether a column holds flags, numbers or names, and which of its values are missing."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import MOST_DISTINCT_NUMBERS, NO_GROUP, SKIN_TONE, VIDEO, is_id_name, is_measurement_name
from pi_mmdet.formats.image_names import examples, id_text
from pi_mmdet.formats.records import Codes
from pi_mmdet.formats.tones import TONE_SCALES
from pi_mmdet.io.numbers import parse_numbers
from pi_mmdet.io.spreadsheet import plain_text

#: These describe an image, even in files that repeat them on each box.
IMAGE_LEVEL = ("weather", "scene", "time_of_day", VIDEO)
#: How a spreadsheet or a float writes a long id whose last digits it has lost.
ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")

_BLANKS = {"", "undefined", "nan", "n/a", "#n/a", "null", "<na>", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
# Missing, except in skin tones, where `?` is an answer.
_MARKS = {"-", "\u2013", "\u2014", "?"}
# Missing in a measurement. Among categories, `NA` may be North America and `none` may be no walking aid.
_NONE_WORDS = {"na", "none"}
#: The words that a column of numbers or flags may hold as well.
PLACEHOLDERS = {*_NONE_WORDS, *_MARKS, *NO_GROUP}
_FLAGS = {
    **dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero"], "true"),
    **dict.fromkeys(["false", "no", "falsch", "faux", "falso"], "false"),
}
_SHORT_FLAGS = {"1": "true", "y": "true", "t": "true", "0": "false", "n": "false", "f": "false"}
_KNOWN_FLAGS = ("occluded", "truncated", "crowd", "iscrowd", "is_crowd", "ignore", "ignored")
#: A float, like a spreadsheet, is only sure to keep 15 digits.
_LONG_ID = 1e15
_ZERO_PADDED = re.compile(r"0[0-9]+")
_DOTTED = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")


def typed_column(
    name: str, values: Sequence[Any], codes: NDArray[np.int64], where: str, notes: list[Note] | None = None
) -> pd.Series:
    """`values[codes]` as floats if they are quantities, else as a Categorical of str. Code -1 is missing.

    Args:
        notes: receives the counts of the values that were read as missing, and any reading that is in doubt.
    """
    place = f"{where}, `{name}`"
    texts = [_text(value) for value in values]
    words = {text.lower() for text in texts if text is not None}
    informative = words - PLACEHOLDERS
    short_flags_fit = name in _KNOWN_FLAGS or not informative.isdisjoint(_FLAGS) or informative == {"y", "n"}
    flags = _FLAGS | _SHORT_FLAGS if short_flags_fit else _FLAGS
    numbers, doubt_notes = None, _rounded_id_notes(name, informative, place)
    if name in (SKIN_TONE, *TONE_SCALES):
        pass  # `fold_skin_tone` reads these.
    elif name == VIDEO or is_id_name(name):
        texts = _as_ids([None if text in _MARKS else text for text in texts], informative)
    elif informative and informative <= flags.keys():
        # A flag that has both of its values leaves no third meaning for `NA`.
        is_complete = name in _KNOWN_FLAGS or len({flags[word] for word in informative}) == 2
        own = {} if name in _KNOWN_FLAGS else {"none": "none"} if is_complete else {"none": "none", "na": "NA"}
        texts = [text and (flags | own).get(text.lower()) for text in texts]
    else:
        numbers = parse_numbers(informative, place) if informative else None
        if numbers is not None:
            are_names = _are_codes(name, numbers, words) or _are_versions(name, numbers)
            doubt_notes += _spelling_notes(name, numbers, words, are_names, place)
            if are_names:
                numbers, texts = None, _as_ids(texts, informative)
        if numbers is None:
            texts = _one_spelling_each(name, [None if text in _MARKS else text for text in texts], codes)

    if numbers is None:
        column, missing = categorical(texts, codes), [text is None for text in texts]
    else:
        floats = np.array([*(numbers.get((text or "").lower(), np.nan) for text in texts), np.nan])
        column, missing = pd.Series(floats[codes]), np.isnan(floats[:-1]).tolist()
    if notes is not None and not all(missing):
        notes += doubt_notes + missing_notes(values, missing, codes, place)
    return column


def column_of(name: str, values: Iterable[Any], where: str, notes: list[Note] | None = None) -> pd.Series:
    """`typed_column` for a plain list of values."""
    codes = Codes()
    codes.extend([hashable(value) for value in values])
    return typed_column(name, codes.values, codes.codes, where, notes)


def categorical(texts: Sequence[str | None], codes: NDArray[Any]) -> pd.Series:
    """`texts[codes]`, with sorted categories. None and code -1 are missing."""
    categories = sorted({text for text in texts if text is not None})
    position: dict[str | None, int] = {text: number for number, text in enumerate(categories)}
    narrow = np.int8 if len(categories) < 127 else np.int32
    recoded = np.array([*(position.get(text, -1) for text in texts), -1], narrow)[codes]
    return pd.Series(pd.Categorical.from_codes(recoded, pd.Index(categories, dtype=str)))


def missing_notes(values: Sequence[Any], missing: Sequence[bool], codes: NDArray[Any], place: str) -> list[Note]:
    """Count the values that the file spells out and that are read as missing. An empty cell needs no note."""
    written = [index for index, value in enumerate(values) if missing[index] and value not in (None, "", [])]
    if not written:
        return []
    rows = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    counts: Counter[str] = Counter()
    for index in written:
        counts[str(values[index]).strip()] += int(rows[index])
    listed = examples((f"{count:,} of {text!r:.40}" for text, count in counts.most_common()), 5)
    total = sum(counts.values())
    return [Note(f"{place}: {total:,} {'value is' if total == 1 else 'values are'} read as missing ({listed}).")]


def hashable(value: Any) -> Any:
    """A JSON value in a form that can be a dict's key, where True would be the same as 1."""
    if isinstance(value, list | dict) and value and _text(value) is None:
        return tuple(map(str, value))
    return _text(value) if isinstance(value, bool | list | dict) else value


def _text(value: Any) -> str | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or isinstance(value, list | tuple | dict):
        return None
    if isinstance(value, float) and not abs(value) < 2**53:
        # Written out in full, it would pass for an id that still has all its digits.
        return f"{value:.16e}" if math.isfinite(value) else None
    text = str(value).lower() if isinstance(value, bool) else plain_text(id_text(value))
    return None if text.lower() in _BLANKS else text


def _as_ids(texts: list[str | None], informative: Collection[str]) -> list[str | None]:
    """Ids as written, without the `.0` that pandas adds to every whole number in a column with a blank."""
    if not all(map(_WHOLE_FLOAT.fullmatch, informative)):
        return texts
    return [text and text.removesuffix(".0") for text in texts]


def _are_codes(name: str, numbers: dict[str, float], words: set[str]) -> bool:
    """Whether whole numbers stand for categories, in a way that floats would lose."""
    if is_measurement_name(name) or not all(number.is_integer() for number in numbers.values()):
        return False
    has_long_ids = any(abs(number) >= _LONG_ID and "e" not in text for text, number in numbers.items())
    if has_long_ids or any(map(_ZERO_PADDED.fullmatch, numbers)):
        return True
    return not words.isdisjoint(_NONE_WORDS) and len(set(numbers.values())) <= MOST_DISTINCT_NUMBERS


def _are_versions(name: str, numbers: dict[str, float]) -> bool:
    """Whether `1.10` comes after `1.9`. Software writes a measurement with fixed decimals, or with no final zero."""
    if is_measurement_name(name) or not all(map(_DOTTED.fullmatch, numbers)):
        return False
    endings = {text.partition(".")[2] for text in numbers} - {""}
    shortest = min(map(len, endings), default=0)
    if not any(ending.endswith("0") and ending.strip("0") and len(ending) > shortest for ending in endings):
        return False
    if len(numbers) <= MOST_DISTINCT_NUMBERS:
        return True
    # Measurements that were typed by hand mix both styles too, but their endings do not count up from 1.
    return not any(map(_ZERO_PADDED.fullmatch, endings)) and max(map(int, endings)) <= 1.5 * len(endings)


def _spelling_notes(name: str, numbers: dict[str, float], words: set[str], are_names: bool, place: str) -> list[Note]:
    """Say which reading was taken where the other is possible too."""
    notes = []
    if are_names and "na" in words:
        # Read as missing, a real group would go unseen. Read as a group, a blank changes no other group's figures.
        notes.append(Note(f"{place}: `NA` is read as a group, beside the numbered ones. A blank cell is missing."))
    spellings: dict[float, list[str]] = {}
    for text, number in numbers.items():
        if _DOTTED.fullmatch(text) and number < _LONG_ID and (are_names or not number.is_integer()):
            spellings.setdefault(number, []).append(text)
    equal = min((sorted(texts) for texts in spellings.values() if len(texts) > 1), default=None)
    if equal and are_names:
        notes.append(Note(f"{place}: {equal[0]} and {equal[1]} are read as two names, not as one number."))
    elif equal and not is_measurement_name(name):
        message = f"{place}: {equal[0]} and {equal[1]} are read as one number. If they are names, call it `{name}_id`."
        notes.append(Note(message))
    return notes


def _rounded_id_notes(name: str, informative: Collection[str], place: str) -> list[Note]:
    # Excel turns to this notation at 12 digits.
    rounded = [text for text in informative if ROUNDED_ID.fullmatch(text) and float(text.replace(",", ".")) >= 1e11]
    if not rounded or is_measurement_name(name):
        return []
    message = (
        f"{place}: {min(rounded)} looks like a long id that has lost its last digits, so different ids may now be "
        "equal. Make the file again, with that column as text."
    )
    return [Doubt(message, "no-digits-are-lost")]


def _one_spelling_each(name: str, texts: list[str | None], codes: NDArray[np.int64]) -> list[str | None]:
    """`Night` and `night` are one group, which takes the commonest spelling."""
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    spelling: dict[str, str] = {word: word for word in NO_GROUP}
    for position in np.argsort(-counts, kind="stable"):
        if text := texts[position]:
            spelling.setdefault(text.lower(), text.lower() if name in IMAGE_LEVEL else text)
    return [text and spelling[text.lower()] for text in texts]
