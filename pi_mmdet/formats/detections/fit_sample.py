"""A sample of images, used to test quickly how well an interpretation of the detections fits the labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.tables import BOX_COLUMNS, Labels
from pi_mmdet.formats.boxes import Boxes, Rows, paired_iou, same_image_pairs

#: As log ratios: the bin width when voting for a scale, and how far a box's size ratio may be from its position's.
SCALE_BIN, SIZE_SLACK = 0.02, 0.25
#: The smallest gain in `FitSample.fit` that counts. That is three boxes going from no match to IoU 0.75.
MIN_GAIN = 6

_MAX_IMAGES = 300
_MAX_PAIRS = 100_000
_MAX_BOXES_PER_IMAGE = 150
_SPARE_DETECTIONS = 20


class Fit(NamedTuple):
    """A `FitSample.fit`, and its share of the best, which can be compared between samples."""

    matches: int
    share: float


class FitSample:
    """Labelled boxes of every class, and the most confident detections, in some images that have both.

    Attributes:
        detections: the sample's positions in the whole detection file. Methods take boxes for just these.
        image_sizes: the width and height of each one's image, or NaN.
        truth: its rows of `Labels.boxes`.
    """

    def __init__(self, labels: Labels, is_person: NDArray[np.bool_], image: Rows, scores: NDArray[np.float64]) -> None:
        """`image` is each detection's row of `Labels.images`, or -1."""
        box_image, count = labels.boxes["image"].to_numpy(), len(labels.images)
        single = ~labels.boxes["crowd"].to_numpy()
        box_counts = np.bincount(box_image[single], minlength=count).clip(max=_MAX_BOXES_PER_IMAGE)
        kept_counts = np.minimum(np.bincount(image + 1, minlength=count + 1)[1:], 2 * box_counts + _SPARE_DETECTIONS)
        has_people = np.bincount(box_image[single & is_person], minlength=count) > 0
        # The seed makes the result repeatable. The shuffle keeps the frames of one clip from being neighbours.
        images = np.random.default_rng(0).permutation(np.flatnonzero(has_people & (kept_counts > 0)))[:_MAX_IMAGES]
        pair_counts = (box_counts * kept_counts)[images]
        images = images[np.cumsum(pair_counts) - pair_counts < _MAX_PAIRS]
        # The last slot is for image -1.
        slot = np.full(count + 1, -1)
        slot[images] = np.arange(len(images))

        self.image_count = len(images)
        self.truth = _top_per_slot(np.where(single, slot[box_image], -1), is_person.astype(float), box_counts[images])
        self.detections = _top_per_slot(slot[image], scores, kept_counts[images])
        self.true_boxes: Boxes = labels.boxes.iloc[self.truth][BOX_COLUMNS].to_numpy()
        self.image_sizes: Boxes = labels.images[["width", "height"]].to_numpy()[image[self.detections]]
        self.true_classes = labels.boxes["category"].iloc[self.truth].to_numpy(object)
        self.true_is_ignored = labels.boxes["ignore"].to_numpy()[self.truth]
        self.true_is_person = is_person[self.truth]
        self._true_slot, self._slot = slot[box_image[self.truth]], slot[image[self.detections]]
        self.pairs = same_image_pairs(self._slot, self._true_slot)

    def fit(self, boxes: Boxes) -> int:
        """The number of labelled boxes that are matched at IoU 0.5, plus the number matched at 0.75."""
        return self._fit(boxes, self.pairs)

    def fit_by_chance(self, boxes: Boxes) -> int:
        """`fit` with each image's detections moved to another image."""
        if self.image_count < 2:
            return 0
        return self._fit(boxes, same_image_pairs((self._slot + 1) % self.image_count, self._true_slot))

    @property
    def best_fit(self) -> int:
        """The `fit` of a perfect detector with this many detections."""
        return 2 * min(len(self.truth), len(self.detections))

    @property
    def best_fit_on_people(self) -> int:
        """The same for a detector of people alone."""
        return 2 * min(int(self.true_is_person.sum()), len(self.detections))

    def hits(self, boxes: Boxes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For each detection, whether its best overlap of at least 0.5 is a person, and whether it is anything else."""
        found, true = self.pairs
        iou = self._iou(boxes, self.pairs)
        best = np.zeros((len(boxes), 2))
        np.maximum.at(best, (found, self.true_is_person[true].astype(int)), iou)
        other, person = best.T
        return (person >= 0.5) & (person >= other), (other >= 0.5) & (other > person)

    def _iou(self, boxes: Boxes, pairs: tuple[Rows, Rows]) -> NDArray[np.float64]:
        return paired_iou(boxes.take(pairs[0], axis=0), self.true_boxes.take(pairs[1], axis=0))

    def _fit(self, boxes: Boxes, pairs: tuple[Rows, Rows]) -> int:
        true, iou = pairs[1], self._iou(boxes, pairs)
        return len(np.unique(true[iou >= 0.5])) + len(np.unique(true[iou >= 0.75]))


def commonest(votes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which votes, shape (n, 2), lie in the fullest square of side 1, or beside it."""
    bins = np.round(votes)
    _, first, counts = np.unique(bins[:, 0] * 1e6 + bins[:, 1], return_index=True, return_counts=True)
    return (np.abs(bins - bins[first[counts.argmax()]]) <= 1).all(axis=1)


def _top_per_slot(slots: Rows, priority: NDArray[np.float64], counts: Rows) -> Rows:
    """The positions of each slot's `counts[slot]` items of highest priority."""
    rows = np.flatnonzero(slots >= 0)
    rows = rows[np.lexsort((-priority[rows], slots[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(slots[rows], slots[rows])
    return rows[rank < counts[slots[rows]]]
