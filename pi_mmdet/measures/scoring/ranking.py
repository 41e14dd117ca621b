"""One run's detections in the order that COCO scores them, with their overlaps computed once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.tables import Detections
from pi_mmdet.grouping.overlap import Overlaps, find_overlaps
from pi_mmdet.grouping.people import People

NOBODY = -1
#: A false positive lies on a person from this IoU upwards.
OWNER_IOU = 0.3


@dataclass(frozen=True)
class Ranking:
    """Every detection, by falling score.

    A *contender* is a detection that overlaps somebody enough to match them. Any other is a false positive in every
    cell. Contender `c` is detection `contenders[c]`.

    Attributes:
        rows: each detection's row in the `Detections`.
        within_cap: whether it is among the best of its image, which are all that the paper's AP reads.
        owner: the person who is charged if it is a false positive, or `NOBODY` for background.
        turns: a row a contender, by image and then by rank, which keeps matching in the processor's cache. The columns
            are the image, the contender, the detection, and the start and the end of its pairs.
    """

    rows: Ints
    image: Ints
    scores: Floats
    within_cap: Flags
    owner: Ints
    contenders: Ints
    turns: Ints
    pair_person: Ints
    pair_iou: Floats


def tie_order(images: pd.DataFrame) -> Ints:
    """Each image's place when scores tie: by id as in pycocotools, and by name where there is no id."""
    ids = images["id"].tolist()
    keys = images["name"].tolist() if images["id"].isna().any() else [(isinstance(key, str), key) for key in ids]
    return _inverse(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64))


def rank(detections: Detections, image_order: Ints, people: People, least_iou: float, cap: int) -> Ranking:
    """Order detections by score, then by `image_order`, then as in the file, and find whom each could match."""
    image = np.array(detections.image, np.int64)
    scores = np.asarray(detections.scores, np.float64)
    rows = _sorted_by_score(scores, _stable_order(image_order[image]))

    # Overlaps are found in the file's order, which keeps each image's people in the processor's cache.
    boxes = np.require(detections.boxes, np.float64, ["C", "W"])
    pairs = find_overlaps(image, boxes, people, min(least_iou, OWNER_IOU))
    close = pairs.iou >= least_iou
    pair_counts = np.bincount(pairs.box[close], minlength=len(image))
    contenders = np.flatnonzero((pair_counts > 0)[rows])
    ranked_image = image[rows]
    order = _stable_order(ranked_image[contenders])
    own = rows[contenders[order]]
    pair_ends = np.cumsum(pair_counts)[own]
    return Ranking(
        rows=rows,
        image=ranked_image,
        scores=scores[rows],
        within_cap=within_cap(ranked_image, cap),
        owner=_owners(pairs, people, len(image))[rows],
        contenders=contenders,
        turns=np.column_stack([image[own], order, contenders[order], pair_ends - pair_counts[own], pair_ends]),
        pair_person=pairs.person[close],
        pair_iou=pairs.iou[close],
    )


def _owners(pairs: Overlaps, people: People, count: int) -> Ints:
    """The person whom each detection overlaps most, and the first among equals. A crowd owns nothing."""
    eligible = (pairs.iou >= OWNER_IOU) & ~people.crowd[pairs.person]
    box, person, iou = pairs.box[eligible], pairs.person[eligible], pairs.iou[eligible]
    greatest = np.zeros(count)
    np.maximum.at(greatest, box, iou)
    best = np.flatnonzero(iou == greatest[box])
    first = best[np.diff(box[best], prepend=-1) != 0]
    owner = np.full(count, NOBODY, np.int64)
    owner[box[first]] = person[first]
    return owner


def _sorted_by_score(scores: Floats, tie_broken: Ints) -> Ints:
    """Sort by falling score, keeping `tie_broken` among equals: two vectorised sorts outrun one stable sort."""
    keys = -scores[tie_broken]
    order = np.argsort(keys)
    level = np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) != 0)
    return tie_broken[np.sort(level * len(keys) + order) % max(len(keys), 1)]


def within_cap(image: Ints, cap: int) -> Flags:
    """Which detections, given in ranked order, are among the first `cap` of their image."""
    counts = np.bincount(image)
    if counts.max(initial=0) <= cap:
        return np.ones(len(image), bool)
    return _inverse(_stable_order(image)) - (np.cumsum(counts) - counts)[image] < cap


def _stable_order(keys: Ints) -> Ints:
    return np.sort(keys * len(keys) + np.arange(len(keys))) % max(len(keys), 1)


def _inverse(permutation: Ints) -> Ints:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse
