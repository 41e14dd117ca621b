"""Which other attributes could be behind a gap: those that fall unevenly across the groups, and cost detections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Floats, ratio
from pi_mmdet.core.names import Level
from pi_mmdet.core.tables import Labels
from pi_mmdet.core.vocabulary import INSTANCE_IDS, TRACK_IDS
from pi_mmdet.grouping.factors import BUILT_IN, MISSING, Factor, read_factor
from pi_mmdet.grouping.plan import FEWEST_PEOPLE, EvaluationPlan
from pi_mmdet.measures.scoring.outcomes import Outcomes

#: An attribute with more levels than this is a name, such as a video's, and chance alone would make it uneven.
MOST_LEVELS = 20


@dataclass(frozen=True)
class Effect:
    """`cost` is the range of the levels' effects on a metric, and `explained` the gap that the mixes would cause."""

    cost: float
    explained: float


@dataclass(frozen=True)
class Confounder:
    """One attribute, weighed for one gap.

    Attributes:
        imbalance: the total variation distance between the two groups' mixes.
        level: the level at which they differ most.
        shares: the share of each of the two groups at that level.
    """

    run: str
    attribute: str
    spec: str
    imbalance: float
    on_recall: Effect
    on_misses: Effect
    level: Level
    shares: Mapping[str, float]


def candidates(labels: Labels, plan: EvaluationPlan) -> list[Factor]:
    """Every attribute that varies among the counted people, other than those that make the groups and clusters."""
    taken = {plan.settings.cluster, *TRACK_IDS, *INSTANCE_IDS, *(plan.factor.attributes if plan.factor else ())}
    names = [name for name in dict.fromkeys([*labels.attribute_names, *BUILT_IN]) if name not in taken]
    factors = [read_factor(name, labels, plan.people, plan.grouped) for name in names]
    factors = [factor for factor in factors if not factor.is_free_text]
    return [factor for factor in factors if 2 <= np.count_nonzero(factor.sizes(plan.grouped)) <= MOST_LEVELS]


def rank_confounders(
    run: str, factors: Sequence[Factor], outcomes: Mapping[str, Outcomes], plan: EvaluationPlan
) -> list[Confounder]:
    """For each gap, the candidates by the larger of the gaps that each would cause in AR and in the miss rate."""
    ranked = []
    for pair in plan.gaps.values():
        weighed = filter(None, (_weigh(run, factor, {name: outcomes[name] for name in pair}) for factor in factors))
        ranked += sorted(weighed, key=lambda one: -max(abs(one.on_recall.explained), abs(one.on_misses.explained)))
    return ranked


def _weigh(run: str, factor: Factor, sides: Mapping[str, Outcomes]) -> Confounder | None:
    levels = [factor.level(MISSING), *factor.values]
    codes = [factor.codes[side.person] + 1 for side in sides.values()]
    counts = np.stack([np.bincount(own, minlength=len(levels)) for own in codes]).astype(np.float64)
    if not counts.all(axis=0).any():  # The attribute restates the groups, as Fitzpatrick's types restate LS and DS.
        return None

    def effect(values: Sequence[NDArray[Any]]) -> Effect:
        sums = [np.bincount(own, value, len(levels)) for own, value in zip(codes, values, strict=True)]
        return _effect(counts, np.stack(sums))

    mix = counts / counts.sum(axis=1, keepdims=True)
    uneven = np.abs(mix[0] - mix[1])
    widest = int(uneven.argmax())
    return Confounder(
        run=run,
        attribute=factor.name,
        spec=factor.spec,
        imbalance=float(uneven.sum() / 2),
        on_recall=effect([side.recall for side in sides.values()]),
        on_misses=effect([side.is_miss for side in sides.values()]),
        level=levels[widest],
        shares=dict(zip(sides, mix[:, widest].tolist(), strict=True)),
    )


def _effect(counts: Floats, sums: Floats) -> Effect:
    """Fit an outcome as a group effect plus a level effect, so that a real gap is not put down to the levels."""
    pooled, means = counts.sum(axis=0), ratio(sums, counts, undefined=0.0)
    group_effect = np.average(means[0] - means[1], weights=ratio(counts[0] * counts[1], pooled, undefined=0.0))
    level_effect = ratio(sums.sum(axis=0) - group_effect * counts[0], pooled, undefined=0.0)
    mix = counts / counts.sum(axis=1, keepdims=True)
    well_filled = pooled >= min(FEWEST_PEOPLE, np.sort(pooled)[-2] or 1)
    return Effect(float(np.ptp(level_effect[well_filled])), float((mix[0] - mix[1]) @ level_effect))
