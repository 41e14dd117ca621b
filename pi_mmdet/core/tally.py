"""The outcomes behind a share or a rate, one by one. Two runs are paired on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Tally:
    """What became of each person, track or image. Its value is the sum of `amounts` over the sum of `sizes`.

    Attributes:
        cluster: each one's cluster.
        amounts: each one's outcome from 0 to 1, such as a miss, or for a rate its number of false positives.
        distinct: how many of them differ. In video, one person has many boxes.
        sizes: how much each one counts for, where that is not 1. Its amount is then weighted likewise.
        is_rate: whether the value has no upper limit.
    """

    cluster: Ints
    amounts: NDArray[Any]
    distinct: float
    sizes: Floats | None = None
    is_rate: bool = False

    def excess_over(self, other: "Tally") -> "Tally":
        """What each one has here and not in `other`, which lists the same ones: the people newly missed, say."""
        return replace(self, amounts=np.subtract(self.amounts, other.amounts, dtype=np.float64).clip(min=0))
