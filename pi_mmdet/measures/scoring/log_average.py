"""The log-average miss rate (MR⁻²) of the pedestrian field, by the rules of CityPersons' official script."""

from dataclasses import replace

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.settings import SETUPS
from pi_mmdet.core.tables import Detections
from pi_mmdet.grouping.plan import EvaluationPlan, Slice
from pi_mmdet.measures.scoring.matching import AT_50, COCO_IOUS, Matching, match
from pi_mmdet.measures.scoring.outcomes import floor_at_rate, misses_at_floor
from pi_mmdet.measures.scoring.ranking import NOBODY, Ranking, rank, within_cap
from pi_mmdet.measures.statistics.resampling import Draws

FPPI_POINTS = np.logspace(-2, 0, 9)
MOST_DETECTIONS = 1000
#: A detection this much outside the set-up's heights may still be a loose box of someone inside them.
HEIGHT_MARGIN = 1.25


class LogAverage:
    """One run's log-average miss rates. The thresholds of a slice are common to all of its groups."""

    def __init__(
        self, plan: EvaluationPlan, draws: Draws, detections: Detections, ranking: Ranking, everyone: Matching
    ) -> None:
        self._image, self._draws = plan.people.image, draws
        kept = within_cap(ranking.image, MOST_DETECTIONS)
        if plan.settings.setup is not None:
            setup, height = SETUPS[plan.settings.setup], detections.boxes[ranking.rows, 3]
            kept &= (height >= setup.least_height / HEIGHT_MARGIN) & (height < setup.most_height * HEIGHT_MARGIN)
        if not (kept.all() and np.array_equal(~plan.in_setup, plan.people.crowd)):
            ranking, everyone = _match_in_setup(plan, detections, ranking.rows[kept])

        # The curve is read by rank and not by score, so that tied scores fall as they do in the official script.
        finder, wrong = everyone.finder[:, AT_50], np.flatnonzero(everyone.false_positives(ranking, AT_50))
        self._found_at = np.where(finder == NOBODY, -np.inf, -finder.astype(np.float64))
        self._floors: dict[str, list[Floats]] = {}
        for within in plan.slices:
            if within.name != plan.slices[0].name and within.images.all():
                self._floors[within.name] = self._floors[plan.slices[0].name]
                continue
            own = wrong[within.images[ranking.image[wrong]]]
            false_positives = ranking.image[own], -own.astype(np.float64)
            self._floors[within.name] = list(floor_at_rate(*false_positives, within.images, draws, FPPI_POINTS))

    def series(self, within: Slice, counted: Flags) -> Floats:
        """The geometric mean of the miss rates of `counted` at the nine rates of false positives per image."""
        image, found_at = self._image[counted], self._found_at[counted]
        misses = [misses_at_floor(image, found_at, self._draws, floor) for floor in self._floors[within.name]]
        return np.asarray(ratio(np.stack(misses), self._draws.total(image)).prod(axis=0) ** (1 / len(FPPI_POINTS)))

    def amounts(self, within: Slice, counted: Flags) -> Floats:
        """For each of `counted`, the share of the nine rates at which they are missed."""
        found_at = self._found_at[counted]
        return np.asarray(np.mean([found_at <= floor[0] for floor in self._floors[within.name]], axis=0))


def _match_in_setup(plan: EvaluationPlan, detections: Detections, rows: Ints) -> tuple[Ranking, Matching]:
    """Everyone outside the set-up is an ignore region, which absorbs any number of detections as a crowd does."""
    people = replace(plan.people, crowd=~plan.in_setup, countable=plan.in_setup)
    in_order = Detections("", detections.image[rows], detections.boxes[rows], -np.arange(len(rows), dtype=np.float64))
    ranking = rank(in_order, np.arange(people.image_count), people, COCO_IOUS[AT_50], MOST_DETECTIONS)
    return ranking, match(ranking, people, plan.in_setup, plan.slices[0].images, COCO_IOUS[AT_50])
