"""Tables in the paper's layout: counts (its Table 1) and scores (Tables 2-9)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import gaps_from_reference
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.study.planning.design import Variant, as_columns
from pi_mmdet.study.planning.plan import Plan
from pi_mmdet.study.planning.schema import Counts, Scores
from pi_mmdet.study.results.cells import Cells, Reading, Where
from pi_mmdet.study.results.sections import GAP_NAMES, OutputSection, interval_cell, missing_seeds_note, spread_cell

AVERAGE = "average"
_PEOPLE = "people"


@dataclass(frozen=True)
class _Line:
    """A row of this study. `key` finds its published values, and `values` names each cell like `LS/AP75`."""

    key: str
    label: tuple[str, ...]
    values: dict[str, TableCell]


def counts_table(section: OutputSection, output: Counts, cells: Cells) -> None:
    plan, variant = cells.plan, cells.plan.design.one(output.model)
    groups = list(dict.fromkeys(group for split in output.splits for group in plan.groups([variant], split)))
    lines = []
    for split in output.splits:
        data, values = plan.data_of(variant, split), {}
        for group in groups:
            people = data.people(group) if data else None
            reason = "" if data else plan.obstacle(variant, split)
            values[f"{group}/{_PEOPLE}"] = (
                value_cell(None, reason=reason) if reason else TableCell(numbers.count(people))
            )
            section.keep("", Where(split, group, _PEOPLE), Reading(people=people, reason=reason), value=people)
        lines.append(_Line(split, (split,), values))
    section.table = _table(section, plan, ("Split",), [Column(group) for group in groups], lines, [])


def scores_table(section: OutputSection, output: Scores, cells: Cells) -> None:
    plan, variants = cells.plan, cells.plan.design.variants_of(output)
    groups = [ALL] if output.everyone else plan.groups(variants, output.split)
    gaps, gap_metric = gaps_from_reference(groups), plan.gap_metric(output)
    gap_name = GAP_NAMES[gap_metric]
    wanted = [(group, metric) for metric in output.metrics for group in groups] + [(gap, gap_metric) for gap in gaps]
    notes: list[str] = []
    readings: list[Reading] = []

    def line(key: str, label: tuple[str, ...], members: Sequence[Variant], within: str, lacks: str = "") -> _Line:
        row = {}
        for group, metric in wanted:
            where = Where(output.split, group, metric, within)
            reading = cells.mean(members, where)
            row[group, metric] = reading
            section.keep(key, where, replace(reading, lost=". ".join(filter(None, (lacks, reading.lost)))))
        if len(output.slices) > 1:
            sliced = (within,) if len(variants) == 1 else (*label, within)
            key, label = (within if len(variants) == 1 else f"{key}/{within}"), sliced
        label = as_columns(output.labels.get(key, label))
        readings.extend(row.values())
        notes.extend(missing_seeds_note(" ".join(label), list(row.values())))
        shown = {
            f"{group}/{metric}": (interval_cell if group in gaps else spread_cell)(reading)
            for (group, metric), reading in row.items()
        }
        return _Line(key, label, shown)

    lines = []
    for within in output.slices:
        lines += [line(variant.name, variant.label, [variant], within) for variant in variants]
        if output.average:
            first = Where(output.split, groups[0], output.metrics[0], within)
            present = [variant for variant in variants if cells.read(variant, first).defined] or variants
            share = "" if len(present) == len(variants) else f" of {len(present)} of {len(variants)}"
            absent = "; ".join(variant.title for variant in variants if variant not in present)
            lacks = f"The average leaves out {absent}" if absent else ""
            lines.append(line(AVERAGE, (f"Average{share}",), present, within, lacks))
            if lacks and f"{lacks}." not in notes:
                notes.append(f"{lacks}.")

    notes += plan.basis(output)
    if any(reading.seeds > 1 for reading in readings):
        notes.append("± is the standard deviation over seeds. It is training noise only, not a confidence interval.")
    if gaps and any(reading.defined for reading in readings):
        notes.append(
            f"The {gap_name} ({gap_metric}) does not depend on the groups' sizes. Its 95% confidence interval "
            "covers the images and, where a row has several seeds, the seeds too."
        )
    columns = [Column(group, gap_name.capitalize() if group in gaps else f"{metric} (%)") for group, metric in wanted]
    section.table = _table(section, plan, as_columns(output.heading), columns, lines, notes)


def _table(
    section: OutputSection,
    plan: Plan,
    heading: tuple[str, ...],
    columns: list[Column],
    lines: list[_Line],
    notes: list[str],
) -> Table:
    """Each of the study's rows, with the published row under it where the config gives one."""
    published = plan.design.study.published
    theirs = published.tables.get(section.name) if published else None
    width = max(len(heading), *(len(line.label) for line in lines))

    def padded(texts: Sequence[str]) -> list[str]:
        return [*texts, *[""] * (width - len(texts))]

    rows = []
    for line in lines:
        source = [TableCell("this study")] if theirs else []
        strong = line.key.split("/")[0] == AVERAGE
        rows.append(TableRow([*map(TableCell, padded(line.label)), *source, *line.values.values()], strong=strong))
        if theirs and line.key in theirs.rows:
            printed = dict(zip(theirs.columns, theirs.rows[line.key], strict=True))
            values = [TableCell(printed.get(name, "")) for name in line.values]
            rows.append(TableRow([*map(TableCell, padded([])), TableCell("published"), *values]))
    if published and theirs:
        notes = [*notes, f"Published values: {published.credit}"]
    names = [Column(title, numeric=False) for title in [*padded(heading), *(["Source"] if theirs else [])]]
    return Table(section.name, plan.caption(section.output), [*names, *columns], rows, notes)
