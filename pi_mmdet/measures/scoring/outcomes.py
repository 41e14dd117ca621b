"""What became of each counted person, and the recall measures that follow from it."""

from dataclasses import dataclass, fields
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.compiled import kernel
from pi_mmdet.core.metrics import AR, MISS_RATE, MISS_RATE_AT_FPPI
from pi_mmdet.core.result import ErrorKind
from pi_mmdet.grouping.people import People
from pi_mmdet.measures.scoring.matching import AT_75, AT_OPERATING, COCO_IOUS, Matching
from pi_mmdet.measures.scoring.ranking import NOBODY, Ranking
from pi_mmdet.measures.statistics.resampling import Draws, Weights

KINDS: tuple[ErrorKind, ...] = get_args(ErrorKind)
UNDETECTED, LOW_SCORE, LOOSE, FOUND = range(len(KINDS))


@dataclass(frozen=True)
class Outcomes:
    """A row a counted person.

    Attributes:
        person: their index in `People`.
        recall: the share of COCO's IoU thresholds at which they are matched, whatever the score.
        score: the score of their match at the operating IoU; -inf without one.
        kind: an index into `KINDS`.
        loss: Eq. 1's `1 - IoU` of their match at the operating point; 1 without one.
    """

    person: Ints
    image: Ints
    recall: Floats
    score: Floats
    kind: Ints
    loss: Floats

    @classmethod
    def of(cls, ranking: Ranking, matching: Matching, people: People, counted: Flags, threshold: float) -> "Outcomes":
        person = np.flatnonzero(counted)
        finder = matching.finder[person]
        score = _score_of(ranking, finder[:, AT_OPERATING])
        confident = score >= threshold
        tight = _score_of(ranking, finder[:, AT_75]) >= threshold
        return cls(
            person=person,
            image=people.image[person],
            recall=np.count_nonzero(finder[:, : len(COCO_IOUS)] != NOBODY, axis=1) / len(COCO_IOUS),
            score=score,
            kind=np.select([confident & tight, confident, score > -np.inf], [FOUND, LOOSE, LOW_SCORE], UNDETECTED),
            loss=np.where(confident, 1 - matching.operating_iou[person], 1.0),
        )

    def among(self, chosen: Flags) -> "Outcomes":
        """The rows of the chosen `People`."""
        rows = np.flatnonzero(chosen[self.person])
        return Outcomes(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def is_miss(self) -> Flags:
        return self.kind < LOOSE


def recall_series(outcomes: Outcomes, draws: Draws, counted: Floats, score_floor: Floats | None) -> dict[str, Floats]:
    """AR, the miss rates and the error split. `score_floor` is a series from `floor_at_rate`, where there is one."""
    series = {AR: draws.total(outcomes.image, outcomes.recall)}
    split = {kind: draws.total(outcomes.image[outcomes.kind == code]) for code, kind in enumerate(KINDS)}
    series[MISS_RATE] = split["undetected"] + split["low_score"]
    if score_floor is not None:
        series[MISS_RATE_AT_FPPI] = misses_at_floor(outcomes.image, outcomes.score, draws, score_floor)
    return {name: ratio(total, counted) for name, total in (series | split).items()}


def recall_amounts(outcomes: Outcomes, score_floor: Floats | None) -> dict[str, NDArray[Any]]:
    """Each person's own part in each metric of `recall_series`."""
    amounts: dict[str, NDArray[Any]] = {AR: outcomes.recall, MISS_RATE: outcomes.is_miss}
    if score_floor is not None:
        amounts[MISS_RATE_AT_FPPI] = outcomes.score <= score_floor[0]
    return amounts | {kind: outcomes.kind == code for code, kind in enumerate(KINDS)}


def floor_at_rate(image: Ints, scores: Floats, images: Flags, draws: Draws, rates: Floats) -> Floats:
    """For each rate, the series of the score that detections must exceed to keep false positives per image within it.

    It is one threshold for all groups, as in a deployed detector, and each resample chooses its own. `image` and
    `scores` are those of the false positives on `images`, by falling score.
    """
    # The slack keeps 0.29 * 100 = 28.999999999999996 from allowing one false positive too few.
    return floor_at_counts(image, scores, draws, np.outer(rates, draws.total(np.flatnonzero(images))) + 1e-9)


def floor_at_counts(image: Ints, scores: Floats, draws: Draws, allowances: Floats) -> Floats:
    """The same for numbers of false positives: `allowances` has a series for each, in rising order."""
    cluster, blocks = draws.cluster[image], []
    for part, weights in draws.parts():
        allowed, lanes = allowances[:, part], weights.shape[1]
        blocks.append(np.full(allowed.shape, -np.inf))
        spent, goal, reached = np.zeros(lanes), allowed[0].copy(), np.zeros(lanes, np.int64)
        _spend(weights, cluster, scores, allowed, floors=blocks[-1], spent=spent, goal=goal, reached=reached)
    return np.hstack(blocks)


def misses_at_floor(image: Ints, scores: Floats, draws: Draws, floor: Floats) -> Floats:
    """The series of the number of people whose match does not exceed a series of `floor_at_rate`."""
    misses = draws.total(image[scores <= floor.min()])
    # Only scores among the resamples' floors fall on different sides in different resamples.
    near = (scores > floor.min()) & (scores <= floor.max())
    cluster, near_scores = draws.cluster[image[near]], scores[near]
    for part, weights in draws.parts():
        _count_at_or_below(weights, cluster, near_scores, floor[part], counts=misses[part])
    return misses


def _score_of(ranking: Ranking, detection: NDArray[np.int32]) -> Floats:
    score = np.full(len(detection), -np.inf)
    score[detection != NOBODY] = ranking.scores[detection[detection != NOBODY]]
    return score


@kernel
def _spend(
    weights: Weights,
    cluster: Ints,
    scores: Floats,
    allowances: Floats,
    *,
    floors: Floats,
    spent: Floats,
    goal: Floats,
    reached: Ints,
) -> None:
    """The score of the first false positive that exceeds each allowance. A lane's allowances are in rising order."""
    points, lanes = allowances.shape
    unfinished = lanes
    for detection in range(len(scores)):
        row, crossed = cluster[detection], False
        for lane in range(lanes):
            spent[lane] += weights[row, lane]
            crossed |= spent[lane] > goal[lane]
        for lane in range(lanes if crossed else 0):
            while spent[lane] > goal[lane]:
                floors[reached[lane], lane] = scores[detection]
                reached[lane] += 1
                goal[lane] = allowances[reached[lane], lane] if reached[lane] < points else np.inf
                unfinished -= reached[lane] == points
        if unfinished == 0:
            break


@kernel
def _count_at_or_below(weights: Weights, cluster: Ints, scores: Floats, floor: Floats, *, counts: Floats) -> None:
    for person in range(len(scores)):
        row, score = cluster[person], scores[person]
        for lane in range(weights.shape[1]):
            counts[lane] += weights[row, lane] * (score <= floor[lane])
