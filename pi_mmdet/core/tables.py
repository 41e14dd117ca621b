"""The typed tables that `formats` and `plugins` make, and `measures` reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.class_names import IGNORE_REGION, with_source_classes
from pi_mmdet.core.notes import Note as Note
from pi_mmdet.core.vocabulary import CLASS_SYNONYMS, PERSON_CLASSES

BOX_COLUMNS = ["x", "y", "w", "h"]


@dataclass(frozen=True)
class Source:
    """An input and the SHA-256 of its content. `path` is a placeholder such as `<loaded>` for data in memory."""

    role: Literal["labels", "groups", "detections", "image_ids", "checkpoint", "about"]
    path: str
    format: str
    sha256: str


@dataclass(frozen=True)
class Labels:
    """Ground truth of every class. Each table has a `RangeIndex`, and keeps the file's order.

    Attributes:
        images: a row an image. `name` (str, as in the file), `id` (int or str; None where the format has none),
            `width` and `height` (float; NaN where the file does not say), and `frame` (float; the file's own number
            for a frame of a video, and NaN for a still; tables built by hand may lack it).
        boxes: a row a box. `image` (int row of `images`), `label_id` (str; "" where the file has none), `category`
            (a Categorical of lower-case str), `x`, `y`, `w`, `h` (float64 pixels, in COCO's convention), `crowd` and
            `ignore` (bool). Scalabel's `other person` arrives as a crowd of category `person`, and a region
            to ignore as a crowd of category `IGNORE_REGION`. `iscrowd` (bool; tables built by hand may lack it) marks
            the crowds that are so only by COCO's flag of that name, which some tools also set on single people.
        image_attributes: a row an image and a column an attribute, named in lower case. A column is float64 if it
            holds numbers, else a Categorical of str (`true` and `false` for flags). Missing values are NaN.
        box_attributes: the same, a row a box. No name is in both tables. `skin_tone` holds `LS`, `DS`, `unknown`
            and `not_person` once a finer scale has been folded.
        categories: the name of each category id, in formats that number their categories.
        masks: a COCO `segmentation` or None for each box, where masks were asked for and the file has real ones.
        is_partial: the source boxes only some of the people in its images, as FACET does.
        assumed: the values of `--assume`, which settle doubts about these labels and the files that go with them.
    """

    images: pd.DataFrame
    boxes: pd.DataFrame
    image_attributes: pd.DataFrame
    box_attributes: pd.DataFrame
    categories: Mapping[int | str, str] = field(default_factory=dict)
    masks: Sequence[Any] | None = None
    sources: tuple[Source, ...] = ()
    notes: tuple[Note, ...] = ()
    is_partial: bool = False
    assumed: frozenset[str] = frozenset()

    @property
    def origin(self) -> str:
        """What an error message calls these labels."""
        return self.sources[0].path if self.sources else "the labels"

    @property
    def is_synthetic(self) -> bool:
        """Whether any image is marked as generated, by the attribute `synthetic`."""
        return "synthetic" in self.image_attributes and bool((self.image_attributes["synthetic"] == "true").any())

    @property
    def attribute_names(self) -> list[str]:
        return [*self.box_attributes.columns, *self.image_attributes.columns]

    def attribute(self, name: str) -> pd.Series:
        """Each box's value of an attribute, be it the box's own or its image's."""
        if name in self.box_attributes:
            return self.box_attributes[name]
        return self.image_attributes[name].take(self.boxes["image"].to_numpy()).reset_index(drop=True)

    def category_codes(self) -> tuple[NDArray[np.integer], list[str]]:
        """Each box's index into the list of category names, so that work on a name is done once."""
        category = self.boxes["category"].astype("category").cat
        return category.codes.to_numpy(), category.categories.tolist()

    def person_classes(self, classes: Sequence[str]) -> tuple[str, ...]:
        """`classes`, and any class that the labels' source counts as people by default."""
        return with_source_classes(classes, [*self.categories.values(), *self.category_codes()[1]])

    def is_person(self, classes: Sequence[str] = PERSON_CLASSES) -> NDArray[np.bool_]:
        """Which boxes are of a person class, with crowds, ignored people and ignore regions.

        `person` and `pedestrian` stand for each other, unless the labels have people under the name asked for.
        """
        names = {IGNORE_REGION, *(name.lower() for name in self.person_classes(classes))}
        category = self.boxes["category"]
        for name, synonym in CLASS_SYNONYMS.items():
            if name in names and synonym not in names and self.boxes["crowd"][category == name].all():
                names.add(synonym)
        codes, found = self.category_codes()
        return np.array([name in names for name in found], bool)[codes]


@dataclass(frozen=True)
class OtherDetections:
    """A run's detections of classes that are not people, laid out as `Detections`. `category` indexes `classes`."""

    image: NDArray[np.int64]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    category: NDArray[np.integer]
    classes: Sequence[str]


@dataclass(frozen=True)
class Detections:
    """One run's detections of people, in the file's order.

    Attributes:
        name: the run's name in results.
        image: shape (n,), rows of the `Labels.images` that they were read against.
        boxes: shape (n, 4), `x, y, w, h` in pixels of the original image.
        scores: shape (n,).
        skips_uncounted: the model did not run on the images in which nobody is in a group. Nothing is then known of
            its false positives there, or of the people without a group who are in them.
        images_seen: how many images the model ran on, where that is known to be fewer than the labels have.
        precision: the number format of the model's hidden layers, where pi_mmdet ran it.
        others: its detections of other classes, where its file has any. No measure reads them.
    """

    name: str
    image: NDArray[np.int64]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    sources: tuple[Source, ...] = ()
    notes: tuple[Note, ...] = ()
    skips_uncounted: bool = False
    precision: str | None = None
    others: OtherDetections | None = None
    images_seen: int | None = None
