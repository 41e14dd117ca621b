"""Which remedies are shown to help, after correction for all that was or might have been tried, and which is best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Literal

from pi_mmdet.fix.judging import Judge, Served
from pi_mmdet.measures.statistics.intervals import ALPHA, Estimate, detectable_gap
from pi_mmdet.remedies.contract import Remedy
from pi_mmdet.remedies.file import ModelMark

Verdict = Literal["improved", "harms", "no_evidence", "dropped", "failed"]
#: The share of the error rate that is kept for the two remedies that are tried together.
PAIR_SHARE = 0.2
#: A remedy is preferred where no other group is measured to lose more than this.
_SLIGHT_LOSS = 0.01
#: Of remedies whose gains are this close, the simplest is chosen.
_AS_GOOD = 0.005


@dataclass(frozen=True)
class Weights:
    """What a training remedy hands back. `model` is `mark_model` of the two, loaded."""

    config: Path
    checkpoint: Path
    model: ModelMark


@dataclass(frozen=True)
class Trial:
    """One remedy, or two together.

    Attributes:
        served: None where it was dropped early or failed, as `reason` then says.
        control: what the same number of steps of plain training gives, which a training remedy must beat too.
        remedies: fitted on all the images, for `fix.json`. `cut` is their threshold there.
        added_seconds: the time that it adds to each image.
        changes, over_control: each group's change in miss rate from the unchanged model, and from the control.
        p: of the worst-served group's change, corrected.
        harmed: the groups that count against it.
    """

    name: str
    summary: str
    served: Served | None = None
    control: Served | None = None
    remedies: tuple[Remedy, ...] = ()
    weights: Weights | None = None
    cut: float = math.nan
    added_seconds: float = math.nan
    verdict: Verdict = "no_evidence"
    reason: str = ""
    changes: dict[str, Estimate] = field(default_factory=dict)
    over_control: dict[str, Estimate] = field(default_factory=dict)
    p: float = math.nan
    harmed: tuple[str, ...] = ()

    @property
    def is_pair(self) -> bool:
        return len(self.remedies) > 1


@dataclass(frozen=True)
class Family:
    """All the tests that could have ended in `improved`, for Bonferroni's correction with weights.

    Attributes:
        singles: the remedies, with those that were dropped early. Dropping one can then only lower the error rate.
        pairs: all the pairs that might have been the best two.
        groups: the groups that might have been the worst-served.
    """

    singles: int
    pairs: int
    groups: int

    def tests(self, is_pair: bool = False) -> float:
        """What a p is multiplied by."""
        if is_pair:
            return self.groups * self.pairs / PAIR_SHARE
        return self.groups * self.singles / (1 - PAIR_SHARE if self.pairs else 1)


def compared(trial: Trial, judge: Judge) -> Trial:
    """The trial with each group's changes, and the groups that it harms."""
    if (served := trial.served) is None:
        return trial
    changes, over_control = (
        {group: judge.change(before, served, group) for group in judge.members} if before else {}
        for before in (judge.before, trial.control)
    )
    gain = -changes[judge.worst].value
    harmed = [
        group
        for group in judge.members
        if any(own[group].low > 0 for own in (changes, over_control) if own)
        # Few people can hide a large loss from a test, and a loss beyond the gain only moves the gap.
        or (judge.has_enough_people(group) and changes[group].value > max(gain, _SLIGHT_LOSS) and gain > 0)
    ]
    return replace(trial, changes=changes, over_control=over_control, harmed=tuple(harmed))


def judged(trial: Trial, judge: Judge, family: Family) -> Trial:
    if trial.served is None:
        return trial
    tests = [own[judge.worst] for own in (trial.changes, trial.over_control) if own]
    if any(math.isnan(each.p) for each in tests) or not judge.has_enough_people(judge.worst):
        return replace(trial, verdict="harms" if trial.harmed else "no_evidence")
    p = min(max(each.p for each in tests) * family.tests(trial.is_pair), 1.0)
    helps = p < ALPHA and all(each.high < 0 for each in tests)
    return replace(trial, p=p, verdict="harms" if trial.harmed else "improved" if helps else "no_evidence")


def by_gain(trials: Sequence[Trial], worst: str) -> list[Trial]:
    """Those that lower the worst-served group's miss rate and harm nobody, the best first."""
    gaining = (each for each in trials if each.changes and each.changes[worst].value < 0 and not each.harmed)
    return sorted(gaining, key=lambda each: each.changes[worst].value)


def best(trials: Sequence[Trial], worst: str) -> Trial | None:
    shown = [each for each in by_gain(trials, worst) if each.verdict == "improved"]
    gentle = [each for each in shown if all(one.value <= _SLIGHT_LOSS for one in each.changes.values())] or shown
    as_good = [each for each in gentle if each.changes[worst].value <= gentle[0].changes[worst].value + _AS_GOOD]
    return min(as_good, key=lambda each: (each.weights is not None, len(each.remedies)), default=None)


def detectable_gain(trials: Sequence[Trial], judge: Judge, family: Family) -> float:
    """The least fall in the worst-served group's miss rate that one remedy would show four times in five.

    Its variance is that of the remedies that were tried, and that of the people whom it would gain.
    """
    side = judge.side(judge.before, judge.worst)
    if math.isnan(side.variance) or not judge.has_enough_people(judge.worst):
        return math.nan
    errors = [each.changes[judge.worst].standard_error for each in trials if each.changes]
    error = median([each for each in errors if not math.isnan(each)] or [0.0])
    reach = detectable_gap(1.0, side.clusters, math.ceil(family.tests())) ** 2
    half = reach / side.effective_people / 2
    return min(half + math.sqrt(half * half + reach * error * error), 1.0)
