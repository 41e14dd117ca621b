"""Cells to the rows of the results: each value and each gap with its confidence interval, test and counts."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.metrics import AR, HOLDOUT_BOUND, judged_metrics
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan, Support
from pi_mmdet.measures.scoring.cells import Cell, Measured
from pi_mmdet.measures.scoring.inequity import inequity_series, losses
from pi_mmdet.measures.statistics import intervals
from pi_mmdet.measures.statistics.intervals import Estimate
from pi_mmdet.measures.statistics.resampling import Draws
from pi_mmdet.measures.statistics.sample_size import holdout_bound
from pi_mmdet.measures.statistics.sides import Side


@dataclass(frozen=True)
class Row:
    """One result.

    Attributes:
        supports: the counts behind its group, or behind a gap's two groups, by name.
        sides: the shares, or the rates, that it adds and subtracts.
        p: corrected for the other tests of its family.
        tallies: the outcomes behind its group, or its two groups, where the metric has any.
        agrees: of a change between runs, that they give each of its people, or images, the same outcome.
    """

    run: str
    slice: str
    group: str
    metric: str
    estimate: Estimate
    supports: Mapping[str, Support]
    sides: tuple[Side, ...]
    images: int
    series: Floats = field(repr=False)
    p: float = math.nan
    tallies: tuple[Tally, ...] = field(default=(), repr=False)
    agrees: bool = False

    @property
    def is_gap(self) -> bool:
        return len(self.supports) == 2

    @property
    def too_few(self) -> bool:
        return any(support.too_few for support in self.supports.values())

    @property
    def family(self) -> tuple[str, str, bool]:
        """Tests are corrected together: a metric's gaps in the whole set, and apart from those its gaps in slices."""
        return self.run, self.metric, self.slice == ALL

    @property
    def effective_clusters(self) -> float:
        return min(support.effective_clusters for support in self.supports.values())


def slice_rows(
    run: str,
    within: str,
    cells: Mapping[str, Cell],
    plan: EvaluationPlan,
    draws: Draws,
    run_count: int,
    brief: bool = False,
) -> list[Row]:
    """The rows of one slice: its groups', then its gaps'. `brief` leaves out the holdout bound and Eq. 1."""
    rows = []
    for group, cell in cells.items():
        rows += [value_row(run, within, group, metric, one) for metric, one in cell.measured.items()]
        if group != ALL and not brief:
            bound = np.array([holdout_bound(cell.support.people, run_count)])
            rows.append(_value_row(run, within, group, HOLDOUT_BOUND, bound, {group: cell.measured[AR]}))
    for reference, other in plan.gaps.values():
        pair = {name: cells[name] for name in (reference, other)}
        for metric in cells[reference].measured:
            rows.append(gap_row(run, within, metric, {name: cell.measured[metric] for name, cell in pair.items()}))
        if not brief:
            rows += _inequity_rows(run, within, pair, draws)
    return rows


def pair_rows(run: str, cells: Mapping[str, Cell], plan: EvaluationPlan) -> list[Row]:
    """The judged gaps in the whole set between groups other than the reference. They are one family of tests."""
    rows = [
        # Sixty groups make 1,711 pairs, so their resamples are not kept.
        replace(gap_row(run, ALL, metric, {name: cells[name].measured[metric] for name in pair}), series=np.empty(0))
        for pair in combinations(list(plan.groups)[1:], 2)
        for metric in judged_metrics(plan.settings)
    ]
    return corrected_together(rows)


def value_row(run: str, within: str, group: str, metric: str, measured: Measured) -> Row:
    """One group's value."""
    return _value_row(run, within, group, metric, measured.series, {group: measured})


def gap_row(run: str, within: str, metric: str, pair: Mapping[str, Measured]) -> Row:
    """The first group's value minus the second's."""
    first, second = pair.values()
    series, supports = first.series - second.series, {name: one.support for name, one in pair.items()}
    sides = _side(first, metric), -_side(second, metric)
    estimate = guarded(intervals.of_difference(series, sides, _fewest_clusters(supports.values())), supports.values())
    images, tallies = _image_count(pair.values()), _tallies(pair.values())
    return Row(run, within, " - ".join(pair), metric, estimate, supports, sides, images, series, tallies=tallies)


def with_corrected_p(rows: Sequence[Row]) -> list[Row]:
    """Apply Holm's correction within each family."""
    families = defaultdict(list)
    for index, row in enumerate(rows):
        if not math.isnan(row.estimate.p):
            families[row.family].append(index)
    corrected = list(rows)
    for members in families.values():
        for index, row in zip(members, corrected_together([rows[index] for index in members]), strict=True):
            corrected[index] = row
    return corrected


def corrected_together(rows: Sequence[Row]) -> list[Row]:
    """Apply Holm's correction to these rows as one family."""
    corrected = intervals.holm([row.estimate.p for row in rows])
    return [replace(row, p=float(p)) for row, p in zip(rows, corrected, strict=True)]


def guarded(estimate: Estimate, supports: Iterable[Support]) -> Estimate:
    """Withhold the interval where one cluster is all there is to resample, and the test where people are too few."""
    counts = list(supports)
    if any(support.clusters < 2 for support in counts):
        return Estimate(estimate.value)
    return replace(estimate, p=math.nan) if any(support.too_few for support in counts) else estimate


def _value_row(run: str, within: str, group: str, metric: str, series: Floats, behind: Mapping[str, Measured]) -> Row:
    supports = {name: one.support for name, one in behind.items()}
    people = min(_distinct(one) for one in behind.values())
    side = intervals.side_of(series, _fewest_clusters(supports.values()), people, metric)
    estimate, images = guarded(intervals.of_side(side), supports.values()), _image_count(behind.values())
    return Row(
        run, within, group, metric, estimate, supports, (side,), images, series, tallies=_tallies(behind.values())
    )


def _inequity_rows(run: str, within: str, pair: Mapping[str, Cell], draws: Draws) -> list[Row]:
    """Eq. 1 in both directions, and their difference, which is the gap in mean loss."""
    (reference, other), gap, rows = pair.values(), " - ".join(pair), []
    for name in losses(reference.outcomes):
        mean_loss = {group: _mean_loss(cell, name, draws) for group, cell in pair.items()}
        to_reference, to_other = inequity_series(reference.outcomes, other.outcomes, name, draws)
        rows.append(_value_row(run, within, gap, f"{name}_to_reference", to_reference, mean_loss))
        rows.append(_value_row(run, within, gap, f"{name}_to_other", to_other, mean_loss))
        rows.append(gap_row(run, within, f"{name}_difference", mean_loss))
    return rows


def _mean_loss(cell: Cell, name: str, draws: Draws) -> Measured:
    loss, like = losses(cell.outcomes)[name], cell.measured[AR]
    tally = like.tally and replace(like.tally, amounts=loss)
    return replace(like, series=draws.mean(cell.outcomes.image, loss), tally=tally)


def _side(measured: Measured, metric: str) -> Side:
    return intervals.side_of(measured.series, measured.support.effective_clusters, _distinct(measured), metric)


def _distinct(measured: Measured) -> float:
    return measured.tally.distinct if measured.tally else measured.support.distinct_people


def _tallies(behind: Collection[Measured]) -> tuple[Tally, ...]:
    tallies = tuple(one.tally for one in behind if one.tally)
    return tallies if len(tallies) == len(behind) else ()


def _fewest_clusters(supports: Iterable[Support]) -> float:
    return max(min(support.effective_clusters for support in supports), 1.0)


def _image_count(behind: Iterable[Measured]) -> int:
    return int(np.count_nonzero(np.logical_or.reduce([one.images for one in behind])))
