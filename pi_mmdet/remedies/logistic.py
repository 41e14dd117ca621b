"""The small model that rescoring and fusion fit: how likely is a detection to be right?"""

from typing import Self

import msgspec
import numpy as np

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.remedies.contract import NEITHER, RIGHT

#: The pull of each standardised weight towards the unchanged model, in units of log likelihood.
_RIDGE = 2.0
#: Only the best detections are fitted, this many for each right one. The long tail lies far from any threshold.
_FITTED_PER_RIGHT = 3
_NEAREST_TO_CERTAIN = 1e-9


def log_odds(scores: Floats, is_raw: bool) -> Floats:
    """Scores on a scale with no ends. Raw scores are on one already."""
    if is_raw:
        return scores
    bounded = scores.clip(_NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN)
    return np.log(bounded) - np.log1p(-bounded)


def are_raw(scores: Floats) -> bool:
    return bool(((scores < -0.001) | (scores > 1.001)).any())


class Logistic(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A logistic regression. Its first feature is the model's own score, and any other is held to the fitted range."""

    weights: tuple[float, ...] = ()
    intercept: float = 0.0
    lowest: tuple[float, ...] = ()
    highest: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.weights) == len(self.lowest) == len(self.highest):
            raise ValueError("the weights and their ranges differ in number")

    @classmethod
    def fitted(cls, features: Floats, grades: Ints, merit: Floats) -> Self:
        """`merit` says which detections are the best. With nothing to learn, the first feature alone counts."""
        graded = np.flatnonzero(grades != NEITHER)
        rows = graded[np.argsort(-merit[graded], kind="stable")][: _FITTED_PER_RIGHT * np.sum(grades == RIGHT)]
        seen, is_right, unchanged = features[rows], grades[rows] == RIGHT, np.eye(features.shape[1])[0]
        if is_right.all() or not is_right.any():
            return cls(tuple(unchanged.tolist()), 0.0, (0.0,) * len(unchanged), (0.0,) * len(unchanged))
        from scipy.optimize import minimize

        centre, spread = seen.mean(axis=0), seen.std(axis=0)
        spread[spread < 1e-9] = 1.0
        design = np.column_stack([(seen - centre) / spread, np.ones(len(seen))])
        prior, ridge = np.append(unchanged, 0.0), np.append(np.full(len(unchanged), _RIDGE), 0.0)

        def loss(weights: Floats) -> tuple[float, Floats]:
            odds, pull = design @ weights, ridge * (weights - prior)
            value = np.sum(np.logaddexp(0, odds) - is_right * odds) + pull @ (weights - prior) / 2
            return float(value), design.T @ (_probability(odds) - is_right) + pull

        solved = minimize(loss, prior, jac=True, method="L-BFGS-B").x
        weights = solved[:-1] / spread
        ends = (tuple(end.tolist()) for end in (seen.min(axis=0), seen.max(axis=0)))
        return cls(tuple(weights.tolist()), float(solved[-1] - weights @ centre), *ends)

    def scores(self, features: Floats) -> Floats:
        held = np.column_stack([features[:, 0], features[:, 1:].clip(self.lowest[1:], self.highest[1:])])
        return _probability(held @ self.weights + self.intercept)


def _probability(odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -odds))
