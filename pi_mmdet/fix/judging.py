"""Each group's miss rate under a remedy, at the false positives per image that the unchanged model has."""

import math
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints, ratio
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import FEWEST_PEOPLE, EvaluationPlan
from pi_mmdet.measures.scoring.matching import AT_OPERATING, FALSE_POSITIVE, Matching, match
from pi_mmdet.measures.scoring.outcomes import Outcomes, floor_at_counts, misses_at_floor
from pi_mmdet.measures.scoring.ranking import Ranking, rank, tie_order
from pi_mmdet.measures.statistics.intervals import Estimate, of_difference, of_side, side_of
from pi_mmdet.measures.statistics.resampling import Draws
from pi_mmdet.measures.statistics.sides import Side, change_sides
from pi_mmdet.remedies.contract import NEITHER, RIGHT, WRONG

#: The people whom no group holds. A remedy must not lose them either.
UNGROUPED = "(no group)"
#: A group could not have come out worst where its gap to the worst has a p under this.
_SURELY_BETTER = 0.002


@dataclass(frozen=True)
class Served:
    """What a run does for each countable person, with no more false positives than the unchanged model has.

    Attributes:
        score: that of each person's match; -inf without one.
        cut: a confidence threshold that gives this.
        rates: the series of each group's miss rate. Each resample finds its own threshold, whose error thus counts.
    """

    score: Floats
    missed: Flags
    cut: float
    false_positives: int
    rates: dict[str, Floats]


class Judge:
    """Compares runs with the unchanged model, on all images or on some.

    The unchanged model too gets the lowest threshold that adds no false positive. So a remedy that only moves the
    threshold changes nobody's outcome.

    Attributes:
        members: each group's rows among the countable people; then those in no group, and everyone.
        worst: the group with the highest miss rate, among those that have enough people.
    """

    def __init__(self, labels: Labels, plan: EvaluationPlan, baseline: Detections, images: Flags | None = None) -> None:
        self.plan, self._image_order, settings = plan, tie_order(labels.images), plan.settings
        self.images = plan.slices[0].images if images is None else plan.slices[0].images & images
        self._draws = Draws.of(plan.cluster, settings.resamples if images is None else 0, settings.seed)
        self.counted = plan.people.countable & self.images[plan.people.image]
        self.image = plan.people.image[self.counted]
        groups = dict(plan.groups)
        if groups and (self.counted & ~plan.grouped).any():
            groups[UNGROUPED] = ~plan.grouped
        groups[ALL] = self.counted
        self.members = {name: own[self.counted] for name, own in groups.items()}
        self.supports = {name: plan.support(own & self.counted) for name, own in groups.items()}
        self._sizes = {name: self._draws.total(self.image[own]) for name, own in self.members.items()}

        fates = score, wrong_image, wrong_scores = self._fates(baseline)
        self._missed_at_score = score < settings.score
        self._allowed = self._draws.total(wrong_image[wrong_scores >= settings.score])
        self.before = self._served(*fates)
        named = list(plan.groups) or [ALL]
        self._eligible = [name for name in named if self.has_enough_people(name)] or named
        self.worst = max(
            self._eligible, key=lambda name: (np.nan_to_num(self.before.rates[name][0]), self.at_score(name))
        )

    def at_score(self, group: str) -> float:
        """A group's miss rate at `--score` itself."""
        own = self.members[group]
        return float(self._missed_at_score[own].mean()) if own.any() else 0.0

    def has_enough_people(self, group: str) -> bool:
        return self.supports[group].people >= FEWEST_PEOPLE

    def per_image(self, false_positives: int) -> float:
        return false_positives / int(np.count_nonzero(self.images))

    def serve(self, run: Detections) -> Served:
        return self._served(*self._fates(run))

    def grade(self, run: Detections) -> Ints:
        """The `Grader` that remedies are fitted with. It knows no groups."""
        ranking, matching = self._match(run)
        outcome = np.full(len(run.scores), FALSE_POSITIVE)
        outcome[ranking.rows[ranking.contenders]] = matching.outcome[:, AT_OPERATING]
        outcome[~self.images[run.image]] = FALSE_POSITIVE - 1
        return np.select([outcome >= 0, outcome == FALSE_POSITIVE], [RIGHT, WRONG], NEITHER)

    def side(self, served: Served, group: str) -> Side:
        support = self.supports[group]
        return side_of(served.rates[group], support.effective_clusters, support.distinct_people)

    def miss_rate(self, served: Served, group: str) -> Estimate:
        return of_side(self.side(served, group))

    def change(self, before: Served, after: Served, group: str) -> Estimate:
        """A group's paired change in miss rate, with a p that is not yet corrected."""
        own, support = self.members[group], self.supports[group]
        cluster = self.plan.cluster[self.image[own]]
        old, new = (Tally(cluster, each.missed[own], support.distinct_people) for each in (before, after))
        if support.clusters < 2:
            return Estimate(float(after.rates[group][0] - before.rates[group][0]))
        return of_difference(
            after.rates[group] - before.rates[group], change_sides([old], [new]), support.effective_clusters
        )

    def could_be_worst(self) -> int:
        """How many groups another sample might have shown as the worst-served.

        The group that came out worst was partly unlucky, so any second look at it tends to be better.
        """
        rates, worst, count = self.before.rates, self.side(self.before, self.worst), 1
        for name in set(self._eligible) - {self.worst}:
            other = self.side(self.before, name)
            gap = of_difference(rates[self.worst] - rates[name], [worst, -other], min(worst.clusters, other.clusters))
            count += int(math.isnan(gap.p) or gap.p >= _SURELY_BETTER)
        return count

    def _match(self, run: Detections) -> tuple[Ranking, Matching]:
        people, iou = self.plan.people, self.plan.settings.iou
        ranking = rank(run, self._image_order, people, min(iou, 0.5), len(run.scores))
        return ranking, match(ranking, people, people.countable, self.images, iou)

    def _fates(self, run: Detections) -> tuple[Floats, Ints, Floats]:
        """The score of each person's match, and the image and score of each false positive, by falling score."""
        ranking, matching = self._match(run)
        wrong = matching.false_positives(ranking, AT_OPERATING) & self.images[ranking.image]
        outcomes = Outcomes.of(ranking, matching, self.plan.people, self.counted, self.plan.settings.score)
        return outcomes.score, ranking.image[wrong], ranking.scores[wrong]

    def _served(self, score: Floats, wrong_image: Ints, wrong_scores: Floats) -> Served:
        floor = floor_at_counts(wrong_image, wrong_scores, self._draws, self._allowed[None])[0]
        rates = {
            name: ratio(misses_at_floor(self.image[own], score[own], self._draws, floor), self._sizes[name])
            for name, own in self.members.items()
        }
        kept = np.concatenate([score[score > floor[0]], wrong_scores[wrong_scores > floor[0]]])
        cut = float(kept.min()) if len(kept) else float(np.nextafter(max(floor[0], 1.0), np.inf))
        if floor[0] > -np.inf and (cut + floor[0]) / 2 > floor[0]:
            cut = float(cut + floor[0]) / 2
        return Served(score, score <= floor[0], cut, int(np.count_nonzero(wrong_scores > floor[0])), rates)
