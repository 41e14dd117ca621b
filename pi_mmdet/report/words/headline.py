"""An audit's headline, cut into a title and paragraphs."""

import re

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Finding, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.groups import display_name
from pi_mmdet.report.evidence import is_inconclusive, lacking, primary_verdicts, shown_gaps
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.answers import FirstScreen
from pi_mmdet.report.words.names import DisplayNames

MOST_MISSED = "Most people are missed."
#: Version 1 gave this second number beside what the data could hide, and the two read as a contradiction.
_DETECTABLE = re.compile(
    r" The smallest gap that this sample would reliably show (in every one of them )?is \S+ points\."
)


def displayed(result: Result, sentence: str) -> str:
    """A stored sentence, which may be an earlier release's, as it is shown now."""
    sentence = _DETECTABLE.sub("", sentence)
    return DisplayNames.of(result).text(sentence) if ".." in sentence else sentence


def paragraphs(result: Result) -> list[str]:
    """The headline, with a paragraph for each run."""
    found, rest = [], displayed(result, result.headline)
    for run in result.runs[1:]:
        if cut := re.search(rf"(?<=\.)\s(?={re.escape(run)}: )", rest):
            found.append(rest[: cut.start()])
            rest = rest[cut.end() :]
    return [*found, rest]


def statements(result: Result, paragraph: str) -> list[str]:
    """A paragraph of the headline, cut so that each finding has a line of its own."""
    for finding in result.findings:
        if finding.sentence in paragraph:
            paragraph = paragraph.replace(f". {finding.sentence}", f".\0{finding.sentence}")
            paragraph = paragraph.replace(f"{finding.sentence} ", f"{finding.sentence}\0")
    return paragraph.split("\0")


def title_and_lead(result: Result, screen: FirstScreen | None = None) -> list[str]:
    """A title, then the headline's paragraphs."""
    title, lead = _title(result), paragraphs(result)
    verdicts = primary_verdicts(result)
    if title.startswith("No evidence") and any(
        verdict.status == "too_few" or is_inconclusive(verdict, result.settings) for verdict in verdicts
    ):
        title = f"{title[:-1]}, but the result is inconclusive."
    if (screen or FirstScreen(result, Lookup(result.results))).misses_most_people():
        title += f" {MOST_MISSED}"
    return [title, *lead]


def _title(result: Result) -> str:
    if len(result.runs) > 1:
        return _tally(result)
    verdicts = primary_verdicts(result)
    if result.findings and not any(verdict.status == "gap" for verdict in verdicts):
        return _findings_title(result)
    names = DisplayNames.of(result)

    def name(group: str) -> str:
        return display_name(result.settings.attribute, group).removesuffix(group) + names.short(group)

    if gaps := [gap for gap in shown_gaps(result, result.runs[0]) if gap.is_verdict]:
        if len(verdicts) == 1:
            return f"There is a gap: {name(gaps[0].worse)} is served worse than {name(gaps[0].better)}."
        tested = sum(verdict.status in ("gap", "no_evidence") for verdict in verdicts)
        return f"There is a gap in {len(gaps)} of {tested} comparisons with {name(result.groups[0])}."
    if any(verdict.status == "no_evidence" for verdict in verdicts):
        others = name(result.groups[1]) if len(verdicts) == 1 else "the other groups"
        return f"No evidence of a gap between {name(result.groups[0])} and {others}."
    if not verdicts:
        return "No groups to compare."
    is_small = all(verdict.status == "too_few" for verdict in verdicts)
    return f"Too few {lacking(result)} for a verdict." if is_small else "Not tested, as nothing was resampled."


def _findings_title(result: Result) -> str:
    """Where the first findings are. It replaces a verdict of no evidence, which would read as an all-clear."""
    tested = {verdict.gap for verdict in result.verdicts}

    def place(finding: Finding) -> str:
        if finding.slice != ALL:
            return "within a slice"
        if finding.gap not in tested:
            return f"between groups other than {DisplayNames.of(result).short(result.groups[0])}"
        return "in the miss rate" if finding.metric == MISS_RATE else "in background false positives"

    places = list(dict.fromkeys(map(place, result.findings)))
    return f"There is a gap {' and '.join(places[:2])}."


def _tally(result: Result) -> str:
    """Several runs' verdicts and findings, counted."""
    primary = [verdict for verdict in result.verdicts if verdict.slice == ALL]
    statuses, runs = {verdict.status for verdict in primary}, len(result.runs)
    shown = {verdict.run for verdict in primary if verdict.status == "gap"} | {each.run for each in result.findings}
    if with_gap := len(shown):
        return f"There is a gap in {'both' if with_gap == runs == 2 else f'{with_gap} of {runs}'} models."
    if "no_evidence" in statuses:
        return f"No evidence of a gap in {'either model' if runs == 2 else f'any of {runs} models'}."
    if statuses == {"too_few"}:
        return f"Too few {lacking(result)} for a verdict."
    return f"{runs} models, with no test of a gap."
