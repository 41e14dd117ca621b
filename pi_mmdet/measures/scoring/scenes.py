"""What to draw on an image (the paper's Figure 5), and which people the gallery shows."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.core.result import Box, Example, Grade, Scene
from pi_mmdet.core.tables import Detections
from pi_mmdet.grouping.overlap import iou_matrix
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.matching import AT_50, AT_75, FALSE_POSITIVE, match
from pi_mmdet.measures.scoring.outcomes import FOUND, KINDS, LOW_SCORE, MISSED, Outcomes
from pi_mmdet.measures.scoring.ranking import Ranking, rank

SHOWN_SCORE = 0.85


def make_scene(
    image: str, people: ArrayLike, groups: Sequence[str | None], crowd: ArrayLike, boxes: ArrayLike, scores: ArrayLike
) -> Scene:
    """Grade one image's confident detections by COCO's matching against everyone. Boxes are `x, y, w, h`.

    A detection that only falls in a crowd is neither right nor wrong, and is not drawn.
    """
    is_crowd, confidence = np.array(crowd, bool).reshape(-1), np.array(scores, np.float64).reshape(-1)
    count, shown = len(is_crowd), confidence > SHOWN_SCORE
    truth = np.array(people, np.float64).reshape(-1, 4)
    present = People(np.arange(count), np.zeros(count, np.int64), truth, is_crowd, ~is_crowd, np.array([0, count]))
    found = np.array(boxes, np.float64).reshape(-1, 4)[shown]
    confident = Detections("", np.zeros(len(found), np.int64), found, confidence[shown])
    ranking = rank(confident, np.array([0]), present, 0.5, cap=len(found))
    outcome = np.full((len(ranking.rows), 2), FALSE_POSITIVE)
    matching = match(ranking, present, present.countable, np.array([True]), 0.5)
    outcome[ranking.contenders] = matching.outcome[:, [AT_50, AT_75]]

    graded: list[tuple[Box, float, Grade]] = []
    for row, score, (at_50, at_75) in zip(ranking.rows, ranking.scores, outcome, strict=True):
        if at_75 >= 0 or at_50 >= FALSE_POSITIVE:
            graded.append(
                (_box(found[row]), float(score), "tight" if at_75 >= 0 else "loose" if at_50 >= 0 else "wrong")
            )
    return Scene(image, tuple(zip(map(_box, truth), groups, strict=True)), tuple(graded))


def choose_examples(
    detections: Detections,
    ranking: Ranking,
    outcomes: Mapping[str, Outcomes],
    plan: EvaluationPlan,
    image_names: Sequence[str],
    count: int,
) -> list[Example]:
    """The worst of each group and kind of error in turn, so that no filter of the gallery comes up empty."""
    people = plan.people
    area = people.boxes[:, 2] * people.boxes[:, 3]
    queues: dict[bool, list[list[tuple[int, float, str, int]]]] = {False: [], True: []}
    for kind in range(len(KINDS)):
        for group, own in outcomes.items():
            # A large person is near, so missing them is worse.
            order = np.lexsort((-area[own.person], own.score if kind == LOW_SCORE else -own.loss))
            worst = own.person[order[own.kind[order] == kind][:count]]
            queues[kind == FOUND].append([(kind, place, group, int(person)) for place, person in enumerate(worst)])
    errors, successes = (filter(None, chain.from_iterable(zip_longest(*queues[found]))) for found in (False, True))

    examples = []
    for kind, _, group, person in sorted([*errors, *successes][:count]):
        image = int(people.image[person])
        in_image = np.flatnonzero(ranking.image == image)
        boxes, scores = detections.boxes[ranking.rows[in_image]], ranking.scores[in_image]
        here = np.arange(people.starts[image], people.starts[image + 1])
        scene = make_scene(
            image_names[image], people.boxes[here], _groups_of(here, plan), people.crowd[here], boxes, scores
        )
        slices = tuple(within.name for within in plan.slices[1:] if within.people[person])
        own = outcomes[group]
        matched = scores == own.score[np.searchsorted(own.person, person)]
        # Whoever is found has a tight detection, which need not be the one that matched them at the looser IoU.
        eligible = {MISSED: np.ones_like(matched), FOUND: scores >= plan.settings.score}.get(kind, matched)
        iou, score = _nearest(people.boxes[person], boxes[eligible], scores[eligible])
        examples.append(
            Example(detections.name, group, slices, KINDS[kind], _box(people.boxes[person]), iou, score, scene)
        )
    return examples


def _groups_of(persons: Ints, plan: EvaluationPlan) -> list[str | None]:
    return [next((name for name, members in plan.groups.items() if members[one]), None) for one in persons]


def _nearest(person: Floats, boxes: Floats, scores: Floats) -> tuple[float | None, float | None]:
    """The IoU and score of the detection that overlaps a person most."""
    overlap = iou_matrix(person, boxes)[0]
    if not overlap.any():
        return None, None
    return float(overlap.max()), float(scores[overlap.argmax()])


def _box(row: Floats) -> Box:
    x, y, w, h = row.tolist()
    return x, y, w, h
