"""Bins as readers see them: `low (11.4 to 56)` for the stored `11.4..56`, and in order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pi_mmdet.core.result import Result
from pi_mmdet.render.table import Table
from pi_mmdet.report.words.terms import group_label, with_ranges

_NUMBER = r"-?\d+(?:\.\d+)?"
_BIN = re.compile(rf"(?<![\w.])({_NUMBER})\.\.({_NUMBER})(?!\w|\.\d)")
_WORDS = {
    2: ("low", "high"),
    3: ("low", "middle", "high"),
    4: ("low", "lower middle", "upper middle", "high"),
    5: ("very low", "low", "middle", "high", "very high"),
}


def bin_words(attributes: Iterable[tuple[str, Sequence[str]]]) -> dict[str, str]:
    """The word for each bin, given each attribute's name and levels. It is empty where no single word is right."""
    words: dict[str, str] = {}
    for name, levels in attributes:
        rows = [parts for level in levels if len(parts := level.split("+")) == len(name.split("+"))]
        for column in zip(*rows, strict=True):
            bins = sorted(set(filter(_BIN.fullmatch, column)), key=_edges)
            numbered = [f"bin {place}" * (len(bins) > 1) for place in range(1, len(bins) + 1)]
            for level, word in zip(bins, _WORDS.get(len(bins), numbered), strict=True):
                words[level] = word if words.get(level, word) == word else ""
    return words


def asked_bin_words(attribute: str | None, groups: Sequence[str], slices: Sequence[str]) -> dict[str, str]:
    """The words for the bins among an audit's groups and slices."""
    levels = {attribute or "": list(groups)}
    for name, _, level in (each.partition("=") for each in slices):
        levels.setdefault(name, []).append(level)
    return bin_words(levels.items())


class DisplayNames:
    """Rewrites the bins in any text. Every other name is left as it is."""

    def __init__(self, bins: Mapping[str, str], groups: Sequence[str]) -> None:
        self._words = bins
        binned = [group for group in groups if any(part in bins for part in group.split("+"))]
        either = "|".join(map(re.escape, sorted(binned, key=len, reverse=True)))
        self._gap = re.compile(rf"(?<![\w.])({either}) - ({either})(?!\w|\.\d)") if binned else None
        #: Bins from low to high. Other groups keep their order, in which the reference is first.
        self.groups = tuple(sorted(groups, key=_place) if len(binned) == len(groups) else groups)

    @classmethod
    def of(cls, result: Result) -> "DisplayNames":
        return cls(result.bins, result.groups)

    def text(self, text: str) -> str:
        """A gap reads `high - low`, and any other bin `low (11.4 to 56)`."""
        if ".." not in text:
            return text
        if self._gap:
            text = self._gap.sub(lambda gap: f"{self.short(gap[1])} - {self.short(gap[2])}", text)
        return _BIN.sub(lambda found: self._in_full(found[0]), text)

    def short(self, group: str) -> str:
        parts = group.split("+")
        return "+".join(self._words[part] or with_ranges(part) if part in self._words else part for part in parts)

    def group(self, group: str) -> str:
        return self.text(group_label(group))

    def table(self, table: Table) -> Table:
        if not self._words:
            return table
        rows = [
            replace(
                row,
                section=self.text(row.section),
                cells=[replace(cell, text=self.text(cell.text), reason=self.text(cell.reason)) for cell in row.cells],
            )
            for row in table.rows
        ]
        columns = [replace(column, title=self.text(column.title)) for column in table.columns]
        notes = list(map(self.text, table.notes))
        return replace(table, caption=self.text(table.caption), columns=columns, rows=rows, notes=notes)

    def _in_full(self, level: str) -> str:
        if level not in self._words:
            return level
        return f"{self._words[level]} ({with_ranges(level)})" if self._words[level] else with_ranges(level)


def _edges(level: str) -> tuple[float, ...]:
    return tuple(map(float, level.split("..")))


def _place(group: str) -> list[tuple[str, tuple[float, ...]]]:
    return [("", _edges(part)) if _BIN.fullmatch(part) else (part, ()) for part in group.split("+")]
