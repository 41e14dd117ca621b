"""The short answers that open a report: is there a gap, how sure is that, and how good is the detector?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pi_mmdet.core.metrics import MISS_RATE, TRACK_METRICS, is_rate, primary_metric
from pi_mmdet.core.names import Names
from pi_mmdet.core.option import flag_of
from pi_mmdet.core.result import GateOutcome, Result, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.report import evidence
from pi_mmdet.report.evidence import ShownGap
from pi_mmdet.report.lookup import Lookup, writer
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import METRIC_NAMES, NO_CLIPS, claim, defined_in_frames
from pi_mmdet.report.words.tracks import never_found

Tone = Literal["alert", "caution", "neutral"]
QUESTIONS = {
    "gap": "Is there a gap?",
    "certainty": "How sure is that?",
    "quality": "How good is the detector for each group?",
}
_MOST_RUNS = 2
_MOST_GROUPS_NAMED = 3
#: Everyone's miss rate is stated once it is this far above every group's, as where only large people have a group.
_UNGROUPED_EXCESS = 0.05


@dataclass(frozen=True)
class Answer:
    """`lead` is the answer in a word or two. `run` names whom it is about, where the audit has several."""

    lead: str
    rest: str
    tone: Tone = "neutral"
    run: str = ""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"{self.run}:" if self.run else "", self.lead, self.rest)))


@dataclass(frozen=True)
class GateBadge:
    outcome: GateOutcome
    text: str


class FirstScreen:
    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, self._names = result, lookup, result.names
        self._shown = {run: evidence.shown_gaps(result, run) for run in result.runs}
        self._metric = METRIC_NAMES[primary_metric(result.settings)]
        # A model with a gap is never the one left out. After those come the latest.
        kept = sorted(reversed(result.runs), key=lambda run: not self._shown[run])[:_MOST_RUNS]
        #: The runs that the answers cover.
        self.runs = [run for run in result.runs if run in kept]

    def answers(self) -> dict[str, list[Answer]]:
        """For each key of `QUESTIONS`, the answers for `runs`. Runs with the same answer share it."""
        answers, is_one = {}, len(self._result.runs) == 1
        for key, answer in zip(QUESTIONS, (self._gap, self._certainty, self._quality), strict=True):
            runs_by_answer: dict[Answer, list[str]] = {}
            for run in self.runs:
                runs_by_answer.setdefault(answer(run), []).append(run)
            answers[key] = [replace(one, run="" if is_one else listed(runs)) for one, runs in runs_by_answer.items()]
        return answers

    def gates(self) -> list[GateBadge]:
        """One for each gate that was set, the failed ones first."""
        badges, runs = [], self._result.runs
        for option in dict.fromkeys(gate.option for gate in self._result.gates):
            own = [gate for gate in self._result.gates if gate.option == option]
            outcome, limit = evidence.gate_outcome(own), self._result.settings.gates.get(option)
            text = f"Gate {outcome}: {flag_of(option)}" + ("" if limit is None else f" {limit:g}")
            if outcome != "passed" and len(runs) > 1:
                whose = [gate.run for gate in own if gate.outcome == outcome]
                text += f", for {whose[0]}" if len(whose) == 1 else f", for {len(whose)} of {len(runs)} models"
            badges.append(GateBadge(outcome, text))
        return sorted(badges, key=lambda badge: ("failed", "inconclusive", "passed").index(badge.outcome))

    def _gap(self, run: str) -> Answer:
        verdicts, shown = evidence.primary_verdicts(self._result, run), self._shown[run]
        if shown:
            answer = shown_gap(shown, self._names)
            meaning = next(
                (
                    defined_in_frames(one.metric, self._result.settings)
                    for one in _stated(shown)
                    if one.metric in TRACK_METRICS
                ),
                "",
            )
            return replace(answer, rest=f"{answer.rest} {meaning}".rstrip())
        if not verdicts:
            return Answer("Not tested.", "A gap needs two groups to compare.")
        if tested := [verdict for verdict in verdicts if verdict.status == "no_evidence"]:
            return Answer("No gap is shown.", self._spread(run, tested))
        if self._result.resampled.basis == "unknown":
            return Answer("Unknown.", NO_CLIPS, "caution")
        if all(verdict.status == "too_few" for verdict in verdicts):
            return Answer("Unknown.", f"There are too few {evidence.lacking(self._result)} for a verdict.", "caution")
        return Answer("Not tested.", "Nothing was resampled.", "caution")

    def _spread(self, run: str, tested: Sequence[Verdict]) -> str:
        """The two groups that are furthest apart, of which neither need be the reference."""
        metric = primary_metric(self._result.settings)
        groups = {group for verdict in tested for group in self._names.sides[verdict.gap]}
        rows = [self._lookup.row(run, group, metric) for group in self._result.groups if group in groups]
        low, *_, high = sorted(rows, key=lambda row: row.value)
        among = "Of the groups with enough data, " if len(groups) < len(self._result.groups) else ""
        if not round(high.value - low.value, 3):
            return f"{among}{'all' if among else 'The groups'} have the same {self._metric}."
        lower, higher, size = self._name(low.group), self._name(high.group), numbers.points(high.value - low.value)
        if len(groups) == 2:
            return f"{among}{lower} is {size} points of {self._metric} below {higher}, which chance can explain."
        return (
            f"{among}{lower} has the lowest {self._metric} in the whole set, {size} points below {higher}. "
            "Chance can explain that."
        )

    def _certainty(self, run: str) -> Answer:
        verdicts, settings = evidence.primary_verdicts(self._result, run), self._result.settings
        small = sum(verdict.status == "too_few" for verdict in verdicts)
        untested = f" {small} of {len(verdicts)} comparisons had too little data to test." if small else ""
        if self._shown[run]:
            gap = self._shown[run][0]
            low = writer(gap.metric)(gap.low, signed=False)
            interval = f"{low} to {_amount(gap, gap.high, named=False)} ({numbers.p_statement(gap.p)})"
            whose = "Its" if len(_stated(self._shown[run])) == 1 else "The first gap's"
            return Answer(
                "Chance is unlikely to explain it.", f"{whose} 95% confidence interval is {interval}.{untested}"
            )
        if tested := [verdict for verdict in verdicts if verdict.status == "no_evidence"]:
            hidden = f"up to {numbers.points(max(map(evidence.could_hide, tested)))} points of {self._metric}"
            hidden += f" between {self._name(self._result.groups[0])} and another group" if len(verdicts) > 1 else ""
            if small or any(evidence.is_inconclusive(verdict, settings) for verdict in tested):
                return Answer("Inconclusive.", f"The data could still hide a gap of {hidden}.{untested}", "caution")
            return Answer("The result is narrow.", f"The data could still hide a gap of {hidden}.")
        if not settings.resamples:
            return Answer("Unknown.", "Without resamples, no value has a confidence interval.", "caution")
        if small:
            return Answer("Inconclusive.", "The data can neither show a gap nor rule one out.", "caution")
        rates = evidence.miss_rates(self._result, run)
        if not rates or not numbers.is_defined(rates[0].low):
            return Answer(
                "Unknown.", f"There are too few {self._result.resampled.unit} for a confidence interval.", "caution"
            )
        ends = " to ".join(f"{numbers.points(end)}%" for end in (rates[0].low, rates[0].high))
        return Answer("", f"The 95% confidence interval of the miss rate is {ends}.")

    def _quality(self, run: str) -> Answer:
        rates, everyone = evidence.miss_rates(self._result, run), self._lookup.row(run, ALL, MISS_RATE)
        answer = quality(rates, everyone, self._names, evidence.score_of(self._result, run))
        return replace(answer, rest=f"{answer.rest} {never_found(self._lookup, run)}".rstrip())

    def _name(self, group: str) -> str:
        return self._names.who(group, short=True)


def shown_gap(shown: Sequence[ShownGap], names: Names) -> Answer:
    """The first of the gaps that were shown, and a count of the others."""
    sentences = []
    for gap in _stated(shown):
        where = "" if gap.slice == ALL else f"Where {names.slice(gap.slice)}, "
        worse, better = (names.who(group, short=True) for group in (gap.worse, gap.better))
        amount = _amount(gap, gap.size, named=gap.metric not in TRACK_METRICS)
        sentences.append(f"{where}{worse} {claim(gap.metric)} than {better}, by {amount}.")
    others = len(shown) - len(sentences)
    more = f" {others:,} more {'test shows' if others == 1 else 'tests show'} a gap." if others else ""
    return Answer("Yes.", " ".join(sentences) + more, "alert")


def _stated(shown: Sequence[ShownGap]) -> list[ShownGap]:
    """The first gap, and the first in tracks, unless the first already says that this group is missed."""
    of_tracks = [gap for gap in shown if gap.metric in TRACK_METRICS][:1]
    is_implied = shown[0].metric in (MISS_RATE, *TRACK_METRICS) and all(
        gap.worse == shown[0].worse for gap in of_tracks
    )
    return [shown[0], *([] if is_implied else of_tracks)]


def quality(rates: Sequence[Any], everyone: Any, names: Names, score: float) -> Answer:
    """How good a detector is, from each group's miss rate and everyone's. Each has `group`, `value` and `too_few`."""
    if not rates:
        return Answer("Unknown.", "Nobody was counted.", "caution")
    enough = [row for row in rates if not row.too_few] or rates
    best, worst = min(enough, key=lambda row: row.value), max(enough, key=lambda row: row.value)

    def share(row: Any) -> str:
        doubt = " (uncertain)" if row.too_few else ""
        return f"{numbers.points(row.value)}% for {names.who(row.group, short=True)}{doubt}"

    if len(rates) <= _MOST_GROUPS_NAMED:
        missed = listed(list(map(share, rates)))
    else:
        missed = share(worst) if best is worst else f"from {share(best)} to {share(worst)}"
        missed += ", among the groups with enough data" if len(enough) < len(rates) else ""
    rest = f"The miss rate is {missed}, at a confidence threshold of {score:g}."
    if everyone is not None and everyone.value >= max(row.value for row in rates) + _UNGROUPED_EXCESS:
        rest += f" With the people in no group, it is {numbers.points(everyone.value)}%."
    if worst.value <= evidence.POOR_MISS_RATE:
        return Answer("", rest)
    poor = [names.who(row.group, short=True) for row in rates if row.value > evidence.POOR_MISS_RATE]
    whom = "everyone" if len(poor) == len(rates) else poor[0] if len(poor) == 1 else f"{len(poor)} groups"
    return Answer(f"Poor for {whom}.", rest, "alert")


def _amount(gap: ShownGap, value: float, *, named: bool = True) -> str:
    points = f"points of {METRIC_NAMES.get(gap.metric, gap.metric)}" if named else "points"
    return f"{writer(gap.metric)(value, signed=False)} {'per image' if is_rate(gap.metric) else points}"
