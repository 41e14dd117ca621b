"""The columns that every detection reader returns, before they are matched to the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import Boxes, Rows


@dataclass
class DetectionParts:
    """A detection file's columns, with the file's own names, ids and box format.

    Attributes:
        images: the distinct images, each a name (str) or, unless `named`, an id. It may list some with no detection.
        classes: the distinct classes, each a name (str), a number, or None where the file has just people.
        image, category: shape (n,), positions in those two lists.
        numbers: shape (n, 4), to be read as `box_format`; as fractions of the image's size if `normalised`.
        indexed: class numbers are positions in a class list, from 0, and not category ids.
        fallback_ids: an id for each of `images`, to try if none of the names is known.
        by_position: the images have no names or ids, and are those of labels in memory, in the same order.
        are_frames: the images are the numbers of a video's frames.
        lists_every_image: `images` are all that the model ran on, including those in which it found nothing.
        images_seen: how many images the model ran on, where the file says that it left some out.
        other_reading: what the same file holds if its columns have another order, for the labels to decide between.
        trusted: pi_mmdet wrote the file, so its box format and scale are not checked.
    """

    format: str
    images: Sequence[Any]
    image: Rows
    classes: Sequence[Any]
    category: Rows
    numbers: Boxes
    scores: NDArray[np.float64]
    box_format: str
    named: bool = True
    normalised: bool = False
    indexed: bool = False
    fallback_ids: Sequence[Any] | None = None
    by_position: bool = False
    are_frames: bool = False
    lists_every_image: bool = False
    images_seen: int | None = None
    other_reading: "DetectionParts | None" = None
    trusted: bool = False
    precision: str | None = None
    name: str | None = None
    notes: list[Note] = field(default_factory=list)
