"""Which other attributes could be behind a gap: those that fall unevenly across the groups, and cost recall."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pi_mmdet.measures.arrays import ratio
from pi_mmdet.measures.design import FEWEST_PEOPLE, Design
from pi_mmdet.measures.factors import BUILT_IN, Factor, read_factor
from pi_mmdet.measures.outcomes import Outcomes
from pi_mmdet.tables import Labels

#: An attribute with more levels than this is a name, such as a video's, and chance alone would make it uneven.
MOST_LEVELS = 20


def candidates(labels: Labels, design: Design) -> list[Factor]:
    """Every attribute that varies among the counted people, other than those that make the groups and clusters."""
    taken = {design.settings.cluster, *(design.settings.attribute or "").split("+")}
    names = [name for name in dict.fromkeys([*labels.attribute_names, *BUILT_IN]) if name not in taken]
    factors = [read_factor(name, labels, design.people, design.grouped) for name in names]
    return [factor for factor in factors if 2 <= np.count_nonzero(factor.sizes(design.grouped)) <= MOST_LEVELS]


def rank_confounders(
    run: str, factors: Sequence[Factor], outcomes: Mapping[str, Outcomes], design: Design
) -> list[tuple[Any, ...]]:
    """Rows of `CONFOUNDER_COLUMNS`: for each gap, the candidates by the size of the AR gap that each would cause."""
    rows = []
    for gap, pair in design.gaps.items():
        weighed = [_weigh(factor, {name: outcomes[name] for name in pair}) for factor in factors]
        rows += [
            (run, gap, *row, np.nan, np.nan) for row in sorted(filter(None, weighed), key=lambda row: -abs(row[3]))
        ]
    return rows


def _weigh(factor: Factor, sides: Mapping[str, Outcomes]) -> tuple[str, float, float, float, str] | None:
    """Fit recall as a group effect plus a level effect, so that a real gap is not put down to the levels."""
    levels = ["missing", *factor.levels]
    codes = [factor.codes[side.person] + 1 for side in sides.values()]
    counts = np.stack([np.bincount(own, minlength=len(levels)) for own in codes]).astype(np.float64)
    sums = np.stack(
        [np.bincount(own, side.recall, len(levels)) for own, side in zip(codes, sides.values(), strict=True)]
    )
    pooled = counts.sum(axis=0)
    weight = ratio(counts[0] * counts[1], pooled, undefined=0.0)
    if not weight.any():  # The attribute restates the groups, as Fitzpatrick's types restate LS and DS.
        return None
    means = ratio(sums, counts, undefined=0.0)
    group_effect = np.average(means[0] - means[1], weights=weight)
    level_effect = ratio(sums.sum(axis=0) - group_effect * counts[0], pooled, undefined=0.0)

    mix = counts / counts.sum(axis=1, keepdims=True)
    uneven = mix[0] - mix[1]
    well_filled = pooled >= min(FEWEST_PEOPLE, np.sort(pooled)[-2] or 1)
    widest, (reference, other) = int(np.abs(uneven).argmax()), sides
    detail = f"{levels[widest]}: {mix[0, widest]:.0%} of {reference}, {mix[1, widest]:.0%} of {other}"
    imbalance, cost = float(np.abs(uneven).sum() / 2), float(np.ptp(level_effect[well_filled]))
    return factor.name, imbalance, cost, float(uneven @ level_effect), detail
