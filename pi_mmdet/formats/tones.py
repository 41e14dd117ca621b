"""Read skin tones as people type them, and map them to the paper's two groups."""

import math
import re
from collections.abc import Iterable
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import DS, LS, NOT_PERSON, UNKNOWN
from pi_mmdet.io.spreadsheet import plain_text

FITZPATRICK = "fitzpatrick"
MONK = "monk"
#: The number of steps in each scale. The lighter half is LS, as the paper halves Fitzpatrick's.
TONE_SCALES = {FITZPATRICK: 6, MONK: 10}

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "none", "null", "undefined", "<na>", "-"}
_WORDS = {
    **dict.fromkeys(["ls", "l", "light", "lighter", "light skin", "lighter skin", "1-3", "i-iii"], LS),
    **dict.fromkeys(["ds", "d", "dark", "darker", "dark skin", "darker skin", "4-6", "iv-vi"], DS),
    **dict.fromkeys(["light-skinned", "light skinned", "lighter-skinned", "fitzpatrick 1-3", "fitzpatrick i-iii"], LS),
    **dict.fromkeys(["dark-skinned", "dark skinned", "darker-skinned", "fitzpatrick 4-6", "fitzpatrick iv-vi"], DS),
    **dict.fromkeys(["unknown", "u", "?", "-1", "unsure", "cannot tell", "can't tell"], UNKNOWN),
    **dict.fromkeys(["not sure", "unclear", "cant tell", "can\u2019t tell"], UNKNOWN),
    **dict.fromkeys(["cannot determine", "a person, cannot determine skin type"], UNKNOWN),
    **dict.fromkeys(["not person", "not a person", "not-a-person", "not-person", "n"], NOT_PERSON),
}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_STEP = re.compile(r"(fitzpatrick|fst|monk|mst)? ?(?:type)? ?(?:([0-9]{1,2})(?:[.,]0*)?|(i{1,3}|iv|vi?))")
_SCALE_OF_PREFIX = {"fitzpatrick": FITZPATRICK, "fst": FITZPATRICK, "monk": MONK, "mst": MONK}


def read_tones(values: Iterable[Any], tone_scale: str | None, where: str) -> tuple[list[str | None], list[float], str]:
    """Each value's group, its step (NaN for a word), and the scale of those steps.

    A group is `LS`, `DS`, `unknown`, `not_person`, or None for a blank.

    Args:
        tone_scale: the scale of bare numbers, which are refused without one if the two scales would group them apart.
        where: the file, for messages.
    """
    check_tone_scale(tone_scale)
    texts = list(map(_plain, values))
    steps = {text: _step(text, where) for text in dict.fromkeys(texts) if text not in _BLANKS and text not in _WORDS}
    scales = {scale for _, scale in steps.values() if scale} | ({tone_scale} if tone_scale else set())
    if len(scales) > 1:
        raise InputError(
            f"{where}: Fitzpatrick types and Monk tones are mixed, or are not on the scale that --tone-scale gives. "
            "Use one scale, and name that one."
        )
    scale = next(iter(scales), FITZPATRICK)
    top = TONE_SCALES[scale]
    for text, (step, _) in steps.items():
        if not 1 <= step <= top:
            could_be_monk = top < step <= TONE_SCALES[MONK]
            fix = "If these are Monk tones, pass --tone-scale monk." if could_be_monk else "Write LS, DS or a step."
            raise InputError(f"{where}: the skin tone {text!r} is not on the {scale.title()} scale of 1-{top}. {fix}")
    if not scales and any(top // 2 < step <= TONE_SCALES[MONK] // 2 for step, _ in steps.values()):
        raise InputError(
            f"{where}: skin tones are numbers up to 6, which could be Fitzpatrick types, where 4 and 5 are DS, or Monk "
            "tones, where they are LS. Pass --tone-scale fitzpatrick or --tone-scale monk."
        )
    groups = _WORDS | {text: LS if step <= top // 2 else DS for text, (step, _) in steps.items()}
    numbers = [float(steps[text][0]) if text in steps else math.nan for text in texts]
    return [groups.get(text) for text in texts], numbers, scale


def fold_tones(values: Iterable[Any], tone_scale: str | None, where: str) -> list[str | None]:
    """The groups of `read_tones`."""
    return read_tones(values, tone_scale, where)[0]


def check_tone(value: Any, tone_scale: str | None, where: str) -> None:
    """Refuse a value that is no skin tone. Its scale may show only in the other values."""
    text = _plain(value)
    if text not in _BLANKS and text not in _WORDS:
        read_tones([text], tone_scale or _step(text, where)[1] or FITZPATRICK, where)


def check_tone_scale(tone_scale: str | None) -> None:
    """Refuse a scale that is not known."""
    if tone_scale is not None and tone_scale not in TONE_SCALES:
        raise InputError(f"--tone-scale is {tone_scale!r}. Choose {' or '.join(TONE_SCALES)}.")


def _plain(value: Any) -> str:
    text = re.sub(r"[\s_]+", " ", re.sub("[\u2013\u2212]", "-", plain_text(str(value)).lower()))
    return "-1" if re.fullmatch(r"-1[.,]0*", text) else text


def _step(text: str, where: str) -> tuple[int, str | None]:
    match = _STEP.fullmatch(text)
    if match is None:
        raise InputError(
            f"{where}: {text[:60]!r} is not a skin tone. Write LS or DS, light or dark, 1-6, I-VI, unknown or "
            "not_person. For groups of your own, give the column another name and pass it as --attribute."
        )
    prefix, digits, roman = match.groups()
    if roman:
        return _ROMAN[roman], FITZPATRICK
    return int(digits), _SCALE_OF_PREFIX.get(prefix)
