"""Finds the boxes of several runs that show one person, and averages them, as weighted boxes fusion does.

Unlike that method (Solovyev et al. 2021), it keeps each run's score apart, so that a remedy can weigh them, and it
never merges two boxes of one run, which in a crowd are two people.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.compiled import kernel
from pi_mmdet.core.tables import Detections

SAME_PERSON_IOU = 0.55


@dataclass(frozen=True)
class Merged:
    """A row for each merged box. `scores` has a column for each run, with NaN where that run has no such box."""

    image: Ints
    boxes: Floats
    scores: Floats

    def scored(self, scores: Floats) -> Detections:
        return Detections("", self.image, self.boxes, scores)


def merge(runs: Sequence[Detections], least_iou: float = SAME_PERSON_IOU) -> Merged:
    source = np.repeat(np.arange(len(runs)), [len(run.scores) for run in runs])
    image, boxes, scores = (
        np.concatenate([getattr(run, name) for run in runs]) for name in ("image", "boxes", "scores")
    )
    order = np.lexsort((-scores, image))
    source, image, boxes, scores = source[order], image[order].astype(np.int64), boxes[order], scores[order]
    leader, taken = np.arange(len(image)), np.zeros((len(image), len(runs)), bool)
    _join(image, boxes.astype(np.float64), source, least_iou, leader=leader, taken=taken)
    leaders, member = np.unique(leader, return_inverse=True)
    table = np.full((len(leaders), len(runs)), np.nan)
    table[member, source] = scores
    weights = scores.clip(min=1e-6)
    sums = np.column_stack([np.bincount(member, weights * side, len(leaders)) for side in boxes.T])
    return Merged(image[leaders], sums / np.bincount(member, weights, len(leaders))[:, None], table)


@kernel
def _join(image: Ints, boxes: Floats, source: Ints, least_iou: float, *, leader: Ints, taken: Flags) -> None:
    """Each box joins the better-scored leader that it overlaps most, among those that lack a box of its run."""
    first = 0
    for box in range(len(image)):
        if image[box] != image[first]:
            first = box
        x, y, w, h = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
        best = least_iou
        for other in range(first, box):
            if leader[other] != other or taken[other, source[box]]:
                continue
            across = min(x + w, boxes[other, 0] + boxes[other, 2]) - max(x, boxes[other, 0])
            down = min(y + h, boxes[other, 1] + boxes[other, 3]) - max(y, boxes[other, 1])
            if min(across, down) > 0:
                iou = across * down / (w * h + boxes[other, 2] * boxes[other, 3] - across * down)
                if iou > best:
                    best, leader[box] = iou, other
        taken[leader[box], source[box]] = True
