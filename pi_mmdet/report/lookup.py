"""The rows of a result's tables as cells, by run, slice, group and metric."""

from collections.abc import Callable, Iterable
from typing import Any

from pi_mmdet.core.metrics import ADJUSTED, FOUND_LATE, LOG_AVERAGE_MISS_RATE, TRACK_METRICS, is_rate, needs_group
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import TableCell, value_cell


class Lookup:
    """One of a result's tables. `source` names it: `results`, `pairs`, or the changes: `comparisons`, `successive`."""

    def __init__(self, result: Result, source: str = "results") -> None:
        self._result, self._source, frame = result, source, getattr(result, source)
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
            signed=signed and (self._source in ("comparisons", "successive") or bool(row.is_gap)),
            write=writer(metric),
            reason=self._reason(row) if shows_reason else "",
            too_few=bool(row.too_few),
            data={"source": self._source, "run": run, "slice": slice_name, "group": group, "metric": metric},
        )

    def _reason(self, row: Any) -> str:
        """The stored reason, but with the groups that have nobody under the names that readers see."""
        names = self._result.names
        if numbers.is_defined(row.value) or row.metric in ADJUSTED.values():
            return str(row.reason)
        sides = (self.row(row.run, group, row.metric, row.slice) for group in names.sides.get(row.group, [row.group]))
        empty = [names.group(side.group) for side in sides if side is not None and not side.people]
        return nobody_of(empty, row.metric, self._result.settings) if empty else str(row.reason)


def nobody_of(groups: Iterable[str], metric: str, settings: Settings) -> str:
    """Why a value is undefined."""
    if metric in TRACK_METRICS:
        long_enough = f" with {settings.within:,} frames or more" if metric == FOUND_LATE else ""
        return f"no track of {' or '.join(groups)}{long_enough} in this slice"
    where = "in this set-up" if metric == LOG_AVERAGE_MISS_RATE and settings.setup else "in this slice"
    return f"nobody of {' or '.join(groups)} {where}"


def writer(metric: str) -> Callable[..., str]:
    return _rate if is_rate(metric) else numbers.points


def _rate(value: float | None, *, signed: bool) -> str:
    return numbers.decimal(value, 3, signed=signed)


def _why_absent(group: str, metric: str) -> str:
    if group == ALL and needs_group(metric):
        return "this metric compares groups, so it has no value for everyone together"
    return "the audit does not measure this here"
