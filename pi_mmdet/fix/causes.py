"""What the worst-served group's misses have in common, which sets the order of the menu."""

from collections.abc import Sequence

import numpy as np

from pi_mmdet.fix.judging import Judge
from pi_mmdet.predict.pictures import Picture
from pi_mmdet.remedies.contract import Cause, ImageRemedy, Remedy
from pi_mmdet.remedies.exposure import Exposure, grey_level

#: A person is small who is shorter than all but this share of the people who are found.
SMALL_SHARE = 0.1
_MOST_IMAGES_READ = 60


def find_causes(judge: Judge, pictures: Sequence[Picture] = ()) -> dict[Cause, float]:
    """The share of that group's missed people who are small, in dark images, or detected with too low a score."""
    before, heights = judge.before, judge.plan.people.boxes[judge.counted, 3]
    missed = np.flatnonzero(before.missed & judge.members[judge.worst])
    if not len(missed):
        return {}
    shares: dict[Cause, float] = {"low_score": float(np.mean(before.score[missed] > -np.inf))}
    if not before.missed.all():
        shares["small"] = float(np.mean(heights[missed] < np.quantile(heights[~before.missed], SMALL_SHARE)))
    if pictures:
        rows = judge.image[missed[:: -(-len(missed) // _MOST_IMAGES_READ)]]
        is_dark = {row: grey_level(pictures[row].open()) < Exposure().dark for row in set(rows)}
        shares["dark"] = float(np.mean([is_dark[row] for row in rows]))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def in_trial_order(remedies: Sequence[Remedy], causes: dict[Cause, float]) -> list[Remedy]:
    """Those that need no model come first, as they take moments. Then come those that suit the commonest cause."""

    def place(each: Remedy) -> tuple[bool, float, float]:
        share = max((causes.get(cause, 0.0) for cause in each.helps), default=0.0)
        return isinstance(each, ImageRemedy), -share, getattr(each, "passes", 0.0)

    return sorted(remedies, key=place)
