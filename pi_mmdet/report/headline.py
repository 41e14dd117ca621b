"""An audit's headline, cut into a title and paragraphs."""

import re

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Finding, Result
from pi_mmdet.core.vocabulary import ALL


def paragraphs(result: Result) -> list[str]:
    """The headline, with a paragraph for each run."""
    found, rest = [], result.headline
    for run in result.runs[1:]:
        if cut := re.search(rf"(?<=\.)\s(?={re.escape(run)}: )", rest):
            found.append(rest[: cut.start()])
            rest = rest[cut.end() :]
    return [*found, rest]


def title_and_lead(result: Result) -> list[str]:
    """A title, then the paragraphs under it."""
    if len(result.runs) > 1:
        return [_tally(result), *paragraphs(result)]
    if result.findings and not any(each.slice == ALL and each.status == "gap" for each in result.verdicts):
        return [_findings_title(result), result.headline]
    # A full stop or colon ends the title, unless it is part of a name, or comes too soon: "There is a gap: ...".
    names = "".join(f"{re.escape(group)}|" for group in sorted(result.groups, key=len, reverse=True))
    title = re.match(rf"((?>{names}.){{16,}}?)[.:] ", result.headline)
    return [f"{title[1]}.", result.headline[title.end() :]] if title else [result.headline]


def _findings_title(result: Result) -> str:
    """Where the first findings are. It replaces a verdict of no evidence, which would read as an all-clear."""
    tested = {verdict.gap for verdict in result.verdicts}

    def place(finding: Finding) -> str:
        if finding.slice != ALL:
            return "within a slice"
        if finding.gap not in tested:
            return f"between groups other than {result.groups[0]}"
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
        untested = ", where it could be tested" * (len(statuses) > 1)
        return f"No evidence of a gap in {'either model' if runs == 2 else f'any of {runs} models'}{untested}."
    if statuses == {"too_few"}:
        return "Too few people for a verdict."
    return f"{runs} models, with no test of a gap."
