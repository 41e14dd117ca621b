"""The engine's output as a result: its tables, and each decision with its sentence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from pi_mmdet.core.metrics import ADJUSTED, HOLDOUT_BOUND, LOG_AVERAGE_MISS_RATE
from pi_mmdet.core.result import COMPARISON_COLUMNS, CONFOUNDER_COLUMNS, CURVE_COLUMNS, RESULT_COLUMNS, Result
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.grouping.counts import count_people
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.confounders import Confounder
from pi_mmdet.measures.engine import MeasuredRun
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.report.words.explanations import NO_SHARED_STRATA, adjustment_of, change_of
from pi_mmdet.report.words.gates import gate_of
from pi_mmdet.report.words.names import DisplayNames, asked_bin_words, bin_words
from pi_mmdet.report.words.notes import run_notes, search_note
from pi_mmdet.report.words.thresholds import threshold_of
from pi_mmdet.report.words.verdicts import finding_of, headline, verdict_of


def assemble(
    labels: Labels, detections: Sequence[Detections], runs: Sequence[MeasuredRun], plan: EvaluationPlan
) -> Result:
    rows, baseline = [row for run in runs for row in run.rows], runs[0].name
    comparisons = _frame((row for run in runs for row in run.paired), plan).assign(baseline=baseline)
    notes = [*labels.notes, *plan.notes]
    for read, run in zip(detections, runs, strict=True):
        notes += [*read.notes, *run_notes(run.name, run.blind_spots, plan.settings)]
        notes += [search_note(run.name, run.search)] if run.search else []
    result = Result(
        date=datetime.now(UTC).date().isoformat(),
        bins=_bins(plan, runs[0]),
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
            threshold_of(run.name, run.threshold, plan.settings.target_miss_rate or 0.0, plan)
            for run in runs
            if run.threshold
        ),
        headline=headline(runs, plan),
        census=count_people(plan.people, plan.factor, plan.settings.reference),
        curves=pd.DataFrame([row for run in runs for row in run.curves], columns=CURVE_COLUMNS),
        confounders=pd.DataFrame(
            [_confounder_record(one) for run in runs for one in run.confounders], columns=CONFOUNDER_COLUMNS
        ),
        adjustments=tuple(
            adjustment_of(each, run.strata, plan) for run in runs if run.strata for each in run.explanations
        ),
        changes=tuple(change_of(change, plan) for run in runs for change in run.changes),
        gates=tuple(gate_of(decision, baseline, plan) for run in runs for decision in run.gates),
        examples=tuple(example for run in runs for example in run.examples),
        notes=tuple(notes),
        **{name: pd.concat([run.listed[name] for run in runs], ignore_index=True) for name in runs[0].listed},
        draws={(row.run, row.slice, row.group, row.metric): row.series[1:] for row in rows},
        tallies={(row.run, row.slice, row.group, row.metric): row.tallies for row in rows},
    )
    return _with_display_names(result)


def _bins(plan: EvaluationPlan, run: MeasuredRun) -> dict[str, str]:
    others = bin_words((factor.name, factor.levels) for factor in (*plan.adjust, *run.candidates))
    # An attribute that nobody asked about must not take the word away from a group or a slice.
    return others | asked_bin_words(plan.settings.attribute, list(plan.groups), [each.name for each in plan.slices])


def _with_display_names(result: Result) -> Result:
    """Sentences are for readers, so their bins are named in words. Every other field keeps the stored names."""
    shown = DisplayNames.of(result).text
    worded: dict[str, Any] = {
        name: tuple(replace(item, sentence=shown(item.sentence)) for item in getattr(result, name))
        for name in ("verdicts", "findings", "thresholds", "adjustments", "changes", "gates")
    }
    return replace(result, headline=shown(result.headline), **worded)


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
        where = "in this set-up" if row.metric == LOG_AVERAGE_MISS_RATE and plan.settings.setup else "in this slice"
        return f"nobody of {' or '.join(name for name, one in row.supports.items() if not one.people)} {where}"
    if row.metric == HOLDOUT_BOUND:
        return "a bound has no interval"
    if not math.isnan(row.estimate.low):
        return ""
    return f"an interval needs at least two {plan.unit}" if plan.settings.resamples else "not resampled"


def _confounder_record(one: Confounder) -> tuple[Any, ...]:
    shares = ", ".join(f"{share:.0%} of {group}" for group, share in one.shares.items())
    detail = f"{'missing' if one.level is None else one.level}: {shares}"
    return (
        *(one.run, " - ".join(one.shares), one.attribute, one.imbalance, one.on_recall.cost, one.on_recall.explained),
        *(detail, one.on_misses.cost, one.on_misses.explained),
    )
