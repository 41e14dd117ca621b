"""Labels that are in a file more than once. One detection finds only one of them, so the rest would be missed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.doubts import REPEATS_ARE_REAL, Doubt
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.formats.boxes import Boxes, Rows, paired_iou, repeated_rows

#: Two people in real data sets can overlap at 0.9, as a rider and a passenger do.
REPEAT_IOU = 0.95
#: This bounds the work for a file whose boxes all have one corner.
_MOST_NEIGHBOURS = 32
#: Crowded data sets have a few such pairs of real people. More than this share, and this count, are no accident.
_MOST_REAL_SHARE, _MOST_REAL_PAIRS = 0.01, 2
#: Two labellers' boxes of one person overlap at this IoU, and far fewer than this share of a real crowd do.
_RELABELLED_IOU, _MOST_CROWDED_SHARE, _SAMPLED_PEOPLE = 0.7, 0.2, 2000


def without_repeats(labels: Labels, classes: Sequence[str], *, same_id: bool = False) -> Labels:
    """Keep the first of the labels that have one image, class and box, and no attribute on which they disagree."""
    boxes = labels.boxes
    image, corners = boxes["image"].to_numpy(), [boxes[name].to_numpy() for name in BOX_COLUMNS]
    suspects = repeated_rows(np.arange(len(boxes)), image, *corners)
    if not len(suspects) or REPEATS_ARE_REAL in labels.assumed:
        return labels
    kinds = np.where(labels.is_person(classes), -1, labels.category_codes()[0])
    near = boxes.assign(category=kinds, row=np.arange(len(boxes)))[np.isin(image, image[suspects])]
    keys = ["image", "category", *BOX_COLUMNS, "crowd", "ignore", *(["label_id"] if same_id else [])]
    first = near.groupby(keys)["row"].transform("first")
    copies = labels.box_attributes.loc[near.index].groupby(first)
    agree = (copies.nunique() <= 1).all(axis=1).reindex(first, fill_value=True).to_numpy(bool)
    dropped = near.index[agree & (first != near["row"])]
    if not len(dropped):
        return labels
    attributes = labels.box_attributes.copy()
    for name in attributes:
        # A group table may have named any one of the copies.
        values = copies[name].first().loc[first[dropped].unique()]
        attributes.loc[values.index, name] = values
    kept = boxes.index.difference(dropped)
    message = (
        f"{labels.origin}: {len(dropped):,} labels repeat another exactly, and each counts once (the first is in image "
        f"{labels.images['name'].iloc[image[dropped[0]]]!r:.80})."
    )
    return replace(
        labels,
        boxes=boxes.loc[kept].reset_index(drop=True),
        box_attributes=attributes.loc[kept].reset_index(drop=True),
        masks=labels.masks and [labels.masks[row] for row in kept],
        notes=(*labels.notes, Note(message)),
    )


def overlap_notes(labels: Labels, classes: Sequence[str]) -> list[Note]:
    """Count the people who have nearly another's box, or the same box and other attributes."""
    people = labels.boxes[labels.is_person(classes) & ~labels.boxes["crowd"] & ~labels.boxes["ignore"]]
    image, boxes = people["image"].to_numpy(), people[BOX_COLUMNS].to_numpy()
    found, iou = overlapping_boxes(boxes, image), REPEAT_IOU
    sample = image % (1 + len(image) // _SAMPLED_PEOPLE) == 0
    loose = overlapping_boxes(boxes[sample], image[sample], _RELABELLED_IOU)
    if loose.sum() > max(_MOST_CROWDED_SHARE * len(loose), 2 * found[sample].sum(), 20):
        found, iou = overlapping_boxes(boxes, image, _RELABELLED_IOU), _RELABELLED_IOU
    if not found.any():
        return []
    message = (
        f"{labels.origin}: {found.sum():,} of {len(people):,} people have nearly another's box, at an IoU of "
        f"{iou} or more (the first is in image {labels.images['name'].iloc[image[found.argmax()]]!r:.80})."
    )
    if found.sum() <= max(_MOST_REAL_PAIRS, _MOST_REAL_SHARE * len(people)):
        return [Note(f"{message} Real people overlap so now and then, and each counts.")]
    return [Doubt(f"{message} Remove those who were labelled twice.", REPEATS_ARE_REAL)]


def overlapping_boxes(boxes: Boxes, image: Rows, iou: float = REPEAT_IOU) -> Flags:
    """Which boxes overlap an earlier one of their image at this IoU."""
    found = np.zeros(len(boxes), bool)
    if not len(boxes):
        return found
    # Boxes that overlap this much have nearly the same corner, so they are neighbours when sorted by it.
    corner = boxes[:, 0] + boxes[:, 1]
    reach = (boxes[:, 2] + boxes[:, 3]) * (1 / iou - 1)
    place = image * (np.ptp(corner) + reach.max() + 1) + corner
    order = np.argsort(place, kind="stable")
    place, reach = place[order], reach[order]
    close = np.flatnonzero(np.diff(place) < reach[:-1])
    for step in range(1, _MOST_NEIGHBOURS + 1):
        close = close[close + step < len(boxes)]
        close = close[place[close + step] - place[close] < reach[close]]
        if not len(close):
            break
        pairs = np.sort([order[close], order[close + step]], axis=0)
        found[pairs[1, paired_iou(boxes[pairs[0]], boxes[pairs[1]]) >= iou]] = True
    return found
