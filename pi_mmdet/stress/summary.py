"""A stress test in sentences and tables, for the page and the terminal."""

from pi_mmdet.core.metrics import METRICS, MISS_RATE
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.numbers import gap_end, p_statement, p_value, points
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text, wrapped
from pi_mmdet.report.words.terms import SYNTHETIC, group_label
from pi_mmdet.stress.result import CLEAN, StressResult, Value, by_place


def metric_name(metric: str) -> str:
    return "miss rate" if metric == MISS_RATE else metric


def gaps_of(result: StressResult) -> dict[str, tuple[str, str]]:
    return {f"{result.groups[0]} - {other}": (result.groups[0], other) for other in result.groups[1:]}


def headline(result: StressResult) -> str:
    count = len(result.conditions)
    conditions = f"{count} conditions" if count > 1 else "1 condition"
    if not gaps_of(result):
        return "There are no two groups to compare, so no gap was tested. Name them with --attribute or --groups."
    if not result.tested:
        reason = "the groups have too few people or images" if result.settings.resamples else "--resamples is 0"
        return f"No change in a gap was tested, because {reason}."
    if result.findings:
        found = dict.fromkeys(change.condition for change in result.findings)
        share = f"{len(found)} of {conditions}: " if count > 1 else ""
        return f"A gap changes under {share}{', '.join(found)}."
    if not any(change.value for change in result.changes):
        return f"No value changes under {'any of the ' if count > 1 else ''}{conditions}."
    return (
        f"There is no evidence that a gap changes under {'any of the ' if count > 1 else ''}{conditions}. "
        "Any change inside its confidence interval is still possible."
    )


def sentences(result: StressResult) -> list[str]:
    """One for each finding, or else one for the largest change that was tested."""
    if result.findings:
        return [_sentence(result, change) for change in result.findings]
    largest = max(result.tested, key=lambda change: abs(change.value or 0), default=None)
    return [f"The largest change may be noise. {_sentence(result, largest)}"] if largest and largest.value else []


def _sentence(result: StressResult, change: Value) -> str:
    condition = next(each for each in result.conditions if each.name == change.condition)
    levels, changes = by_place(result.levels), by_place(result.changes)
    each_group = " and ".join(
        f"{points(changes[change.condition, group, change.metric].value, signed=True)} for {group}"
        for group in gaps_of(result)[change.group]
    )
    before, after = (
        points(levels[name, change.group, change.metric].value, signed=True) for name in (CLEAN, change.condition)
    )
    return (
        f"Under {condition.name} ({condition.unit}: {condition.amount:g}), the {metric_name(change.metric)} changes by "
        f"{each_group}. The gap {change.group} goes from {before} to {after}, a change of "
        f"{points(change.value, signed=True)} points (95% confidence interval {gap_end(change.low)} to "
        f"{gap_end(change.high)}; corrected {p_statement(change.p)})."
    )


def gap_table(result: StressResult, metric: str) -> Table:
    """Each gap under each condition, and the test of its change."""
    levels, changes, rows = by_place(result.levels), by_place(result.changes), []
    for gap in gaps_of(result):
        clean = [TableCell(CLEAN), _cell(levels[CLEAN, gap, metric]), TableCell(""), TableCell("")]
        rows.append(TableRow(clean, gap))
        for name in (condition.name for condition in result.conditions):
            change = changes[name, gap, metric]
            cells = [TableCell(name), _cell(levels[name, gap, metric]), _cell(change), TableCell(p_value(change.p))]
            rows.append(TableRow(cells, gap, strong=change in result.findings))
    columns = [Column("Condition", numeric=False), Column("Gap"), Column("Change"), Column("p")]
    caption = f"The gap in {metric_name(metric)}, and its change from clean images, in points."
    note = f"Each p is corrected for all {len(result.tested)} tests (Holm's method). The intervals are not."
    return Table(f"{metric}_gaps", caption, columns, rows, [note] * bool(result.tested))


def group_table(result: StressResult, metric: str) -> Table:
    """Each group's value under each condition, and its change."""
    levels, changes, rows = by_place(result.levels), by_place(result.changes), []
    groups = result.groups or [ALL]
    for name in (CLEAN, *(condition.name for condition in result.conditions)):
        cells = [TableCell(name)]
        for place in ((name, group, metric) for group in groups):
            cells += [_cell(levels[place]), _cell(changes[place], True) if place in changes else TableCell("")]
        rows.append(TableRow(cells))
    columns = [Column("Condition", numeric=False)]
    for group in groups:
        over = f"{group_label(group)} ({levels[CLEAN, group, metric].people:,} people)"
        columns += [Column(METRICS[metric].label_for(result.settings), over), Column("Change", over)]
    return Table(metric, f"Each group's {metric_name(metric)}, and its change from clean images.", columns, rows)


def _cell(each: Value, signed: bool = False) -> TableCell:
    return value_cell(each.value, each.low, each.high, signed=signed or each.is_gap, too_few=each.too_few)


def terminal_text(result: StressResult) -> str:
    tables = [(gap_table if gaps_of(result) else group_table)(result, metric) for metric in result.metrics]
    words = [headline(result), *sentences(result)[:3], *[SYNTHETIC] * result.settings.synthetic]
    return "\n\n".join([*map(to_text, tables), *map(wrapped, words)])
