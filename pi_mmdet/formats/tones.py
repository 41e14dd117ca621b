"""Read skin tones as people type them, and map them to the paper's two groups."""

import math
import re
from collections.abc import Iterable
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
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


def fold_tones(values: Iterable[Any], tone_scale: str | None, where: str) -> tuple[list[str | None], list[Note]]:
    """Each value as `LS`, `DS`, `unknown`, `not_person`, or None for a blank.

    Args:
        tone_scale: the scale of bare numbers. With None they are Fitzpatrick types, and a note warns of it.
        where: the file, for messages.
    """
    folded, _, _, notes = read_tones(values, tone_scale, where)
    return folded, notes


def read_tones(
    values: Iterable[Any], tone_scale: str | None, where: str
) -> tuple[list[str | None], list[float], str, list[Note]]:
    """As `fold_tones`, with each value's step (NaN for a word) and the scale of those steps."""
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
    notes = []
    if steps and not scales:
        message = (
            f"{where}: skin tones are numbers up to 6, and were read as Fitzpatrick types (1-3 LS, 4-6 DS). "
            "If they are Monk tones, pass --tone-scale monk; --tone-scale fitzpatrick silences this."
        )
        notes.append(Note(message, "warning"))
    groups = _WORDS | {text: LS if step <= top // 2 else DS for text, (step, _) in steps.items()}
    numbers = [float(steps[text][0]) if text in steps else math.nan for text in texts]
    return [groups.get(text) for text in texts], numbers, scale, notes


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
