"""The few sentences and tables that stand for an audit in a terminal or a notebook."""

import re

from pi_mmdet.core.metrics import (
    AP,
    AP50,
    AP75,
    AR,
    LOG_AVERAGE_MISS_RATE,
    METRICS,
    MISS_RATE,
    needs_group,
    overall_metric,
    primary_metric,
)
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.report.evidence import verdict_word
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.findings import findings_table
from pi_mmdet.report.words.answers import FirstScreen
from pi_mmdet.report.words.headline import MOST_MISSED, displayed, paragraphs
from pi_mmdet.report.words.names import DisplayNames
from pi_mmdet.report.words.terms import EARLIER_DEFINITION, PARTIAL_LABELS, SYNTHETIC, is_earlier

# More sentences of one kind would push the verdict off the screen. They are all on the page.
_MOST_SENTENCES = 4
_HEADINGS = {name: METRICS[name].label for name in (AP, AP50, AP75, AR)} | {MISS_RATE: "Miss"}


def opening(result: Result) -> list[str]:
    """The verdict's paragraphs. A model that finds nobody has no gap either, so its misses come first."""
    says_so = not result.settings.synthetic or "synthetic" in result.headline.lower()
    is_poor = FirstScreen(result, Lookup(result.results)).misses_most_people()
    cautions = [SYNTHETIC] * (not says_so) + [EARLIER_DEFINITION] * is_earlier(result) + [MOST_MISSED] * is_poor
    return cautions + paragraphs(result)


def decisions(result: Result) -> list[str]:
    """The paragraphs after the verdict: the gates, the failed ones first, and then the other sentences."""
    gates = sorted(result.gates, key=lambda gate: gate.outcome == "passed")
    return [*(named(result, gate.run, gate.sentence) for gate in gates), *explanations(result)]


def explanations(result: Result) -> list[str]:
    changes = sorted(result.changes, key=lambda change: not change.levelled_down)
    adjustments = sorted(result.adjustments, key=lambda adjustment: adjustment.share_explained is None)
    return [
        *(named(result, threshold.run, threshold.sentence) for threshold in result.thresholds),
        *_first([named(result, item.run, item.sentence) for item in adjustments], "adjusted gaps"),
        *_first([named(result, change.run, change.sentence) for change in changes], "changes"),
    ]


def named(result: Result, run: str, sentence: str) -> str:
    """A sentence about one run, which names it where there are several."""
    sentence = displayed(result, sentence)
    names_it = re.search(rf"(?<!\S){re.escape(run)}[:,]", sentence)
    return sentence if len(result.runs) == 1 or names_it else f"{run}: {sentence}"


def summary_tables(result: Result, *, slices: bool = False, findings: int | None = 0) -> list[Table]:
    """The main metrics of each group and gap, then that many findings, or all of them for None."""
    tables = [_metrics_table(result, result.slices if slices else result.slices[:1])]
    if findings != 0 and (found := findings_table(result, findings)):
        tables.append(found)
    return list(map(DisplayNames.of(result).table, tables))


def _metrics_table(result: Result, slices: tuple[str, ...]) -> Table:
    lookup = Lookup(result.results)
    names = [*DisplayNames.of(result).groups, *lookup.gaps]
    # A row with a finding must not read "no evidence", whatever its balanced AP says.
    found = {(finding.run, finding.slice, finding.gap) for finding in result.findings}
    verdicts = {(verdict.run, verdict.slice, verdict.gap): verdict for verdict in result.verdicts}
    statuses = {
        key: "finding" if key in found and verdict.status != "gap" else verdict_word(verdict, result.settings).lower()
        for key, verdict in verdicts.items()
    }
    tested = (primary_metric if result.groups else overall_metric)(result.settings)
    headings = _HEADINGS | ({LOG_AVERAGE_MISS_RATE: "MR-2"} if result.settings.setup else {})
    plain = [metric for metric in headings if metric != tested and metric in lookup.metrics]

    rows = []
    for run in result.runs:
        for slice_name in slices:
            parts = [run] * (len(result.runs) > 1) + ["whole set" if slice_name == ALL else slice_name] * (
                len(slices) > 1
            )
            for name in [*names, ALL] if slice_name == ALL or not names else names:
                if (row := lookup.row(run, name, AR, slice_name)) is None:
                    continue
                cells = [TableCell(name), TableCell("" if row.is_gap else numbers.count(row.people))]
                last = (
                    lookup.cell(run, name, tested, slice_name)
                    if name != ALL or not needs_group(tested)
                    else TableCell("")
                )
                others = [lookup.cell(run, name, metric, slice_name, interval=False) for metric in plain]
                cells += [*others, last] if names else [last, *others]
                if statuses:
                    cells.append(TableCell(statuses.get((run, slice_name, name), "")))
                rows.append(TableRow(cells, ", ".join(parts), strong=bool(row.is_gap)))

    titles = [headings[metric] for metric in plain]
    columns = [Column(result.settings.attribute or "Group", numeric=False), Column("People")]
    columns += map(Column, [*titles, tested] if names else [tested, *titles])
    columns += [Column("Verdict", numeric=False)] * bool(statuses)
    caption = f"Values are in points. Miss is the miss rate at a confidence threshold of {result.settings.score:g}."
    if result.settings.setup:
        caption += f" MR-2 is the log-average miss rate in the set-up {result.settings.setup!r}."
    if result.settings.partial_labels:
        caption += f" {PARTIAL_LABELS}"
    elif lookup.gaps:
        caption += " A raw AP gap depends on group size. Balanced AP (bAP) does not, so it decides the verdict."
    return Table(
        "summary",
        caption,
        columns,
        rows,
        ["The slices are in the report. With --verbose, `audit` and `report` print them."]
        * (len(slices) < len(result.slices)),
    )


def _first(sentences: list[str], kind: str) -> list[str]:
    rest = len(sentences) - _MOST_SENTENCES
    return sentences if rest <= 1 else [*sentences[:_MOST_SENTENCES], f"{rest} more {kind} are in the report."]
