"""Every measure of one cell: one group's people in one slice, against one run."""

from dataclasses import dataclass, replace

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, ratio
from pi_mmdet.core.metrics import (
    AP,
    AR,
    BACKGROUND_FPPI,
    BACKGROUND_PER_PERSON,
    BAP,
    FPPI,
    GUARDED_SHARES,
    LOG_AVERAGE_MISS_RATE,
    MISS_RATE_AT_BASELINE_FPPI,
    judged_metrics,
)
from pi_mmdet.core.tables import Detections
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.vocabulary import ALL, OWN_IMAGES
from pi_mmdet.grouping.plan import EvaluationPlan, Slice, Support, effective_count
from pi_mmdet.measures.scoring.balanced import Charges, PersonWeights, balanced_ap
from pi_mmdet.measures.scoring.following import Fates
from pi_mmdet.measures.scoring.log_average import LogAverage
from pi_mmdet.measures.scoring.matching import AT_50, AT_75, AT_OPERATING, match
from pi_mmdet.measures.scoring.outcomes import (
    Outcomes,
    floor_at_counts,
    floor_at_rate,
    misses_at_floor,
    recall_amounts,
    recall_series,
)
from pi_mmdet.measures.scoring.precision import average_precision
from pi_mmdet.measures.scoring.ranking import NOBODY, Ranking
from pi_mmdet.measures.statistics.resampling import Draws

#: The metrics of a cell that verdicts, findings and gates read, besides the background rates.
_DECIDING = (AP, BAP, AR, *GUARDED_SHARES, MISS_RATE_AT_BASELINE_FPPI, FPPI)


@dataclass(frozen=True)
class Measured:
    """One metric's series, with the people and the images behind it.

    Attributes:
        tally: each one's outcome, on which two runs are paired. That of an AP is each person's recall.
    """

    series: Floats
    support: Support
    images: Flags
    tally: Tally | None = None


@dataclass(frozen=True)
class Cell:
    """A cell's results by metric, and what became of each of its people."""

    measured: dict[str, Measured]
    support: Support
    outcomes: Outcomes


@dataclass(frozen=True)
class OperatingPoint:
    """What a run does at its confidence threshold: which countable people it finds, and each image's mistakes."""

    found: Flags
    false_positives: Floats


class Scorer:
    """Measures cells for one run. Several threads may use it at once.

    Attributes:
        everyone: the one matching against everyone, which every measure but the paper's AP reads.
        outcomes: what became of each countable person in it.
        found: which of `People` are found at the operating point.
        saw_every_image: False where the model ran only on the images that hold a person of some group.
        seen_images: those on which it ran. Nobody was missed in any other.
        fates: what became of each track; None without tracks, or where the model did not run on all their frames.
        score_floor: the series of the threshold of `miss_rate_at_fppi`; None where the labels are partial.
        baseline_floor: the same for `miss_rate_at_baseline_fppi`, once `compare_at` has set it.
        short_of_baseline: even with every detection, the run has fewer false positives than the baseline.
        brief: measure only what verdicts, findings and gates read.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        draws: Draws,
        detections: Detections,
        ranking: Ranking,
        saw_every_image: bool,
        brief: bool = False,
    ) -> None:
        self.brief = brief
        self.plan, self.draws, self.ranking, self.saw_every_image = plan, draws, ranking, saw_every_image
        people, settings, every_image = plan.people, plan.settings, plan.slices[0].images
        self.everyone = match(ranking, people, people.countable, every_image, settings.iou)
        self.outcomes = Outcomes.of(ranking, self.everyone, people, people.countable, settings.score)
        self.charges = Charges.of(ranking, self.everyone, plan.grouped)
        self._equal_weights = PersonWeights.equal(len(people.image), draws.length)
        wrong = self.everyone.false_positives(ranking, AT_OPERATING)
        confident = wrong & (ranking.scores >= settings.score)
        self._false_positives, self._background = (
            np.bincount(ranking.image[chosen], minlength=people.image_count).astype(np.float64)
            for chosen in (confident, confident & (ranking.owner == NOBODY))
        )
        self.point = OperatingPoint(~self.outcomes.is_miss, self._false_positives)
        self.seen_images = every_image if saw_every_image else people.images_of(plan.grouped)
        self.found = np.zeros(len(people.image), bool)
        self.found[self.outcomes.person] = self.point.found
        self.fates: Fates | None = None
        if plan.timelines is not None and (saw_every_image or self.seen_images[plan.timelines.image].all()):
            self.fates = Fates.of(plan.timelines, self.found)
        self.score_floor: Floats | None = None
        self.baseline_floor: Floats | None = None
        self.short_of_baseline = False
        self._log_average: LogAverage | None = None
        if not (settings.partial_labels or brief):
            false_positives = ranking.image[wrong], ranking.scores[wrong]
            self.score_floor = floor_at_rate(*false_positives, every_image, draws, np.array([settings.fppi]))[0]
            if saw_every_image:
                self._log_average = LogAverage(plan, draws, detections, ranking, self.everyone)

    def compare_at(self, baseline: OperatingPoint) -> None:
        """Also measure each cell's misses with as many false positives as the baseline has, in each resample."""
        ranking = self.ranking
        wrong = self.everyone.false_positives(ranking, AT_OPERATING)
        allowed = self._total(baseline.false_positives, self.plan.slices[0].images)
        self.baseline_floor = floor_at_counts(ranking.image[wrong], ranking.scores[wrong], self.draws, allowed[None])[0]
        self.short_of_baseline = bool(np.count_nonzero(wrong) < allowed[0])

    def cell(self, within: Slice, group: str) -> Cell:
        plan, draws, people = self.plan, self.draws, self.plan.people
        if group == ALL:
            counted, own, shared = within.people, within.images, within.images
        else:
            counted = within.people & plan.groups[group]
            own, shared = people.images_of(counted), people.images_of(within.people & plan.grouped)
        support, size = plan.support(counted), draws.total(people.image[counted])
        outcomes = self.outcomes.among(counted)
        of_recall = recall_series(outcomes, draws, size, self.score_floor)
        cluster, amounts = plan.cluster[outcomes.image], recall_amounts(outcomes, self.score_floor)
        tallies = {metric: Tally(cluster, each, support.distinct_people) for metric, each in amounts.items()}
        recall = {metric: Measured(series, support, own, tallies[metric]) for metric, series in of_recall.items()}
        if plan.settings.partial_labels:
            return Cell(recall | self._of_tracks(within, group), support, outcomes)
        if (floor := self.baseline_floor) is not None:
            misses = ratio(misses_at_floor(outcomes.image, outcomes.score, draws, floor), size)
            tally = Tally(cluster, outcomes.score <= floor[0], support.distinct_people)
            recall[MISS_RATE_AT_BASELINE_FPPI] = Measured(misses, support, own, tally)

        def by_threshold(prefix: str, suffix: str, series: Floats, images: Flags) -> dict[str, Measured]:
            picked = {"": series.mean(axis=0), "50": series[AT_50], "75": series[AT_75]}
            return {
                f"{prefix}{iou}{suffix}": Measured(one.copy(), support, images, tallies[AR])
                for iou, one in picked.items()
            }

        measured, by_protocol = {}, {}
        if not self.brief or (group == within.name == ALL and plan.settings.max_drop is not None):
            on_own, on_shared = self._papers_ap(counted, own, shared, size)
            chosen = (on_own, own) if plan.settings.protocol == OWN_IMAGES else (on_shared, shared)
            measured = by_threshold(AP, "", *chosen)
            by_protocol = by_threshold(AP, "_own", on_own, own) | by_threshold(AP, "_shared", on_shared, shared)
        if group != ALL:
            measured |= by_threshold(BAP, "", self._balanced_ap(counted, size), own)
        measured |= recall | {FPPI: self._per_image(self._false_positives, own, support)}
        measured |= by_protocol
        if self.brief:
            measured = {metric: one for metric, one in measured.items() if metric in _DECIDING}
        if self._log_average is not None:
            in_setup = counted & plan.in_setup
            series, behind = self._log_average.series(within, in_setup), plan.support(in_setup)
            missed = self._log_average.amounts(within, in_setup)
            tally = Tally(plan.cluster[people.image[in_setup]], missed, behind.distinct_people)
            measured[LOG_AVERAGE_MISS_RATE] = Measured(series, behind, within.images, tally)
        wants_background = group != ALL and within.name == ALL and self.saw_every_image
        if wants_background and (images := plan.images_of_group(group)) is not None:
            measured |= self._background_rates(images, support, outcomes, size)
        return Cell(measured | self._of_tracks(within, group), support, outcomes)

    def judged(self, counted: Flags) -> dict[str, Measured]:
        """Only the metrics that findings judge, for any people of the groups."""
        plan, outcomes = self.plan, self.outcomes.among(counted)
        size = self.draws.total(outcomes.image)
        series = recall_series(outcomes, self.draws, size, None)
        if not plan.settings.partial_labels:
            series[BAP] = self._balanced_ap(counted, size).mean(axis=0)
        support, images = plan.support(counted), plan.people.images_of(counted)
        return {metric: Measured(series[metric], support, images) for metric in judged_metrics(plan.settings)}

    def miss_rate(self, counted: Flags) -> Measured:
        """The miss rate of any countable people."""
        plan, outcomes = self.plan, self.outcomes.among(counted)
        support, series = plan.support(counted), self.draws.mean(outcomes.image, outcomes.is_miss.astype(np.float64))
        tally = Tally(plan.cluster[outcomes.image], outcomes.is_miss, support.distinct_people)
        return Measured(series, support, plan.people.images_of(counted), tally)

    def _of_tracks(self, within: Slice, group: str) -> dict[str, Measured]:
        """Each is a share of tracks. A track is resampled with its first frame, which is to say with its video."""
        if self.fates is None:
            return {}
        timelines, measured = self.fates.timelines, {}
        own = timelines.mostly(within.people) & timelines.groups.get(group, True)
        for metric, (judged, counted) in self.fates.failures(self.plan.settings.within).items():
            tracks = own & judged
            image, failed = timelines.image[timelines.starts[:-1][tracks]], counted[tracks]
            images = np.bincount(timelines.image[tracks[timelines.track]], minlength=len(self.seen_images)) > 0
            cluster = self.plan.cluster[image]
            sizes, count = np.bincount(cluster), len(image)
            support = Support(count, int(images.sum()), int(np.count_nonzero(sizes)), effective_count(sizes), count)
            series = self.draws.mean(image, failed.astype(np.float64))
            measured[metric] = Measured(series, support, images, Tally(cluster, failed, count))
        return measured

    def _balanced_ap(self, counted: Flags, size: Floats) -> Floats:
        return balanced_ap(self.charges.among(counted), self.plan.people, self.draws, size, self._equal_weights)

    def _papers_ap(self, counted: Flags, own: Flags, shared: Flags, size: Floats) -> tuple[Floats, Floats]:
        """AP in both protocols. Each cell has its own matching, in which everyone else is ignored."""
        ranking, people = self.ranking, self.plan.people
        matching = self.everyone
        if not np.array_equal(counted, people.countable):
            matching = match(ranking, people, counted, shared, self.plan.settings.iou)
        on_shared = average_precision(ranking, matching, shared, self.draws, size)
        if np.array_equal(own, shared):
            return on_shared, on_shared
        return average_precision(ranking, matching, own, self.draws, size), on_shared

    def _background_rates(
        self, images: Flags, support: Support, outcomes: Outcomes, size: Floats
    ) -> dict[str, Measured]:
        """False positives that lie on nobody, on all of a group's images."""
        cluster, counts = self.plan.cluster[images], self._background[images]
        of_images = replace(support, effective_clusters=effective_count(np.bincount(cluster)))
        people = np.bincount(outcomes.image, minlength=len(images))[images].astype(np.float64)
        tally = Tally(cluster, counts, support.distinct_people, people, is_rate=True)
        per_person = ratio(self._total(self._background, images), size)
        return {
            BACKGROUND_FPPI: self._per_image(self._background, images, of_images),
            BACKGROUND_PER_PERSON: Measured(per_person, of_images, images, tally),
        }

    def _per_image(self, counts: Floats, images: Flags, support: Support) -> Measured:
        """In video, a false positive is taken to last for as many frames as a person does."""
        cluster = self.plan.cluster[images]
        repeats = support.people / support.distinct_people if support.people else 1.0
        distinct = max(len(cluster) / repeats, effective_count(np.bincount(cluster)))
        series = ratio(self._total(counts, images), self.draws.total(np.flatnonzero(images)))
        return Measured(series, support, images, Tally(cluster, counts[images], distinct, is_rate=True))

    def _total(self, per_image: Floats, images: Flags) -> Floats:
        return self.draws.total(np.flatnonzero(images), per_image[images])
