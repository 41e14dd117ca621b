"""The tables of tracks: each group's shares, the same in each slice, and their changes from the first run."""

from collections.abc import Sequence

from pi_mmdet.core.metrics import FOUND_LATE, NEVER_FOUND, TRACK_METRICS
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import captioned, intervals_clause, metric_label, of_run


def track_tables(result: Result, lookup: Lookup) -> dict[str, Table]:
    """Those that the audit has, by name."""
    if NEVER_FOUND not in lookup.metrics:
        return {}
    unit, changes = intervals_clause(result.settings), Lookup(result, "comparisons")
    tables = [
        _table(result, "tracks", f"The share of each group's tracks, in per cent{unit}.", lookup, [ALL]),
        _table(result, "tracks_by_slice", f"Tracks in each slice, in per cent{unit}.", lookup, result.slices[1:]),
        _table(result, "track_changes", f"Each model minus {result.runs[0]}, in points{unit}.", changes, [ALL]),
    ]
    return {table.name: table for table in tables if table.rows}


def _table(result: Result, name: str, caption: str, lookup: Lookup, slices: Sequence[str]) -> Table:
    rows = []
    for run in result.runs:
        for within in slices:
            section = of_run(result, run, "" if within == ALL else result.names.slice(within))
            for group in (*result.names.in_order, *lookup.gaps, ALL):
                if (row := lookup.row(run, group, NEVER_FOUND, within)) is None:
                    continue
                counts = (row.people, lookup.row(run, group, FOUND_LATE, within).people)
                cells = [TableCell(result.names.group(group))]
                cells += [lookup.cell(run, group, metric, within) for metric in TRACK_METRICS]
                cells += [TableCell("" if row.is_gap else numbers.count(count)) for count in counts]
                rows.append(TableRow(cells, section, strong=bool(row.is_gap)))
    columns = [Column("Group", numeric=False), *(Column(metric_label(result, metric)) for metric in TRACK_METRICS)]
    columns += [Column("Tracks"), Column(f"With {result.settings.within:,}+ frames")]
    has_gaps = any(row.strong and cell.interval for row in rows for cell in row.cells)
    notes = ["Among many intervals, some exclude 0 by chance. A gap that is shown is among the findings."]
    return Table(name, captioned(result, caption), columns, rows, notes if has_gaps and name != "track_changes" else [])
