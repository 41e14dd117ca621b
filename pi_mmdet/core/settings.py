"""The options of an audit, and their limits. This module is light enough for `--help`."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import OWN_IMAGES, PERSON_CLASSES, PROTOCOLS

#: Fewer resamples than this give a standard error that is itself too noisy to rely on: they are for a trial run.
FEWEST_RESAMPLES = 20
MOST_RESAMPLES = 100_000
GATES = ("max_gap", "max_miss_rate", "max_drop")
_IN_POINTS = (*GATES, "target_miss_rate")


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


@dataclass(frozen=True)
class Settings:
    """The options of an audit. In a result, those that depend on the data are filled in.

    Attributes:
        attribute: what makes the groups; None in a result where the data has no groups.
        reference: the group that the others are subtracted from.
        cluster: the image attribute whose values are resampled whole; None in a result where images are.
        score, iou: the operating point of `miss_rate`, the error split and false positives an image.
        fppi: the rate of false positives an image at which `miss_rate_at_fppi` is read.
        max_gap, max_miss_rate, max_drop: the release gates, in points.
        max_detections: how many of each image's best detections the paper's AP reads. Other measures read them all.
        setup: the key in `SETUPS` of the people whom the log-average miss rate counts; None counts everyone.
        partial_labels: only some people are boxed, so false positives mean nothing and only recall is measured.
        discover: search the attributes and their pairs for where a gap is widest.
        target_miss_rate: in points. The audit then chooses the highest confidence threshold that meets it.
        images: the folder of images, for brightness, contrast and the gallery.
        gallery: how many people the gallery shows at most; 0 leaves pictures out.
        people: list each person's outcome and each false positive, unless `gallery` is 0.
        synthetic: the data is generated, and every output says so.
    """

    attribute: str | None = None
    classes: tuple[str, ...] = PERSON_CLASSES
    by: tuple[str, ...] = ()
    adjust: tuple[str, ...] = ()
    protocol: str = OWN_IMAGES
    reference: str | None = None
    resamples: int = 2000
    seed: int = 0
    cluster: str | None = None
    score: float = 0.5
    iou: float = 0.5
    fppi: float = 0.1
    max_gap: float | None = None
    images: str | None = None
    gallery: int = 60
    synthetic: bool = False
    max_detections: int = 100
    max_miss_rate: float | None = None
    max_drop: float | None = None
    setup: str | None = None
    partial_labels: bool = False
    discover: bool = False
    target_miss_rate: float | None = None
    people: bool = True

    @property
    def listed(self) -> tuple[str, ...]:
        """The tables of individuals that the audit makes. Like the gallery, they are personal data."""
        if not (self.people and self.gallery):
            return ()
        return ("people",) if self.partial_labels else ("people", "false_positives")

    @property
    def gates(self) -> dict[str, float]:
        """The limit of each gate that is set, in points."""
        return {name: getattr(self, name) for name in GATES if getattr(self, name) is not None}

    def checked(self) -> "Settings":
        """These settings with plain Python numbers, or an `InputError` for the first that is out of range."""
        if self.protocol not in PROTOCOLS:
            raise InputError(f"--protocol {self.protocol!r} is unknown. Use {' or '.join(PROTOCOLS)}.")
        if not self.classes:
            raise InputError(f"--classes names no class. Leave it out to count {', '.join(PERSON_CLASSES)}.")
        if not isinstance(self.cluster, str | None):
            raise InputError(f"--cluster {self.cluster!r} is not a name. Give one attribute of whole images.")
        if self.setup not in (None, *SETUPS):
            raise InputError(f"--setup {self.setup!r} is unknown. Use one of: {', '.join(SETUPS)}.")
        plain: dict[str, Any] = {}
        for name, kind, allowed, advice in _LIMITS:
            value = getattr(self, name)
            if name in _IN_POINTS and value is None:
                continue
            if not isinstance(value, Integral if kind is int else Real) or not allowed(value):
                raise InputError(f"--{name.replace('_', '-')} {value!r} is out of range. Give {advice}.")
            plain[name] = kind(value)
        plain |= {name: bool(getattr(self, name)) for name in ("partial_labels", "discover", "people")}
        judging = [name for name in _IN_POINTS if name in plain] + ["discover"] * bool(self.discover)
        for flag in (f"--{name.replace('_', '-')}" for name in judging):
            if not self.resamples:
                raise InputError(f"{flag} judges an interval, and --resamples 0 gives none. Leave one of them out.")
            if self.resamples < FEWEST_RESAMPLES:
                raise InputError(f"{flag} cannot judge by {self.resamples} resamples. Give {FEWEST_RESAMPLES} or more.")
        return replace(self, **plain)


_LIMITS: tuple[tuple[str, type, Any, str], ...] = (
    (
        "resamples",
        int,
        lambda count: count == 0 or 2 <= count <= MOST_RESAMPLES,
        f"0 for figures alone, or a whole number from 2 to {MOST_RESAMPLES:,}",
    ),
    ("seed", int, lambda seed: 0 <= seed < 2**63, "a whole number, 0 or more"),
    ("score", float, math.isfinite, "a score threshold, such as 0.5"),
    ("iou", float, lambda iou: 0 < iou <= 1, "an IoU above 0 and at most 1"),
    ("fppi", float, lambda rate: 0 <= rate < math.inf, "a number of false positives an image, such as 0.1"),
    *((name, float, lambda points: 0 <= points <= 100, "points from 0 to 100, such as 5") for name in _IN_POINTS),
    ("max_detections", int, lambda count: 1 <= count < 2**31, "a number of detections per image, such as 100"),
    ("gallery", int, lambda count: count >= 0, "a number of pictures, 0 or more"),
)
