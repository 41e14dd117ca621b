"""A model is often too shy of small people, and too bold where no person of that size could stand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.tables import Detections
from pi_mmdet.remedies.contract import DetectionRemedy, Grader
from pi_mmdet.remedies.logistic import Logistic, are_raw, log_odds

_FEATURES = 9


class Rescore(DetectionRemedy, frozen=True):
    name = "rescore"
    summary = "Scores each box again, by its score, its size and its place in the image."
    helps = ("low_score", "small")

    model: Logistic | None = None
    is_raw: bool = False

    def __post_init__(self) -> None:
        if self.model and len(self.model.weights) != _FEATURES:
            raise ValueError(f"rescoring has {_FEATURES} weights")

    def fit(self, runs: Sequence[Detections], grade: Grader) -> Self:
        is_raw = are_raw(runs[0].scores)
        return type(self)(Logistic.fitted(_features(runs[0], is_raw), grade(runs[0]), runs[0].scores), is_raw)

    def apply(self, runs: Sequence[Detections]) -> Detections:
        if self.model is None:
            raise ValueError("it has no weights")
        return replace(runs[0], scores=self.model.scores(_features(runs[0], self.is_raw)))


def _features(run: Detections, is_raw: bool) -> Floats:
    """Places are in pixels, since many labels do not give the images' sizes."""
    x, y, w, h = run.boxes.T
    size, shape = np.log(h.clip(min=1) / 100), np.log(w.clip(min=1) / h.clip(min=1))
    across, foot = (x + w / 2) / 1000, (y + h) / 1000
    odds = log_odds(run.scores, is_raw)
    return np.column_stack([odds, size, size**2, shape, foot, foot**2, foot * size, across, across**2])
