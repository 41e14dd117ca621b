"""The tables of who changed between runs, and of a run of builds."""

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import captioned, intervals_clause


def turnover_table(result: Result, *, stepwise: bool = False) -> Table | None:
    """Each later run against the first, or with `stepwise` against the one before."""
    counts = {(one.run, one.baseline, one.group): one for one in result.turnover}
    rows = []
    for before, run in zip(result.runs, result.runs[1:], strict=False):
        baseline = before if stepwise else result.runs[0]
        for group in (*result.names.in_order, ALL):
            if one := counts.get((run, baseline, group)):
                figures = (TableCell(numbers.count(each)) for each in (one.people, one.lost, one.gained))
                rows.append(TableRow([TableCell(result.names.group(group)), *figures], f"{run}, against {baseline}"))
    columns = [Column("Group", numeric=False), *map(Column, ("People", "Lost", "Gained"))]
    caption = captioned(result, "The people who are lost and gained, at the confidence threshold.")
    return Table("changed", caption, columns, rows, section_title="Model") if rows else None


def builds_table(result: Result, lookup: Lookup) -> Table | None:
    """Each group's miss rate and each gap, build by build, with the change from the build before and from the first."""
    if result.successive.empty:
        return None
    changes, rows = [Lookup(result, source) for source in ("successive", "comparisons")], []
    for group in (*result.names.in_order, *lookup.gaps, ALL):
        section = f"{'Gap ' if group in lookup.gaps else ''}{result.names.group(group)}"
        for run in result.runs:
            cells = [TableCell(run), lookup.cell(run, group, MISS_RATE)]
            cells += [TableCell("") if run == result.runs[0] else each.cell(run, group, MISS_RATE) for each in changes]
            rows.append(TableRow(cells, section))
    columns = [Column("Build", numeric=False), *map(Column, ("Miss rate", "From the one before", "From the first"))]
    caption = f"The miss rate and its changes, in points{intervals_clause(result.settings)}."
    return Table("builds", captioned(result, caption), columns, rows, section_title="Group")
