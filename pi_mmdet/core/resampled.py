"""What an audit's confidence intervals treat as independent."""

from dataclasses import dataclass
from typing import Literal

Basis = Literal["default", "named", "found", "asked", "unknown"]


@dataclass(frozen=True)
class Resampled:
    """The clusters that were resampled.

    Attributes:
        unit: what they are, in the plural: `images`, `videos`, `tracked clips`, `clips` or `clusters of camera`.
        count: how many of them hold a counted person.
        basis: `named` by the labels' videos or tracks, `found` from names and boxes, `asked` for with `--cluster`, or
            each image by `default`. It is `unknown` where frames repeat each other and their clips could not be found.
            All the images are then one cluster, so there is no interval and no verdict.
    """

    unit: str
    count: int
    basis: Basis

    @property
    def is_clustered(self) -> bool:
        return self.unit != "images"
