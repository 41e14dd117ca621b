"""The share of each group's people that had each outcome, as the parts of a bar."""

from dataclasses import dataclass

from pi_mmdet.core.result import ErrorKind, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import ERROR_WORDS

#: From dark to light, so that the order survives in grey.
ERROR_COLOURS: dict[ErrorKind, str] = {
    "undetected": "#7f1d1d",
    "low_score": "#e0823c",
    "loose": "#f5d488",
    "found": "#e9edf1",
}


@dataclass(frozen=True)
class Bar:
    run: str
    group: str
    label: str
    shares: dict[ErrorKind, float]
    too_few: bool


def error_bars(result: Result, lookup: Lookup) -> list[Bar]:
    bars, names = [], result.names
    for run in result.runs:
        for group in names.in_order or (ALL,):
            rows = {kind: lookup.row(run, group, kind) for kind in ERROR_WORDS}
            if all(row is not None and numbers.is_defined(row.value) for row in rows.values()):
                shares = {kind: row.value for kind, row in rows.items()}
                bars.append(Bar(run, group, names.group(group), shares, bool(rows["undetected"].too_few)))
    return bars
