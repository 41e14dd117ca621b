"""Bootstrap resamples as weights: how often each cluster of images is drawn.

A metric is computed as a *series*: entry 0 is the sample as it is, and each later entry is a resample.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Floats, Ints, ratio
from pi_mmdet.core.compiled import kernel

Weights = NDArray[np.uint8]

#: Resamples are computed side by side, in vector registers. This many keep a kernel's sums in the processor's cache.
LANES = 256
_PICKS_AT_ONCE = 2**15
#: Up to this many images, compiling a second kernel for counts takes longer than it saves.
_FEW_IMAGES = 1000
_MOST_COUNTED = np.iinfo(np.int32).max // np.iinfo(np.uint8).max


@dataclass(frozen=True)
class Draws:
    """The same resamples for every group, slice and run.

    Attributes:
        cluster: each image's cluster.
        blocks: arrays of shape (clusters, lanes), which side by side make up a series.
        stacked: the blocks as one array, with the last one filled up with zeros.
    """

    cluster: Ints
    blocks: tuple[Weights, ...]
    stacked: Weights

    @classmethod
    def of(cls, cluster: Ints, resamples: int, seed: int) -> "Draws":
        count = int(cluster.max()) + 1
        random = np.random.default_rng(seed)
        starts, together = range(0, resamples + 1, LANES), max(_PICKS_AT_ONCE // count, 1)
        blocks, stacked = [], np.zeros((len(starts), count, min(LANES, resamples + 1)), np.uint8)
        for start, block in zip(starts, stacked, strict=True):
            lanes = np.ones((min(LANES, resamples + 1 - start), count), np.uint8)
            for first in range(start == 0, len(lanes), together):
                some = lanes[first : first + together]
                picks = random.integers(count, size=some.shape) + count * np.arange(len(some))[:, None]
                # A cluster is drawn once on average: 256 times has odds below 1e-500.
                some[:] = np.bincount(picks.ravel(), minlength=some.size).reshape(some.shape)
            block[:, : len(lanes)] = lanes.T
            blocks.append(np.ascontiguousarray(block[:, : len(lanes)]))
        return cls(cluster, tuple(blocks), stacked)

    @property
    def length(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def first_block(self) -> "Draws":
        return Draws(self.cluster, self.blocks[:1], self.stacked[:1])

    def parts(self) -> Iterator[tuple[slice, Weights]]:
        """Each block, with its place in a series."""
        for index, block in enumerate(self.blocks):
            yield slice(index * LANES, index * LANES + block.shape[1]), block

    def count(self, image: Ints, kind: Ints, kinds: int, amount: Floats | None = None) -> Floats:
        """A series for each kind, shape (kinds, length): the number of things that lie in `image`, or their sum."""
        return self._sum(image, kind, np.ones(len(image)) if amount is None else amount, kinds)

    def total(self, image: Ints, amount: Floats | float = 1.0) -> Floats:
        """The series of a sum over things that lie in `image`."""
        per_image = np.bincount(image, np.broadcast_to(amount, len(image)).astype(np.float64))
        present = np.flatnonzero(per_image)
        return self._sum(present, np.zeros(len(present), np.int64), per_image[present].astype(np.float64), 1)[0]

    def mean(self, image: Ints, amount: Floats) -> Floats:
        """The series of a mean over things that lie in `image`."""
        return ratio(self.total(image, amount), self.total(image))

    def _sum(self, image: Ints, kind: Ints, amount: Floats, kinds: int) -> Floats:
        cluster = self.cluster[image]
        worth: NDArray[Any] = amount
        # Most sums are counts, and a register holds twice as many of those as integers. Either way they are exact.
        if (
            len(self.cluster) > _FEW_IMAGES
            and np.abs(amount).sum() < _MOST_COUNTED
            and (amount == amount.round()).all()
        ):
            worth = amount.astype(np.int32)
        blocks, _, lanes = self.stacked.shape
        sums = np.zeros((kinds, blocks, lanes), worth.dtype)
        _add_up(self.stacked, cluster, kind, worth, sums=sums)
        return sums.reshape(kinds, blocks * lanes)[:, : self.length].astype(np.float64)


@kernel
def _add_up(weights: Weights, cluster: Ints, kind: Ints, amount: NDArray[Any], *, sums: NDArray[Any]) -> None:
    for block in range(len(weights)):
        for thing in range(len(cluster)):
            row, into, worth = cluster[thing], kind[thing], amount[thing]
            for lane in range(weights.shape[2]):
                sums[into, block, lane] += worth * weights[block, row, lane]
