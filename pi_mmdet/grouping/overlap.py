"""Intersection over union, computed as pycocotools computes it, to the last bit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.compiled import kernel
from pi_mmdet.grouping.people import People


@dataclass(frozen=True)
class Overlaps:
    """The pairs of a box and a person of its image that overlap enough, ordered by box and then by person."""

    box: Ints
    person: Ints
    iou: Floats


def iou_matrix(first: ArrayLike, second: ArrayLike) -> Floats:
    """The IoU of each of `first`, shape (n, 4), with each of `second`, shape (m, 4). Boxes are `x, y, w, h`."""
    return paired_iou(np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4)))


def paired_iou(first: ArrayLike, second: ArrayLike) -> Floats:
    """The IoU of each box of `first` with the box in the same place of `second`."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    return ratio(shared, a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared, undefined=0.0)


def find_overlaps(image: Ints, boxes: Floats, people: People, least_iou: float) -> Overlaps:
    """Pair boxes with people at `least_iou` or more. Against a crowd, the union is the box alone (COCO's rule)."""
    room = len(image) + 1024
    while True:
        box, person, iou = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
        found = _fill_pairs(
            image,
            boxes,
            people.starts,
            people.boxes,
            people.crowd,
            least_iou,
            out_box=box,
            out_person=person,
            out_iou=iou,
        )
        if found <= room:
            return Overlaps(box[:found], person[:found], iou[:found])
        room = found


def crowding(people: People) -> Floats:
    """Each person's greatest IoU with another person, or the share of their box that a crowd covers."""
    pairs = find_overlaps(people.image, people.boxes, people, 0.0)
    other = pairs.box != pairs.person
    greatest = np.zeros(len(people.image))
    np.maximum.at(greatest, pairs.box[other], pairs.iou[other])
    return greatest


@kernel
def _fill_pairs(
    image: Ints,
    boxes: Floats,
    starts: Ints,
    people: Floats,
    crowd: Flags,
    least_iou: float,
    *,
    out_box: Ints,
    out_person: Ints,
    out_iou: Floats,
) -> int:
    found = 0
    for box in range(len(image)):
        x, y, w, h = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
        for person in range(starts[image[box]], starts[image[box] + 1]):
            across = min(x + w, people[person, 0] + people[person, 2]) - max(x, people[person, 0])
            down = min(y + h, people[person, 1] + people[person, 3]) - max(y, people[person, 1])
            if min(across, down) <= 0:
                continue
            shared = across * down
            iou = shared / (w * h if crowd[person] else w * h + people[person, 2] * people[person, 3] - shared)
            if iou >= least_iou:
                if found < len(out_box):
                    out_box[found], out_person[found], out_iou[found] = box, person, iou
                found += 1
    return found
