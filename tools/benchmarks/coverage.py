"""Check the intervals' coverage and width on synthetic outcomes whose truth is known. Exits 1 if a target is missed.

Each simulation draws two groups' outcomes under two models, and hands them to the code that makes an audit's rows.
Width is the median width over the ideal one, which is 3.92 times the estimate's true standard deviation.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.metrics import FPPI, MISS_RATE
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.distinct import Appearances
from pi_mmdet.grouping.plan import Support, effective_count
from pi_mmdet.measures.analysis.comparison import paired_row
from pi_mmdet.measures.scoring.cells import Measured
from pi_mmdet.measures.scoring.rows import gap_row, value_row
from pi_mmdet.measures.statistics.intervals import Estimate
from pi_mmdet.measures.statistics.resampling import Draws

LEAST_COVERAGE, MOST_WIDTH, MANY_CLUSTERS = 0.935, 1.35, 30
#: Each kind of data, with the deviation of a cluster's difficulty on the probit scale.
KINDS = {"independent": 0.0, "mild": 0.25, "strong": 0.55, "video with ids": 0.25, "video without ids": 0.25}
#: The mean number of a group's people in a cluster. In video they are fewer, and each lasts for many frames.
PEOPLE, TRACKS, FRAMES = 25, 6, 12
#: This share of tracks has one outcome in all of its frames.
STEADY_TRACKS = 0.7
#: The mean number of false positives that come together.
BURST = 2.0
_NO_IMAGES = np.zeros(0, bool)


@dataclass(frozen=True)
class Chances:
    """That the first model misses a person, that the second loses one who was found, and gains one who was missed."""

    missed: float
    lost: float
    gained: float

    @property
    def change(self) -> float:
        return (1 - self.missed) * self.lost - self.missed * self.gained


#: The two groups' chances, and whether the groups share their clusters.
SCENARIOS = {
    "rare misses, own clusters": (Chances(0.03, 0.01, 0.3), Chances(0.03, 0.01, 0.3), False),
    "a gap that widens, shared clusters": (Chances(0.1, 0.02, 0.1), Chances(0.2, 0.1, 0.05), True),
}


@dataclass(frozen=True)
class Simulation:
    """`clusters` is the number that each group has. Uneven sizes are lognormal, with a deviation of 1.2."""

    kind: str
    scenario: str
    clusters: int
    is_uneven: bool


class Group:
    """One draw of a group's boxes, in the clusters from `first` on."""

    def __init__(self, simulation: Simulation, first: int, draws: Draws, random: Generator) -> None:
        self._simulation, self._draws, self._random = simulation, draws, random
        self._is_video, skew = simulation.kind.startswith("video"), 1.2 if simulation.is_uneven else 0.0
        scale = random.lognormal(-skew * skew / 2, skew, simulation.clusters)
        people = np.rint(scale * (TRACKS if self._is_video else PEOPLE)).clip(min=1).astype(np.int64)
        self._own = np.repeat(np.arange(simulation.clusters), people)
        count = len(self._own)
        frames = random.geometric(1 / FRAMES, count) if self._is_video else np.ones(count, np.int64)
        self._person = np.repeat(np.arange(count), frames)
        self._cluster, boxes = first + self._own[self._person], len(self._person)
        self._is_steady = (random.random(count) < STEADY_TRACKS)[self._person]
        self._size = draws.total(self._cluster)
        distinct = self._appearances(people, frames).distinct(np.ones(boxes, bool))
        self._support = Support(boxes, boxes, len(people), effective_count(np.bincount(self._cluster)), distinct)

    def outcomes(self, chances: Chances, difficulty: Floats) -> tuple[Flags, Flags]:
        """Who is missed by the first model, and by the second. The second's changes vary by cluster too."""
        before = self._happens(chances.missed, difficulty)
        lost, gained = (
            self._happens(chance, self._random.normal(size=len(difficulty)))
            for chance in (chances.lost, chances.gained)
        )
        return before, np.where(before, ~gained, lost)

    def bursts(self) -> Ints:
        return self._random.geometric(1 / BURST, len(self._own))[self._person]

    def measured(self, amounts: Flags | Ints, is_rate: bool = False) -> Measured:
        tally = Tally(self._cluster, amounts, self._support.distinct_people, is_rate=is_rate)
        totals = np.bincount(self._cluster, amounts).astype(np.float64)
        series = self._draws.total(np.arange(len(totals)), totals) / np.where(self._size, self._size, np.nan)
        return Measured(series, self._support, _NO_IMAGES, tally)

    def _happens(self, chance: float, difficulty: Floats) -> Flags:
        spread = KINDS[self._simulation.kind]
        by_cluster = ndtr(ndtri(chance) * np.hypot(1, spread) + spread * difficulty)  # Its mean is `chance`.
        luck = self._random.random(len(self._own))[self._person]
        if self._is_video:
            luck = np.where(self._is_steady, luck, self._random.random(len(luck)))
        return luck < by_cluster[self._own][self._person]

    def _appearances(self, people: Ints, frames: Ints) -> Appearances:
        if not self._is_video:
            return Appearances()
        boxes = np.arange(len(self._person))
        if self._simulation.kind == "video with ids":
            return Appearances(boxes, self._person)
        # People enter at random, and a clip is so long that about three are in view at once.
        enters = self._random.integers(people[self._own] * FRAMES // 3)
        moment = boxes + (enters - (np.cumsum(frames) - frames))[self._person]
        span = int(moment.max()) + 1
        frame, pairs = pd.factorize(self._own[self._person] * span + moment)
        return Appearances(frame, pairs // span)


def estimates(simulation: Simulation, draws: Draws, random: Generator) -> Iterator[tuple[str, float, Estimate]]:
    """Each statistic of one draw, with its truth. For a rate, B's boxes stand for images and its misses for bursts."""
    of_a, of_b, is_shared = SCENARIOS[simulation.scenario]
    a, b = (Group(simulation, first, draws, random) for first in (0, 0 if is_shared else simulation.clusters))
    difficulty = random.normal(size=(2, simulation.clusters))
    if is_shared:
        difficulty[1] = 0.6 * difficulty[0] + 0.8 * difficulty[1]
    missed_a, missed_b, bursts = a.outcomes(of_a, difficulty[0]), b.outcomes(of_b, difficulty[1]), b.bursts()
    runs = [{"A": a.measured(in_a), "B": b.measured(in_b)} for in_a, in_b in zip(missed_a, missed_b, strict=True)]
    gaps = [gap_row("", ALL, MISS_RATE, run) for run in runs]
    shares = [value_row("", ALL, "B", MISS_RATE, run["B"]) for run in runs]
    rates = [value_row("", ALL, "B", FPPI, b.measured(bursts * each, is_rate=True)) for each in missed_b]
    yield "a share", of_b.missed, shares[0].estimate
    yield "a gap", of_a.missed - of_b.missed, gaps[0].estimate
    yield "a change", of_b.change, paired_row(*shares).estimate
    yield "a change in a gap", of_a.change - of_b.change, paired_row(*gaps).estimate
    yield "a rate", BURST * of_b.missed, rates[0].estimate
    yield "a change in a rate", BURST * of_b.change, paired_row(*rates).estimate


def simulate(simulation: Simulation, count: int, random: Generator, resamples: int = 200) -> pd.DataFrame:
    """The `coverage` and the `width` of each statistic, over `count` draws."""
    clusters = simulation.clusters * (1 if SCENARIOS[simulation.scenario][2] else 2)
    rows = []
    for index in range(count):
        if index % 20 == 0:
            draws = Draws.of(np.arange(clusters), resamples, int(random.integers(2**32)))
        for statistic, truth, found in estimates(simulation, draws, random):
            rows.append((statistic, found.value, found.low <= truth <= found.high, found.high - found.low))
    drawn = pd.DataFrame(rows, columns=["statistic", "value", "is_covered", "width"]).groupby("statistic", sort=False)
    ideal = 3.92 * drawn["value"].std()
    return pd.DataFrame({"coverage": drawn["is_covered"].mean(), "width": drawn["width"].median() / ideal})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000, help="draws of each simulation")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--csv", help="write every simulation's result to this file")
    args = parser.parse_args()
    random, found = np.random.default_rng(args.seed), []
    for each in itertools.product(args.kinds, SCENARIOS, (8, 15, 30, 60), (False, True)):
        simulation = Simulation(*each)
        found.append(simulate(simulation, args.draws, random).reset_index().assign(**vars(simulation)))
    table = pd.concat(found, ignore_index=True)
    if args.csv:
        table.to_csv(args.csv, index=False)
    many = table[table["clusters"] >= MANY_CLUSTERS]
    for title, summary in {
        "Least coverage, in percent": 100 * table.pivot_table("coverage", "statistic", "kind", "min"),
        "Median width over ideal": table.pivot_table("width", "statistic", ["is_uneven", "clusters"], "median"),
        f"The same from {MANY_CLUSTERS} clusters up": many.pivot_table("width", "statistic", "kind", "median"),
    }.items():
        print(f"{title}\n{summary.round(2).to_string()}\n")
    least, widest = table["coverage"].min(), many.groupby("statistic")["width"].median().max()
    print(f"Least coverage {least:.1%} (at least {LEAST_COVERAGE:.1%}).")
    print(f"Widest statistic's median width from {MANY_CLUSTERS} clusters up {widest:.2f} (at most {MOST_WIDTH}).")
    return 0 if least >= LEAST_COVERAGE and widest <= MOST_WIDTH else 1


if __name__ == "__main__":
    sys.exit(main())
