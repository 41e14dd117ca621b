"""`PasteGroup`: more people of one group, cut from the training set's own images."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from pi_mmdet.core.arrays import Flags, Floats
from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.data.group_codes import encode_groups

if TYPE_CHECKING:
    from mmdet.datasets import BaseDetDataset

_PLACES_TRIED = 12
#: Around a person with no mask, this share of their width is cut too, and fades into the new image.
_MARGIN = 0.15
_CUTOUTS_KEPT = 256


@dataclass(frozen=True)
class Cutout:
    """A piece of an image. Without an `instance` it holds nobody.

    Attributes:
        opacity: from 0 to 1, for each pixel.
        instance: the person, with their box and polygons measured from the piece's corner.
        top, image_height: where it lay, so that it keeps its size and its distance from the horizon.
    """

    pixels: NDArray[Any]
    opacity: NDArray[np.float32]
    instance: dict[str, Any] | None
    top: int
    image_height: int


@TRANSFORMS.register_module()
class PasteGroup(BaseTransform):
    """Pastes people of one group into a training image, each with their class, group and mask.

    It goes between `LoadImageFromFile` and `LoadAnnotations`, in the pipeline of a `GroupedDataset`, and takes people
    from that dataset alone. Nobody is pasted over a labelled box or an ignored region, so every label stays true, and
    a crowded image may get nobody. A person with no mask brings a rectangle of background along. An empty rectangle is
    then pasted too, so that the model cannot learn to find the rectangles.

    Args:
        group: its name.
        people: the most that are pasted into one image. The number is drawn evenly from 0 to this.
        scale: the range by which a person is resized.
    """

    def __init__(self, group: str, people: int = 2, scale: tuple[float, float] = (0.8, 1.2)) -> None:
        if not isinstance(people, int) or people < 1 or not 0 < scale[0] <= scale[1]:
            raise InputError("PasteGroup takes people=1 or more, and a scale such as (0.8, 1.2).")
        self.group, self.people, self.scale = str(group), people, scale
        self._donors: list[tuple[int, int]] = []

    def use_dataset(self, dataset: "BaseDetDataset") -> None:
        """A `GroupedDataset` calls this once it knows its images."""
        if dataset.test_mode:
            raise InputError("PasteGroup adds people, so it is only for training. Remove it from the test pipeline.")
        before = dataset.pipeline.transforms[: dataset.pipeline.transforms.index(self)]
        if len(before) != 1:
            raise InputError("PasteGroup must come second in its pipeline, just after LoadImageFromFile. Move it.")
        self._dataset, self._load = dataset, before[0]
        self._donors = donors_in(dataset, self.group)
        if not self._donors:
            raise InputError(
                f"PasteGroup has nobody of the group {self.group} to paste: it needs a person who has a mask, or whose "
                f"box touches no other. The training set's groups are: {', '.join(dataset.metainfo['groups'])}."
            )

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if not self._donors:
            raise InputError("PasteGroup works only in a GroupedDataset's own pipeline. Move it there.")
        taken = [instance["bbox"] for instance in results["instances"]]
        for choice in np.random.randint(len(self._donors), size=np.random.randint(self.people + 1)):
            for cutout in self._cutouts(*self._donors[choice]):
                if not self._paste(cutout, results, taken):
                    break
        return results

    @lru_cache(_CUTOUTS_KEPT)  # noqa: B019  (a transform lives as long as its training)
    def _cutouts(self, image: int, position: int) -> list[Cutout]:
        info = self._load(encode_groups(self._dataset.get_data_info(image)))
        pixels, person = info["img"], info["instances"][position]
        height, width = pixels.shape[:2]
        box = np.clip(person["bbox"], 0, [width, height] * 2)
        mask = _decoded(person["mask"], height, width) if person.get("mask") else None
        margin = _MARGIN * (box[2] - box[0]) if mask is None else 0
        corners = np.r_[np.floor(box[:2] - margin), np.ceil(box[2:] + margin)]
        left, top, right, bottom = np.clip(corners, 0, [width, height] * 2).astype(int).tolist()
        box = box - [left, top] * 2
        person = {**person, "bbox": box}
        if isinstance(person.get("mask"), list):
            person["mask"] = [np.reshape(polygon, (-1, 2)) - [left, top] for polygon in person["mask"]]
        window = np.s_[top:bottom, left:right]
        opacity = _fading(box, right - left, bottom - top, margin) if mask is None else mask[window].astype(np.float32)
        cutouts = [Cutout(pixels[window].copy(), opacity, person, top, height)]
        if mask is None:
            # From the edge inwards and not at random, so that what is cached has no effect on a seed's training.
            lefts = np.linspace(0, width - (right - left), _PLACES_TRIED).astype(int)
            places = np.array([[each, top, each + right - left, bottom] for each in lefts])
            for place in places[~_touching(places, [each["bbox"] for each in info["instances"]]).any(axis=1)][:1]:
                cutouts.append(Cutout(pixels[top:bottom, place[0] : place[2]].copy(), opacity, None, top, height))
        return cutouts

    def _paste(self, cutout: Cutout, results: dict[str, Any], taken: list[Any]) -> bool:
        """Whether there was room."""
        image = results["img"]
        relative = image.shape[0] / cutout.image_height
        stated = np.array(cutout.opacity.shape[::-1])
        size = np.maximum(1, np.round(stated * relative * np.random.uniform(*self.scale))).astype(int)
        width, height = size.tolist()
        if width > image.shape[1] or height > image.shape[0]:
            return False
        # The feet stay at their level.
        top = int(np.clip(round((cutout.top + stated[1]) * relative) - height, 0, image.shape[0] - height))
        lefts = np.random.randint(image.shape[1] - width + 1, size=_PLACES_TRIED)
        places = np.array([[left, top, left + width, top + height] for left in lefts])
        if not len(free := places[~_touching(places, taken).any(axis=1)]):
            return False
        left, mirrored = int(free[0, 0]), np.random.rand() < 0.5
        taken.append(free[0])

        window = np.s_[top : top + height, left : left + width]
        pixels, opacity = (
            cv2.resize(each[:, ::-1] if mirrored else each, (width, height), interpolation=cv2.INTER_LINEAR)
            for each in (cutout.pixels, cutout.opacity)
        )
        share = opacity if image.ndim == 2 else opacity[..., None]
        image[window] = np.rint(share * pixels + (1 - share) * image[window])

        def moved(points: Floats) -> Floats:
            scaled = points * size / stated
            return (scaled * [-1, 1] + [width, 0] if mirrored else scaled) + np.array([left, top])

        if cutout.instance is not None:
            corners = moved(cutout.instance["bbox"].reshape(2, 2))
            person = {**cutout.instance, "bbox": np.sort(corners, axis=0).ravel().tolist()}
            if isinstance(person.get("mask"), list):
                person["mask"] = [moved(polygon).ravel().tolist() for polygon in person["mask"]]
            elif "mask" in person:
                whole = np.zeros(image.shape[:2], np.uint8, order="F")
                whole[window] = opacity >= 0.5
                encoded = coco_masks.encode(whole)
                person["mask"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
            results["instances"].append(person)
        return True


def donors_in(dataset: "BaseDetDataset", group: str) -> list[tuple[int, int]]:
    """The image and the position of each person of a group who can be cut out with no part of anyone else."""
    if group not in (names := dataset.metainfo["groups"]):
        return []
    wanted, donors = names.index(group), []
    for image in (image for image in range(len(dataset)) if wanted in dataset.get_group_ids(image)):
        instances = dataset.get_data_info(image)["instances"]
        boxes = np.array([instance["bbox"] for instance in instances])
        margins = _MARGIN * (boxes[:, 2] - boxes[:, 0])
        alone = _touching(boxes + margins[:, None] * [-1, -1, 1, 1], boxes).sum(axis=1) == 1
        donors += [
            (image, position)
            for position, instance in enumerate(instances)
            if instance["group"] == wanted and not instance["ignore_flag"] and (instance.get("mask") or alone[position])
        ]
    return donors


def _touching(boxes: NDArray[Any], others: Any) -> Flags:
    """For each box, which of the others it shares any area with."""
    first, second = boxes[:, None], np.reshape(others, (1, -1, 4))
    return np.asarray(((first[..., :2] < second[..., 2:]) & (second[..., :2] < first[..., 2:])).all(axis=2))


def _decoded(mask: Any, height: int, width: int) -> NDArray[np.uint8]:
    if isinstance(mask, list):
        mask = coco_masks.merge(coco_masks.frPyObjects(mask, height, width))
    elif isinstance(mask["counts"], list):
        mask = coco_masks.frPyObjects(mask, height, width)
    return np.asarray(coco_masks.decode(mask))


def _fading(box: Floats, width: int, height: int, margin: float) -> NDArray[np.float32]:
    """1 inside the box, and falling to 0 across the margin."""
    across, down = (
        np.clip(1 - np.maximum(start - centres, centres - end) / margin, 0, 1)
        for start, end, centres in ((box[0], box[2], np.arange(width) + 0.5), (box[1], box[3], np.arange(height) + 0.5))
    )
    return np.outer(down, across).astype(np.float32)
