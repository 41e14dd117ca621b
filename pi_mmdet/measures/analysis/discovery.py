"""Searches the attributes, and their pairs, for the slices in which a gap is wider than in the whole set.

Every slice that the search could have chosen counts in Bonferroni's correction, of p and of the interval alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, ratio
from pi_mmdet.core.metrics import judged_metrics
from pi_mmdet.core.names import Level
from pi_mmdet.grouping.factors import MISSING, Factor, intersect
from pi_mmdet.grouping.plan import FEWEST_PEOPLE
from pi_mmdet.measures.analysis.verdicts import FINDING_ALPHA
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.rows import Row, gap_row
from pi_mmdet.measures.statistics import intervals
from pi_mmdet.measures.statistics.sides import small_sample

MOST_SLICES_PER_GAP = 3
#: Only this many slices, the most promising by a rough test, are resampled at each step.
_SHORTLIST = 12


@dataclass(frozen=True)
class Search:
    """What a search found, the slices of those findings, and how many slices it tried for all gaps together."""

    findings: list[Row]
    tried: int
    slices: list[Level]


@dataclass(frozen=True)
class _Candidate:
    factor: Factor
    code: int

    @property
    def name(self) -> str:
        """The name that `--by` gives this slice."""
        return self.factor.values[self.code].slice_name

    @property
    def people(self) -> Flags:
        return np.asarray(self.factor.codes == self.code)


def discover(run: str, scorer: Scorer, attributes: Sequence[Factor]) -> Search:
    """For each gap, take the slice that is surest to be wide, set its people aside, and search the rest again.

    Setting them aside keeps the slices that merely overlap it out of the findings.
    """
    plan, findings, slices = scorer.plan, [], []
    everyone = plan.people.countable
    tried = sum(len(_ranked(scorer, attributes, pair, everyone)) for pair in plan.gaps.values())
    tests = tried * len(judged_metrics(plan.settings))
    for pair in plan.gaps.values():
        left = everyone
        for _ in range(MOST_SLICES_PER_GAP):
            baseline = _gaps(run, "", scorer, pair, left)
            shown = [
                (row, candidate)
                for candidate in _ranked(scorer, attributes, pair, left)[:_SHORTLIST]
                for metric, gap in _gaps(run, candidate.name, scorer, pair, left & candidate.people).items()
                if (row := _corrected(gap, baseline[metric], tests)).p < FINDING_ALPHA
            ]
            if not shown:
                break
            _, best = max(shown, key=lambda one: min(abs(one[0].estimate.low), abs(one[0].estimate.high)))
            # The finding gives the whole slice's values, which `--by` reproduces.
            whole = _gaps(run, best.name, scorer, pair, everyone & best.people)
            for row in (row for row, candidate in shown if candidate is best):
                reported = _corrected(whole[row.metric], None, tests)
                if reported.p < FINDING_ALPHA:
                    findings.append(replace(reported, p=max(reported.p, row.p)))
                    slices.append(best.factor.values[best.code])
            left = left & ~best.people
    return Search(findings, tried, slices)


def _gaps(run: str, name: str, scorer: Scorer, pair: tuple[str, str], people: Flags) -> dict[str, Row]:
    measured = {group: scorer.judged(scorer.plan.groups[group] & people) for group in pair}
    return {
        metric: gap_row(run, name, metric, {group: measured[group][metric] for group in pair})
        for metric in measured[pair[0]]
    }


def _corrected(row: Row, baseline: Row | None, tests: int) -> Row:
    """The gap must differ from 0, and exceed the `baseline` gap: an even gap is widest somewhere by chance alone."""
    estimate, clusters = row.estimate, row.effective_clusters
    if np.isnan(estimate.p):
        return row
    p = estimate.p
    shift, _ = small_sample(row.sides)
    if baseline is not None:
        excess = intervals.of_difference(row.series - baseline.series, row.sides, clusters)
        p = max(p, excess.p) if excess.value * estimate.value > 0 else 1.0
    half = intervals.t_quantile(clusters, 1 - intervals.ALPHA / (2 * tests)) * estimate.standard_error
    low, high = max(estimate.value + shift - half, -1.0), min(estimate.value + shift + half, 1.0)
    return replace(row, estimate=replace(estimate, low=low, high=high), p=min(p * tests, 1.0))


def _ranked(scorer: Scorer, attributes: Sequence[Factor], pair: tuple[str, str], among: Flags) -> list[_Candidate]:
    """The slices with enough people of both groups, by a test of their excess gap that ignores clusters."""
    sides = [scorer.outcomes.among(scorer.plan.groups[group] & among) for group in pair]
    if not all(len(side.person) for side in sides):
        return []
    asked = {within.name for within in scorer.plan.slices}
    scored = []
    for factor in _with_pairs(attributes, scorer):
        codes, levels = [factor.codes[side.person] - MISSING for side in sides], len(factor.levels) + 1
        counts = np.stack([np.bincount(own, minlength=levels)[1:] for own in codes])
        promise = np.zeros(levels - 1)
        for values in ([side.recall for side in sides], [side.is_miss.astype(np.float64) for side in sides]):
            sums = np.stack(
                [np.bincount(own, one - one.mean(), levels)[1:] for own, one in zip(codes, values, strict=True)]
            )
            promise = np.maximum(promise, _rough_z(sums, counts, [float(one.var()) for one in values]))
        candidates = (_Candidate(factor, int(code)) for code in np.flatnonzero(counts.min(axis=0) >= FEWEST_PEOPLE))
        scored += [(promise[one.code], one) for one in candidates if one.name not in asked]
    return [candidate for _, candidate in sorted(scored, key=lambda one: -one[0])]


def _rough_z(sums: NDArray[np.number], counts: NDArray[np.number], variances: Sequence[float]) -> Floats:
    excess = ratio(sums, counts, undefined=0.0)
    error = np.sqrt(ratio(np.array(variances)[:, None], counts, undefined=0.0).sum(axis=0))
    return ratio(np.abs(excess[0] - excess[1]), error, undefined=0.0)


def _with_pairs(attributes: Sequence[Factor], scorer: Scorer) -> Iterator[Factor]:
    yield from attributes
    for pair in combinations(attributes, 2):
        yield intersect(pair, scorer.plan.people)
