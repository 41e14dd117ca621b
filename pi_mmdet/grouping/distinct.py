"""How many different people a set of boxes shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.people import People


@dataclass(frozen=True)
class Appearances:
    """Which boxes may show the same person: those of one *stretch*, which is a track, a clip or a single box.

    Attributes:
        frame: for each person, the number of their pair of a stretch and an image.
        stretch: each such pair's stretch. Both are None where every box is a different person.
    """

    frame: Ints | None = None
    stretch: Ints | None = None

    @classmethod
    def of(cls, people: People, track: Ints, clip: Ints) -> "Appearances":
        """From each person's track, and for those who have none, their image's clip. Either may be `MISSING`."""
        clip = np.where(np.bincount(clip + 1)[clip + 1] > 1, clip, MISSING)[people.image]
        if (track == MISSING).all() and (clip == MISSING).all():
            return cls()
        count = len(track)
        untracked = np.where(clip == MISSING, np.arange(count), count + clip)
        stretch = pd.factorize(np.where(track == MISSING, untracked, -1 - track))[0].astype(np.int64)
        frame, pairs = pd.factorize(stretch * people.image_count + people.image)
        return cls(frame.astype(np.int64), pairs // people.image_count)

    def distinct(self, counted: Flags, weight: Floats | None = None) -> float:
        """Kish's count of people, each as large as their boxes are many.

        A stretch is taken to hold as many people as its fullest frame does, which is one for a track.
        """
        weights = np.ones(np.count_nonzero(counted)) if weight is None else weight[counted]
        if not weights.any():
            return 0.0
        if self.frame is None or self.stretch is None:
            return float(weights.sum() ** 2 / np.square(weights).sum())
        frame = self.frame[counted]
        stretch = self.stretch[frame]
        totals = np.bincount(stretch, weights)
        fullest = np.ones(len(totals), np.int64)
        np.maximum.at(fullest, stretch, np.bincount(frame)[frame])
        return float(totals.sum() ** 2 / (np.square(totals) / fullest).sum())
