"""Detect boxes that are still in the coordinates of a letterboxed (scaled and then padded) image."""

from dataclasses import dataclass

import numpy as np

from pi_mmdet.formats.boxes import Boxes
from pi_mmdet.formats.detections.fit_sample import SCALE_BIN, SIZE_SLACK, FitSample, commonest

_MIN_VOTES = 12
_SHIFT_BIN_PIXELS = 6


@dataclass(frozen=True)
class Letterbox:
    """Taking `padding` off x (axis 0) or y (axis 1), and multiplying by `factor`, gives the labels' pixels."""

    axis: int
    padding: float
    factor: float

    @property
    def is_scaled(self) -> bool:
        return abs(self.factor - 1) > SCALE_BIN

    def undone(self, boxes: Boxes) -> Boxes:
        return (boxes - self.padding * np.eye(4)[self.axis]) * self.factor

    def __str__(self) -> str:
        scaling = f" and multiplied by {self.factor:.3g}" if self.is_scaled else ""
        return f"with about {self.padding:.0f} taken off each {'xy'[self.axis]}{scaling}"


def likely_letterboxes(sample: FitSample, boxes: Boxes) -> list[Letterbox]:
    """For each axis, the padding and scale that most pairs of a detection and a label vote for."""
    # Stored by column, since numpy is several times slower on rows of two.
    found, true = boxes.T.take(sample.pairs[0], axis=1).T, sample.true_boxes.T.take(sample.pairs[1], axis=1).T
    found_centre, true_centre = (each[:, :2] + each[:, 2:] / 2 for each in (found, true))
    with np.errstate(all="ignore"):
        by_size = np.log(true[:, 2:] / found[:, 2:])
        # The axis that was not padded gives the scale.
        factors = (true_centre / found_centre)[:, ::-1]
        paddings = found_centre - true_centre / factors
        by_place = np.log(factors)
        consistent = (np.abs(by_size[:, :1] - by_place) < SIZE_SLACK) & (np.abs(by_size[:, 1:] - by_place) < SIZE_SLACK)
    likely = []
    for axis in (0, 1):
        voters = np.flatnonzero(consistent[:, axis])
        if len(voters) < _MIN_VOTES:
            continue
        shift = paddings[voters, axis] * factors[voters, axis]
        voters = voters[commonest(np.column_stack([by_place[voters, axis] / SCALE_BIN, shift / _SHIFT_BIN_PIXELS]))]
        scale, size, padding = (
            np.median(each) for each in (by_place[voters, axis], by_size[voters], paddings[voters, axis])
        )
        # Boxes that are shifted along both axes seem scaled too, but keep their size.
        sizes_agree = abs(size - scale) <= abs(size) + SCALE_BIN / 2
        if len(voters) >= _MIN_VOTES and sizes_agree and padding * np.exp(scale) >= _SHIFT_BIN_PIXELS:
            likely.append(Letterbox(axis, float(padding), float(np.exp(scale))))
    return likely
