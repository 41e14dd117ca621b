"""The one engine: an evaluation plan and detections in, numbers and decisions out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.result import FEWEST_BUILDS, Example, FoundAs, Strip, Turnover
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.core.threads import thread_pool
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.factors import Factor
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.grouping.strata import Strata, stratify
from pi_mmdet.measures.analysis import adjustment, comparison, confounders, discovery, gates, thresholds, verdicts
from pi_mmdet.measures.analysis.blind_spots import BlindSpots, blind_spots
from pi_mmdet.measures.analysis.turnover import Changed, successive_rows
from pi_mmdet.measures.scoring import second_look, strips
from pi_mmdet.measures.scoring.cells import Cell, OperatingPoint, Scorer
from pi_mmdet.measures.scoring.curves import curve_rows
from pi_mmdet.measures.scoring.listing import changed_people, list_individuals
from pi_mmdet.measures.scoring.matching import COCO_IOUS
from pi_mmdet.measures.scoring.ranking import Ranking, rank, tie_order
from pi_mmdet.measures.scoring.rows import Row, pair_rows, slice_rows, with_corrected_p
from pi_mmdet.measures.scoring.scenes import choose_examples
from pi_mmdet.measures.statistics.resampling import Draws

#: Wraps long work, given its items, the run's name and the number of items.
Tracker = Callable[[Iterable[Any], str, int], Iterable[Any]]
#: Each thread holds a cell's matching, so memory sets the limit on a large machine.
MOST_THREADS = 8


@dataclass(frozen=True)
class MeasuredRun:
    """All that was measured and decided for one run.

    Attributes:
        plan: the audit's plan, with this run's confidence threshold.
        ungrouped: the results of the people in no group, which only the gates read.
        pairs: the gaps between groups other than the reference.
        paired: each result minus the baseline's. The baseline itself has none.
        successive: in a run of builds, its main results minus those of the run before.
        found: which of `People` it finds.
        suspects: its false positives that may be people; None where false positives are not listed.
        sightings: kept of the baseline alone, where there are pictures to compare.
        candidates: the attributes that were weighed as confounders, and that `discover` searches.
    """

    name: str
    plan: EvaluationPlan
    point: OperatingPoint
    rows: list[Row]
    ungrouped: list[Row]
    pairs: list[Row]
    paired: list[Row]
    verdicts: list[verdicts.Judged]
    findings: list[Row]
    search: discovery.Search | None
    threshold: thresholds.Choice | None
    changes: list[comparison.GapChange]
    gates: list[gates.Decision]
    strata: Strata | None
    explanations: list[Mapping[str, adjustment.Explanation]]
    candidates: list[Factor]
    confounders: list[confounders.Confounder]
    curves: list[tuple[Any, ...]]
    examples: list[Example]
    blind_spots: BlindSpots
    listed: dict[str, pd.DataFrame]
    found: Flags
    has_tracks: bool
    successive: list[Row]
    turnover: list[Turnover]
    found_as: list[FoundAs]
    suspects: second_look.Suspects | None
    sightings: strips.Sightings | None
    strips: list[Strip]


def measure_runs(
    labels: Labels, runs: Sequence[Detections], plan: EvaluationPlan, track: Tracker, brief: bool = False
) -> list[MeasuredRun]:
    """Measure one or more runs. The first is the baseline that the others are compared with.

    Args:
        brief: leave out the curves, the confounders and every metric that no verdict, finding or gate reads.
    """
    image_order, settings = tie_order(labels.images), plan.settings
    least_iou = min(settings.iou, COCO_IOUS[0], 1 - 1e-10)
    rankings = (rank(run, image_order, plan.people, least_iou, settings.max_detections) for run in runs)
    with thread_pool(MOST_THREADS) as threads:
        draws = threads.submit(Draws.of, plan.cluster, settings.resamples, settings.seed)
        first = next(rankings)
        engine = _Engine(labels, plan, runs, draws.result(), track, brief)
    measured = [engine.measure(first, [])]
    del first  # A ranking holds every detection, so only one is kept at a time.
    for _ in runs[1:]:
        measured.append(engine.measure(next(rankings), measured))
    return measured


class _Engine:
    """What all runs share: the plan, the draws, the strata and the candidate confounders."""

    def __init__(
        self,
        labels: Labels,
        plan: EvaluationPlan,
        runs: Sequence[Detections],
        draws: Draws,
        track: Tracker,
        brief: bool,
    ) -> None:
        self.labels, self.plan, self.runs, self.draws, self.track = labels, plan, runs, draws, track
        self.brief = brief
        self.saw_every_image = not any(run.skips_uncounted for run in runs)
        self.strata = stratify(plan) if plan.adjust else None
        self.adjuster = adjustment.Adjuster(plan, self.strata, self.draws) if self.strata else None
        self.candidates = (
            confounders.candidates(labels, plan) if plan.gaps and (plan.settings.discover or not brief) else []
        )

    def measure(self, ranking: Ranking, earlier: Sequence[MeasuredRun]) -> MeasuredRun:
        index, baseline = len(earlier), next(iter(earlier), None)
        detections, settings = self.runs[index], self.plan.settings.of_run(index)
        plan, name = replace(self.plan, settings=settings), detections.name
        scorer = Scorer(plan, self.draws, detections, ranking, self.saw_every_image, self.brief)
        if len(self.runs) > 1 and self.saw_every_image and not settings.partial_labels:
            scorer.compare_at(baseline.point if baseline else scorer.point)
        cells = self._cells(scorer, name)
        with thread_pool(MOST_THREADS) as threads:
            rows_of = partial(slice_rows, name, plan=plan, draws=self.draws, run_count=len(self.runs), brief=self.brief)
            by_slice = list(threads.map(rows_of, cells, cells.values()))
        rows, pairs = with_corrected_p([row for own in by_slice for row in own]), pair_rows(name, cells[ALL], plan)
        paired = comparison.paired_rows(baseline.rows, rows) if baseline else []
        findings = verdicts.find(rows, pairs, settings)
        search = discovery.discover(name, scorer, self.candidates) if settings.discover else None
        findings += search.findings if search else []
        target, ungrouped = settings.target_miss_rate, gates.ungrouped_rows(name, scorer)
        evidence = gates.Evidence(rows, pairs, findings, scorer.point, self.saw_every_image)
        if baseline:
            changes = [*paired, *comparison.paired_rows(baseline.ungrouped, ungrouped)]
            evidence = replace(evidence, paired=changes, baseline=baseline.point)

        outcomes = {group: cells[ALL][group].outcomes for group in plan.groups or [ALL]}
        examples = []
        if settings.images and settings.gallery:
            count = max(settings.gallery // len(self.runs), 1)
            examples = choose_examples(detections, ranking, outcomes, plan, self.labels, count)
        previous = earlier[-1] if earlier and len(self.runs) >= FEWEST_BUILDS else None
        compared = [*earlier[:1], *([previous] if previous and index > 1 else [])]
        changed = [Changed.between(one.name, one.found, name, scorer.found) for one in compared]
        confusions = None if self.brief else second_look.found_as_others(self.labels, detections, scorer)
        listed = list_individuals(self.labels, detections, scorer, confusions)
        if listed and baseline:
            listed["changed"] = changed_people(baseline.listed["people"], listed["people"])
        seen = strips.Sightings.of(self.labels, detections, scorer) if settings.images and listed else None
        suspects = None
        if "false_positives" in listed:
            suspects = second_look.unlabelled_suspects(index, self.labels, detections, scorer)
        return MeasuredRun(
            name=name,
            plan=plan,
            point=scorer.point,
            rows=rows,
            ungrouped=ungrouped,
            pairs=pairs,
            paired=paired,
            verdicts=verdicts.judge(rows, settings),
            findings=findings,
            search=search,
            threshold=None if target is None else thresholds.choose_threshold(scorer, target / 100),
            changes=comparison.gap_changes(baseline.rows, paired, plan) if baseline else [],
            gates=gates.decide(evidence, plan),
            strata=self.strata,
            explanations=adjustment.explain(rows, plan) if self.strata else [],
            candidates=self.candidates,
            confounders=confounders.rank_confounders(name, [] if self.brief else self.candidates, outcomes, plan),
            curves=[] if self.brief else list(_curves(name, cells[ALL], scorer)),
            examples=examples,
            listed=listed,
            blind_spots=blind_spots(scorer),
            found=scorer.found,
            has_tracks=scorer.fates is not None,
            successive=successive_rows(previous.rows, rows) if previous else [],
            turnover=[count for one in changed for count in one.counts(plan, scorer.seen_images)],
            found_as=list(_found_as(name, confusions, plan)) if confusions else [],
            suspects=suspects,
            strips=list(self._strips(seen, scorer, confusions, baseline)) if seen else [],
            sightings=None if baseline else seen,
        )

    def _strips(
        self,
        seen: strips.Sightings,
        scorer: Scorer,
        confusions: second_look.Confusions | None,
        baseline: MeasuredRun | None,
    ) -> Iterator[Strip]:
        if scorer.fates is not None:
            yield from strips.track_strips(seen, scorer.fates)
        if baseline and baseline.sightings:
            lost, gained = baseline.found & ~scorer.found, scorer.found & ~baseline.found
            yield from strips.change_strips(baseline.sightings, seen, lost, gained)
        if confusions is not None:
            yield from strips.confusion_strips(seen, confusions)

    def _cells(self, scorer: Scorer, run: str) -> dict[str, dict[str, Cell]]:
        plan = self.plan
        wanted = [(within, group) for within in plan.slices for group in (ALL, *plan.groups)]

        def one(index: int) -> Cell:
            within, group = wanted[index]
            cell = scorer.cell(within, group)
            if self.adjuster is not None and within.name == ALL and group != ALL:
                return self.adjuster.with_adjusted(cell, group, scorer)
            return cell

        cells: dict[str, dict[str, Cell]] = {within.name: {} for within in plan.slices}
        with thread_pool(MOST_THREADS) as threads:
            done = self.track(threads.map(one, range(len(wanted))), run, len(wanted))
            for cell, (within, group) in zip(done, wanted, strict=True):
                cells[within.name][group] = cell
        return cells


def _curves(run: str, cells: Mapping[str, Cell], scorer: Scorer) -> Iterator[tuple[Any, ...]]:
    for group, cell in cells.items():
        yield from curve_rows(run, group, cell.outcomes, scorer)
        if (fates := scorer.fates) is not None:
            tracks = fates.timelines.groups.get(group, np.ones(len(fates.first_found), bool))
            yield from fates.curve_rows(run, group, tracks, scorer.plan.settings.within)


def _found_as(run: str, confusions: second_look.Confusions, plan: EvaluationPlan) -> Iterator[FoundAs]:
    for group, members in (plan.groups | {ALL: plan.people.countable}).items():
        names = Counter(name for name, own in zip(confusions.names, members[confusions.person], strict=True) if own)
        yield from (FoundAs(run, group, name, count) for name, count in names.most_common())
