"""The sentences about tracks."""

from pi_mmdet.core.metrics import DROPPED, FOUND_LATE, NEVER_FOUND, TRACK_METRICS, duration
from pi_mmdet.core.result import Result, Strip
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import metric_label, of_run


def never_found(lookup: Lookup, run: str) -> str:
    """It is empty without tracks."""
    if (row := lookup.row(run, ALL, NEVER_FOUND)) is None:
        return ""
    count, people = round(row.value * row.people), "person" if row.people == 1 else "people"
    return f"Of {row.people:,} tracked {people}, {_are(count)} never found."


def track_sentences(result: Result) -> list[str]:
    """Everyone's tracks in the first run and the last."""
    if not (result.results["metric"] == NEVER_FOUND).any():
        return []
    lookup, frames, sentences = Lookup(result), duration(result.settings.within, result.settings), []
    for run in dict.fromkeys([result.runs[0], result.runs[-1]]):
        never, late, dropped = (lookup.row(run, ALL, metric) for metric in TRACK_METRICS)
        if never is None:
            continue
        parts = [never_found(lookup, run)]
        if late.people:
            count = _are(round(late.value * late.people))
            parts.append(f"Of the {late.people:,} in view for {frames} or more, {count} not found in that time.")
        count = _are(round(dropped.value * dropped.people))
        parts.append(f"After being found, {count} missed for {frames} in a row.")
        sentences.append(of_run(result, run, " ".join(parts)))
    return sentences


def strip_title(result: Result, strip: Strip) -> str:
    who = "" if strip.group == ALL else f": {result.names.group(strip.group)}"
    return f"{metric_label(result, strip.kind)}{who}."


def strip_story(result: Result, strip: Strip) -> str:
    settings = result.settings
    length = duration(strip.length, settings)
    stories = {
        NEVER_FOUND: f"Missed in all of {length}." if strip.length > 1 else "Missed in their one frame.",
        FOUND_LATE: f"First found after {duration(strip.first_found or 0, settings)}, of {length}.",
        DROPPED: f"Missed for {duration(strip.longest_dropout, settings)} in a row, of {length}.",
    }
    where = f"Track {strip.track}" + (f" of {strip.video}" if strip.video else "")
    return f"{stories[strip.kind]} {where}{f', under {strip.run}' if len(result.runs) > 1 else ''}."


def _are(count: int) -> str:
    return {0: "none is", 1: "1 is"}.get(count, f"{count:,} are")
