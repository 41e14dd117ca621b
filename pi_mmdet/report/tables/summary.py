"""The few tables that stand for an audit: on the first screen, and in a terminal or a notebook."""

from collections.abc import Sequence

from pi_mmdet.core.metrics import (
    AP,
    AP50,
    AP75,
    AR,
    LOG_AVERAGE_MISS_RATE,
    METRICS,
    MISS_RATE,
    needs_group,
    overall_metric,
    primary_metric,
)
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report.evidence import miss_rates
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.findings import findings_table
from pi_mmdet.report.words.terms import PARTIAL_LABELS, metric_label, of_run, thresholds, verdict_word

_HEADINGS = {name: METRICS[name].label for name in (AP, AP50, AP75, AR)} | {MISS_RATE: "Miss"}


def groups_table(result: Result, lookup: Lookup, runs: Sequence[str], most: int) -> Table:
    """Each group's miss rate and the verdict's metric. Of more than `most` rows, the most missed are kept."""
    metric = (primary_metric if result.groups else overall_metric)(result.settings)
    rates = [row for run in runs for row in miss_rates(result, run)]
    kept = sorted(sorted(range(len(rates)), key=lambda at: (rates[at].too_few, -rates[at].value))[:most])
    rows = [
        TableRow(
            [
                TableCell(result.names.group(row.group)),
                TableCell(numbers.count(row.people)),
                *(lookup.cell(row.run, row.group, name) for name in (MISS_RATE, metric)),
            ],
            of_run(result, row.run, ""),
        )
        for row in (rates[at] for at in kept)
    ]
    columns = [Column("Group", numeric=False), Column("People"), Column("Miss rate (%)")]
    columns.append(Column(metric_label(result, metric)))
    intervals = ", with 95% confidence intervals" if result.settings.resamples else ""
    note = f"These are {most} of {len(rates)} rows: those with enough data first, and of those the most missed."
    caption = f"Each group's results, from 0 to 100{intervals}."
    return Table("groups", caption, columns, rows, [note] if len(rates) > most else [])


def summary_tables(result: Result, *, slices: bool = False, findings: int | None = 0) -> list[Table]:
    """The main metrics of each group and gap, then that many findings, or all of them for None."""
    tables = [_metrics_table(result, result.slices if slices else result.slices[:1])]
    if findings != 0 and (found := findings_table(result, findings)):
        tables.append(found)
    return tables


def _metrics_table(result: Result, slices: tuple[str, ...]) -> Table:
    lookup = Lookup(result)
    names = [*result.names.in_order, *lookup.gaps]
    # A row with a finding must not read "no evidence", whatever its balanced AP says.
    found = {(finding.run, finding.slice, finding.gap) for finding in result.findings}
    verdicts = {(verdict.run, verdict.slice, verdict.gap): verdict for verdict in result.verdicts}
    statuses = {
        key: "finding" if key in found and verdict.status != "gap" else verdict_word(verdict, result.settings).lower()
        for key, verdict in verdicts.items()
    }
    tested = (primary_metric if result.groups else overall_metric)(result.settings)
    headings = _HEADINGS | ({LOG_AVERAGE_MISS_RATE: "MR-2"} if result.settings.setup else {})
    plain = [metric for metric in headings if metric != tested and metric in lookup.metrics]

    rows = []
    for run in result.runs:
        for slice_name in slices:
            section = of_run(result, run, result.names.slice(slice_name) if len(slices) > 1 else "")
            for name in [*names, ALL] if slice_name == ALL or not names else names:
                if (row := lookup.row(run, name, AR, slice_name)) is None:
                    continue
                cells = [TableCell(ALL if name == ALL else result.names.group(name))]
                cells.append(TableCell("" if row.is_gap else numbers.count(row.people)))
                last = (
                    lookup.cell(run, name, tested, slice_name)
                    if name != ALL or not needs_group(tested)
                    else TableCell("")
                )
                others = [lookup.cell(run, name, metric, slice_name, interval=False) for metric in plain]
                cells += [*others, last] if names else [last, *others]
                if statuses:
                    cells.append(TableCell(statuses.get((run, slice_name, name), "")))
                rows.append(TableRow(cells, section, strong=bool(row.is_gap)))

    titles = [headings[metric] for metric in plain]
    columns = [Column(result.settings.attribute or "Group", numeric=False), Column("People")]
    columns += map(Column, [*titles, tested] if names else [tested, *titles])
    columns += [Column("Verdict", numeric=False)] if statuses else []
    caption = f"Values are in points. Miss is the miss rate at a confidence threshold of {result.settings.score:g}."
    if len(set(result.settings.scores)) > 1:
        caption = f"Values are in points. Miss is the miss rate. {thresholds(result)}"
    if result.settings.setup:
        caption += f" MR-2 is the log-average miss rate in the set-up {result.settings.setup!r}."
    if result.settings.partial_labels:
        caption += f" {PARTIAL_LABELS}"
    elif lookup.gaps:
        caption += " A raw AP gap depends on group size. Balanced AP (bAP) does not, so it decides the verdict."
    note = "The slices are in the report. With --verbose, `audit` and `report` print them."
    return Table("summary", caption, columns, rows, [note] if len(slices) < len(result.slices) else [])
