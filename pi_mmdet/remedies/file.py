"""`fix.json`. It is data: reading it imports nothing, and opens no other file."""

import os
from typing import Any, Literal

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.version import __version__
from pi_mmdet.io.versioned import read_versioned

FORMAT = "pi_mmdet.fix"
VERSION = 1
Status = Literal["improved", "nothing_shown"]


class Step(msgspec.Struct, frozen=True):
    remedy: str
    settings: dict[str, Any]


class ModelMark(msgspec.Struct, frozen=True):
    """What tells one model from another on any machine. `weights` is a hash, where we can see them."""

    name: str
    weights: str | None = None


class RunMark(msgspec.Struct, frozen=True):
    """The same for a run: its best detection in a few images, as `x, y, w, h, score`, by the image's key.

    Attributes:
        names_model: `name` is the model's, and not just a file's.
    """

    name: str
    names_model: bool
    best: dict[str, tuple[float, float, float, float, float]]


class GroupChange(msgspec.Struct, frozen=True):
    """A group's miss rate without and with the remedy, and the change with its 95% confidence interval."""

    group: str
    people: int
    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None


class FixFile(msgspec.Struct, frozen=True, kw_only=True):
    """The remedy that was chosen, the evidence for it, and all that is needed to apply it.

    Attributes:
        remedy: its name, with `+` between two that work together.
        threshold: the confidence threshold of the fixed detections, which is the `--score` that the fix was chosen at.
        cut: the remedy's own score that keeps the unchanged model's false positives. It is moved to `threshold`.
        p: of the worst-served group's change, corrected for all that was tried.
        detectable_gain: the least fall in that group's miss rate that would have been shown four times in five.
        config, checkpoint: what a training remedy made, from this file's folder. They are for the user to name.
        score_scale: what the model's own scores are, where they are percentages or logits.
        runs: the unchanged model's run, and then those that are fused with it.
        chosen_on: the keys of the images that chose the fix, with spaces between.
    """

    format: str = FORMAT
    version: int = VERSION
    pi_mmdet: str = __version__
    status: Status
    remedy: str | None
    threshold: float
    cut: float | None
    attribute: str | None
    worst_group: str
    false_positives_per_image: float
    groups: list[GroupChange]
    p: float | None
    detectable_gain: float | None
    synthetic: bool
    steps: list[Step]
    config: str | None = None
    checkpoint: str | None = None
    score_scale: Literal["percent", "logit"] | None = None
    model: ModelMark | None
    runs: list[RunMark]
    chosen_on: str

    def __post_init__(self) -> None:
        if (self.status == "improved") != (self.remedy is not None and self.cut is not None):
            raise ValueError("its status, remedy and cut disagree")
        if not self.checkpoint and (self.remedy or "") != "+".join(step.remedy for step in self.steps):
            raise ValueError("its remedy and its steps disagree")
        if not self.runs:
            raise ValueError("it names no run")

    def as_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def read_fix_file(path: str | os.PathLike[str]) -> FixFile:
    document = read_versioned(path, FORMAT, VERSION, "the result of `pi-mmdet fix`. Give its fix.json.")
    try:
        return msgspec.convert(document, FixFile)
    except msgspec.ValidationError as error:
        raise damaged(path, error) from None


def damaged(path: object, why: object) -> InputError:
    return InputError(f"{path} is damaged: {why}. Restore it, or run `pi-mmdet fix` again.")
