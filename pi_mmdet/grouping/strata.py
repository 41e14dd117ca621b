"""The strata of `--adjust`, and the people whom every group has a counterpart for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints, distinct_rows
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.names import Level
from pi_mmdet.grouping.factors import Factor
from pi_mmdet.grouping.plan import EvaluationPlan

MOST_STRATA = 1000


@dataclass(frozen=True)
class Strata:
    """Who takes part in adjusting.

    Attributes:
        groups: the people who are kept, of each group that takes part.
        stratum: each person's combination of the confounders' levels, numbered from 0 to `count`.
        lacking: by group, the strata that it has nobody in. They are left out for all.
        in_lacking: how many people that leaves out.
        out_of_range: how many are left out because a measurement of theirs is beyond some group's whole range.
    """

    groups: dict[str, Flags]
    stratum: Ints
    count: int
    lacking: dict[str, tuple[Level, ...]]
    in_lacking: int
    out_of_range: int


def stratify(plan: EvaluationPlan) -> Strata:
    """Form a stratum from each combination of levels. A missing value is a level of its own."""
    # A handful of people would lack most strata, and so take them from every other group.
    groups = {name: members for name, members in plan.groups.items() if not plan.support(members).too_few}
    if len(groups) < 2 or plan.settings.reference not in groups:
        groups = plan.groups
    taking_part = np.logical_or.reduce(list(groups.values()))
    codes = np.stack([factor.codes for factor in plan.adjust], axis=1)
    combinations, inverse = distinct_rows(codes[taking_part])
    if len(combinations) > MOST_STRATA:
        raise InputError(
            f"--adjust makes {len(combinations):,} strata; the limit is {MOST_STRATA:,}. Use fewer attributes or bins."
        )
    stratum = np.zeros(len(codes), np.int64)
    stratum[taking_part] = inverse

    in_range = taking_part.copy()
    for factor in plan.adjust:
        if factor.numbers is not None:
            in_range &= _in_shared_range(factor.numbers, groups)
    counts = np.stack([np.bincount(stratum[own & in_range], minlength=len(combinations)) for own in groups.values()])
    kept = in_range & (counts.min(axis=0) > 0)[stratum]
    described = [_level(plan.adjust, combination) for combination in combinations]
    lacking = {
        name: tuple(described[index] for index in np.flatnonzero((own == 0) & counts.any(axis=0)))
        for name, own in zip(groups, counts, strict=True)
    }
    return Strata(
        groups={name: members & kept for name, members in groups.items()},
        stratum=stratum,
        count=len(combinations),
        lacking=lacking,
        in_lacking=int(np.count_nonzero(in_range & ~kept)),
        out_of_range=int(np.count_nonzero(taking_part & ~in_range)),
    )


def _in_shared_range(numbers: Floats, groups: Mapping[str, Flags]) -> Flags:
    """No weights can make a group stand for values that it does not reach. A missing value is in range."""
    known = [numbers[members & np.isfinite(numbers)] for members in groups.values()]
    low = max(values.min(initial=np.inf) for values in known)
    high = min(values.max(initial=-np.inf) for values in known)
    return ~((numbers < low) | (numbers > high))


def _level(factors: Sequence[Factor], codes: Ints) -> Level:
    return Level(tuple(one for factor, code in zip(factors, codes, strict=True) for one in factor.level(code).traits))
