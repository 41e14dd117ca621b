"""Maps answers, as people wrote them, to labels. For example, Fitzpatrick type 2 becomes LS."""

from collections import Counter
from collections.abc import Mapping

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, DEFAULT_SCHEME
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.scheme import Scheme
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import NO_GROUP
from pi_mmdet.formats.tones import fold_tones

#: Where fewer than this share of the votes are 7 to 10, they are typing mistakes and not the Monk scale.
_STRAY_SHARE = 0.01


def fold_answers(
    answers: Mapping[str, int], scheme: Scheme, tone_scale: str | None, where: str
) -> tuple[dict[str, str], list[Note]]:
    """The label of each answer that has one, from the number of votes for each distinct answer.

    The scheme's own values, texts and groups come first. Built-in schemes then take every spelling that a group
    table may have, and the user's own only those of `unknown` and `not_person`.
    """
    if scheme.name in ("fitzpatrick", "monk"):
        if tone_scale not in (None, scheme.name):
            raise InputError(f"{where} was labelled on the {scheme.name} scale. Leave out --tone-scale {tone_scale}.")
        tone_scale = scheme.name
    own = {group.casefold(): group for group in scheme.group_of.values()}
    own |= {answer.text.casefold(): scheme.group_of[answer.value] for answer in scheme.answers}
    own |= {value.casefold(): group for value, group in scheme.group_of.items()}
    labels = {answer: own[answer.casefold()] for answer in answers if answer.casefold() in own}
    tones = {answer: _tone(answer, tone_scale or "fitzpatrick") for answer in answers if answer not in labels}
    if scheme.name not in BUILT_IN_SCHEMES:
        return labels | {answer: tone for answer, tone in tones.items() if tone in NO_GROUP}, []

    read = {answer: tone for answer, tone in tones.items() if tone}
    notes: list[Note] = []
    if tone_scale is None and scheme.name == DEFAULT_SCHEME:
        if any(_tone(answer, "monk") not in (None, tone) for answer, tone in read.items()):
            message = (
                f"{where}: skin tones are numbers up to 6, which look like Fitzpatrick types (1-3 LS, 4-6 DS). "
                "Confirm that with --tone-scale fitzpatrick, or pass --tone-scale monk."
            )
            notes.append(Note(message, "warning"))
        monk_only = Counter({a: answers[a] for a, tone in tones.items() if not tone and _tone(a, "monk")})
        # If the other answers are words, a few stray numbers do not make their scale ambiguous.
        threshold = _STRAY_SHARE if notes else 0.5
        if monk_only.total() >= threshold * sum(answers.values()) > 0:
            raise InputError(
                f"{where} has the answers {listing(sorted(monk_only))}, which are not Fitzpatrick types. Pass "
                "--tone-scale monk, or --tone-scale fitzpatrick if they are mistakes."
            )
    return labels | read, notes


def _tone(answer: str, scale: str) -> str | None:
    try:
        return fold_tones([answer], scale, "")[0]
    except InputError:
        return None
