"""Balanced AP: the AP over a group's people and the false positives that lie on them."""

from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.compiled import kernel
from pi_mmdet.grouping.people import People
from pi_mmdet.measures.scoring.matching import COCO_IOUS, FALSE_POSITIVE, Matching
from pi_mmdet.measures.scoring.ranking import NOBODY, Ranking
from pi_mmdet.measures.statistics.resampling import Draws, Weights

_TINY = 1e-300  # Keeps 0 / 0 at 0 in a resample that has drawn nothing yet.


@dataclass(frozen=True)
class Charges:
    """The detections that count for or against somebody, by IoU threshold and then by falling score.

    Attributes:
        column: the IoU threshold's place in `COCO_IOUS`.
        person: whom the detection found, or whom it lies on as a false positive.
    """

    column: Ints
    person: Ints
    is_hit: Flags

    @classmethod
    def of(cls, ranking: Ranking, everyone: Matching, among: Flags) -> "Charges":
        is_chosen = np.append(among, [False, False])  # The outcomes that name nobody are -1 and -2.
        relevant = is_chosen[ranking.owner]
        relevant[ranking.contenders] |= is_chosen[everyone.outcome].any(axis=1)
        detections = np.flatnonzero(relevant)

        outcome = np.full((len(COCO_IOUS), len(detections)), FALSE_POSITIVE, np.int64)
        contending = relevant[ranking.contenders]
        places = np.searchsorted(detections, ranking.contenders[contending])
        outcome[:, places] = everyone.outcome[contending, : len(COCO_IOUS)].T
        person = np.where(outcome == FALSE_POSITIVE, ranking.owner[detections], outcome.clip(min=NOBODY))
        column, place = np.nonzero(is_chosen[person])
        return cls(np.ascontiguousarray(column), person[column, place], outcome[column, place] >= 0)

    def among(self, chosen: Flags) -> "Charges":
        kept = chosen[self.person]
        return Charges(self.column[kept], self.person[kept], self.is_hit[kept])


@dataclass(frozen=True)
class PersonWeights:
    """In each resample, person `i` weighs `own[i] * factor[stratum[i]]`. `factor` has a series for each stratum."""

    own: Floats
    stratum: Ints
    factor: Floats

    @classmethod
    def equal(cls, people: int, length: int) -> "PersonWeights":
        return cls(np.ones(people), np.zeros(people, np.int64), np.ones((1, length)))


def balanced_ap(charges: Charges, people: People, draws: Draws, size: Floats, weights: PersonWeights) -> Floats:
    """A series for each of COCO's IoU thresholds. `size` is the series of the people's total weight."""
    person = charges.person
    steps = charges.column, charges.is_hit, draws.cluster[people.image[person]], weights.own[person]
    stratum, found = weights.stratum[person], np.empty((len(COCO_IOUS), draws.length))
    for part, drawn in draws.parts():
        hits, wrong, sums = np.zeros((3, len(COCO_IOUS), drawn.shape[1]))
        _sum_precisions(*steps, stratum, weights.factor[:, part], drawn, hits=hits, wrong=wrong, sums=sums)
        found[:, part] = sums
    return ratio(found, size)


@kernel
def _sum_precisions(
    column: Ints,
    is_hit: Flags,
    cluster: Ints,
    own: Floats,
    stratum: Ints,
    factor: Floats,
    drawn: Weights,
    *,
    hits: Floats,
    wrong: Floats,
    sums: Floats,
) -> None:
    """The copies of a person who is drawn several times share the precision at their middle."""
    lanes = drawn.shape[1]
    for step in range(len(column)):
        at, row, kind, weight = column[step], cluster[step], stratum[step], own[step]
        if is_hit[step]:
            for lane in range(lanes):
                worth = drawn[row, lane] * factor[kind, lane] * weight
                middle = hits[at, lane] + 0.5 * worth
                sums[at, lane] += worth * middle / (middle + wrong[at, lane] + _TINY)
                hits[at, lane] += worth
        else:
            for lane in range(lanes):
                wrong[at, lane] += drawn[row, lane] * factor[kind, lane] * weight
