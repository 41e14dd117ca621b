"""The table of missed people who were found as another class."""

from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.second_look import missed_count
from pi_mmdet.report.words.terms import captioned, of_run


def found_as_table(result: Result, lookup: Lookup) -> Table | None:
    rows = []
    for run in dict.fromkeys(one.run for one in result.found_as):
        for group in (*result.names.in_order, ALL):
            own = [one for one in result.found_as if (one.run, one.group) == (run, group)]
            counts = missed_count(lookup, run, group), sum(one.people for one in own)
            cells = [TableCell(result.names.group(group)), *(TableCell(numbers.count(count)) for count in counts)]
            cells.append(TableCell(", ".join(f"{one.name} ({one.people:,})" for one in own)))
            rows.append(TableRow(cells, of_run(result, run, "")))
    columns = [Column("Group", numeric=False), Column("Missed"), Column("Found as another class")]
    columns.append(Column("Classes", numeric=False))
    caption = captioned(result, "Missed people whom a confident detection of another class fits.")
    return Table("found_as", caption, columns, rows, section_title="Model") if rows else None
