"""What to draw on an image (the paper's Figure 5), and which people the gallery shows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.result import Box, Example, Grade, Scene
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.grouping.overlap import iou_matrix
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.matching import AT_50, AT_75, FALSE_POSITIVE, match
from pi_mmdet.measures.scoring.outcomes import FOUND, KINDS, LOOSE, LOW_SCORE, UNDETECTED, Outcomes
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
    labels: Labels,
    count: int,
) -> list[Example]:
    """Up to `count` people for the gallery, by kind of error and then from the worst."""
    people, examples = plan.people, []
    for kind, group, person in _chosen_people(outcomes, plan, count):
        image = int(people.image[person])
        in_image = np.flatnonzero(ranking.image == image)
        boxes, scores = detections.boxes[ranking.rows[in_image]], ranking.scores[in_image]
        here = np.arange(people.starts[image], people.starts[image + 1])
        scene = make_scene(
            labels.images["name"].iat[image],
            people.boxes[here],
            _groups_of(here, plan),
            people.crowd[here],
            boxes,
            scores,
        )
        slices = tuple(within.name for within in plan.slices[1:] if within.people[person])
        own = outcomes[group]
        matched = scores == own.score[np.searchsorted(own.person, person)]
        # Whoever is found has a tight detection, which need not be the one that matched them at the looser IoU.
        eligible = {UNDETECTED: np.ones_like(matched), FOUND: scores >= plan.settings.score}.get(kind, matched)
        iou, score = _nearest(people.boxes[person], boxes[eligible], scores[eligible])
        box, label_id = _box(people.boxes[person]), str(labels.boxes["label_id"].iat[people.rows[person]])
        examples.append(Example(detections.name, group, slices, KINDS[kind], box, iou, score, scene, label_id))
    return examples


def _chosen_people(outcomes: Mapping[str, Outcomes], plan: EvaluationPlan, count: int) -> list[tuple[int, str, int]]:
    """One person for each filter that has a failure, then the worst of each group and kind in turn, successes last."""
    area = plan.people.boxes[:, 2] * plan.people.boxes[:, 3]
    queues = []
    for kind in range(len(KINDS)):
        for index, own in enumerate(outcomes.values()):
            # A large person is near, so missing them is worse.
            order = np.lexsort((-area[own.person], own.score if kind == LOW_SCORE else -own.loss))
            worst = own.person[order[own.kind[order] == kind]]
            queues.append(np.stack(np.broadcast_arrays(kind, np.arange(len(worst)), index, worst)))
    table = np.concatenate(queues, axis=1)
    kinds, places, groups, persons = table[:, np.lexsort((table[2], table[0], table[1], table[0] == FOUND))]

    failures = np.count_nonzero(kinds != FOUND)
    chosen: list[int] = []
    for wanted in _filters(kinds[:failures], groups[:failures], persons[:failures], plan):
        if len(chosen) == count:
            break
        if wanted.any() and not wanted[chosen].any():
            chosen.append(int(wanted.argmax()))
    chosen = list(dict.fromkeys([*chosen, *range(min(count, len(kinds)))]))[:count]
    names = list(outcomes)
    chosen.sort(key=lambda row: (kinds[row], places[row], groups[row]))
    return [(int(kinds[row]), names[groups[row]], int(persons[row])) for row in chosen]


def _filters(kinds: Ints, groups: Ints, persons: Ints, plan: EvaluationPlan) -> Iterator[Flags]:
    """The failures that each choice of the gallery's filters keeps, starting with those that most need a picture."""
    is_miss, of_kind = kinds < LOOSE, [kinds == kind for kind in range(FOUND)]
    # The slices with the fewest misses go first, since their examples often serve the others too.
    slices = sorted((within.people[persons] for within in plan.slices), key=lambda own: np.sum(own & is_miss))
    of_group = [groups == index for index in np.unique(groups)]
    for parts in (
        (slices, [is_miss]),
        (of_group, [is_miss]),
        (of_kind, of_group),
        (of_kind, slices),
        (of_kind, slices, of_group),
    ):
        yield from map(np.logical_and.reduce, product(*parts))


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
