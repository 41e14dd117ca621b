"""Joining images into clusters by what they have in common."""

from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Ints
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.people import People


@dataclass(frozen=True)
class Links:
    """Pairs of an image and a key. Images that have a key in common are in one cluster.

    Attributes:
        rows: where the keys are ids of boxes, each pair's row in `Labels.boxes`.
    """

    image: Ints
    key: Ints
    rows: Ints | None = None

    @classmethod
    def by_value(cls, values: Ints) -> "Links":
        """From each image's value, which may be `MISSING`."""
        image = np.flatnonzero(values != MISSING)
        return cls(image, values[image])

    def __len__(self) -> int:
        return len(self.image)

    def keys_of(self, people: People, box_count: int) -> Ints:
        """Each person's key, or `MISSING`."""
        keys = np.full(box_count, MISSING, np.int64)
        if self.rows is not None:
            keys[self.rows] = self.key
        return keys[people.rows]


def merge(keys: Ints, links: Links) -> Ints:
    """The connected components of the graph that joins each image's present key to the keys of its links."""
    ends, count = keys[links.image], int(keys.max()) + 1
    if np.bincount(ends).max() == 1:
        # No chain can form, which spares the usual case of named videos from importing SciPy's graphs.
        merged = np.arange(count)
        merged[ends] = count + links.key
        return merged[keys]
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    size = count + int(links.key.max()) + 1
    graph = coo_matrix((np.ones(len(ends), bool), (ends, count + links.key)), shape=(size, size))
    return connected_components(graph, directed=False)[1].astype(np.int64)[keys]
