"""Which images show the same person or object, according to the ids of their boxes."""

import re

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.vocabulary import INSTANCE_IDS, TRACK_IDS
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.links import Links
from pi_mmdet.grouping.overlap import paired_iou
from pi_mmdet.grouping.people import People

_UNTRACKED = re.compile(r"|-[0-9]+|none|na|unknown", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"[0-9]+(?=[^0-9/\\]*$)")
#: An id of this length, such as a UUID, does not come up in two videos by chance.
_UNIQUE_LENGTH = 16
#: The median IoU between one id's successive boxes that shows the id to follow an object. Ids that start again in
#: every image need more, since the first person of one photo often stands about where the first of the next does.
_MOVING_IOU, _STEADY_IOU = 0.2, 0.7
#: A larger share of boxes whose id is used twice in their image is no labelling slip.
MOST_REPEATS = 0.1


def links_by_id(labels: Labels, name: str) -> Links:
    """Link the images by an id of their boxes, which is taken to mean the same throughout the file."""
    rows, ids, _ = boxes_with_id(labels.box_attributes[name], np.arange(len(labels.boxes)))
    return Links(labels.boxes["image"].to_numpy(np.int64)[rows], ids, rows)


def find_tracks(labels: Labels, people: People, video: Ints, rank: Ints, notes: list[Note]) -> Links | None:
    """The tracks of the first kind of id that follows objects from image to image.

    Args:
        video: each image's named video, or `MISSING`.
        rank: each image's place in the order of the names.
    """
    for name in (*TRACK_IDS, *INSTANCE_IDS):
        if name in labels.box_attributes and (links := tracks_by(labels, name, video, rank, notes)):
            return links
    # Scalabel gives every box of a track the same label id.
    rows = people.rows
    label_ids = labels.boxes["label_id"].to_numpy()[rows]
    if len(set(label_ids.tolist())) in (1, len(rows)):
        return None
    return _checked_tracks(labels, "id", *boxes_with_id(pd.Series(label_ids), rows), video, rank, notes)


def tracks_by(labels: Labels, name: str, video: Ints, rank: Ints, notes: list[Note]) -> Links | None:
    """The same for one attribute of the boxes."""
    tracked = boxes_with_id(labels.box_attributes[name], np.arange(len(labels.boxes)))
    return _checked_tracks(labels, name, *tracked, video, rank, notes)


def boxes_with_id(values: pd.Series, rows: Ints) -> tuple[Ints, Ints, list[str]]:
    """The rows that have an id, each one's index into the distinct ids, and those ids."""
    codes, found = pd.factorize(values)
    texts = [str(value).removesuffix(".0") for value in found]
    known = np.array([*(not _UNTRACKED.fullmatch(text) for text in texts), False])[codes]
    return rows[known], codes[known].astype(np.int64), texts


def _checked_tracks(
    labels: Labels, name: str, rows: Ints, ids: Ints, texts: list[str], video: Ints, rank: Ints, notes: list[Note]
) -> Links | None:
    image = labels.boxes["image"].to_numpy(np.int64)[rows]
    if not len(rows):
        return None
    is_unique = np.array([len(text) >= _UNIQUE_LENGTH for text in texts])[ids]
    scope = np.where(is_unique, 0, 1 + _numbering_scopes(labels, image, ids, video))
    key = pd.factorize(scope * len(texts) + ids)[0].astype(np.int64)
    order = np.lexsort((rank[image], key))
    same_key = key[order[1:]] == key[order[:-1]]
    earlier, later = order[:-1][same_key], order[1:][same_key]
    moves = image[earlier] != image[later]
    if not moves.any():
        return None

    if name in TRACK_IDS and "frame" in labels.images and labels.images["frame"].notna().to_numpy()[image].all():
        return Links(image, key, rows)  # The file itself says that it is a video.

    # Some tools number each class on its own, so only a repeat within a class speaks against the ids.
    category = labels.category_codes()[0][rows]
    repeats = np.count_nonzero(~moves & (category[earlier] == category[later])) > MOST_REPEATS * len(rows)
    # A parked car is in every frame too, but a video has many more ids than any one of its frames.
    few_ids = len(np.unique(ids)) <= 2 * np.bincount(image).max()
    restarts = few_ids and _start_again(image, ids, share=0.9) and not is_unique.all()
    needed = _STEADY_IOU if restarts else 0.0 if name in TRACK_IDS or is_unique.all() else _MOVING_IOU
    if not repeats and _median_iou(labels, rows[earlier[moves]], rows[later[moves]]) >= needed:
        return Links(image, key, rows)
    if name in TRACK_IDS and (video[image] == MISSING).any():
        reason = "several people in one image share an id" if repeats else "it starts again in every image"
        notes.append(Note(f"`{name}` is not read as a track, because {reason}. --cluster {name} reads it as one."))
    return None


def _numbering_scopes(labels: Labels, image: Ints, ids: Ints, video: Ints) -> Ints:
    """For each box, the set of images within which its id is unique: a named video, a sequence, or all the rest.

    A sequence is the images whose names differ only in their last number, as `clip7/0001.jpg` and `clip7/0002.jpg`.
    """
    stems = [_FRAME_NUMBER.sub("", name) for name in labels.images["name"]]
    sequence = pd.factorize(np.array(stems, object))[0][image]
    unnamed = video[image] == MISSING
    are_clips = 2 * len(np.unique(sequence[unnamed])) <= len(np.unique(image[unnamed]))
    if not (unnamed.any() and are_clips and _start_again(sequence[unnamed], ids[unnamed], share=0.75)):
        sequence = np.zeros_like(sequence)
    return np.where(unnamed, video.max() + 1 + sequence, video[image])


def _start_again(unit: Ints, ids: Ints, share: float) -> bool:
    """Whether one id is in this share of the units, as the first number is where each unit is numbered anew."""
    width = int(ids.max()) + 1
    units_with_id = np.bincount(np.unique(unit * width + ids) % width)
    return bool(units_with_id.max() >= share * len(np.unique(unit)))


def _median_iou(labels: Labels, first: Ints, second: Ints) -> float:
    boxes = (labels.boxes[BOX_COLUMNS].take(rows).to_numpy(np.float64) for rows in (first, second))
    return float(np.median(paired_iou(*boxes)))
