"""How often does `fix` say `improved` where nothing can help?

    python -m tools.benchmarks.fix.false_alarms [RUNS]

In each simulated world, a remedy that runs the model gives a second look that is exactly as good as the first, which is
the hardest case for a test. Rescoring and fusion are the real ones, and have nothing to learn. The whole procedure
runs: the worst-served group, the early dropping, the cross-fitting, the best two together and the choice. It exits 1 if
a world is over 5%, or if a remedy that only lowers the threshold or harms a group is ever chosen.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.fix.choosing import Trial, best
from pi_mmdet.fix.judging import Judge
from pi_mmdet.fix.trying import Trials
from pi_mmdet.grouping.plan import make_plan
from pi_mmdet.remedies.contract import DetectionRemedy, ImageRemedy, Remedy
from pi_mmdet.remedies.menu import BUILT_IN
from pi_mmdet.remedies.steps import copied

#: An image has this many places in a row, each with a person, a decoy or nothing. The first group stands on the left.
_PLACES, _PITCH = 10, 100


@dataclass(frozen=True)
class World:
    """`gap` lowers the first group's scores, and a second look raises them by `gain`. Both are in log odds."""

    clusters: int = 200
    frames: int = 1
    groups: int = 2
    decoy_level: float = -2.5
    gap: float = 0.0
    gain: float = 0.0


class Sample:
    """A data set from a world. It stands in for the model's runs, which need no pixels here."""

    seconds = 0.0

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.random = world, np.random.default_rng(seed)
        random, shape = self.random, (world.clusters, _PLACES)
        lengths = np.ceil(world.frames * random.lognormal(0, 0.6 if world.frames > 1 else 0, world.clusters))
        clip = np.repeat(np.arange(world.clusters), lengths.astype(int))
        kind = random.choice(3, shape, p=(0.4, 0.3, 0.3))[clip]
        self.image, self.place = np.nonzero(kind)
        self.is_person, self.clip = kind[self.image, self.place] == 1, clip[self.image]
        self.group = self.place * world.groups // _PLACES
        height = random.uniform(40, 200, shape)[self.clip, self.place]
        self.boxes = np.column_stack([self.place * _PITCH + 5.0, 400 - height, 0.4 * height, height])
        self.level = np.where(self.is_person, 1.5 - world.gap * (self.group == 0), world.decoy_level) + self._noise(1.2)
        rows = np.flatnonzero(self.is_person)
        boxes = pd.DataFrame(self.boxes[rows], columns=list("xywh")).assign(
            image=self.image[rows],
            label_id="",
            category=pd.Categorical(["person"] * len(rows)),
            crowd=False,
            ignore=False,
        )
        images = pd.DataFrame({"name": [f"{row}.jpg" for row in range(len(clip))], "id": range(len(clip))})
        self.labels = Labels(
            images.assign(width=np.nan, height=np.nan),
            boxes,
            pd.DataFrame({"video": pd.Categorical(clip.astype(str))} if world.frames > 1 else {}, index=images.index),
            pd.DataFrame({"side": pd.Categorical([f"g{each}" for each in self.group[rows]])}),
        )
        self.baseline = self._look(0.0)

    def run(self, remedies: Sequence[Remedy], images: Flags, name: str, timed: bool = True) -> tuple[Detections, float]:
        """Each remedy has one look, whichever images are asked for."""
        key = "+".join(each.name for each in remedies)
        if key not in (looks := vars(self).setdefault("looks", {})):
            looks[key] = self._spoiled() if key == HarmOnly.name else self._look(self.world.gain * (key == "tiles"))
        return copied(looks[key], images[looks[key].image]), 0.0

    def trials(self, menu: Sequence[Remedy]) -> tuple[list[Trial], Judge]:
        cluster = "video" if self.world.frames > 1 else "image"
        plan = make_plan(self.labels, Settings(attribute="side", cluster=cluster, resamples=255))
        judge = Judge(self.labels, plan, self.baseline)
        echo = replace(self.baseline, scores=expit(logit(self.baseline.scores) + self._noise(0.5)))
        return Trials(self.labels, judge, [self.baseline, echo], self, lambda line: None).of(menu)[0], judge  # type: ignore[arg-type]

    def _look(self, gain: float) -> Detections:
        odds = self.level + self._noise(1.0) + gain * (self.is_person & (self.group == 0))
        return Detections("look", self.image, self.boxes, expit(odds))

    def _spoiled(self) -> Detections:
        is_lost = self.is_person & (self.group > 0) & (self.random.random(len(self.image)) < 0.3)
        return copied(self.baseline, ~is_lost)

    def _noise(self, deviation: float) -> np.ndarray:
        """In video, most of it belongs to the person or to the whole clip."""
        own = self.random.normal(size=len(self.image))
        if self.world.frames == 1:
            return deviation * own
        of_track = self.random.normal(size=(self.world.clusters, _PLACES))[self.clip, self.place]
        of_clip = self.random.normal(size=(self.world.clusters, 2))[self.clip, self.is_person.astype(int)]
        return deviation * (0.45 * own + 0.7 * of_track + 0.55 * of_clip)


class ThresholdOnly(DetectionRemedy, frozen=True):
    name = "threshold_only"

    def apply(self, runs: Sequence[Detections]) -> Detections:
        return replace(runs[0], scores=runs[0].scores ** 0.25)


class HarmOnly(ImageRemedy, frozen=True):
    """Loses three in ten of the better-served group. `Sample` gives its run."""

    name = "harm_only"


class Trade(DetectionRemedy, frozen=True):
    """Spends the better-served group's false positives on the other, which does gain."""

    name = "trade"

    def apply(self, runs: Sequence[Detections]) -> Detections:
        return replace(runs[0], scores=expit(logit(runs[0].scores) - 3 * (runs[0].boxes[:, 0] > _PLACES * _PITCH / 2)))


NULL_WORLDS = {
    "200 images, 2 groups": World(),
    "400 images, 5 groups": World(400, groups=5),
    "200 images, about 2 false positives": World(decoy_level=-4.2),
    "40 clips": World(40, frames=8),
    "10 clips": World(10, frames=25),
}


def improved(world: World, menu: Sequence[Remedy], runs: int) -> tuple[int, int]:
    """In how many runs a remedy is chosen, and in how many some remedy's own interval lies below 0."""
    chosen = uncorrected = 0
    for seed in range(runs):
        trials, judge = Sample(world, seed).trials(menu)
        chosen += best(trials, judge.worst) is not None
        uncorrected += any(each.changes[judge.worst].high < 0 for each in trials if each.changes)
    return chosen, uncorrected


def main(runs: int) -> bool:
    menu, holds = list(BUILT_IN.values()), True
    cases = [(name, world, menu, 0.05) for name, world in NULL_WORLDS.items()]
    cases += [(f"one second look, {name}", NULL_WORLDS[name], menu[:1], 0.05) for name in list(NULL_WORLDS)[2:]]
    cases += [(each.name, World(gap=1.0), [each], 0.0) for each in (ThresholdOnly(), HarmOnly(), Trade())]
    cases += [("a real gain, for power", World(gap=1.5, gain=1.5), menu[:4], 1.0)]
    for name, world, own, limit in cases:
        chosen, uncorrected = improved(world, own, runs)
        print(f"{name:55} improved in {chosen:3} of {runs}; by an uncorrected interval, {uncorrected}", flush=True)
        holds &= chosen <= limit * runs
    return holds


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 200))
