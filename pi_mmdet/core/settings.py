"""The options that say what an audit measures, which its result keeps. `options.py` has the others."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import Names, Number, Section, as_names, option, options_of, with_checked_options
from pi_mmdet.core.vocabulary import OWN_IMAGES, PERSON_CLASSES, PROTOCOLS, SKIN_TONE

#: Fewer resamples than this give a standard error that is itself too noisy to rely on: they are for a trial run.
FEWEST_RESAMPLES = 20
MOST_RESAMPLES = 100_000

_POINTS = Number(float, lambda points: 0 <= points <= 100, "points from 0 to 100, such as 5")
_RATE = Number(float, lambda rate: 0 <= rate < math.inf, "a number of false positives per image, such as 0.1")


@dataclass(frozen=True)
class Setup:
    """The heights in pixels, and the visible shares, of the people whom a log-average miss rate counts."""

    least_height: float
    most_height: float = math.inf
    least_visible: float = 0.65
    most_visible: float = math.inf


SETUPS = {
    "reasonable": Setup(50),
    "small": Setup(50, 75),
    "heavy": Setup(50, least_visible=0.2, most_visible=0.65),
    "all": Setup(20, least_visible=0.2),
}


def _intersected(attribute: Names) -> str:
    return attribute if isinstance(attribute, str) else "+".join(as_names(attribute))


def _classes(given: Names | None) -> tuple[str, ...]:
    if not (names := as_names(given or PERSON_CLASSES)):
        raise InputError(f"--classes names no class. Leave it out to count {', '.join(PERSON_CLASSES)}.")
    return names


def _one_name(cluster: Any) -> str:
    if not isinstance(cluster, str):
        raise InputError(f"--cluster {cluster!r} is not a name. Give one attribute of whole images.")
    return cluster


def _one_per_run(score: Any) -> tuple[Any, ...]:
    if isinstance(score, str):
        try:
            return tuple(map(float, score.split(",")))
        except ValueError:
            return (score,)
    is_list = isinstance(score, Iterable) and not isinstance(score, Mapping) and getattr(score, "ndim", 1) > 0
    return (tuple(score) if is_list else ()) or (score,)


def _gate(help: str, number: Number = _POINTS, metavar: str = "POINTS") -> float | None:
    return option(None, Section.GATES, help, metavar=metavar, number=number, judges=True)


@dataclass(frozen=True)
class Settings:
    """What an audit measures. In a result, the options that depend on the data are filled in.

    Attributes:
        attribute: None in a result where the data has no groups.
        cluster: None in a result where single images are resampled.
        score: once checked, the first run's.
        scores: each run's `score`, where they were given one by one.
    """

    attribute: str | None = option(
        None,
        Section.WHO,
        "the attribute that defines the groups; A+B intersects two",
        unset=SKIN_TONE,
        metavar="A",
        annotation="Names | None",
        prepare=_intersected,
    )
    classes: tuple[str, ...] = option(
        PERSON_CLASSES,
        Section.WHO,
        "the classes that count as people",
        metavar="A,B",
        annotation="Names",
        prepare=_classes,
    )
    reference: str | None = option(
        None,
        Section.WHO,
        "the group that the others are subtracted from",
        unset="the largest",
        metavar="GROUP",
        prepare=str,
        in_study=True,
    )

    score: float = option(
        0.5,
        Section.HOW,
        "the confidence threshold of the miss rate: one for all runs, or one for each in their order",
        metavar="S[,S]",
        annotation="float | Sequence[float]",
        prepare=_one_per_run,
        number=Number(float, math.isfinite, "a confidence threshold, such as 0.5, or one for each run, as 0.5,0.3"),
        in_study=True,
    )
    scores: tuple[float, ...] = ()
    iou: float = option(
        0.5,
        Section.HOW,
        "the IoU threshold of the miss rate",
        number=Number(float, lambda iou: 0 < iou <= 1, "an IoU above 0 and at most 1"),
        in_study=True,
    )
    partial_labels: bool = option(
        False, Section.HOW, "only some people are boxed: report recall and miss rates alone", in_study=True
    )
    cluster: str | None = option(
        None,
        Section.HOW,
        "resample together the images that share this attribute's value; `image` resamples single images",
        unset="videos, whether named or found",
        metavar="A",
        prepare=_one_name,
        in_study=True,
    )
    resamples: int = option(
        2000,
        Section.HOW,
        "bootstrap resamples; 0 gives values without confidence intervals",
        metavar="N",
        number=Number(
            int,
            lambda count: count == 0 or 2 <= count <= MOST_RESAMPLES,
            f"0 for figures alone, or a whole number from 2 to {MOST_RESAMPLES:,}",
        ),
        in_study=True,
    )
    seed: int = option(
        0,
        Section.HOW,
        "the random seed of the resamples, and of anything else that is drawn",
        metavar="N",
        number=Number(int, lambda seed: 0 <= seed < 2**63, "a whole number, 0 or more"),
        in_study=True,
    )
    synthetic: bool = option(False, Section.HOW, "mark every output as made from generated data")

    by: tuple[str, ...] = option(
        (),
        Section.WHY,
        "attributes to slice by. A numeric one is cut into 3 bins, A/4 into 4, and A@30@60 at 30 and 60",
        metavar="A,B",
        annotation="Names",
        prepare=as_names,
        repeats=True,
    )
    adjust: tuple[str, ...] = option(
        (),
        Section.WHY,
        "confounders to adjust for, by giving every group the same mix of them",
        metavar="A,B",
        annotation="Names",
        prepare=as_names,
        repeats=True,
    )
    discover: bool = option(
        False, Section.WHY, "search the attributes and their pairs for where a gap is widest", judges=True
    )

    protocol: str = option(
        OWN_IMAGES, Section.FURTHER, "the images on which each group's AP is computed", choices=PROTOCOLS, in_study=True
    )
    max_detections: int = option(
        100,
        Section.FURTHER,
        "detections per image that the paper's AP reads; other metrics read them all",
        metavar="N",
        number=Number(int, lambda count: 1 <= count < 2**31, "a number of detections per image, such as 100"),
        in_study=True,
    )
    fppi: float = option(
        0.1, Section.FURTHER, "the false positives per image of `miss_rate_at_fppi`", metavar="RATE", number=_RATE
    )
    setup: str | None = option(
        None,
        Section.FURTHER,
        "who counts for the log-average miss rate, as in CityPersons",
        unset="everyone",
        choices=tuple(SETUPS),
    )
    within: int = option(
        5,
        Section.FURTHER,
        "a tracked person is `found_late` if not found within this many frames, and `dropped` if lost for as many",
        metavar="N",
        number=Number(int, lambda frames: 1 <= frames < 2**31, "a number of frames, 1 or more"),
    )
    fps: float | None = option(
        None,
        Section.FURTHER,
        "the labelled frames per second, so that the report also gives frames as seconds",
        metavar="RATE",
        number=Number(float, lambda rate: 0 < rate < math.inf, "the labelled frames per second, such as 5"),
    )
    target_miss_rate: float | None = option(
        None,
        Section.FURTHER,
        "choose the highest confidence threshold at which every group's miss rate is under this",
        metavar="POINTS",
        number=_POINTS,
        judges=True,
    )

    max_gap: float | None = _gate("the widest gap in bAP or miss rate between any two groups")
    max_miss_rate: float | None = _gate("the highest miss rate of any group")
    max_drop: float | None = _gate("the most that everyone, a group or a slice may lose against the first run")
    max_fppi: float | None = _gate("the most false positives per image", _RATE, "RATE")

    images: str | None = option(
        None,
        Section.PICTURES,
        "the folder of the labelled images, for a model, the gallery, and the attributes brightness and contrast",
        metavar="DIR",
        annotation="PathLike | None",
        prepare=os.path.abspath,
    )
    gallery: int = option(
        60,
        Section.PICTURES,
        "how many people the gallery shows; 0 also leaves out the files that list people",
        metavar="N",
        number=Number(int, lambda count: count >= 0, "a number of pictures, 0 or more"),
        off="keep pictures of people off the page; implies --no-people",
    )
    people: bool = option(
        True,
        Section.PICTURES,
        "list each person and each false positive, as in people.csv",
        off="leave out the files that list people or false positives, such as people.csv",
    )

    @property
    def listed(self) -> tuple[str, ...]:
        """The tables of individuals that the audit makes. Like the gallery, they are personal data."""
        if not (self.people and self.gallery):
            return ()
        return ("people",) if self.partial_labels else ("people", "false_positives")

    @property
    def gates(self) -> dict[str, float]:
        """The limit of each gate that is set."""
        return {name: getattr(self, name) for name in GATES if getattr(self, name) is not None}

    def of_run(self, index: int) -> Settings:
        """These settings with the `score` of one run."""
        return replace(self, score=self.scores[index]) if self.scores else self

    def checked(self) -> Settings:
        """These settings in the form that is kept, or an `InputError` for the first that cannot be used."""
        checked: Any = with_checked_options(replace(self, score=self.scores or self.score))  # type: ignore[arg-type]
        for one in options_of(self).values():
            if not one.judges or getattr(checked, one.name) == one.default:
                continue
            if not checked.resamples:
                raise InputError(f"{one.flag} judges an interval, and --resamples 0 gives none. Leave one of them out.")
            if checked.resamples < FEWEST_RESAMPLES:
                raise InputError(
                    f"{one.flag} cannot judge by {checked.resamples} resamples. Give {FEWEST_RESAMPLES} or more."
                )
        return replace(checked, score=checked.score[0], scores=checked.score if len(checked.score) > 1 else ())

    def check_run_count(self, count: int) -> None:
        if self.max_drop is not None and count < 2:
            raise InputError(
                "--max-drop compares a candidate with a baseline, and only one set of detections was given. "
                "Name the baseline's detections first, and then the candidate's."
            )
        if self.scores and len(self.scores) != count:
            raise InputError(
                f"--score has {len(self.scores)} values, and the number of runs is {count}. "
                "Give one value for all runs, or one for each in their order."
            )


GATES = tuple(name for name, one in options_of(Settings).items() if one.section is Section.GATES)
