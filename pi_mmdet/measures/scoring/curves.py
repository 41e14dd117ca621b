"""The curves behind a cell's results, for the sample as it is."""

from typing import Any

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.matching import AT_50, AT_75, COCO_IOUS, IGNORED
from pi_mmdet.measures.scoring.outcomes import Outcomes
from pi_mmdet.measures.scoring.precision import COCO_RECALLS
from pi_mmdet.measures.scoring.ranking import NOBODY

SCORE_STEPS = 51


def curve_rows(run: str, group: str, outcomes: Outcomes, scorer: Scorer) -> list[tuple[Any, ...]]:
    """Rows of `CURVE_COLUMNS`. A group's precision counts the false positives that lie on its people, as bAP does."""
    ranking, finder = scorer.ranking, scorer.everyone.finder[outcomes.person]
    scores = np.linspace(ranking.scores.min(initial=0), ranking.scores.max(initial=1), SCORE_STEPS).round(12)
    curves = {
        name: _precision_recall(_hits_in_order(scorer, group, column), len(finder))
        for name, column in (("precision_recall_50", AT_50), ("precision_recall_75", AT_75))
        if not scorer.plan.settings.partial_labels
    }
    curves |= {
        "recall_by_iou": (COCO_IOUS.round(2), (finder[:, : len(COCO_IOUS)] != NOBODY).mean(axis=0)),
        "miss_rate_by_score": (scores, np.searchsorted(np.sort(outcomes.score), scores) / len(finder)),
    }
    return [(run, group, name, float(x), float(y)) for name, xy in curves.items() for x, y in zip(*xy, strict=True)]


def _hits_in_order(scorer: Scorer, group: str, column: int) -> Flags:
    """Whether each detection that counts is a true positive, by falling score."""
    if group != ALL:
        charges = scorer.charges.among(scorer.plan.groups[group])
        return charges.is_hit[charges.column == column]
    ranking = scorer.ranking
    ignored = ranking.contenders[scorer.everyone.outcome[:, column] == IGNORED]
    return np.delete(~scorer.everyone.false_positives(ranking, column), ignored)


def _precision_recall(is_hit: Flags, people: int) -> tuple[Floats, Floats]:
    places = np.flatnonzero(is_hit) + 1
    if not len(places):
        return np.empty(0), np.empty(0)
    hits = np.arange(1, len(places) + 1)
    recall, envelope = hits / people, np.maximum.accumulate((hits / places)[::-1])[::-1]
    shown = np.append(COCO_RECALLS[recall[-1] > COCO_RECALLS], recall[-1])
    return shown, envelope[np.searchsorted(recall, shown)]
