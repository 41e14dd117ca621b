"""An audit's forest plots. A line shows a verdict only where the engine gave that same value a verdict."""

from dataclasses import replace

from pi_mmdet.core.metrics import (
    ADJUSTED,
    AP_OWN,
    AP_SHARED,
    MISS_RATE,
    MISS_RATE_ADJUSTED,
    overall_metric,
    primary_metric,
)
from pi_mmdet.core.result import Result, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.report.figures.forest import Forest, ForestLine
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import METRIC_NAMES, captioned, intervals_clause, metric_label, of_run, verdict_word


class AuditForests:
    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result = result
        self._lookup = lookup
        self._names = result.names
        self._metric = primary_metric(result.settings)
        self._unit = f"in points{intervals_clause(result.settings)}"
        self._verdicts = {(verdict.run, verdict.slice, verdict.gap): verdict for verdict in result.verdicts}
        self._findings = {(each.run, each.slice, each.gap, each.metric): each for each in result.findings}
        self._pairs = [(run, gap) for run in result.runs for gap in lookup.gaps]

    def every_forest(self) -> list[Forest]:
        return list(
            filter(None, [self.primary(), self.by_slice(), self.side_by_side(), self.miss_rates(), self.changes()])
        )

    def primary(self) -> Forest | None:
        by_run = len(self._result.runs) > 1 and len(self._lookup.gaps) == 1
        lines = []
        for run, gap in self._pairs:
            name = self._names.gap(gap)
            lines.append(self._tested(run, gap, *((run, name) if by_run else (name, of_run(self._result, run, "")))))
        return self._gated("verdict", f"The gap in {METRIC_NAMES[self._metric]}, {self._unit}.", lines)

    def by_slice(self) -> Forest | None:
        if len(self._result.slices) == 1:
            return None
        lines = [
            self._tested(run, gap, self._names.slice(slice_name), self._section(run, gap), slice_name)
            for run, gap in self._pairs
            for slice_name in self._result.slices
        ]
        return self._forest("gap_by_slice", f"The gap in {METRIC_NAMES[self._metric]} by slice, {self._unit}.", lines)

    def side_by_side(self) -> Forest | None:
        raw = {metric: metric_label(self._result, metric) for metric in (AP_OWN, AP_SHARED)}
        is_partial, lines = self._result.settings.partial_labels, []
        plain, adjusted = ("Unadjusted", "Adjusted") if is_partial else ("Balanced", "Balanced and adjusted")
        for run, gap in self._pairs:
            section = self._section(run, gap)
            lines += [
                replace(_line(self._lookup, run, gap, metric, label, section), remark="Depends on size")
                for metric, label in raw.items()
                if metric in self._lookup.metrics
            ]
            lines.append(self._tested(run, gap, plain, section))
            if self._result.settings.adjust:
                lines.append(_line(self._lookup, run, gap, ADJUSTED[self._metric], adjusted, section))
        metric = METRIC_NAMES[overall_metric(self._result.settings)]
        caption = (
            f"The gap in {metric}, measured in each way, {self._unit}. Only the {plain.lower()} gap has a verdict."
        )
        return self._forest("raw_balanced_adjusted", caption, lines)

    def miss_rates(self) -> Forest | None:
        """The miss-rate gaps, in the whole set, adjusted and by slice."""
        lines = []
        for run, gap in self._pairs:
            section = self._section(run, gap)
            whole, *slices = (self._miss_rate(run, gap, section, name) for name in self._result.slices)
            adjusted = _line(self._lookup, run, gap, MISS_RATE_ADJUSTED, "Whole set, adjusted", section)
            lines += [whole, adjusted, *slices] if self._result.settings.adjust else [whole, *slices]
        caption = f"The gap in miss rate, {self._unit}. The group with the higher rate is served worse."
        forest = self._gated("miss_rate_gaps", caption, lines)
        return forest and replace(forest, left=forest.right, right=forest.left)

    def changes(self) -> Forest | None:
        changes = Lookup(self._result, "comparisons")
        baseline, *later = self._result.runs
        metric = self._metric if self._result.groups else overall_metric(self._result.settings)
        lines = [
            _line(changes, run, name, metric, label, f"{run}, against {baseline}")
            for run in later
            for name, label in [
                *((group, self._names.group(group)) for group in self._names.in_order or (ALL,)),
                *((gap, f"Gap {self._names.gap(gap)}") for gap in changes.gaps),
            ]
        ]
        caption = captioned(self._result, f"The change in {METRIC_NAMES[metric]} from {baseline}, {self._unit}.")
        return Forest("model_changes", caption, lines, "lower", "higher") if lines else None

    def _tested(self, run: str, gap: str, label: str, section: str, slice_name: str = ALL) -> ForestLine:
        verdict = self._verdicts.get((run, slice_name, gap))
        line = _line(self._lookup, run, gap, self._metric, label, section, slice_name, verdict)
        return replace(line, remark=verdict_word(verdict, self._result.settings)) if verdict else line

    def _miss_rate(self, run: str, gap: str, section: str, slice_name: str) -> ForestLine:
        line = _line(self._lookup, run, gap, MISS_RATE, self._names.slice(slice_name), section, slice_name)
        finding = self._findings.get((run, slice_name, gap, MISS_RATE))
        return line if finding is None else replace(line, is_finding=True, p=finding.p)

    def _gated(self, name: str, caption: str, lines: list[ForestLine]) -> Forest | None:
        if (band := self._result.settings.max_gap) is not None:
            caption += f" The shaded band is the release gate of {band:g} points."
        return self._forest(name, caption, lines, band)

    def _section(self, run: str, gap: str) -> str:
        return of_run(self._result, run, self._names.gap(gap))

    def _forest(self, name: str, caption: str, lines: list[ForestLine], band: float | None = None) -> Forest | None:
        if not lines:
            return None
        reference, *others = (self._names.group(group, short=True) for group in self._result.groups)
        other = others[0] if len(others) == 1 else "other group"
        sides = f"{reference} served worse", f"{other} served worse"
        return Forest(name, captioned(self._result, caption), lines, *sides, band)


def _line(
    lookup: Lookup,
    run: str,
    group: str,
    metric: str,
    label: str,
    section: str,
    slice_name: str = ALL,
    verdict: Verdict | None = None,
) -> ForestLine:
    row = lookup.row(run, group, metric, slice_name)
    value, low, high = (None, None, None) if row is None else (row.value, row.low, row.high)
    status, p = (None, None) if verdict is None else (verdict.status, verdict.p)
    return ForestLine(label, lookup.cell(run, group, metric, slice_name), value, low, high, section, status, p)
