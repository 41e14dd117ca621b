"""What a remedy is. It sees pixels and detections, and never a person's group.

A remedy's fields are its settings and all that it has fitted. `fix.json` stores them, so they must be plain data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, Self

import msgspec
import numpy as np
from PIL import Image

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.core.tables import Detections

Cause = Literal["small", "dark", "low_score"]
RIGHT, WRONG, NEITHER = 1, 0, -1
#: Marks each detection `RIGHT` if it finds a person, `WRONG` if it is a false positive, and `NEITHER` in a crowd.
Grader = Callable[[Detections], Ints]


@dataclass(frozen=True)
class Boxes:
    """One image's detections of people: `corners` of shape (n, 4), as `x1, y1, x2, y2` in its pixels, and `scores`."""

    corners: Floats
    scores: Floats

    def as_run(self, name: str = "", image: int = 0) -> Detections:
        sizes = (self.corners[:, 2:] - self.corners[:, :2]).clip(0)
        return Detections(name, np.full(len(sizes), image), np.hstack([self.corners[:, :2], sizes]), self.scores)

    @classmethod
    def of_run(cls, run: Detections) -> "Boxes":
        return cls(np.hstack([run.boxes[:, :2], run.boxes[:, :2] + run.boxes[:, 2:]]), run.scores)


class Model(Protocol):
    def __call__(self, images: Sequence[Image.Image], zoom: float = 1.0) -> list[Boxes]:
        """The people in RGB images of one size, at `zoom` times the model's usual resolution."""


class Remedy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Subclass `ImageRemedy` or `DetectionRemedy`.

    Attributes:
        name: what `--remedies` and `fix.json` call it.
        summary: what it does, in a sentence for the page.
        helps: the causes of misses that it is tried early for.
    """

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    helps: ClassVar[tuple[Cause, ...]] = ()


class ImageRemedy(Remedy, frozen=True):
    """Changes how the model is run. `passes` is about how many plain passes it adds, for the time left."""

    passes: ClassVar[float] = 1.0

    def detect(self, model: Model, image: Image.Image) -> Boxes:
        raise NotImplementedError


class DetectionRemedy(Remedy, frozen=True):
    """Changes the detections. `runs` holds the model's own, and then the other runs if the remedy `fuses`."""

    fuses: ClassVar[bool] = False

    def fit(self, runs: Sequence[Detections], grade: Grader) -> Self:
        """A copy that has learned from these detections. It is judged on other images."""
        return self

    def apply(self, runs: Sequence[Detections]) -> Detections:
        raise NotImplementedError
