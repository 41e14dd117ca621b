"""Maps answers, as people wrote them, to labels. For example, Fitzpatrick type 2 becomes LS."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, DEFAULT_SCHEME
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.scheme import Scheme
from pi_mmdet.annotate.votes.readers.records import Vote
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import NO_GROUP
from pi_mmdet.formats.tones import fold_tones

_MD5 = re.compile("[0-9a-fA-F]{32}")


def are_of_fitzpatrick17k(votes: Sequence[Vote]) -> bool:
    """That data set names each item by its MD5 hash, and answers with a Fitzpatrick type or -1."""
    answers = {vote.answer for vote in votes}
    return "-1" in answers and answers <= {"-1", *"123456"} and all(_MD5.fullmatch(vote.item) for vote in votes)


def fold_answers(answers: Mapping[str, int], scheme: Scheme, tone_scale: str | None, where: str) -> dict[str, str]:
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
        return labels | {answer: tone for answer, tone in tones.items() if tone in NO_GROUP}

    read = {answer: tone for answer, tone in tones.items() if tone}
    if tone_scale is None and scheme.name == DEFAULT_SCHEME:
        monk_only = Counter({a: answers[a] for a, tone in tones.items() if not tone and _tone(a, "monk")})
        is_ambiguous = any(_tone(answer, "monk") not in (None, tone) for answer, tone in read.items())
        # If the other answers are words, a few stray numbers are no scale.
        if monk_only and (is_ambiguous or 2 * monk_only.total() >= sum(answers.values())):
            raise InputError(
                f"{where} has the answers {listing(sorted(monk_only))}, which are not Fitzpatrick types. Pass "
                "--tone-scale monk, or --tone-scale fitzpatrick if they are mistakes."
            )
        if is_ambiguous:
            raise InputError(
                f"{where}: skin tones are numbers up to 6, which could be Fitzpatrick types, where 4 and 5 are DS, or "
                "Monk tones, where they are LS. Pass --tone-scale fitzpatrick or --tone-scale monk."
            )
    return labels | read


def _tone(answer: str, scale: str) -> str | None:
    try:
        return fold_tones([answer], scale, "")[0]
    except InputError:
        return None
