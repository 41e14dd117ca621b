"""What became of each track: whether its person was found, how soon, and whether they were kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pi_mmdet.core.arrays import Flags, Ints, ratio
from pi_mmdet.core.metrics import DROPPED, FOUND_BY_FRAME, FOUND_IN_FRAME, FOUND_LATE, NEVER_FOUND
from pi_mmdet.grouping.timelines import Timelines

NEVER = -1
#: The curves reach this many frames, or four times `--within`, and end where under 5 tracks, and under half, are left.
_CURVE_FRAMES, _FEWEST_ON_CURVE = 20, 5


@dataclass(frozen=True)
class Fates:
    """One run's outcome on each track.

    Attributes:
        found: for each step, whether its person is found at the operating point.
        first_found: how many of its frames come before the first in which it is found; `NEVER` without one.
        longest_dropout: the most frames in a row in which it is missed after that one.
        dropout_end: the last step of the first dropout of that length.
    """

    timelines: Timelines
    found: Flags
    first_found: Ints
    longest_dropout: Ints
    dropout_end: Ints

    @classmethod
    def of(cls, timelines: Timelines, found_people: Flags) -> "Fates":
        found, starts, track = timelines.steps_with(found_people), timelines.starts[:-1], timelines.track
        step = np.arange(len(found))
        first = np.minimum.reduceat(np.where(found, step, len(step)), starts)
        last_found = np.maximum.accumulate(np.where(found, step, NEVER))
        dropout = np.where(step > first[track], step - last_found, 0)
        longest = np.maximum.reduceat(dropout, starts)
        end = np.minimum.reduceat(np.where(dropout == longest[track], step, len(step)), starts)
        return cls(timelines, found, np.where(first < len(step), first - starts, NEVER), longest, end)

    def failures(self, within: int) -> dict[str, tuple[Flags, Flags]]:
        """For each metric, the tracks that it judges and those that it counts."""
        never, lengths = self.first_found == NEVER, self.timelines.lengths
        everyone, long_enough = np.ones_like(never), lengths >= within
        return {
            NEVER_FOUND: (everyone, never),
            FOUND_LATE: (long_enough, long_enough & (never | (self.first_found >= within))),
            DROPPED: (everyone, self.longest_dropout >= within),
        }

    def curve_rows(self, run: str, group: str, tracks: Flags, within: int) -> Iterator[tuple[Any, ...]]:
        """Of the tracks that last so long, the share that is found in each frame, and in that frame or before."""
        timelines = self.timelines
        track, age = timelines.track, timelines.age
        kept = tracks[track] & (age <= max(_CURVE_FRAMES, 4 * within))
        age, first = age[kept], self.first_found[track[kept]]
        alive = np.bincount(age)
        shown = np.flatnonzero(alive >= min(_FEWEST_ON_CURVE, alive.max(initial=0) / 2))
        for curve, hit in ((FOUND_BY_FRAME, (first != NEVER) & (first <= age)), (FOUND_IN_FRAME, self.found[kept])):
            shares = ratio(np.bincount(age, hit), alive)
            yield from ((run, group, curve, float(frame), float(shares[frame])) for frame in shown)
