"""An audit's findings, and its gaps between groups other than the reference, as tables."""

from dataclasses import astuple, fields

import pandas as pd

from pi_mmdet.core.metrics import METRICS, is_rate, judged_metrics
from pi_mmdet.core.result import Finding, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.report.evidence import worse_and_better
from pi_mmdet.report.lookup import Lookup, writer
from pi_mmdet.report.words.terms import captioned, intervals_clause, metric_label, of_run

FINDING_COLUMNS = [field.name for field in fields(Finding)]


def findings_frame(result: Result) -> pd.DataFrame:
    return pd.DataFrame(map(astuple, result.findings), columns=FINDING_COLUMNS)


def findings_table(result: Result, most: int | None = None) -> Table | None:
    """A row for each finding, or for the `most` significant ones, with a note that says where the others are."""
    if not result.findings:
        return None
    kept = set(sorted(result.findings, key=lambda finding: (finding.p, -abs(finding.value)))[:most])
    names = result.names

    def where(finding: Finding) -> str:
        return names.gap(finding.gap) + ("" if finding.slice == ALL else f", {names.slice(finding.slice)}")

    def worse(finding: Finding) -> str:
        if finding.gap not in names.sides or finding.metric not in METRICS:
            return ""
        return names.group(worse_and_better(names.sides[finding.gap], finding.metric, finding.value)[0])

    rows = [
        TableRow(
            [
                TableCell(where(finding)),
                TableCell(metric_label(result, finding.metric)),
                _value_cell(finding),
                TableCell(numbers.p_value(finding.p)),
                TableCell(worse(finding)),
            ],
            of_run(result, finding.run, ""),
        )
        for finding in result.findings
        if finding in kept
    ]
    columns = [Column("Gap", numeric=False), Column("Metric", numeric=False), Column("Difference"), Column("p")]
    columns.append(Column("Served worse", numeric=False))
    rates = ", or false positives per image" if any(is_rate(finding.metric) for finding in kept) else ""
    caption = f"Findings: gaps that are significant at 1% after Holm's correction, in points{rates}."
    note = (
        f"These are the {len(rows):,} most significant of {len(result.findings):,} findings. All are in findings.csv."
    )
    notes = [note] if len(rows) < len(result.findings) else []
    if any(finding.discovered for finding in kept):
        notes.append("A slice that --discover found has its p and its interval corrected for every slice tried.")
    return Table("findings", captioned(result, caption), columns, rows, notes, section_title="Model")


def pairs_table(result: Result) -> Table | None:
    """Each pair of groups that leaves out the reference. Those with a finding come first."""
    pairs = Lookup(result, "pairs")
    found = {(each.run, each.gap, each.metric) for each in result.findings if each.slice == ALL}
    titles = {metric: metric_label(result, metric) for metric in judged_metrics(result.settings)}
    rows = []
    for run in result.runs:
        for gap in pairs.gaps:
            named = ", ".join(title for metric, title in titles.items() if (run, gap, metric) in found)
            cells = [
                TableCell(result.names.gap(gap)),
                *(pairs.cell(run, gap, metric) for metric in titles),
                TableCell(named),
            ]
            rows.append(TableRow(cells, of_run(result, run, ""), strong=bool(named)))
    if not rows:
        return None
    rows.sort(key=lambda row: not row.strong)
    columns = [Column("Gap", numeric=False), *map(Column, titles.values()), Column("Finding", numeric=False)]
    intervals = intervals_clause(result.settings)
    caption = f"The gaps between groups other than {result.names.group(result.groups[0])}, in points{intervals}."
    return Table("pairs", captioned(result, caption), columns, rows, section_title="Model")


def _value_cell(finding: Finding) -> TableCell:
    data = {"run": finding.run, "slice": finding.slice, "group": finding.gap, "metric": finding.metric}
    return value_cell(
        *(finding.value, finding.low, finding.high),
        signed=True,
        write=writer(finding.metric),
        data={"source": "findings", **data},
    )
