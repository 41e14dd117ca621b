"""The engine's output as a result: its tables, and each decision with its sentence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.listed import LISTED_COLUMNS
from pi_mmdet.core.metrics import ADJUSTED, HOLDOUT_BOUND
from pi_mmdet.core.names import Names, gap_name
from pi_mmdet.core.result import COMPARISON_COLUMNS, CONFOUNDER_COLUMNS, CURVE_COLUMNS, RESULT_COLUMNS, Result
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.grouping.counts import count_people
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.confounders import Confounder
from pi_mmdet.measures.engine import MeasuredRun
from pi_mmdet.measures.scoring.listing import unlabelled_people
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.measures.scoring.second_look import likeliest_first
from pi_mmdet.measures.scoring.strips import shared_between, suspect_strips
from pi_mmdet.report.lookup import nobody_of
from pi_mmdet.report.words.explanations import NO_SHARED_STRATA, adjustment_of, change_of
from pi_mmdet.report.words.gates import gate_of
from pi_mmdet.report.words.headline import headline
from pi_mmdet.report.words.notes import run_notes, search_note
from pi_mmdet.report.words.thresholds import threshold_of
from pi_mmdet.report.words.verdicts import finding_of, verdict_of


def assemble(
    labels: Labels, detections: Sequence[Detections], runs: Sequence[MeasuredRun], plan: EvaluationPlan
) -> Result:
    rows, baseline = [row for run in runs for row in run.rows], runs[0].name
    comparisons = _frame((row for run in runs for row in run.paired), plan).assign(baseline=baseline)
    notes = [*labels.notes, *plan.notes]
    for read, run in zip(detections, runs, strict=True):
        own = [*read.notes, *run_notes(run.name, run.blind_spots, run.plan.settings)]
        own += [search_note(run.name, run.search)] if run.search else []
        if read.precision not in (None, "float32"):
            own.append(Note(f"{run.name} ran in {read.precision} (--amp), with its boxes and scores in float32."))
        notes += [replace(note, run=run.name) for note in own]
    if plan.timelines is not None and not runs[0].has_tracks:
        notes.append(
            Note("Tracks are not measured, as the model skipped some of their frames. Set skip_uncounted=False.")
        )
    plan = replace(plan, names=plan.names.with_slices(one for run in runs if run.search for one in run.search.slices))
    result = Result(
        date=datetime.now(UTC).date().isoformat(),
        names=plan.names,
        resampled=plan.resampled,
        has_image_sizes=bool((labels.images[["width", "height"]] > 0).all(axis=None)),
        precisions={run.name: read.precision for read, run in zip(detections, runs, strict=True) if read.precision},
        settings=plan.settings,
        sources=tuple(dict.fromkeys([*labels.sources, *(source for run in detections for source in run.sources)])),
        runs=tuple(run.name for run in runs),
        groups=tuple(plan.groups),
        slices=tuple(within.name for within in plan.slices),
        results=_frame(rows, plan),
        pairs=_frame((row for run in runs for row in run.pairs), plan),
        comparisons=comparisons[COMPARISON_COLUMNS],
        verdicts=tuple(verdict_of(judged, plan) for run in runs for judged in run.verdicts),
        findings=tuple(finding_of(row, plan) for run in runs for row in run.findings),
        thresholds=tuple(
            threshold_of(run.name, run.threshold, plan.settings.target_miss_rate or 0.0, run.plan)
            for run in runs
            if run.threshold
        ),
        headline="",
        census=count_people(plan.people, plan.factor, plan.settings.reference),
        curves=pd.DataFrame([row for run in runs for row in run.curves], columns=CURVE_COLUMNS),
        confounders=pd.DataFrame(
            [_confounder_record(one, plan.names) for run in runs for one in run.confounders], columns=CONFOUNDER_COLUMNS
        ),
        adjustments=tuple(
            adjustment_of(each, run.strata, plan) for run in runs if run.strata for each in run.explanations
        ),
        changes=tuple(change_of(change, plan) for run in runs for change in run.changes),
        gates=tuple(
            gate_of(decision, baseline, replace(run.plan, names=plan.names)) for run in runs for decision in run.gates
        ),
        examples=tuple(example for run in runs for example in run.examples),
        notes=tuple(notes),
        successive=_successive(runs, plan),
        turnover=tuple(count for run in runs for count in run.turnover),
        found_as=tuple(count for run in runs for count in run.found_as),
        strips=tuple(shared_between([run.strips for run in runs], plan.settings.gallery)),
        **_listed(runs),
        draws={(row.run, row.slice, row.group, row.metric): row.series[1:] for row in rows},
        tallies={(row.run, row.slice, row.group, row.metric): row.tallies for row in rows},
    )
    return replace(_with_unlabelled(result, labels, runs, plan), headline=headline(result))


def _listed(runs: Sequence[MeasuredRun]) -> dict[str, Any]:
    tables = {}
    for name in filter(runs[-1].listed.__contains__, LISTED_COLUMNS):
        own = [run.listed[name] for run in runs if name in run.listed]
        # Only a run with other classes has `found_as`, and pandas would put it last.
        columns = max((table.columns for table in own), key=len)
        tables[name] = pd.concat([table for table in own if len(table)] or own[:1], ignore_index=True).reindex(
            columns=columns
        )
    return tables


def _successive(runs: Sequence[MeasuredRun], plan: EvaluationPlan) -> pd.DataFrame:
    table = _frame((row for run in runs for row in run.successive), plan)
    table.insert(0, "baseline", [before.name for before, run in pairwise(runs) for _ in run.successive])
    return table


def _with_unlabelled(result: Result, labels: Labels, runs: Sequence[MeasuredRun], plan: EvaluationPlan) -> Result:
    each_run = [run.suspects for run in runs if run.suspects and len(run.suspects.image)]
    if not each_run:
        return result
    suspects = likeliest_first(each_run, len(labels.images))
    pictured = suspect_strips(labels, plan, suspects, result.runs) if plan.settings.images else ()
    return replace(
        result,
        unlabelled=unlabelled_people(labels, suspects, result.runs),
        unlabelled_counts=tuple(np.bincount(suspects.runs, minlength=len(runs) + 1)[1:].tolist()),
        strips=(*result.strips, *pictured),
    )


def _frame(rows: Iterable[Row], plan: EvaluationPlan) -> pd.DataFrame:
    records = [
        (
            *(row.run, row.slice, row.group, row.metric, row.estimate.value, row.estimate.low, row.estimate.high),
            *(row.p, sum(support.people for support in row.supports.values()), row.images),
            *(min(support.clusters for support in row.supports.values()), row.estimate.standard_error, row.estimate.p),
            *(row.is_gap, row.too_few, _reason(row, plan)),
        )
        for row in rows
    ]
    return pd.DataFrame(records, columns=RESULT_COLUMNS)


def _reason(row: Row, plan: EvaluationPlan) -> str:
    """Why a value or its interval is undefined."""
    if math.isnan(row.estimate.value):
        if row.metric in ADJUSTED.values():
            return NO_SHARED_STRATA
        return nobody_of((name for name, one in row.supports.items() if not one.people), row.metric, plan.settings)
    if row.metric == HOLDOUT_BOUND:
        return "a bound has no interval"
    if not math.isnan(row.estimate.low):
        return ""
    if plan.settings.resamples and plan.resampled.basis == "unknown":
        return "these images are frames of video, and their clips could not be found"
    return f"an interval needs at least two {plan.unit}" if plan.settings.resamples else "not resampled"


def _confounder_record(one: Confounder, names: Names) -> tuple[Any, ...]:
    shares = ", ".join(f"{share:.0%} of {names.group(group, short=True)}" for group, share in one.shares.items())
    detail = f"{one.level.label()}: {shares}"
    return (
        *(one.run, gap_name(*one.shares), one.attribute, one.imbalance, one.on_recall.cost, one.on_recall.explained),
        *(detail, one.on_misses.cost, one.on_misses.explained, one.spec),
    )
