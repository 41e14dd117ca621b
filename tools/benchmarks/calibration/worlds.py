"""Synthetic boxes and detections whose true gap is known, for checking the audit's statistics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels

#: The attribute that makes a simulation's groups: `A` is the larger and `B` the smaller.
ATTRIBUTE = "group"
NAME = "file_name"
PAPER_SIZES = (387, 100)
#: A simulation: from a seed to its ground truth, followed by the detections of each model.
Draw = Callable[[int], tuple[Any, ...]]


@dataclass(frozen=True)
class World:
    """How a simulation is drawn. With the defaults, the detector is blind to group.

    Attributes:
        sizes: the people of each group. As many again have no group.
        together: the people of an image share their group.
        scene_spread: the deviation of difficulty between images, or clips; between people it is 1.
        clips: if not 0, the images are frames of this many videos, in which each person lasts for several frames.
        of_image: the group is an attribute of the whole image, such as its city.
        handicap: the extra difficulty of group B.
        extra_false_positives: how many more confident false positives each image of group B gets.
        occluded: the share of each group that is occluded, which makes anyone harder to find.
    """

    sizes: tuple[int, int] = PAPER_SIZES
    together: bool = False
    scene_spread: float = 0.0
    clips: int = 0
    of_image: bool = False
    handicap: float = 0.0
    extra_false_positives: float = 0.0
    occluded: tuple[float, float] = (0.3, 0.3)

    def draw(self, seed: int) -> tuple[Labels, Detections]:
        random = np.random.default_rng(seed)
        group, image, track, scene = self._cast(random)
        tracks, in_b = int(track.max()) + 1, group == 1
        occluded = random.random(tracks)[track] < np.where(in_b, self.occluded[1], self.occluded[0])
        scene_difficulty = self.scene_spread * random.normal(size=scene.max() + 1)[scene]
        own = 0.9 * random.normal(size=tracks)[track] + 0.44 * random.normal(size=len(track))
        difficulty = own + scene_difficulty[image] + 1.5 * occluded + self.handicap * in_b

        height = random.uniform(150, 350, tracks)[track]
        corner = random.uniform(0, [1100, 350], (tracks, 2))[track]
        boxes = np.column_stack([corner, 0.4 * height, height])
        image_in_b = np.bincount(image[in_b], minlength=len(scene)) > 0
        detections = _detect(
            random, image, boxes, difficulty, scene_difficulty, np.where(image_in_b, self.extra_false_positives, 0.0)
        )

        of_boxes = pd.DataFrame({"occluded": pd.Categorical.from_codes(occluded.astype(int), ["false", "true"])})
        of_images = pd.DataFrame({"video": pd.Categorical(scene.astype(str))} if self.clips else {}, range(len(scene)))
        holder, codes = (of_images, image_in_b.astype(int)) if self.of_image else (of_boxes, group)
        holder[ATTRIBUTE] = pd.Categorical.from_codes(codes, ["A", "B"])
        return synthetic_labels(image, boxes, of_images, of_boxes), detections

    def _cast(self, random: np.random.Generator) -> tuple[Ints, Ints, Ints, Ints]:
        """Each person's group (-1 for none), image and track, and each image's scene."""
        group = np.repeat([0, 1], self.sizes)
        if not self.of_image:
            group = np.append(group, np.full(len(group), -1))
        if self.clips:
            track = _runs(random, group, mean=4)
            clip = random.integers(self.clips, size=track.max() + 1)[track]
            frame = np.arange(len(track)) - np.searchsorted(track, track)
            frames, image = np.unique(np.column_stack([clip, frame]), axis=0, return_inverse=True)
            return group, image.ravel(), track, frames[:, 0]

        grouped = sum(self.sizes)
        apart = self.together or self.of_image
        image = _runs(random, group[:grouped] if apart else np.zeros(grouped, np.int64), mean=2.5 if apart else 1.7)
        image = np.append(image if apart else random.permutation(image), random.choice(image, len(group) - grouped))
        return group, image, np.arange(len(group)), np.arange(image.max() + 1)


def draw_lots(labels: Labels, eligible: Flags, seed: int, sizes: tuple[int, int] = PAPER_SIZES) -> Labels:
    """Put some of the eligible boxes into two groups at random, so that the true gap is 0 for any detector."""
    chosen = np.random.default_rng(seed).choice(np.flatnonzero(eligible), sum(sizes), replace=False)
    codes = np.full(len(eligible), -1)
    codes[chosen] = np.repeat([0, 1], sizes)
    lots = pd.Categorical.from_codes(codes, ["A", "B"])
    return replace(labels, box_attributes=labels.box_attributes.assign(**{ATTRIBUTE: lots}))


def partly_labelled(draw: Draw, missing: float = 0.1) -> Draw:
    """The same simulation, with a random share of its people left out of the ground truth."""

    def thinned(seed: int) -> tuple[Any, ...]:
        labels, *runs = draw(seed)
        kept = np.random.default_rng([seed, 1]).random(len(labels.boxes)) >= missing
        boxes, attributes = (table[kept].reset_index(drop=True) for table in (labels.boxes, labels.box_attributes))
        return replace(labels, boxes=boxes, box_attributes=attributes), *runs

    return thinned


def _runs(random: np.random.Generator, kind: Ints, mean: float) -> Ints:
    """Number runs of geometric length, none of which spans two kinds."""
    starts = (random.random(len(kind)) < 1 / mean) | (np.diff(kind, prepend=-2) != 0)
    return np.cumsum(starts) - 1


def _detect(
    random: np.random.Generator, image: Ints, boxes: Floats, difficulty: Floats, of_image: Floats, extra: Floats
) -> Detections:
    """A harder person is missed more often, boxed more loosely and scored lower; a harder image has more clutter."""
    found = difficulty + random.logistic(size=len(image)) * 0.6 < 3.2
    looseness = 0.04 * np.exp(0.3 * difficulty)[:, None]
    hits = boxes + random.normal(size=boxes.shape) * looseness * boxes[:, [2, 3, 2, 3]]
    hits[:, 2:] = hits[:, 2:].clip(min=1)
    hit_logits = 2.5 - difficulty + random.normal(size=len(image)) * 0.7

    images = np.arange(len(of_image))
    clutter = np.repeat(images, random.poisson(1.5 * np.exp(0.3 * of_image)))
    ghosts = np.repeat(images, random.poisson(extra))
    count = len(clutter) + len(ghosts)
    stray = random.uniform([0, 0, 30, 80], [1200, 500, 100, 220], (count, 4))
    stray_logits = random.normal(size=count) * 1.5 + np.repeat([-1.5, 2.0], [len(clutter), len(ghosts)])
    scores = 1 / (1 + np.exp(-np.append(hit_logits[found], stray_logits)))
    return Detections(
        "synthetic", np.concatenate([image[found], clutter, ghosts]), np.vstack([hits[found], stray]), scores
    )


def synthetic_labels(
    image: Ints, boxes: Floats, of_images: pd.DataFrame, of_boxes: pd.DataFrame, size: tuple[float, float] = (1280, 720)
) -> Labels:
    """Ground truth with these people, and one image for each row of `of_images`, which may give their `NAME`."""
    numbered = (f"synthetic-{index:06d}.jpg" for index in range(len(of_images)))
    names = list(of_images.get(NAME, numbered))
    images = pd.DataFrame({"name": names, "id": None, "width": float(size[0]), "height": float(size[1])})
    category = pd.Categorical.from_codes(np.zeros(len(image), np.int8), ["person"])
    columns = {"image": image, "label_id": "", "category": category, "crowd": False, "ignore": False}
    table = pd.DataFrame(dict(zip(BOX_COLUMNS, np.asarray(boxes).T, strict=True)) | columns)
    return Labels(images, table, of_images.drop(columns=NAME, errors="ignore"), of_boxes)
