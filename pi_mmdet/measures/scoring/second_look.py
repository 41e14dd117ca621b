"""Failures that may be the label's and not the model's. Nothing here changes a measured value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pi_mmdet.core.arrays import Floats, Ints, distinct_rows, ratio
from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels
from pi_mmdet.grouping.overlap import Overlaps, find_overlaps
from pi_mmdet.grouping.people import People
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.matching import AT_OPERATING
from pi_mmdet.measures.scoring.ranking import NOBODY

#: From this IoU, two boxes show the same thing.
SAME = 0.5
#: A box that has more than this share of itself inside a labelled person may be a part of them.
_MOST_INSIDE = 0.5
#: A person's shape is within these quantiles of the labelled people's, widened by this factor.
_SHAPES, _SHAPE_MARGIN = (0.01, 0.99), 1.25


@dataclass(frozen=True)
class Confusions:
    """The missed people whom a confident detection of another class fits. `row` is in `Detections.others`."""

    person: Ints
    row: Ints
    names: list[str]


@dataclass(frozen=True)
class Suspects:
    """Confident false positives that may be people with no label.

    Attributes:
        run: the index of the run whose box this is.
        standing: the share of that run's found people who have a lower score, which compares across runs.
        runs: how many runs have such a box there.
    """

    run: Ints
    image: Ints
    boxes: Floats
    scores: Floats
    standing: Floats
    runs: Ints


def found_as_others(labels: Labels, detections: Detections, scorer: Scorer) -> Confusions | None:
    """None where the run has no other class. A box that fits a labelled bicycle better than its rider is no match."""
    others, people, settings = detections.others, scorer.plan.people, scorer.plan.settings
    if others is None:
        return None
    missed = people.countable.copy()
    missed[scorer.outcomes.person] = scorer.outcomes.is_miss
    rows = np.flatnonzero((others.scores >= settings.score) & people.images_of(missed)[others.image])
    pairs = find_overlaps(others.image[rows], others.boxes[rows], people, min(settings.iou, 1 - 1e-10))
    alone = ~people.crowd[pairs.person]
    pairs = Overlaps(rows[pairs.box[alone]], pairs.person[alone], pairs.iou[alone])
    # A detection is about the one thing that it fits best, be that a found person or an object.
    best = np.zeros(len(others.scores))
    np.maximum.at(best, pairs.box, pairs.iou)
    on_object = _on_objects(labels, people, others.image[pairs.box], others.boxes[pairs.box])
    kept = np.flatnonzero(missed[pairs.person] & (pairs.iou == best[pairs.box]) & (pairs.iou > on_object))
    kept = kept[np.argsort(-others.scores[pairs.box[kept]], kind="stable")]
    person, first = np.unique(pairs.person[kept], return_index=True)
    row = pairs.box[kept[first]]
    return Confusions(person, row, [others.classes[code] for code in others.category[row]])


def unlabelled_suspects(index: int, labels: Labels, detections: Detections, scorer: Scorer) -> Suspects:
    """One run's confident false positives that have a person's shape, and lie on nothing that is labelled."""
    plan, ranking, people = scorer.plan, scorer.ranking, scorer.plan.people
    is_wrong = scorer.everyone.false_positives(ranking, AT_OPERATING) & (ranking.scores >= plan.settings.score)
    wrong = np.flatnonzero(is_wrong & (ranking.owner == NOBODY) & scorer.seen_images[ranking.image])
    image, boxes = ranking.image[wrong], np.asarray(detections.boxes[ranking.rows[wrong]], np.float64)
    low, high = np.quantile(_shapes(people.boxes[people.countable]), _SHAPES)
    kept = (_shapes(boxes) >= low / _SHAPE_MARGIN) & (_shapes(boxes) <= high * _SHAPE_MARGIN)
    as_regions = replace(people, crowd=np.ones_like(people.crowd))
    kept[find_overlaps(image, boxes, as_regions, _MOST_INSIDE).box] = False
    kept[kept] = _on_objects(labels, people, image[kept], boxes[kept]) < SAME
    scores, of_found = ranking.scores[wrong[kept]], np.sort(scorer.outcomes.score[~scorer.outcomes.is_miss])
    standing = np.searchsorted(of_found, scores) / max(len(of_found), 1)
    ones = np.ones(len(scores), np.int64)
    return Suspects(index * ones, image[kept], boxes[kept], scores, standing, ones)


def likeliest_first(each_run: Sequence[Suspects], image_count: int) -> Suspects:
    """One box for each place: first those on which the most runs agree, and of those the most confident."""
    run, image, boxes, scores, standing = (
        np.concatenate([getattr(one, column) for one in each_run])
        for column in ("run", "image", "boxes", "scores", "standing")
    )
    placed = _indexed(image, boxes, image_count)
    pairs = find_overlaps(image, boxes, placed, SAME)
    box, other = pairs.box, placed.rows[pairs.person]
    runs = np.bincount(distinct_rows(np.column_stack([box, run[other]]))[0][:, 0], minlength=len(image))
    order = np.lexsort((-scores, -standing, -runs))
    place = np.argsort(order)
    order = order[~np.isin(order, box[place[other] < place[box]])]
    return Suspects(run[order], image[order], boxes[order], scores[order], standing[order], runs[order])


def _shapes(boxes: Floats) -> Floats:
    return ratio(boxes[:, 2], boxes[:, 3], undefined=0.0)


def _on_objects(labels: Labels, people: People, image: Ints, boxes: Floats) -> Floats:
    """Each box's greatest IoU with a labelled thing that is not of a person class."""
    greatest = np.zeros(len(image))
    if not len(image) or len(people.rows) == len(labels.boxes):
        return greatest
    of_box = labels.boxes["image"].to_numpy(np.int64)
    is_near = (np.bincount(image, minlength=people.image_count) > 0)[of_box]
    is_near[people.rows] = False
    rows = np.flatnonzero(is_near)
    things = np.column_stack([labels.boxes[column].to_numpy(np.float64)[rows] for column in BOX_COLUMNS])
    objects = _indexed(of_box[rows], things, people.image_count)
    pairs = find_overlaps(image, boxes, objects, 0.0)
    np.maximum.at(greatest, pairs.box, pairs.iou)
    return greatest


def _indexed(image: Ints, boxes: Floats, image_count: int) -> People:
    """Any boxes, in the form that `find_overlaps` searches."""
    rows = np.argsort(image, kind="stable")
    starts = np.searchsorted(image[rows], np.arange(image_count + 1))
    return People(rows, image[rows], boxes[rows], np.zeros(len(rows), bool), np.ones(len(rows), bool), starts)
