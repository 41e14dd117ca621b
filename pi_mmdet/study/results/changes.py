"""What each model gains and loses against a baseline: the trade-off against α."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pi_mmdet.grouping.plan import gaps_from_reference
from pi_mmdet.measures.analysis.comparison import levelled_down
from pi_mmdet.measures.statistics.intervals import ALPHA, holm
from pi_mmdet.render.numbers import points
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.study.planning.design import Variant
from pi_mmdet.study.planning.schema import Changes
from pi_mmdet.study.results.cells import Cells, Reading, Where
from pi_mmdet.study.results.figures import trade_off_chart
from pi_mmdet.study.results.sections import GAP_NAMES, OutputSection, interval_cell, missing_seeds_note


def changes_table(section: OutputSection, output: Changes, cells: Cells) -> None:
    design = cells.plan.design
    baseline, *others = design.variants_of(output)
    groups = cells.plan.groups([baseline], output.split)
    gaps, gap_metric = gaps_from_reference(groups), cells.plan.gap_metric(output)
    gap_name = GAP_NAMES[gap_metric]
    by_group = [Where(output.split, group, metric) for metric in output.metrics for group in groups]
    wanted = [*by_group, *(Where(output.split, gap, gap_metric) for gap in gaps)]
    changes = {
        (variant, where): section.keep(
            variant.name, where, cells.change(variant, baseline, where), baseline=baseline.name
        )
        for variant in others
        for where in wanted
    }

    rows, notes = [], []
    for variant in others:
        readings = [changes[variant, where] for where in wanted]
        rows.append(TableRow([TableCell(variant.title), *map(interval_cell, readings)]))
        notes += missing_seeds_note(variant.title, readings)
    notes.append(
        f"Points gained over {baseline.title}, paired by seed and by resample. Each 95% confidence interval "
        "covers images and seeds, and is not corrected for multiple comparisons."
    )
    notes += cells.plan.basis(output)
    columns = [Column(each.group, f"Δ {gap_name}" if each.group in gaps else f"Δ {each.metric}") for each in wanted]
    section.table = Table(
        section.name, cells.plan.caption(output), [Column("Model", numeric=False), *columns], rows, notes
    )

    tested = {key: reading for key, reading in changes.items() if key[1].group in gaps and reading.defined}
    for (variant, where), p in zip(tested, holm([reading.pooled.p for reading in tested.values()]), strict=True):
        conclusion = _conclusion(f"the {gap_name} {where.group}", baseline, tested[variant, where], p)
        if p < ALPHA:
            before, after = cells.paired(baseline, variant, where), cells.paired(variant, baseline, where)
            conclusion += _direction(before, after, gaps[where.group])
        if _levelled_down(cells, variant, baseline, where, gaps, p):
            conclusion += " Warning: the gap narrowed because the better-served group got worse."
        section.conclusions.append(f"{variant.title}: {conclusion}")

    listed = design.select(output.models)
    _draw(section, cells, listed if baseline in listed else [baseline, *listed], baseline, by_group, changes)


def _draw(
    section: OutputSection,
    cells: Cells,
    variants: Sequence[Variant],
    baseline: Variant,
    wanted: Sequence[Where],
    changes: Mapping[tuple[Variant, Where], Reading],
) -> None:
    levels = {
        (variant, where): section.keep(variant.name, where, cells.read(variant, where))
        for variant in variants
        for where in wanted
    }
    if any(reading.defined for reading in levels.values()):
        section.chart = trade_off_chart(variants, baseline, wanted, levels, changes, cells.plan.synthetic)
        section.remarks.append(
            "Left: the mean over seeds, with their standard deviation. Right: the paired change, with its 95% interval."
        )


def _conclusion(subject: str, baseline: Variant, change: Reading, corrected_p: float) -> str:
    pooled = change.pooled
    details = f"{points(pooled.value, signed=True)} points"
    if math.isfinite(pooled.low):
        details += f", 95% interval {points(pooled.low, signed=True)} to {points(pooled.high, signed=True)}"
    if change.too_few:
        return f"too few people to say whether {subject} differs from that of {baseline.title} ({details})."
    if math.isnan(corrected_p):
        return f"{subject} was not tested against that of {baseline.title}: {change.reason} ({details})."
    if change.seeds == 1:
        details += "; one seed, so training noise is not counted"
    if corrected_p < ALPHA:
        return f"{subject} is {'higher' if pooled.value > 0 else 'lower'} than that of {baseline.title} ({details})."
    corrected = " after correction for multiple comparisons" if pooled.p < ALPHA else ""
    return f"no evidence that {subject} differs from that of {baseline.title}{corrected} ({details})."


def _direction(before: Reading, after: Reading, sides: tuple[str, str]) -> str:
    """A gap has a sign, so a lower one is not always a smaller one."""
    old, new = before.pooled, after.pooled
    sentence = f" It goes from {points(old.value, signed=True)} to {points(new.value, signed=True)}"
    if new.low > 0 or new.high < 0:
        size = "wider" if abs(new.value) > abs(old.value) else "narrower"
        sentence += f": a {size} gap, in which {sides[new.value > 0]} is served worse"
    return f"{sentence}."


def _levelled_down(
    cells: Cells, variant: Variant, baseline: Variant, where: Where, gaps: Mapping[str, tuple[str, str]], p: float
) -> bool:
    """The audit's rule, on values that are pooled over seeds. `p` is the corrected p of the change in the gap."""
    old_gaps = {gap: cells.paired(baseline, variant, replace(where, group=gap)).pooled for gap in gaps}
    corrected = dict(zip(old_gaps, holm([gap.p for gap in old_gaps.values()]), strict=True))
    before = replace(old_gaps[where.group], p=corrected[where.group])
    better, worse = gaps[where.group] if before.value > 0 else gaps[where.group][::-1]
    change, loss, gain = (
        cells.change(variant, baseline, replace(where, group=group)).pooled for group in (where.group, better, worse)
    )
    return levelled_down(before, replace(change, p=p), loss, gain)
