"""The sentences and tables of a fix's page and terminal output."""

import math

from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.fix.choosing import Trial, Verdict, by_gain
from pi_mmdet.fix.judging import UNGROUPED
from pi_mmdet.fix.result import Findings
from pi_mmdet.measures.statistics.intervals import Estimate
from pi_mmdet.remedies.contract import Cause
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text, wrapped
from pi_mmdet.report.words.answers import Answer
from pi_mmdet.report.words.phrases import listed, with_interval

QUESTIONS = {"worst": "Who is served worst?", "remedy": "Does a remedy help?", "cost": "What does it cost?"}
VERDICTS: dict[Verdict, str] = {
    "improved": "Improved",
    "harms": "Harms a group",
    "no_evidence": "No evidence",
    "dropped": "Dropped early",
    "failed": "Could not run",
}
_CAUSES: dict[Cause, str] = {
    "small": "are smaller than nine in ten of the people who are found",
    "dark": "are in dark images",
    "low_score": "are detected with too low a score",
}
#: A rarer trait of the missed people is not worth a sentence.
_NOTABLE_SHARE = 0.25


def who(found: Findings, group: str) -> str:
    return "people in no group" if group == UNGROUPED else found.judge.plan.names.who(group)


def title(found: Findings) -> str:
    name, chosen = found.runs[0].name, found.chosen
    return f"A fix for {name}: {chosen.name}" if chosen else f"No remedy is shown to help {name}"


def answers(found: Findings) -> dict[str, list[Answer]]:
    given = {"worst": [_worst(found)], "remedy": [_remedy(found)]}
    return given | ({"cost": [_cost(found, found.chosen)]} if found.chosen else {})


def cautions(found: Findings) -> list[str]:
    judge, said = found.judge, []
    resampled = judge.plan.resampled
    if found.chosen and len(found.trials) > 1:
        said.append("The best of several remedies tends to look better than it is. Confirm its gain on other images.")
    if resampled.is_clustered and resampled.count > 3:
        said.append(
            f"With {resampled.count:,} {resampled.unit}, a failure in fewer than about 3 in "
            f"{resampled.count:,} may not have been seen."
        )
    return said


def verdict_sentence(found: Findings, trial: Trial) -> str:
    if trial.served is None:
        return trial.reason
    if trial.harmed:
        return f"It raises the miss rate of {listed([who(found, group) for group in trial.harmed])}."
    change = trial.changes[found.judge.worst]
    return f"The miss rate of {who(found, found.judge.worst)} changes by {with_interval(change, p=trial.p)}."


def overview_table(found: Findings) -> Table:
    judge, rows = found.judge, []
    for trial in found.trials:
        reason = "" if trial.served else f"{trial.name}: {trial.reason}"
        cells = [
            TableCell(trial.name),
            TableCell("Chosen" if trial is found.chosen else VERDICTS[trial.verdict]),
            value_cell(trial.served.rates[judge.worst][0] if trial.served else None, reason=reason),
            _cell(trial.changes.get(judge.worst), True, reason),
            TableCell(numbers.p_value(trial.p)),
            TableCell(duration(trial.added_seconds)),
        ]
        rows.append(TableRow(cells, strong=trial is found.chosen))
    columns = [Column("Remedy", numeric=False), Column("Verdict", numeric=False)]
    columns += map(Column, ("Miss rate", "Change", "p", "Added time"))
    caption = (
        f"The miss rate of {who(found, judge.worst)} under each remedy, in percent, against "
        f"{numbers.points(judge.before.rates[judge.worst][0])} without one, at {_false_positives(found)}. "
        "p is corrected for all that was tried, and the 95% confidence intervals are not. Time is per image."
    )
    return Table("remedies", caption, columns, rows)


def group_table(found: Findings, trial: Trial, with_counts: bool = True) -> Table:
    judge, rows, names = found.judge, [], found.judge.plan.names
    assert trial.served is not None
    for group in dict.fromkeys([*names.in_order, *judge.members]):
        own, too_few = judge.members[group], not judge.has_enough_people(group)
        old, new = judge.before.missed[own], trial.served.missed[own]
        cells = [
            TableCell("No group" if group == UNGROUPED else names.group(group)),
            *(_cell(judge.miss_rate(each, group), too_few=too_few) for each in (judge.before, trial.served)),
            *(_cell(each[group], True, too_few=too_few) for each in (trial.changes, trial.over_control) if each),
            *(TableCell(numbers.count(each.sum())) for each in (own, old & ~new, new & ~old) if with_counts),
        ]
        rows.append(TableRow(cells, strong=group == judge.worst))
    titles = [
        "Before",
        "After",
        "Change",
        *(["Over plain training"] if trial.over_control else []),
        *(["People", "Gained", "Lost"] if with_counts else []),
    ]
    caption = f"Miss rates without and with {trial.name}, in percent, with 95% confidence intervals."
    return Table(trial.name, caption, [Column("Group", numeric=False), *map(Column, titles)], rows)


def terminal_text(found: Findings) -> str:
    parts = (
        ["Synthetic data: these results say nothing about real people."] if found.judge.plan.settings.synthetic else []
    )
    parts += [wrapped(f"{QUESTIONS[key]} {own[0].text}") for key, own in answers(found).items()]
    parts += map(
        to_text,
        [overview_table(found), *([group_table(found, found.chosen, with_counts=False)] if found.chosen else [])],
    )
    return "\n\n".join([*parts, *map(wrapped, cautions(found))])


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return numbers.DASH
    return "<1 ms" if seconds < 0.001 else f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _worst(found: Findings) -> Answer:
    judge = found.judge
    rate, name = numbers.points(judge.before.rates[judge.worst][0]), who(found, judge.worst)
    rest = f"{rate}% of {judge.supports[judge.worst].people:,} people are missed."
    shares = [f"{share:.0%} {_CAUSES[cause]}" for cause, share in found.causes.items() if share >= _NOTABLE_SHARE]
    rest += f" Of those, {listed(shares)}." if shares else ""
    freed = max(judge.plan.groups or [ALL], key=lambda group: judge.at_score(group) - judge.before.rates[group][0])
    at_score, lowered = map(numbers.points, (judge.at_score(freed), judge.before.rates[freed][0]))
    if at_score != lowered:
        rest += (
            f" That is at a threshold of {judge.before.cut:.4g}, which adds no false positive here to those of --score "
            f"{judge.plan.settings.score:g}, and takes {who(found, freed)} from {at_score}% to {lowered}%."
        )
    if found.family.groups > 1:
        rest += " Another sample might put another group last, which the test allows for."
    if small := [who(found, group) for group in judge.plan.groups if not judge.has_enough_people(group)]:
        rest += f" There are too few people to judge {listed(small[:5])}{' and others' if small[5:] else ''}."
    return Answer("The labels have no groups." if judge.worst == ALL else f"{name}.", rest)


def _remedy(found: Findings) -> Answer:
    judge, chosen = found.judge, found.chosen
    name, before = who(found, judge.worst), judge.before.rates[judge.worst][0]
    if chosen and chosen.served:
        change, after = chosen.changes[judge.worst], chosen.served.rates[judge.worst][0]
        rest = (
            f"The miss rate of {name} falls from {numbers.points(before)}% to {numbers.points(after)}%, a change of "
            f"{with_interval(change, p=chosen.p)}, at the same {_false_positives(found)}."
        )
        return Answer(f"Yes: {chosen.name}.", rest)
    said = [
        f"The closest is {each.name}, at {with_interval(each.changes[judge.worst], p=each.p)}."
        for each in by_gain(found.trials, judge.worst)[:1]
    ]
    if math.isnan(gain := found.detectable_gain):
        said.append(f"There are too few people, or independent {judge.plan.unit}, to show any gain.")
    elif not before:
        said.append("Nobody is left to find at these false positives.")
    elif gain < before:
        said.append(
            f"This data would show a gain of about {numbers.points(gain)} points four times in five. "
            "A smaller one may be real."
        )
    else:
        said.append(
            f"This data would not reliably show even a gain of all {numbers.points(before)} points. "
            f"Label more {judge.plan.unit}."
        )
    return Answer("None is shown to.", " ".join(said), "caution")


def _cost(found: Findings, chosen: Trial) -> Answer:
    others = [group for group in found.judge.members if group not in (ALL, found.judge.worst)]
    said = []
    if bounded := [group for group in others if not math.isnan(chosen.changes[group].high)]:
        group = max(bounded, key=lambda each: chosen.changes[each].value)
        said.append(f"The least favourable change is for {who(found, group)}: {with_interval(chosen.changes[group])}.")
    if chosen.weights:
        said.append("The new weights run as fast as the old.")
    else:
        model = "" if math.isnan(found.model_seconds) else f", on top of the model's {duration(found.model_seconds)}"
        said.append(f"It adds {duration(chosen.added_seconds)} per image{model}.")
    if any(getattr(each, "fuses", False) for each in chosen.remedies):
        said.append(f"It also needs {listed([run.name for run in found.runs[1:]])} to run on each image.")
    return Answer("No group is shown to lose.", " ".join(said))


def _false_positives(found: Findings) -> str:
    return f"{found.judge.per_image(found.judge.before.false_positives):.3g} false positives per image"


def _cell(estimate: Estimate | None, signed: bool = False, reason: str = "", too_few: bool = False) -> TableCell:
    own = estimate or Estimate(math.nan)
    return value_cell(own.value, own.low, own.high, signed=signed, reason=reason, too_few=too_few)
