"""An audit's tables, for the page and for papers."""

from collections.abc import Sequence
from dataclasses import replace

from pi_mmdet.core.metrics import (
    ADJUSTED,
    COMPARED_METRICS,
    LOG_AVERAGE_MISS_RATE,
    MAIN_METRICS,
    MISS_RATE,
    primary_metric,
    shown_in,
)
from pi_mmdet.core.option import flag_of
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.findings import findings_table, pairs_table
from pi_mmdet.report.words.terms import (
    PROTOCOL_WORDS,
    RAW_GAP_CAUTION,
    captioned,
    intervals_clause,
    metric_label,
    of_run,
)

# With more groups than this, a column for each under each metric would not fit a page.
_MOST_GROUPS_ACROSS = 3
_NO_VERDICT = "These intervals are not verdicts. Among many intervals, some exclude 0 by chance."
_NO_SHARE = "no gap is shown, or too few people are alike enough, so there is no share to explain"


class AuditTables:
    """Each method gives one table, or None where the audit has nothing to put in it."""

    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result = result
        self._lookup = lookup
        self._names = result.names
        self._with_intervals = intervals_clause(result.settings)

    def every_table(self) -> list[Table]:
        """For export, where the paper's table has no page around it and so carries the caution itself."""
        tables = [self.census(), self._cautioned(self.paper()), self.raw(), self.balanced(), self.slices()]
        tables += [
            findings_table(self._result),
            pairs_table(self._result),
            self.adjusted(),
            self.misses(),
            self.background(),
            self.errors(),
            self.inequity(),
            self.holdout(),
            self.confounders(),
            self.comparisons(),
            self.gates(),
        ]
        return list(filter(None, tables))

    def census(self) -> Table:
        census = self._result.census
        total, places = census["people"].sum(), {group: place for place, group in enumerate(self._names.in_order)}
        rows = [
            TableRow(
                [
                    TableCell(self._names.group(row.who)),
                    TableCell(numbers.count(row.people)),
                    value_cell(row.people / max(total, 1)),
                    TableCell(numbers.count(row.images)),
                ],
                "Counted" if row.counted else "Left out of the groups" if self._result.groups else "Left out",
            )
            for row in sorted(census.itertuples(), key=lambda row: places.get(row.who, len(places)))
        ]
        columns = [Column("Who", numeric=False), Column("People"), Column("Share (%)"), Column("Images")]
        return Table("people", self._caption("The people in the ground truth."), columns, rows, section_title="Role")

    def paper(self) -> Table | None:
        """The layout of the paper's Tables 3 to 9: each group under each metric, and a row for each model."""
        if self._result.settings.partial_labels:
            return None
        groups = self._names.in_order or (ALL,)
        if len(groups) > _MOST_GROUPS_ACROSS:
            return self._by_group("paper", self._paper_caption(), shown_in("paper"), intervals=False)
        columns = [Column("Model", numeric=False)]
        columns += [
            Column(self._names.group(group), f"{metric} (%)") for metric in shown_in("paper") for group in groups
        ]
        rows = []
        for slice_name in self._result.slices:
            for run in self._result.runs:
                cells = [
                    self._lookup.cell(run, group, metric, slice_name, interval=False)
                    for metric in shown_in("paper")
                    for group in groups
                ]
                rows.append(self._paper_row(run, slice_name, cells))
        if len(self._result.runs) == 1 and len(self._result.slices) > 1:
            columns[0] = Column("Slice", numeric=False)
        return Table("paper", self._caption(self._paper_caption()), columns, rows, section_title="Slice")

    def raw(self) -> Table | None:
        caption = f"Raw AP in the whole set, in points{self._with_intervals}."
        return self._cautioned(self._by_group("raw_ap", caption, shown_in("paper")))

    def balanced(self) -> Table | None:
        metrics = shown_in("balanced_ap")
        return self._by_group("balanced_ap", f"Balanced AP in the whole set, in points{self._with_intervals}.", metrics)

    def slices(self) -> Table | None:
        metrics = (*MAIN_METRICS, LOG_AVERAGE_MISS_RATE) if self._result.settings.setup else MAIN_METRICS
        caption = f"Each group in each slice, in points{self._with_intervals}."
        return self._by_group("slices", caption, metrics, self._result.slices[1:])

    def misses(self) -> Table | None:
        metrics = shown_in("misses")
        also = "" if self._result.settings.partial_labels else ", and false positives"
        return self._by_group("misses", f"Recall and misses in points{also}{self._with_intervals}.", metrics)

    def background(self) -> Table | None:
        caption = f"False positives that lie on nobody, in each group's images{self._with_intervals}."
        return self._by_group("background", caption, shown_in("background"))

    def adjusted(self) -> Table | None:
        """Each gap before and after adjusting, and the share of it that the adjusted attributes explain."""
        rows = []
        for each in self._result.adjustments:
            shares = {
                primary_metric(self._result.settings): (each.share_explained, each.share_low, each.share_high),
                MISS_RATE: (each.miss_rate_share_explained, each.miss_rate_share_low, each.miss_rate_share_high),
            }
            for metric, share in shares.items():
                if ADJUSTED[metric] in self._lookup.metrics:
                    cells = [self._lookup.cell(each.run, each.gap, name) for name in (metric, ADJUSTED[metric])]
                    cells.append(value_cell(*share, reason="" if share[0] is not None else _NO_SHARE))
                    label = TableCell(f"{self._names.gap(each.gap)}: {metric_label(self._result, metric)}")
                    rows.append(TableRow([label, *cells], self._section(each.run, "")))
        columns = [Column("Gap", numeric=False), *map(Column, ("Unadjusted", "Adjusted", "Share explained (%)"))]
        mix = ", ".join(self._result.settings.adjust)
        caption = self._caption(f"Each gap at an equal mix of {mix}, in points{self._with_intervals}.")
        return Table("adjusted", caption, columns, rows, section_title="Model") if rows else None

    def errors(self) -> Table | None:
        caption = f"The outcome for each group's people, in per cent{self._with_intervals}."
        return self._by_group("errors", caption, shown_in("errors"))

    def holdout(self) -> Table | None:
        return self._by_group(
            "holdout_bound", "The paper's holdout bound, in points.", shown_in("holdout_bound"), intervals=False
        )

    def inequity(self) -> Table | None:
        if not self._lookup.gaps:
            return None
        reference, *others = map(self._names.group, self._result.groups)
        titles = {
            "inequity_to_reference": f"Against {reference}",
            "inequity_to_other": f"Against {others[0] if len(others) == 1 else 'the other'}",
            "inequity_difference": "Difference",
        }
        rows = []
        for run in self._result.runs:
            for prefix, loss in (("", "Loss: 1 - IoU"), ("miss_", "Loss: a miss")):
                for gap in self._lookup.gaps:
                    cells = [
                        self._lookup.cell(run, gap, prefix + metric, signed=metric.endswith("difference"))
                        for metric in titles
                    ]
                    rows.append(TableRow([TableCell(self._names.gap(gap)), *cells], self._section(run, loss)))
        caption = self._caption(f"Predictive inequity (the paper's Eq. 1), in points{self._with_intervals}.")
        return Table("inequity", caption, [Column("Pair", numeric=False), *map(Column, titles.values())], rows)

    def confounders(self) -> Table | None:
        if self._result.confounders.empty:
            return None
        effects = {"Recall (AR)": ("cost", "explained"), "Miss rate": ("miss_rate_cost", "miss_rate_explained")}
        rows = [
            TableRow(
                [
                    TableCell(row.attribute),
                    value_cell(row.imbalance),
                    *(
                        value_cell(getattr(row, name), signed=name == gap_caused)
                        for cost, gap_caused in effects.values()
                        for name in (cost, gap_caused)
                    ),
                    TableCell(row.detail),
                ],
                self._section(run, self._names.gap(gap)),
            )
            for (run, gap), candidates in self._result.confounders.groupby(["run", "gap"], sort=False)
            for row in candidates.itertuples()
        ]
        columns = [Column("Attribute", numeric=False), Column("Imbalance")]
        columns += [Column(title, over) for over in effects for title in ("Cost", "Gap it would cause")]
        caption = self._caption("Candidate confounders, the likeliest first, in points.")
        return Table("confounders", caption, [*columns, Column("Where the groups differ", numeric=False)], rows)

    def comparisons(self) -> Table | None:
        if self._result.comparisons.empty:
            return None
        caption = f"Each model minus {self._result.runs[0]}, in points{self._with_intervals}."
        return self._by_group("comparisons", caption, COMPARED_METRICS, lookup=Lookup(self._result, "comparisons"))

    def gates(self) -> Table | None:
        rows = [
            TableRow([TableCell(gate.run), TableCell(flag_of(gate.option)), TableCell(gate.sentence)])
            for gate in self._result.gates
        ]
        columns = [Column(title, numeric=False) for title in ("Model", "Gate", "Outcome")]
        return Table("gates", self._caption("The release gates."), columns, rows) if rows else None

    def _by_group(
        self,
        name: str,
        caption: str,
        metrics: Sequence[str],
        slices: Sequence[str] = (ALL,),
        *,
        intervals: bool = True,
        lookup: Lookup | None = None,
    ) -> Table | None:
        """A row for each group, for each gap and for everyone, and a column for each metric that the audit has."""
        lookup = lookup or self._lookup
        metrics = [metric for metric in metrics if metric in lookup.metrics]
        rows = []
        for run in self._result.runs:
            for slice_name in slices:
                section = self._section(run, "" if tuple(slices) == (ALL,) else self._names.slice(slice_name))
                for group in (*self._names.in_order, *lookup.gaps, ALL):
                    stored = next(filter(None, (lookup.row(run, group, m, slice_name) for m in metrics)), None)
                    if stored is None:
                        continue
                    cells = [
                        TableCell(self._names.group(group)),
                        TableCell("" if stored.is_gap else numbers.count(stored.people)),
                    ]
                    cells += [lookup.cell(run, group, metric, slice_name, interval=intervals) for metric in metrics]
                    rows.append(TableRow(cells, section, strong=bool(stored.is_gap)))
        columns = [Column("Group", numeric=False), Column("People")]
        columns += [Column(metric_label(self._result, metric)) for metric in metrics]
        untested = any(row.strong and cell.interval for row in rows for cell in row.cells)
        return Table(name, self._caption(caption), columns, rows, [_NO_VERDICT] if untested else []) if rows else None

    def _cautioned(self, table: Table | None) -> Table | None:
        return replace(table, notes=[RAW_GAP_CAUTION]) if table and self._lookup.gaps else table

    def _paper_row(self, run: str, slice_name: str, cells: list[TableCell]) -> TableRow:
        if len(self._result.slices) == 1:
            return TableRow([TableCell(run), *cells])
        if len(self._result.runs) == 1:
            return TableRow([TableCell(self._names.slice(slice_name)), *cells])
        return TableRow([TableCell(run), *cells], self._names.slice(slice_name))

    def _paper_caption(self) -> str:
        if not self._result.groups:
            return "Average precision over every person and image."
        return f"Average precision by group: {PROTOCOL_WORDS[self._result.settings.protocol]}."

    def _section(self, run: str, rest: str) -> str:
        return of_run(self._result, run, rest)

    def _caption(self, caption: str) -> str:
        return captioned(self._result, caption)
