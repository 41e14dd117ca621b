"""The rows of a result's tables as cells, by run, slice, group and metric."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from pi_mmdet.core.metrics import is_rate, needs_group
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import TableCell, value_cell


class Lookup:
    """One of a result's tables. `source` names it: `results`, `pairs`, or `comparisons`, which holds changes."""

    def __init__(self, frame: pd.DataFrame, source: str = "results") -> None:
        self._source = source
        self._rows = {(row.run, row.slice, row.group, row.metric): row for row in frame.itertuples(index=False)}
        self.metrics = {key[3] for key in self._rows}
        #: The gaps' names, such as `LS - DS`, in the engine's order.
        self.gaps = list(dict.fromkeys(key[2] for key, row in self._rows.items() if row.is_gap))

    def row(self, run: str, group: str, metric: str, slice_name: str = ALL) -> Any:
        """A named tuple of `RESULT_COLUMNS`, or None where the audit has no such value."""
        return self._rows.get((run, slice_name, group, metric))

    def cell(
        self, run: str, group: str, metric: str, slice_name: str = ALL, *, interval: bool = True, signed: bool = True
    ) -> TableCell:
        """A value as a cell. Gaps and changes show their sign, unless `signed` is off."""
        row = self.row(run, group, metric, slice_name)
        if row is None:
            return value_cell(None, reason=_why_absent(group, metric))
        shows_reason = interval or not numbers.is_defined(row.value)
        return value_cell(
            row.value,
            *((row.low, row.high) if interval else ()),
            signed=signed and (self._source == "comparisons" or bool(row.is_gap)),
            write=writer(metric),
            reason=row.reason if shows_reason else "",
            too_few=bool(row.too_few),
            data={"source": self._source, "run": run, "slice": slice_name, "group": group, "metric": metric},
        )


def writer(metric: str) -> Callable[..., str]:
    return _rate if is_rate(metric) else numbers.points


def _rate(value: float | None, *, signed: bool) -> str:
    return numbers.decimal(value, 3, signed=signed)


def _why_absent(group: str, metric: str) -> str:
    if group == ALL and needs_group(metric):
        return "this metric compares groups, so it has no value for everyone together"
    return "the audit does not measure this here"
