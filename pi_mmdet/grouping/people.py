"""The people of a label set, as arrays ordered by image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.tables import BOX_COLUMNS, Labels


@dataclass(frozen=True)
class People:
    """Every box of a person class. Those of image `i` are `starts[i]:starts[i + 1]`, in the file's order.

    Attributes:
        rows: each one's row in `Labels.boxes`.
        countable: neither a crowd nor marked `ignore`.
    """

    rows: Ints
    image: Ints
    boxes: Floats
    crowd: Flags
    countable: Flags
    starts: Ints

    @classmethod
    def of(cls, labels: Labels, classes: Sequence[str]) -> "People":
        rows = np.flatnonzero(labels.is_person(classes))
        image = labels.boxes["image"].to_numpy(np.int64)
        rows = rows[np.argsort(image[rows], kind="stable")]
        crowd = labels.boxes["crowd"].to_numpy(bool)[rows]
        return cls(
            rows=rows,
            image=image[rows],
            boxes=np.column_stack([labels.boxes[column].to_numpy(np.float64)[rows] for column in BOX_COLUMNS]),
            crowd=crowd,
            countable=~crowd & ~labels.boxes["ignore"].to_numpy(bool)[rows],
            starts=np.searchsorted(image[rows], np.arange(len(labels.images) + 1)),
        )

    @property
    def image_count(self) -> int:
        return len(self.starts) - 1

    def images_of(self, chosen: Flags) -> Flags:
        """Which images hold at least one of the chosen people."""
        return np.bincount(self.image[chosen], minlength=self.image_count) > 0
