"""A stress test in sentences and tables, for the page and the terminal."""

from dataclasses import replace

from pi_mmdet.core.metrics import METRICS, MISS_RATE
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import gaps_from_reference
from pi_mmdet.render.numbers import gap_end, p_statement, p_value, points
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text, wrapped
from pi_mmdet.report.evidence import POOR_MISS_RATE, gap_that_matters
from pi_mmdet.report.words.answers import QUESTIONS, Answer, quality, shown_gap
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import SYNTHETIC
from pi_mmdet.stress.result import CLEAN, StressResult, Value, by_place

STRESS_QUESTIONS = QUESTIONS | {"gap": "Is there a gap, and does it change?"}
_CLEAN_IMAGES, _DEGRADED_IMAGES = "Clean images", "Degraded images"


def metric_name(metric: str) -> str:
    return "miss rate" if metric == MISS_RATE else metric


def gaps_of(result: StressResult) -> dict[str, tuple[str, str]]:
    return gaps_from_reference(result.groups)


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
    return f"There is no evidence that a gap changes under {'any of the ' if count > 1 else ''}{conditions}."


def answers(result: StressResult) -> dict[str, list[Answer]]:
    """The audit's three answers. A gap cannot change much in a model that misses most people anyway."""
    change = Answer(headline(result), "", "alert" if result.findings else "neutral" if result.tested else "caution")
    gap = [change]
    if result.clean_gaps is not None:
        clean = shown_gap(result.clean_gaps, result.names) if result.clean_gaps else Answer("No gap is shown.", "")
        gap = [replace(clean, run=_CLEAN_IMAGES), replace(change, run=_DEGRADED_IMAGES)]
    return {"gap": gap, "certainty": [_certainty(result)], "quality": _quality(result)}


def _certainty(result: StressResult) -> Answer:
    if not result.tested:
        return Answer("Unknown.", "The data can neither show a change nor rule one out.", "caution")
    if result.findings:
        first = result.findings[0]
        interval = f"{gap_end(first.low)} to {gap_end(first.high)} points of {metric_name(first.metric)}"
        rest = f"Under {first.condition}, the change's 95% confidence interval is {interval} ({p_statement(first.p)})."
        return Answer("Chance is unlikely to explain it.", rest)
    hidden = max(abs(end or 0) for change in result.tested for end in (change.low, change.high))
    rest = f"The data could still hide a change of up to {points(hidden)} points in a gap."
    if untested := sum(change.is_gap and change.p is None for change in result.changes):
        rest += f" Another {untested:,} changes had too little data to test."
    if untested or 100 * hidden > gap_that_matters(result.settings):
        return Answer("Inconclusive.", rest, "caution")
    return Answer("The result is narrow.", rest)


def _quality(result: StressResult) -> list[Answer]:
    levels = by_place(result.levels)

    def rates(condition: str) -> list[Value]:
        own = (levels[condition, group, MISS_RATE] for group in result.names.in_order or result.groups or (ALL,))
        return [rate for rate in own if rate.value is not None]

    clean = quality(rates(CLEAN), levels.get((CLEAN, ALL, MISS_RATE)), result.names, result.settings.score)
    said = [replace(clean, run=_CLEAN_IMAGES)]
    names = [condition.name for condition in result.conditions]
    if poor := [name for name in names if min((one.value or 0 for one in rates(name)), default=0) > POOR_MISS_RATE]:
        where = listed(poor) if len(poor) <= 3 else f"{len(poor)} of the {len(names)} conditions"
        rest = f"Most people of every group are missed under {where}, so a small gap there is no good news."
        said.append(Answer("Poor for everyone.", rest, "alert", _DEGRADED_IMAGES))
    return said


def sentences(result: StressResult) -> list[str]:
    """One for each finding, or else one for the largest change that was tested."""
    if result.findings:
        return [_sentence(result, change) for change in result.findings]
    largest = max(result.tested, key=lambda change: abs(change.value or 0), default=None)
    if largest is None or not largest.value:
        return []
    return [f"The largest of the tested changes in a gap may be noise. {_sentence(result, largest)}"]


def _sentence(result: StressResult, change: Value) -> str:
    condition = next(each for each in result.conditions if each.name == change.condition)
    levels, changes = by_place(result.levels), by_place(result.changes)
    each_group = " and ".join(
        f"{points(changes[change.condition, group, change.metric].value, signed=True)} for {result.names.who(group)}"
        for group in gaps_of(result)[change.group]
    )
    before, after = (
        points(levels[name, change.group, change.metric].value, signed=True) for name in (CLEAN, change.condition)
    )
    return (
        f"Under {condition.name} ({condition.unit}: {condition.amount:g}), the {metric_name(change.metric)} changes by "
        f"{each_group}. The gap {result.names.gap(change.group)} goes from {before} to {after}, "
        "a change of "
        f"{points(change.value, signed=True)} points (95% confidence interval {gap_end(change.low)} to "
        f"{gap_end(change.high)}; corrected {p_statement(change.p)})."
    )


def gap_table(result: StressResult, metric: str) -> Table:
    """Each gap under each condition, and the test of its change."""
    levels, changes, rows = by_place(result.levels), by_place(result.changes), []
    for gap in gaps_of(result):
        clean = [TableCell(CLEAN), _cell(levels[CLEAN, gap, metric]), TableCell(""), TableCell("")]
        rows.append(TableRow(clean, result.names.gap(gap)))
        for name in (condition.name for condition in result.conditions):
            change = changes[name, gap, metric]
            cells = [TableCell(name), _cell(levels[name, gap, metric]), _cell(change), TableCell(p_value(change.p))]
            rows.append(TableRow(cells, result.names.gap(gap), strong=change in result.findings))
    columns = [Column("Condition", numeric=False), Column("Gap"), Column("Change"), Column("p")]
    caption = f"The gap in {metric_name(metric)}, and its change from clean images, in points."
    note = f"Each p is corrected for all {len(result.tested)} tests (Holm's method). The intervals are not."
    return Table(f"{metric}_gaps", caption, columns, rows, [note] if result.tested else [])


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
        over = f"{result.names.group(group)} ({levels[CLEAN, group, metric].people:,} people)"
        columns += [Column(METRICS[metric].label_for(result.settings), over), Column("Change", over)]
    return Table(metric, f"Each group's {metric_name(metric)}, and its change from clean images.", columns, rows)


def _cell(each: Value, signed: bool = False) -> TableCell:
    return value_cell(each.value, each.low, each.high, signed=signed or each.is_gap, too_few=each.too_few)


def terminal_text(result: StressResult) -> str:
    tables = [(gap_table if gaps_of(result) else group_table)(result, metric) for metric in result.metrics]
    words = [" ".join([STRESS_QUESTIONS[key], *(one.text for one in own)]) for key, own in answers(result).items()]
    words += [*sentences(result)[:3], *([SYNTHETIC] if result.settings.synthetic else [])]
    return "\n\n".join([*map(to_text, tables), *map(wrapped, words)])
