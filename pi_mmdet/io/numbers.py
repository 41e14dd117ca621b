"""Parse numbers as people type them, with decimal commas, thousands separators or a typographic minus."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError

_EXPONENT = r"(?:[eE][+-]?[0-9]{1,3})?"
_WITH_POINT = re.compile(rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}")
_WITH_COMMA = re.compile(rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?|,[0-9]+){_EXPONENT}")
_POINT_THEN_THREE = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_DIGIT_GAP = re.compile(r"(?<=[0-9])[\s'\u2019](?=[0-9]{3}(?![0-9]))")


def parse_numbers(texts: Collection[str], where: str) -> dict[str, float] | None:
    """The value of each of a column's texts, or None unless all are numbers in one notation."""
    plain = {text: _DIGIT_GAP.sub("", text.replace("\u2212", "-")) for text in texts}
    point_fits = all(map(_WITH_POINT.fullmatch, plain.values()))
    with_comma = [text for text in plain if "," in text]
    comma_fits = bool(with_comma) and all(map(_WITH_COMMA.fullmatch, plain.values()))
    if point_fits and comma_fits:
        text = min(with_comma)
        raise InputError(
            f"{where}: {text!r} could be {text.replace(',', '')} or {text.replace(',', '.')}. "
            "Write numbers with a decimal point and no thousands separator."
        )
    if point_fits:
        numbers = {text: float(digits.replace(",", "")) for text, digits in plain.items()}
    elif comma_fits:
        numbers = {text: float(digits.replace(".", "").replace(",", ".")) for text, digits in plain.items()}
    else:
        return None
    return numbers if all(map(math.isfinite, numbers.values())) else None


def number_array(texts: Sequence[str], place: Callable[[int], str]) -> NDArray[np.float64]:
    """Texts that must all be finite numbers. `place` names the position of one that is not."""
    with suppress(ValueError):
        if np.isfinite(array := np.array(texts, np.float64)).all():
            return array
    if (numbers := parse_numbers(set(texts), place(0))) is not None:
        return np.array([numbers[text] for text in texts])
    for position, text in enumerate(texts):
        if not is_number(text) or not parse_numbers([text.replace(",", "")], ""):
            found = f"{text!r:.60} is not a number" if text else "a number is missing"
            raise InputError(f"{place(position)}: {found}. Fix it.")
    position = next(position for position, text in enumerate(texts) if "," in text)
    raise InputError(f"{place(position)}: {texts[position]!r:.60} has a comma, and other numbers have points. Use one.")


def refuse_unclear_points(texts: Collection[str], where: str) -> None:
    """Refuse a column such as `900` and `1.037`, in which the point may be a thousands separator."""
    pointed = [text for text in texts if "." in text]
    if not pointed or any("," in text for text in texts) or not all(map(_POINT_THEN_THREE.fullmatch, pointed)):
        return
    if any(text.isdecimal() and len(text) == 3 for text in texts) and max(map(float, pointed)) < 100:
        text = min(pointed)
        raise InputError(
            f"{where}: {text!r} could be {text.replace('.', '')} or {text}. Write numbers with no thousands separator."
        )


def is_number(text: str) -> bool:
    """Whether a text is a number in either notation."""
    digits = _DIGIT_GAP.sub("", text.replace("\u2212", "-"))
    return bool(_WITH_POINT.fullmatch(digits) or _WITH_COMMA.fullmatch(digits))


def without_grouping(text: str) -> str:
    """A whole number such as `12,345` or `12 345` as plain digits; any other text as it is."""
    return re.sub(r"[^0-9]", "", text) if re.fullmatch(r"[1-9][0-9]{0,2}(?:[,.\s'\u2019][0-9]{3})+", text) else text
