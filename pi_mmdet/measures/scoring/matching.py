"""COCO's greedy matching, with everyone who is not counted ignored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.compiled import kernel
from pi_mmdet.grouping.people import People
from pi_mmdet.measures.scoring.ranking import NOBODY, Ranking

COCO_IOUS = np.linspace(0.5, 0.95, 10)
#: The columns of a `Matching`: COCO's thresholds, then the operating point's.
AT_50, AT_75, AT_OPERATING = 0, 5, len(COCO_IOUS)
FALSE_POSITIVE, IGNORED = -1, -2


@dataclass(frozen=True)
class Matching:
    """Who matched whom, with a column for each IoU threshold.

    Attributes:
        outcome: a row a contender: the counted person that it found, `FALSE_POSITIVE` or `IGNORED`.
        finder: a row a person: the detection that matched them, or `NOBODY`.
        operating_iou: each person's IoU with their finder at the operating point's threshold.
    """

    outcome: NDArray[np.int32]
    finder: NDArray[np.int32]
    operating_iou: Floats

    def false_positives(self, ranking: Ranking, column: int) -> Flags:
        """Which detections are false positives at one threshold."""
        wrong = np.ones(len(ranking.image), bool)
        wrong[ranking.contenders] = self.outcome[:, column] == FALSE_POSITIVE
        return wrong


def match(ranking: Ranking, people: People, counted: Flags, images: Flags, operating_iou: float) -> Matching:
    """Match the detections of `images`. Each prefers a counted person, and may otherwise take an ignored one, once."""
    thresholds = np.minimum(np.append(COCO_IOUS, operating_iou), 1 - 1e-10)
    matching = Matching(
        outcome=np.full((len(ranking.contenders), len(thresholds)), IGNORED, np.int32),
        finder=np.full((len(counted), len(thresholds)), NOBODY, np.int32),
        operating_iou=np.zeros(len(counted)),
    )
    _match_greedily(
        images,
        ranking.turns,
        ranking.pair_person,
        ranking.pair_iou,
        counted,
        people.crowd,
        thresholds,
        outcome=matching.outcome,
        finder=matching.finder,
        operating_iou=matching.operating_iou,
    )
    return matching


@kernel
def _match_greedily(
    images: Flags,
    turns: Ints,
    pair_person: Ints,
    pair_iou: Floats,
    counted: Flags,
    crowd: Flags,
    thresholds: Floats,
    *,
    outcome: NDArray[np.int32],
    finder: NDArray[np.int32],
    operating_iou: Floats,
) -> None:
    for turn in range(len(turns)):
        if not images[turns[turn, 0]]:
            continue
        contender, detection, start, end = turns[turn, 1], turns[turn, 2], turns[turn, 3], turns[turn, 4]
        for column in range(len(thresholds)):
            best, best_iou, best_counts = NOBODY, 0.0, False
            for pair in range(start, end):
                person, iou = pair_person[pair], pair_iou[pair]
                if iou < thresholds[column] or (finder[person, column] != NOBODY and not crowd[person]):
                    continue
                # Of two equal overlaps the later one wins, as in pycocotools.
                if counted[person] > best_counts or (counted[person] == best_counts and iou >= best_iou):
                    best, best_iou, best_counts = person, iou, counted[person]
            if best == NOBODY:
                outcome[contender, column] = FALSE_POSITIVE
                continue
            finder[best, column] = detection
            if best_counts:
                outcome[contender, column] = best
                if column == AT_OPERATING:
                    operating_iou[best] = best_iou
