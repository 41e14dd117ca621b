"""One street scene with its ground-truth boxes."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from pi_mmdet.core.vocabulary import DS, LS, UNKNOWN
from pi_mmdet.synthetic import street
from pi_mmdet.synthetic.canvas import pick
from pi_mmdet.synthetic.pedestrians import draw_pedestrian

#: LS people per DS person, as in the paper's training labels.
IMBALANCE = 3.5
NIGHT_SHARE = 0.3
_UNKNOWN_SHARE = 0.04
#: As in the paper, people too small to judge get no label.
_MIN_LABELLED_HEIGHT = 100
_OCCLUDED_SHARE_OF_PIXELS = 0.1


@dataclass(frozen=True)
class Thing:
    """A person or a car. `box` is `x, y, w, h`, and includes any hidden parts."""

    category: str
    box: tuple[int, int, int, int]
    occluded: bool
    skin_tone: str | None


@dataclass(frozen=True)
class StreetScene:
    image: Image.Image
    night: bool
    things: tuple[Thing, ...]


@dataclass(frozen=True)
class _Placed:
    sprite: Image.Image
    left: int
    foot: int
    category: str | None
    skin_tone: str | None = None


def draw_scene(rng: np.random.Generator, hard_minority: bool = False, imbalance: float = IMBALANCE) -> StreetScene:
    """Draw two to five people. Each one's group is random, and independent of place, size, light and occlusion."""
    night = bool(rng.random() < NIGHT_SHARE)
    image = street.draw_street(rng, night)
    people = _people(rng, hard_minority, imbalance)
    placed = sorted([*people, *_obstacles(rng, people)], key=lambda item: item.foot)

    shadows = ImageDraw.Draw(image, "RGBA")
    for item in placed:
        shadows.ellipse((item.left - 3, item.foot - 7, item.left + item.sprite.width + 3, item.foot + 3), (0, 0, 0, 45))
    frontmost = np.full((street.HEIGHT, street.WIDTH), -1, np.int8)
    pixels = []
    for index, item in enumerate(placed):
        top = item.foot - item.sprite.height
        image.paste(item.sprite, (item.left, top), item.sprite)
        solid = np.asarray(item.sprite.getchannel("A")) > 127
        frontmost[top : item.foot, item.left : item.left + item.sprite.width][solid] = index
        pixels.append(solid.sum())

    things = tuple(
        Thing(
            item.category,
            (item.left, item.foot - item.sprite.height, *item.sprite.size),
            bool((frontmost == index).sum() < pixels[index] * (1 - _OCCLUDED_SHARE_OF_PIXELS)),
            item.skin_tone,
        )
        for index, item in enumerate(placed)
        if item.category
    )
    return StreetScene(street.darken(image) if night else image, night, things)


def _height_at(foot: float) -> float:
    """A person's height in pixels, by perspective."""
    return 84 + (foot - street.WALL_FOOT) * 1.05


def _place(sprite: Image.Image, centre: float, foot: float, category: str | None, tone: str | None = None) -> _Placed:
    left = np.clip(round(centre - sprite.width / 2), 0, street.WIDTH - sprite.width)
    return _Placed(sprite, int(left), min(round(foot), street.HEIGHT - 1), category, tone)


def _people(rng: np.random.Generator, hard_minority: bool, imbalance: float) -> list[_Placed]:
    people = []
    # One person per lane: they may overlap, but nobody is wholly hidden.
    lanes = np.linspace(45, street.WIDTH - 45, 9)
    for index, lane in enumerate(rng.choice(lanes, rng.integers(2, 6), replace=False)):
        # The first stands near enough to be labelled, so that every image can be used for training.
        foot = rng.uniform(street.WALL_FOOT + (8 if index else 40), street.HEIGHT - 14)
        group = DS if rng.random() < 1 / (1 + imbalance) else LS
        coat = pick(rng, street.WALLS) if hard_minority and group == DS else None
        sprite = draw_pedestrian(rng, _height_at(foot) * rng.uniform(0.88, 1.08), group, coat)
        label = UNKNOWN if rng.random() < _UNKNOWN_SHARE and index else group
        tone = label if sprite.height >= _MIN_LABELLED_HEIGHT else None
        people.append(_place(sprite, lane + rng.uniform(-18, 18), foot, "person", tone))
    return people


def _obstacles(rng: np.random.Generator, people: list[_Placed]) -> list[_Placed]:
    obstacles = []
    if rng.random() < 0.4:
        foot = rng.uniform(290, 335)
        obstacles.append(
            _place(street.draw_car(rng, _height_at(foot) * 0.5), rng.uniform(0, street.WIDTH), foot, "car")
        )
    for person in people:
        if rng.random() < 0.15:
            planter = street.draw_planter(rng, person.sprite.height * rng.uniform(0.35, 0.5))
            centre = person.left + person.sprite.width * rng.uniform(0, 1)
            obstacles.append(_place(planter, centre, person.foot + 8, None))
    return obstacles
