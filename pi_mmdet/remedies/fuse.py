"""Two models seldom make the same false positive, and one often finds whom the other misses."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.tables import Detections
from pi_mmdet.remedies.contract import DetectionRemedy, Grader
from pi_mmdet.remedies.logistic import Logistic, are_raw, log_odds
from pi_mmdet.remedies.merging import merge


class Fuse(DetectionRemedy, frozen=True):
    """`absent` is each run's score, as log odds, for a box that it does not have."""

    name = "fuse"
    summary = "Merges the boxes of all the runs, and weighs each run's score by how often it is right."
    helps = ("low_score",)
    fuses = True

    model: Logistic | None = None
    is_raw: tuple[bool, ...] = ()
    absent: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.model and not len(self.model.weights) == 2 * len(self.is_raw) == 2 * len(self.absent):
            raise ValueError("fusion has two weights for each run")

    def fit(self, runs: Sequence[Detections], grade: Grader) -> Self:
        is_raw, merged = tuple(are_raw(run.scores) for run in runs), merge(runs)
        odds = [
            log_odds(run.scores, raw) if len(run.scores) else np.zeros(1) for run, raw in zip(runs, is_raw, strict=True)
        ]
        # Below this, a box says as little as none.
        absent = tuple(max(float(own.min()), -np.inf if raw else -7.0) for own, raw in zip(odds, is_raw, strict=True))
        features = _features(merged.scores, is_raw, absent)
        own = features[:, : len(runs)] - absent
        merit = (own / [max(each.max() - low, 1e-9) for each, low in zip(odds, absent, strict=True)]).sum(axis=1)
        return type(self)(Logistic.fitted(features, grade(merged.scored(merit)), merit), is_raw, absent)

    def apply(self, runs: Sequence[Detections]) -> Detections:
        if self.model is None:
            raise ValueError("it has no weights")
        merged = merge(runs)
        return merged.scored(self.model.scores(_features(merged.scores, self.is_raw, self.absent)))


def _features(scores: Floats, is_raw: Sequence[bool], absent: Sequence[float]) -> Floats:
    odds = np.column_stack([log_odds(own, raw) for own, raw in zip(scores.T, is_raw, strict=True)])
    return np.hstack([np.fmax(odds, absent), odds >= absent])
