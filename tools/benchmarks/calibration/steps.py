"""The steps of a `WorldRecipe`. A rate is one number for everyone, or one for each group in order."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pi_mmdet.core.arrays import Flags, Floats, Ints
from tools.benchmarks.calibration.recipes import BACKGROUND, NOISE, Population, Step, chance_columns
from tools.benchmarks.calibration.worlds import ATTRIBUTE, NAME

Rate = float | Sequence[float]


def detector(who: Mapping[str, str] | None = None, share: float = 1.0, **behaviour: Rate) -> Step:
    """Set the `DETECTOR` columns for a random share of the people who have the attribute values in `who`."""

    def step(world: Population) -> None:
        people = world.people
        chosen = world.random.random(len(people)) < share
        for name, value in (who or {}).items():
            chosen &= people[name].to_numpy() == value
        for name, rate in behaviour.items():
            people[name] = np.where(chosen, _rates(people, rate), people[name])

    return step


def flag(name: str, rate: Rate, of_image: bool = False) -> Step:
    """Add a true-or-false attribute. An image draws it at the rate of one of its people."""

    def step(world: Population) -> None:
        values = _as_text(world.random.random(len(world.people)) < _rates(world.people, rate))
        _attach(world, name, values, of_image)

    return step


def category(name: str, levels: int, of_image: bool = False) -> Step:
    """Add an attribute whose equally likely values have no effect."""

    def step(world: Population) -> None:
        values = np.array([f"{name}{level}" for level in range(levels)], object)
        _attach(world, name, world.random.choice(values, len(world.people)), of_image)

    return step


def measurement(name: str, mean: Rate, effect: float) -> Step:
    """Add a normal attribute with a deviation of 1, each unit of which adds `effect` to the log odds of a miss."""

    def step(world: Population) -> None:
        people = world.people
        people[name] = world.random.normal(_rates(people, mean))
        people["miss"] = expit(logit(people["miss"].to_numpy()) + effect * people[name].to_numpy())

    return step


def companions(rate: Rate, offset: tuple[float, float], miss: float = 0.03, labelled: float = 1.0) -> Step:
    """Put a person of no group beside some people, at an offset in that range of their width."""

    def step(world: Population) -> None:
        people, random = world.people, world.random
        beside = people[random.random(len(people)) < _rates(people, rate)]
        count = len(beside)
        x = beside["x"] + beside["w"] * random.uniform(*offset, count)
        new = {ATTRIBUTE: None, "x": x, "miss": miss, "labelled": random.random(count) < labelled}
        world.people = pd.concat([people, beside.assign(**new, **chance_columns(random, count))], ignore_index=True)

    return step


def regroup(share_of_b: float) -> Step:
    """Put everyone in A or B at random."""

    def step(world: Population) -> None:
        world.people[ATTRIBUTE] = np.where(world.random.random(len(world.people)) < share_of_b, "B", "A").astype(object)

    return step


def shared_misses(world: Population) -> None:
    """Miss the people of an image all together, or not at all."""
    world.people["luck"] = world.random.random(len(world.images))[world.people["image"]]


def scene_difficulty(spread: float) -> Step:
    """Add a normal amount, with this deviation, to the log odds of a miss for all the people of an image."""

    def step(world: Population) -> None:
        people, added = world.people, world.random.normal(0, spread, len(world.images))
        people["miss"] = expit(logit(people["miss"].to_numpy()) + added[people["image"]])

    return step


def frames(length: int | Callable[[np.random.Generator, int], Ints]) -> Step:
    """Turn each image into a clip of near-identical frames, in which a person is always or never missed."""

    def step(world: Population) -> None:
        random, count = world.random, len(world.images)
        lengths = np.full(count, length) if isinstance(length, int) else length(random, count)
        images = world.images.assign(video=[f"clip{index}" for index in range(count)])
        world.images = images.loc[images.index.repeat(lengths)].reset_index(drop=True)
        people = world.people.loc[world.people.index.repeat(lengths[world.people["image"]])]
        frame = people.groupby(level=0).cumcount().to_numpy()
        people = people.reset_index(drop=True)
        people["image"] = (np.cumsum(lengths) - lengths)[people["image"]] + frame
        people[["x", "y"]] += random.normal(size=(len(people), 2))
        people[NOISE] = 0.96 * people[NOISE] + 0.28 * random.normal(size=(len(people), len(NOISE)))
        world.people = people

    return step


def walking(length: int, stay: float, speed: float) -> Step:
    """Turn each image into a clip, through which its people walk at different times. They have no track ids.

    Args:
        stay: the mean number of frames that a person is seen in, in all of which they are missed or found.
        speed: the deviation of a person's step from frame to frame, as a share of their height.
    """

    def step(world: Population) -> None:
        random, people = world.random, world.people
        stays = random.geometric(1 / stay, len(people)).clip(max=length)
        person = np.repeat(np.arange(len(people)), stays)
        age = np.arange(len(person)) - (np.cumsum(stays) - stays)[person]
        frame = random.integers(length - stays + 1)[person] + age
        walked = (random.normal(0, speed, len(people)) * people["h"].to_numpy())[person] * (age - stays[person] / 2)
        people = people.take(person).reset_index(drop=True)
        people["image"] = people["image"] * length + frame
        people["x"] += walked + random.normal(size=len(person))
        people["y"] += random.normal(size=len(person))
        people[NOISE] = 0.96 * people[NOISE].to_numpy() + 0.28 * random.normal(size=(len(person), len(NOISE)))
        images = world.images.assign(video=[f"clip{index}" for index in range(len(world.images))])
        world.people, world.images = people, images.loc[images.index.repeat(length)].reset_index(drop=True)

    return step


def unnamed(names: Literal["folders", "counter", "hashes"]) -> Step:
    """Take the clips' names away. What is left is a folder for each, one count of all frames, or not even an order."""

    def step(world: Population) -> None:
        clip, random = pd.factorize(world.images.pop("video"))[0], world.random
        if names == "folders":
            frame = np.arange(len(clip)) - np.searchsorted(clip, clip)
            world.images[NAME] = [f"drive{pair[0]}/{pair[1]}.jpg" for pair in zip(clip, frame, strict=True)]
        elif names == "hashes":
            order = random.permutation(len(clip))
            world.images = world.images.take(order).reset_index(drop=True)
            world.images[NAME] = [f"{number:016x}.jpg" for number in random.integers(2**63, size=len(clip))]
            world.people["image"] = np.argsort(order)[world.people["image"]]

    return step


def empty_images(counts: Sequence[int], phantoms: Rate = 0.0) -> Step:
    """Give each camera this many images with nobody in them, and a mean of `phantoms` confident boxes in each."""

    def step(world: Population) -> None:
        empty = pd.DataFrame({ATTRIBUTE: np.repeat(world.images[ATTRIBUTE].unique(), counts), **BACKGROUND})
        world.images = pd.concat([world.images, empty.assign(phantoms=_rates(empty, phantoms))], ignore_index=True)

    return step


def no_clutter(world: Population) -> None:
    """Leave out the background false positives, so that only misses can stop a gate."""
    world.images["clutter"] = 0.0


def phantom_bursts(share: float, phantoms: float) -> Step:
    """Fill a random share of the images with a mean of `phantoms` confident boxes each."""

    def step(world: Population) -> None:
        world.images["phantoms"] = phantoms * (world.random.random(len(world.images)) < share)

    return step


def _rates(table: pd.DataFrame, rate: Rate) -> Floats:
    if not isinstance(rate, Sequence):
        return np.full(len(table), float(rate))
    return np.array(rate, float)[pd.factorize(table[ATTRIBUTE], sort=True)[0]]


def _as_text(flags: Flags) -> np.ndarray:
    return np.array(["false", "true"], object)[flags.astype(int)]


def _attach(world: Population, name: str, values: np.ndarray, of_image: bool) -> None:
    if of_image:
        image, of_images = world.people["image"].to_numpy(), np.full(len(world.images), None)
        of_images[image] = values
        world.images[name], values = of_images, of_images[image]
    world.people[name] = values
