"""The one engine: an evaluation plan and detections in, numbers and decisions out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from pi_mmdet.core.result import Example
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.core.threads import thread_pool
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.factors import Factor
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.grouping.strata import Strata, stratify
from pi_mmdet.measures.analysis import adjustment, comparison, confounders, discovery, gates, thresholds, verdicts
from pi_mmdet.measures.analysis.blind_spots import BlindSpots, blind_spots
from pi_mmdet.measures.scoring.cells import Cell, OperatingPoint, Scorer
from pi_mmdet.measures.scoring.curves import curve_rows
from pi_mmdet.measures.scoring.listing import list_individuals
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
    baseline = engine.measure(0, first, None)
    del first  # A ranking holds every detection, so only one is kept at a time.
    return [baseline, *(engine.measure(index, next(rankings), baseline) for index in range(1, len(runs)))]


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

    def measure(self, index: int, ranking: Ranking, baseline: MeasuredRun | None) -> MeasuredRun:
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
            curves=[
                row
                for group, cell in cells[ALL].items()
                if not self.brief
                for row in curve_rows(name, group, cell.outcomes, scorer)
            ],
            examples=examples,
            listed=list_individuals(self.labels, detections, scorer),
            blind_spots=blind_spots(scorer),
        )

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
