"""The sentences about failures that may be the label's."""

from pi_mmdet.core.metrics import MISS_RATE
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.next_steps import failures_command
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import of_run

_MOST_CLASSES = 3


def missed_count(lookup: Lookup, run: str, group: str) -> int:
    row = lookup.row(run, group, MISS_RATE)
    return round(row.value * row.people) if row is not None and row.people else 0


def found_as_sentences(result: Result, lookup: Lookup) -> list[str]:
    sentences = []
    for run in result.runs:
        own = [one for one in result.found_as if (one.run, one.group) == (run, ALL)]
        if own and (missed := missed_count(lookup, run, ALL)):
            classes = [f"{one.people:,} as {one.name}" for one in own[:_MOST_CLASSES]]
            classes += [f"{rest:,} as others"] if (rest := sum(one.people for one in own[_MOST_CLASSES:])) else []
            total = sum(one.people for one in own)
            how = own[0].name if len(own) == 1 else f"another class: {listed(classes)}"
            found = f"{total:,} {'is' if total == 1 else 'are'} found as {how}"
            sentences.append(of_run(result, run, f"Of the {missed:,} missed, {found}."))
    return sentences


def unlabelled_sentence(result: Result) -> str:
    total, runs = sum(result.unlabelled_counts), len(result.runs)
    subject = "1 confident false positive has" if total == 1 else f"{total:,} confident false positives have"
    sentence = f"{subject} the shape of a person, in a place where nothing is labelled."
    if runs == 1:
        return sentence
    return f"{sentence} {'Both' if runs == 2 else f'All {runs}'} models agree on {result.unlabelled_counts[-1]:,}."


def unlabelled_command(result: Result) -> str:
    return failures_command(result, ["--unlabelled"], "unlabelled")
