"""What an audit concludes: its title, and each run's verdicts and findings in a few statements."""

from collections.abc import Sequence
from itertools import chain, groupby, zip_longest

from pi_mmdet.core.metrics import MISS_RATE, TRACK_METRICS, overall_metric
from pi_mmdet.core.result import Finding, Result, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.numbers import gap_end, points
from pi_mmdet.report import evidence
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import METRIC_NAMES, NO_CLIPS, of_run, primary_name
from pi_mmdet.report.words.verdicts import room_for_a_gap

MOST_MISSED = "Most people are missed."
NOT_RESAMPLED = "Not tested, as nothing was resampled."
#: Sixty groups can make thousands of findings. The headline counts those that it has no room for.
MOST_HEADLINE_FINDINGS = 8


def headline(result: Result) -> str:
    return " ".join(chain.from_iterable(paragraphs(result)))


def paragraphs(result: Result) -> list[list[str]]:
    """Each run's statements. A view gives each one a line."""
    each_run = {run: _statements(result, run) for run in result.runs}
    return [[of_run(result, run, first), *rest] for run, (first, *rest) in each_run.items()]


def title(result: Result) -> str:
    """The audit in a line. A model that finds nobody has no gap either, so the title says that too."""
    verdicts = evidence.primary_verdicts(result)
    with_gap = [run for run in result.runs if evidence.shown_gaps(result, run)]
    if with_gap:
        text = _gap_title(result, with_gap)
    elif any(verdict.status == "no_evidence" for verdict in verdicts):
        doubtful = any(one.status == "too_few" or evidence.is_inconclusive(one, result.settings) for one in verdicts)
        text = f"No evidence of a gap {_scope(result)}{', but the result is inconclusive' if doubtful else ''}."
    elif not verdicts:
        text = "No groups to compare."
    elif result.resampled.basis == "unknown":
        text = "No verdict, as the clips of these video frames are unknown."
    elif all(verdict.status == "too_few" for verdict in verdicts):
        text = f"Too few {evidence.lacking(result)} for a verdict."
    else:
        text = NOT_RESAMPLED
    return f"{text} {MOST_MISSED}" if evidence.misses_most_people(result) else text


def _scope(result: Result) -> str:
    if (runs := len(result.runs)) > 1:
        return "in either model" if runs == 2 else f"in any of {runs} models"
    reference, *others = (result.names.who(group, short=True) for group in result.groups)
    return f"between {reference} and {others[0] if len(others) == 1 else 'the other groups'}"


def _gap_title(result: Result, with_gap: Sequence[str]) -> str:
    if (runs := len(result.runs)) > 1:
        return f"There is a gap in {'both' if len(with_gap) == runs == 2 else f'{len(with_gap)} of {runs}'} models."
    verdicts, reference = evidence.primary_verdicts(result), result.names.who(result.groups[0], short=True)
    gaps = [gap for gap in evidence.shown_gaps(result, result.runs[0]) if gap.is_verdict]
    if gaps and len(verdicts) == 1:
        worse, better = (result.names.who(group, short=True) for group in (gaps[0].worse, gaps[0].better))
        return f"There is a gap: {worse} is served worse than {better}."
    if gaps:
        return f"There is a gap in {len(gaps)} of {_tested(verdicts)} comparisons with {reference}."

    def place(finding: Finding) -> str:
        if finding.slice != ALL:
            return "within a slice"
        if all(verdict.gap != finding.gap for verdict in verdicts):
            return f"between groups other than {reference}"
        if finding.metric in TRACK_METRICS:
            return f"in {METRIC_NAMES[finding.metric]}"
        return "in the miss rate" if finding.metric == MISS_RATE else "in background false positives"

    return f"There is a gap {' and '.join(list(dict.fromkeys(map(place, result.findings)))[:2])}."


def _statements(result: Result, run: str) -> list[str]:
    if not (verdicts := evidence.primary_verdicts(result, run)):
        metric, rows = overall_metric(result.settings), result.results
        own = rows[(rows["run"] == run) & (rows["slice"] == ALL) & (rows["group"] == ALL) & (rows["metric"] == metric)]
        return [f"No groups to compare. {metric} over everyone is {points(next(iter(own['value']), None))}."]
    verdict = verdicts[0].sentence if len(verdicts) == 1 else _count_of_verdicts(result, run, verdicts)
    findings = _findings([one for one in result.findings if one.run == run], {one.gap for one in verdicts})
    if not findings or any(one.status == "gap" for one in verdicts):
        return [verdict, *findings]
    # A reader who stops after one sentence must not take away that all is well.
    return [*findings, f"By {primary_name(result)} over the whole set alone: {verdict[0].lower()}{verdict[1:]}"]


def _findings(findings: Sequence[Finding], with_reference: set[str]) -> list[str]:
    """The first few, taken from each family in turn."""
    families = groupby(
        findings, lambda one: (one.slice == ALL, one.gap in with_reference, one.discovered, one.metric in TRACK_METRICS)
    )
    in_turn = list(filter(None, chain.from_iterable(zip_longest(*(list(own) for _, own in families)))))
    stated = [one.sentence for one in findings if one in in_turn[:MOST_HEADLINE_FINDINGS]]
    more = len(findings) - len(stated)
    return [*stated, f"The list of findings has {more:,} more."] if more else stated


def _count_of_verdicts(result: Result, run: str, verdicts: Sequence[Verdict]) -> str:
    names, unit, lacks = result.names, f"points of {primary_name(result)}", evidence.lacking(result)
    reference, tested = names.who(result.groups[0]), _tested(verdicts)
    small = [names.who(names.sides[one.gap][1]) for one in verdicts if one.status == "too_few"]
    if gaps := [gap for gap in evidence.shown_gaps(result, run) if gap.is_verdict]:
        widest = next(one for one in verdicts if one.gap == gaps[0].gap)
        which = f"In the widest of those {len(gaps)}" if len(gaps) > 1 else "In that one"
        sentence = (
            f"There is a gap in {len(gaps)} of {tested} comparisons with {reference}. {which}, "
            f"{names.who(gaps[0].worse)} is served worse than {names.who(gaps[0].better)}: {names.gap(widest.gap)} is "
            f"{gap_end(widest.value)} {unit} (95% confidence interval {gap_end(widest.low)} to {gap_end(widest.high)})."
        )
    elif tested:
        hidden = max(evidence.could_hide(one) for one in verdicts if one.status == "no_evidence")
        room = room_for_a_gap(hidden, f"{unit} in one of those", result.settings, untested=bool(small))
        sentence = (
            f"No evidence of a gap between {reference} and any group tested ({tested} of {len(verdicts)}). {room}"
        )
    elif result.resampled.basis == "unknown":
        return f"No verdict. {NO_CLIPS}"
    elif len(small) == len(verdicts):
        return f"Too few {lacks} for a verdict on any of the {len(verdicts)} comparisons with {reference}."
    else:
        sentence = NOT_RESAMPLED
    return f"{sentence} Too few {lacks} for a verdict on {listed(small)}." if small else sentence


def _tested(verdicts: Sequence[Verdict]) -> int:
    return sum(verdict.status in ("gap", "no_evidence") for verdict in verdicts)
