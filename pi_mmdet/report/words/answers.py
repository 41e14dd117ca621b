"""The short answers that open a report: is there a gap, how sure is that, and how good is the detector?"""

from dataclasses import dataclass
from typing import Any, Literal

from pi_mmdet.core.metrics import MISS_RATE, is_rate, overall_metric, primary_metric
from pi_mmdet.core.result import Result, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report import evidence
from pi_mmdet.report.evidence import ShownGap
from pi_mmdet.report.lookup import Lookup, writer
from pi_mmdet.report.words.names import DisplayNames
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import METRIC_NAMES, flag, group_in_sentence, metric_label, slice_label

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


@dataclass(frozen=True)
class GateBadge:
    passed: bool
    text: str


class FirstScreen:
    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, self._names = result, lookup, DisplayNames.of(result)
        self._shown = {run: evidence.shown_gaps(result, run) for run in result.runs}
        self._metric = METRIC_NAMES[primary_metric(result.settings)]
        # A model with a gap is never the one left out. After those come the latest.
        kept = sorted(reversed(result.runs), key=lambda run: not self._shown[run])[:_MOST_RUNS]
        #: The runs that the answers cover.
        self.runs = [run for run in result.runs if run in kept]

    def answers(self) -> dict[str, list[Answer]]:
        """For each key of `QUESTIONS`, the answers for `runs`. Runs with the same answer share it."""
        answers, shown, is_one = {}, self._names.text, len(self._result.runs) == 1
        for key, answer in zip(QUESTIONS, (self._gap, self._certainty, self._quality), strict=True):
            runs_by_answer: dict[Answer, list[str]] = {}
            for run in self.runs:
                runs_by_answer.setdefault(answer(run), []).append(run)
            answers[key] = [
                Answer(shown(one.lead), shown(one.rest), one.tone, "" if is_one else listed(runs))
                for one, runs in runs_by_answer.items()
            ]
        return answers

    def gates(self) -> list[GateBadge]:
        """One for each gate that was set, the failed ones first."""
        badges, runs = [], self._result.runs
        for option in dict.fromkeys(gate.option for gate in self._result.gates):
            failed = [gate for gate in self._result.gates if gate.option == option and gate.outcome != "passed"]
            limit = self._result.settings.gates.get(option)
            text = f"Gate {'failed' if failed else 'passed'}: {flag(option)}" + ("" if limit is None else f" {limit:g}")
            if failed and len(runs) > 1:
                text += f", for {failed[0].run}" if len(failed) == 1 else f", for {len(failed)} of {len(runs)} models"
            if failed and all(gate.outcome == "inconclusive" for gate in failed):
                text += ", on too little data"
            badges.append(GateBadge(not failed, text))
        return sorted(badges, key=lambda badge: badge.passed)

    def groups_table(self, most: int) -> Table:
        """Each group's miss rate and the verdict's metric. Of more than `most` rows, the most missed are kept."""
        result, cell = self._result, self._lookup.cell
        metric = (primary_metric if result.groups else overall_metric)(result.settings)
        rates = [row for run in self.runs for row in self._miss_rates(run)]
        kept = sorted(sorted(range(len(rates)), key=lambda at: (rates[at].too_few, -rates[at].value))[:most])
        rows = [
            TableRow(
                [
                    TableCell(self._names.group(row.group)),
                    TableCell(numbers.count(row.people)),
                    *(cell(row.run, row.group, name) for name in (MISS_RATE, metric)),
                ],
                row.run if len(result.runs) > 1 else "",
            )
            for row in (rates[at] for at in kept)
        ]
        columns = [Column("Group", numeric=False), Column("People"), Column("Miss rate (%)")]
        columns.append(Column(metric_label(result, metric)))
        intervals = ", with 95% confidence intervals" * bool(result.settings.resamples)
        notes = [f"These are the {most} most missed of {len(rates)} rows."] * (len(rates) > most)
        return Table("groups", f"Each group's results, from 0 to 100{intervals}.", columns, rows, notes)

    def misses_most_people(self) -> bool:
        rates = [row.value for run in self._result.runs for row in self._miss_rates(run)]
        return bool(rates) and min(rates) > 0.5

    def _gap(self, run: str) -> Answer:
        verdicts, shown = evidence.primary_verdicts(self._result, run), self._shown[run]
        if shown:
            first, others = shown[0], len(shown) - 1
            more = f" {others:,} more {'test shows' if others == 1 else 'tests show'} a gap." * bool(others)
            return Answer("Yes.", f"{self._who_is_worse(first)}, by {_amount(first, first.size)}.{more}", "alert")
        if not verdicts:
            return Answer("Not tested.", "A gap needs two groups to compare.")
        if tested := [verdict for verdict in verdicts if verdict.status == "no_evidence"]:
            widest = max(tested, key=lambda verdict: abs(verdict.value or 0))
            return Answer("No gap is shown.", self._measured(widest, len(tested)))
        if all(verdict.status == "too_few" for verdict in verdicts):
            return Answer("Unknown.", f"There are too few {evidence.lacking(self._result)} for a verdict.", "caution")
        return Answer("Not tested.", "Nothing was resampled.", "caution")

    def _measured(self, verdict: Verdict, tested: int) -> str:
        size = numbers.points(abs(verdict.value or 0))
        if not float(size):
            return f"The groups have the same {self._metric}."
        first, second = map(self._name, evidence.gap_sides(self._result)[verdict.gap])
        lower, higher = (second, first) if (verdict.value or 0) > 0 else (first, second)
        opening = "At the widest, " * (tested > 1)
        return f"{opening}{lower} is {size} points of {self._metric} below {higher}, which chance can explain."

    def _certainty(self, run: str) -> Answer:
        verdicts, settings = evidence.primary_verdicts(self._result, run), self._result.settings
        small = sum(verdict.status == "too_few" for verdict in verdicts)
        untested = f" {small} of {len(verdicts)} comparisons had too little data to test." * bool(small)
        if self._shown[run]:
            gap = self._shown[run][0]
            low = writer(gap.metric)(gap.low, signed=False)
            interval = f"{low} to {_amount(gap, gap.high, named=False)} ({numbers.p_statement(gap.p)})"
            return Answer("Chance is unlikely to explain it.", f"Its 95% confidence interval is {interval}.{untested}")
        if tested := [verdict for verdict in verdicts if verdict.status == "no_evidence"]:
            hidden = f"up to {numbers.points(max(map(evidence.could_hide, tested)))} points of {self._metric}"
            if small or any(evidence.is_inconclusive(verdict, settings) for verdict in tested):
                return Answer("Inconclusive.", f"The data could still hide a gap of {hidden}.{untested}", "caution")
            return Answer("The result is narrow.", f"The data could still hide a gap of {hidden}.")
        if not settings.resamples:
            return Answer("Unknown.", "Without resamples, no value has a confidence interval.", "caution")
        if small:
            return Answer("Inconclusive.", "The data can neither show a gap nor rule one out.", "caution")
        rates = self._miss_rates(run)
        if not rates or not numbers.is_defined(rates[0].low):
            return Answer("Unknown.", "There are too few images for a confidence interval.", "caution")
        ends = " to ".join(f"{numbers.points(end)}%" for end in (rates[0].low, rates[0].high))
        return Answer("", f"The 95% confidence interval of the miss rate is {ends}.")

    def _quality(self, run: str) -> Answer:
        if not (rates := self._miss_rates(run)):
            return Answer("Unknown.", "Nobody was counted.", "caution")
        enough = [row for row in rates if not row.too_few] or rates
        best, worst = min(enough, key=lambda row: row.value), max(enough, key=lambda row: row.value)

        def share(row: Any) -> str:
            return f"{numbers.points(row.value)}% for {self._name(row.group)}"

        if len(rates) <= _MOST_GROUPS_NAMED:
            missed = listed([share(row) + " (uncertain)" * row.too_few for row in rates])
        else:
            missed = share(worst) if best is worst else f"from {share(best)} to {share(worst)}"
            missed += ", among the groups with enough data" * (len(enough) < len(rates))
        rest = f"The miss rate is {missed}, at a confidence threshold of {self._result.settings.score:g}."
        whole = self._lookup.row(run, ALL, MISS_RATE)
        if whole is not None and whole.value >= max(row.value for row in rates) + _UNGROUPED_EXCESS:
            rest += f" With the people in no group, it is {numbers.points(whole.value)}%."
        if worst.value <= 0.5:
            return Answer("", rest)
        poor = [self._name(row.group) for row in rates if row.value > 0.5]
        whom = "everyone" if len(poor) == len(rates) else poor[0] if len(poor) == 1 else f"{len(poor)} groups"
        return Answer(f"Poor for {whom}.", rest, "alert")

    def _miss_rates(self, run: str) -> list[Any]:
        rows = (self._lookup.row(run, group, MISS_RATE) for group in self._names.groups or (ALL,))
        return [row for row in rows if row is not None and numbers.is_defined(row.value)]

    def _who_is_worse(self, gap: ShownGap) -> str:
        claim = "has more background false positives" if is_rate(gap.metric) else "is served worse"
        claim = "is missed more often" if gap.metric == MISS_RATE else claim
        where = "" if gap.slice == ALL else f"Where {slice_label(gap.slice)}, "
        return f"{where}{self._name(gap.worse)} {claim} than {self._name(gap.better)}"

    def _name(self, group: str) -> str:
        return group_in_sentence(self._result, group)


def _amount(gap: ShownGap, value: float, *, named: bool = True) -> str:
    unit = "per image" if is_rate(gap.metric) else "points" + f" of {METRIC_NAMES.get(gap.metric, gap.metric)}" * named
    return f"{writer(gap.metric)(value, signed=False)} {unit}"
