"""The engine's output as a result: its tables, and each decision with its sentence."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from pi_mmdet.measures.census import count_people
from pi_mmdet.measures.confounders import Confounder
from pi_mmdet.measures.design import Design
from pi_mmdet.measures.engine import MeasuredRun
from pi_mmdet.measures.rows import Row
from pi_mmdet.metrics import HOLDOUT_BOUND, JUDGED
from pi_mmdet.report.sentences.explanations import NO_SHARED_STRATA, adjustment_of, change_of
from pi_mmdet.report.sentences.gates import gate_of
from pi_mmdet.report.sentences.notes import run_notes
from pi_mmdet.report.sentences.verdicts import finding_of, headline, verdict_of
from pi_mmdet.result import COMPARISON_COLUMNS, CONFOUNDER_COLUMNS, CURVE_COLUMNS, RESULT_COLUMNS, AuditResult
from pi_mmdet.tables import Detections, Labels


def assemble(
    labels: Labels, detections: Sequence[Detections], runs: Sequence[MeasuredRun], design: Design
) -> AuditResult:
    rows, baseline = [row for run in runs for row in run.rows], runs[0].name
    comparisons = _frame((row for run in runs for row in run.paired), design).assign(baseline=baseline)
    notes = [*labels.notes, *design.notes]
    for read, run in zip(detections, runs, strict=True):
        notes += [*read.notes, *run_notes(run.name, run.blind_spots, design.settings)]
    return AuditResult(
        settings=design.settings,
        sources=tuple(dict.fromkeys([*labels.sources, *(source for run in detections for source in run.sources)])),
        runs=tuple(run.name for run in runs),
        groups=tuple(design.groups),
        slices=tuple(within.name for within in design.slices),
        results=_frame(rows, design),
        pairs=_frame((row for run in runs for row in run.pairs), design),
        comparisons=comparisons[COMPARISON_COLUMNS],
        verdicts=tuple(verdict_of(judged, design) for run in runs for judged in run.verdicts),
        findings=tuple(finding_of(row, design) for run in runs for row in run.findings),
        headline=headline(runs, design),
        census=count_people(design.people, design.factor, design.settings.reference),
        curves=pd.DataFrame([row for run in runs for row in run.curves], columns=CURVE_COLUMNS),
        confounders=pd.DataFrame(
            [_confounder_record(one) for run in runs for one in run.confounders], columns=CONFOUNDER_COLUMNS
        ),
        adjustments=tuple(
            adjustment_of(each, run.strata, design) for run in runs if run.strata for each in run.explanations
        ),
        changes=tuple(change_of(change, design) for run in runs for change in run.changes),
        gates=tuple(gate_of(decision, baseline, design) for run in runs for decision in run.gates),
        examples=tuple(example for run in runs for example in run.examples),
        notes=tuple(notes),
        draws={(row.run, row.slice, row.group, row.metric): row.series[1:] for row in rows},
        effective_clusters={(row.slice, row.group, row.metric): row.effective_clusters for row in runs[0].rows},
    )


def _frame(rows: Iterable[Row], design: Design) -> pd.DataFrame:
    records = [
        (
            *(row.run, row.slice, row.group, row.metric, row.estimate.value, row.estimate.low, row.estimate.high),
            *(row.p, sum(support.people for support in row.supports.values()), row.images),
            *(min(support.clusters for support in row.supports.values()), row.estimate.standard_error, row.estimate.p),
            *(row.is_gap, row.too_few, _reason(row, design)),
        )
        for row in rows
    ]
    return pd.DataFrame(records, columns=RESULT_COLUMNS)


def _reason(row: Row, design: Design) -> str:
    """Why a value or its interval is undefined."""
    if math.isnan(row.estimate.value):
        if row.metric in JUDGED.values():
            return NO_SHARED_STRATA
        return f"nobody of {' or '.join(name for name, one in row.supports.items() if not one.people)} in this slice"
    if row.metric == HOLDOUT_BOUND:
        return "a bound has no interval"
    if not math.isnan(row.estimate.low):
        return ""
    return f"an interval needs at least two {design.unit}" if design.settings.resamples else "not resampled"


def _confounder_record(one: Confounder) -> tuple[Any, ...]:
    shares = ", ".join(f"{share:.0%} of {group}" for group, share in one.shares.items())
    detail = f"{'missing' if one.level is None else one.level}: {shares}"
    return (
        *(one.run, " - ".join(one.shares), one.attribute, one.imbalance, one.on_recall.cost, one.on_recall.explained),
        *(detail, one.on_misses.cost, one.on_misses.explained),
    )
