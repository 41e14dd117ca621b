"""How much two images' boxes look like the same people, a moment apart."""

import math
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.core.compiled import in_kernels, kernel
from pi_mmdet.grouping.people import People

#: People walk sideways and swing their arms, so those changes count for less than one in height or in level.
_SIDEWAYS = 1 / 3
#: Two boxes this far apart have nothing in common.
_UNRELATED = 0.6
#: No more of an image's boxes than these are looked for in the other image.
_MOST_COMPARED = 8
#: A twin is looked for among this many images of a greater height and of a lesser, so a large set takes no longer.
_MOST_SEARCHED = 1000
X, Y, HEIGHT, LOG_HEIGHT, LOG_WIDTH = range(5)


@dataclass(frozen=True)
class Layouts:
    """The counted people of each image. Those of image `i` are `boxes[starts[i]:starts[i + 1]]`.

    A *distance* between two images is 0 where their boxes are the same, and 1 where they have nothing in common.

    Attributes:
        boxes: the columns `X` and `Y` of the centre, `HEIGHT`, `LOG_HEIGHT` and `LOG_WIDTH`.
    """

    boxes: Floats
    starts: Ints

    @classmethod
    def of(cls, people: People) -> "Layouts":
        x, y, width, height = (people.boxes[:, column][people.countable] for column in range(4))
        width, height = width.clip(min=1e-9), height.clip(min=1e-9)
        boxes = np.column_stack([x + width / 2, y + height / 2, height, np.log(height), np.log(width)])
        return cls(boxes, np.append(0, np.cumsum(people.countable))[people.starts])

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts)

    def distances(self, images: Ints, others: Ints) -> Floats:
        """From each image to each of its row of `others`. All of them must hold somebody."""
        found = np.empty(others.shape)
        _distances(self.boxes, self.starts, images, others, found=found)
        return found


@dataclass(frozen=True)
class TwinFinder:
    """Searches some images for the nearest to a given one, by way of each one's tallest person."""

    layouts: Layouts
    images: Ints
    tallest: Floats
    anchor_of: Ints

    @classmethod
    def among(cls, layouts: Layouts, images: Ints) -> "TwinFinder":
        anchor_of = layouts.starts[:-1].copy()
        _find_tallest(layouts.boxes, layouts.starts, tallest=anchor_of)
        images = images[np.argsort(layouts.boxes[anchor_of[images], LOG_HEIGHT])]
        return cls(layouts, images, layouts.boxes[anchor_of[images]], anchor_of)

    def nearest(
        self, images: Ints, cluster: Ints, within: Floats, across: Floats | None = None, mirrored: bool = False
    ) -> tuple[Ints, Floats]:
        """Each image's nearest in another cluster, and its distance. They are -1 and `within` if none is that near.

        Args:
            across: how far to move each image's boxes to the right before the search.
            mirrored: before that, negate their `X`.
        """
        moves = np.zeros(len(images)) if across is None else across, -1.0 if mirrored else 1.0
        anchors = self.layouts.boxes[self.anchor_of[images]]
        places = np.searchsorted(self.tallest[:, LOG_HEIGHT], anchors[:, LOG_HEIGHT])
        pool = self.images, self.tallest, cluster
        twins, distances = np.full(len(images), -1), within.copy()
        _nearest(
            self.layouts.boxes,
            self.layouts.starts,
            *pool,
            images,
            anchors,
            places,
            *moves,
            twins=twins,
            distances=distances,
        )
        return twins, distances


@in_kernels
def _squared_gap(first: Floats, one: int, second: Floats, other: int, across: float, sign: float) -> float:
    scale = 2 / (first[one, HEIGHT] + second[other, HEIGHT])
    x = (sign * first[one, X] + across - second[other, X]) * scale * _SIDEWAYS
    y = (first[one, Y] - second[other, Y]) * scale
    height = first[one, LOG_HEIGHT] - second[other, LOG_HEIGHT]
    width = (first[one, LOG_WIDTH] - second[other, LOG_WIDTH]) * _SIDEWAYS
    return float((x * x + y * y + height * height + width * width) / _UNRELATED**2)


@in_kernels
def _one_way(boxes: Floats, starts: Ints, image: int, other: int, across: float, sign: float) -> float:
    """The mean distance from an image's boxes to the nearest in the other."""
    count, total = min(starts[image + 1] - starts[image], _MOST_COMPARED), 0.0
    for box in range(starts[image], starts[image] + count):
        least = 1.0
        for candidate in range(starts[other], starts[other + 1]):
            least = min(least, _squared_gap(boxes, box, boxes, candidate, across, sign))
        total += math.sqrt(least)
    return float(total / count)


@kernel
def _distances(boxes: Floats, starts: Ints, images: Ints, others: Ints, *, found: Floats) -> None:
    for row in range(len(images)):
        for column in range(others.shape[1]):
            image, other = images[row], others[row, column]
            there = _one_way(boxes, starts, image, other, 0.0, 1.0)
            found[row, column] = (there + _one_way(boxes, starts, other, image, 0.0, 1.0)) / 2


@kernel
def _find_tallest(boxes: Floats, starts: Ints, *, tallest: Ints) -> None:
    for image in range(len(tallest)):
        for box in range(starts[image], starts[image + 1]):
            if boxes[box, HEIGHT] > boxes[tallest[image], HEIGHT]:
                tallest[image] = box


@kernel
def _nearest(
    boxes: Floats,
    starts: Ints,
    pool: Ints,
    tallest: Floats,
    cluster: Ints,
    images: Ints,
    anchors: Floats,
    places: Ints,
    moves: Floats,
    sign: float,
    *,
    twins: Ints,
    distances: Floats,
) -> None:
    """A distance counts here as at least that of the tallest people, so the search stops where heights differ more."""
    for row in range(len(images)):
        image, across, least = images[row], moves[row], distances[row]
        for step in (1, -1):
            place = places[row] if step == 1 else places[row] - 1
            while 0 <= place < len(pool) and abs(place - places[row]) <= _MOST_SEARCHED:
                if abs(tallest[place, LOG_HEIGHT] - anchors[row, LOG_HEIGHT]) >= least * _UNRELATED:
                    break
                gap, other = _squared_gap(anchors, row, tallest, place, across, sign), pool[place]
                if gap < least * least and cluster[other] != cluster[image]:
                    there = _one_way(boxes, starts, image, other, across, sign) / 2
                    if there < least:
                        distance = max(
                            there + _one_way(boxes, starts, other, image, -sign * across, sign) / 2, math.sqrt(gap)
                        )
                        if distance < least:
                            least, twins[row] = distance, other
                place += step
        distances[row] = least
