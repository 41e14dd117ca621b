"""A forest plot: gaps with their intervals on one scale. The page sets it as rows of text, and exports draw it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from pi_mmdet.core.result import Status
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Footnotes, Table, TableCell, TableRow
from pi_mmdet.report.words.terms import STATUS_WORDS

_TICK_STEPS = (0.5, 1, 2, 5, 10, 20, 25, 50, 100)
_MOST_TICK_STEPS = 6
# A bar that touched the edge would look cut off.
_MARGIN = 1.03
_MOST_OPEN_SECTIONS = 4


@dataclass(frozen=True)
class ForestLine:
    """One line of the plot. Values are fractions, and a `remark` stands in place of the word for `status`."""

    label: str
    cell: TableCell
    value: float | None
    low: float | None
    high: float | None
    section: str = ""
    status: Status | None = None
    p: float | None = None
    remark: str = ""
    is_finding: bool = False

    @property
    def shows_gap(self) -> bool:
        return self.is_finding or self.status == "gap"

    @property
    def verdict(self) -> str:
        return "Finding" if self.is_finding else self.remark or (STATUS_WORDS[self.status] if self.status else "")

    @property
    def test(self) -> str:
        if not (self.shows_gap or self.status == "no_evidence") or not numbers.is_defined(self.p):
            return ""
        return numbers.p_statement(self.p)


@dataclass(frozen=True)
class Forest:
    """`left` and `right` say what each side of 0 means. `band` shades that many points on both sides."""

    name: str
    caption: str
    lines: Sequence[ForestLine]
    left: str
    right: str
    band: float | None = None
    notes: Sequence[str] = ()

    def shortened(self, most: int, home: str) -> "Forest":
        """At most `most` lines, in their order. Those that show a gap are the last to go."""
        lines = self.lines
        if len(lines) <= most:
            return self
        kept = sorted(sorted(range(len(lines)), key=lambda index: not lines[index].shows_gap)[:most])
        note = f"Only {most:,} of {len(lines):,} lines are shown, those with a gap before others. All are in {home}."
        return replace(self, lines=[lines[index] for index in kept], notes=[*self.notes, note])

    @cached_property
    def ticks(self) -> list[float]:
        """In points, always with room on both sides of 0. The wide interval of a small cell does not set the scale."""
        ends = [-1.0, 1.0, -(self.band or 0), self.band or 0]
        all_small = all(line.cell.too_few or line.cell.undefined for line in self.lines)
        for line in self.lines:
            bounds = (line.low, line.high) if all_small or not line.cell.too_few else ()
            ends += [100 * end for end in (line.value, *bounds) if numbers.is_defined(end)]
        low, high = max(_MARGIN * min(ends), -200), min(_MARGIN * max(ends), 200)
        step = next(step for step in _TICK_STEPS if math.ceil(high / step) - math.floor(low / step) <= _MOST_TICK_STEPS)
        return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]

    def place(self, points: float) -> float:
        """Where a value falls on the scale, from 0 to 100. One beyond it falls on the edge."""
        return round(min(100, max(0, 100 * (points - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]))), 2)

    def sections(self) -> list[tuple[str, list[ForestLine]]]:
        return [(name, list(lines)) for name, lines in groupby(self.lines, lambda line: line.section)]

    @cached_property
    def folds(self) -> bool:
        """Whether the plot is so long that the page folds the sections that show no gap."""
        return len(self.sections()) > _MOST_OPEN_SECTIONS

    @staticmethod
    def tally(lines: Sequence[ForestLine]) -> str:
        """What a folded section holds, as `no evidence: 4, too few: 1`."""
        counts = Counter(line.verdict.lower() for line in lines if line.status or line.is_finding)
        return ", ".join(f"{verdict}: {count}" if counts.total() > 1 else verdict for verdict, count in counts.items())

    def footnotes(self) -> Footnotes:
        return Footnotes([line.cell for line in self.lines], self.notes)

    def table(self) -> Table:
        columns = [Column("", numeric=False), Column("Points"), Column("p"), Column("Verdict", numeric=False)]
        rows = [
            TableRow(
                [
                    TableCell(line.label),
                    line.cell,
                    TableCell(numbers.p_value(line.p) if line.test else ""),
                    TableCell(line.verdict),
                ],
                line.section,
            )
            for line in self.lines
        ]
        return Table(self.name, self.caption, columns, rows, self.notes)
