"""Synthetic simulations built from steps: a table of people, which each step changes, and a detector that reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels
from tools.benchmarks.calibration.worlds import ATTRIBUTE, NAME, PAPER_SIZES, synthetic_labels

#: What the detector does with a person, unless a step says otherwise: the chance of a miss, the box's error as a
#: share of its size, the typical score, the chance of further, looser boxes, and how many those are.
DETECTOR = {"miss": 0.03, "box_error": 0.045, "score": 0.95, "duplicate": 0.0, "copies": 1.0}
#: The mean number of background false positives in an image, with low scores and with high ones.
BACKGROUND = {"clutter": 0.5, "phantoms": 0.0}
#: Each person's standard normal errors, in the box and the score. They last over frames and between models.
NOISE = ["noise_x", "noise_y", "noise_w", "noise_h", "noise_score"]
_OF_PEOPLE = {"image", "labelled", "luck", *BOX_COLUMNS, *DETECTOR, *NOISE}


@dataclass
class Population:
    """A simulation while it is drawn. Every column that the detector does not read becomes an attribute.

    Attributes:
        people: one row per person: `image`, `group`, the box, `labelled`, `DETECTOR`, `NOISE` and `luck`. Luck is
            uniform from 0 to 1, and the person is missed when it is under `miss`.
        images: one row per image, with `BACKGROUND` and the attributes of whole images.
    """

    people: pd.DataFrame
    images: pd.DataFrame
    random: np.random.Generator


Step = Callable[[Population], None]


@dataclass(frozen=True)
class WorldRecipe:
    """How a simulation is drawn. With no steps, the detector is blind to group.

    Attributes:
        sizes: the people in the groups `A`, `B` and so on.
        per_image: the mean number of people per image, for all groups or for each.
        together: the people of an image share their group.
        of_image: the group is an attribute of the whole image, such as its camera.
        second_model: the steps that turn the detector into a second one, which runs on the same people.
        decimals: scores are rounded to this many places.
    """

    steps: tuple[Step, ...] = ()
    sizes: tuple[int, ...] = PAPER_SIZES
    per_image: float | tuple[float, ...] = 2
    together: bool = False
    of_image: bool = False
    second_model: tuple[Step, ...] = ()
    decimals: int = 12

    def __call__(self, seed: int) -> tuple[Any, ...]:
        world = self._populate(np.random.default_rng(seed))
        for step in self.steps:
            step(world)
        runs = [self._detect(world, "synthetic")]
        for step in self.second_model:
            step(world)
        if self.second_model:
            runs.append(self._detect(world, "candidate"))
        return self._labels(world), *runs

    def _populate(self, random: np.random.Generator) -> Population:
        names = np.array(list(ascii_uppercase[: len(self.sizes)]), object)
        apart = self.together or self.of_image
        people_counts = np.array(self.sizes if apart else [sum(self.sizes)])
        image_counts = np.ceil(people_counts / np.array(self.per_image)).astype(int)
        image = np.concatenate(
            [
                first + random.permutation(np.append(np.arange(images), random.integers(images, size=people - images)))
                for people, images, first in zip(
                    people_counts, image_counts, np.cumsum(image_counts) - image_counts, strict=True
                )
            ]
        )
        height = random.uniform(150, 350, len(image))
        corner = random.uniform(0, self._room, (len(image), 2))
        people = {"image": image, ATTRIBUTE: np.repeat(names, self.sizes), "labelled": True, **DETECTOR}
        people |= {"x": corner[:, 0], "y": corner[:, 1], "w": 0.4 * height, "h": height}
        images = {**BACKGROUND, **({ATTRIBUTE: np.repeat(names, image_counts)} if self.of_image else {})}
        return Population(
            pd.DataFrame(people | chance_columns(random, len(image))),
            pd.DataFrame(images, range(image_counts.sum())),
            random,
        )

    @property
    def _room(self) -> tuple[float, float]:
        """Where a box's corner may lie. Images grow with their crowd, so that people seldom overlap."""
        scale = max(float(np.max(self.per_image)) / 2, 1) ** 0.5
        return 1100 * scale, 350 * scale

    def _detect(self, world: Population, name: str) -> Detections:
        people, random = world.people, world.random
        truth, noise = people[BOX_COLUMNS].to_numpy(), people[NOISE].to_numpy()
        image, error = people["image"].to_numpy(), people["box_error"].to_numpy()[:, None] * truth[:, [2, 3, 2, 3]]
        logits = logit(people["score"].to_numpy()) + 0.4 * noise[:, 4]
        found = people["luck"].to_numpy() >= people["miss"].to_numpy()
        repeated = found & (random.random(len(found)) < people["duplicate"].to_numpy())
        again = np.repeat(np.arange(len(found)), repeated * people["copies"].to_numpy(int))
        parts = [
            (image[found], (truth + error * noise[:, :4])[found], logits[found]),
            (image[again], truth[again] + 2 * error[again] * random.normal(size=(len(again), 4)), logits[again] - 0.3),
        ]
        for column, mean, spread in (("clutter", -1.5, 1.5), ("phantoms", 3.0, 0.5)):
            holder = np.repeat(np.arange(len(world.images)), random.poisson(world.images[column].to_numpy()))
            boxes = random.uniform([0, 0, 30, 80], [*self._room, 100, 220], (len(holder), 4))
            parts.append((holder, boxes, random.normal(mean, spread, len(holder))))
        image, boxes, logits = (np.concatenate(each) for each in zip(*parts, strict=True))
        return Detections(name, image, boxes, expit(logits).round(self.decimals))

    def _labels(self, world: Population) -> Labels:
        people = world.people[world.people["labelled"]]
        of_images = [name for name in world.images if name not in BACKGROUND]
        of_boxes = [name for name in people if name not in _OF_PEOPLE and name not in of_images]
        return synthetic_labels(
            people["image"].to_numpy(),
            people[BOX_COLUMNS].to_numpy(),
            _attributes(world.images, of_images),
            _attributes(people, of_boxes),
            size=(self._room[0] + 180, self._room[1] + 370),
        )


def chance_columns(random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    """New `luck` and `NOISE` for this many people."""
    return {"luck": random.random(count), **{name: random.normal(size=count) for name in NOISE}}


def _attributes(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    columns = {name: table[name].to_numpy() for name in names}
    typed = {
        name: values if values.dtype == float or name == NAME else pd.Categorical(values)
        for name, values in columns.items()
    }
    return pd.DataFrame(typed, range(len(table)))
