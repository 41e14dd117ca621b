"""Warnings about ground-truth boxes that no detector can find: those with no area, and those drawn twice."""

from collections.abc import Sequence

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import Boxes, Rows, paired_iou
from pi_mmdet.formats.readers.shared.conventions import BoxRoles

#: Two people in real data sets can overlap at 0.9, as a rider and a passenger do.
REPEAT_IOU = 0.95
#: This bounds the work for a file whose boxes all have one corner.
_MOST_NEIGHBOURS = 32


def box_notes(boxes: Boxes, image: Rows, image_names: Sequence[str], roles: BoxRoles, where: str) -> list[Note]:
    """Check the people who are counted. Where no class is named like people, any class may be them."""
    named = np.array([looks_like_people(name) for name in roles.category.cat.categories], bool)
    noun = "people" if named.any() else "objects"
    rows = np.flatnonzero((named | ~named.any())[roles.category.cat.codes.to_numpy()] & ~roles.crowd & ~roles.ignore)
    if len(rows) < len(boxes):
        boxes, image = boxes.take(rows, axis=0), image[rows]
    empty = (boxes[:, 2] == 0) | (boxes[:, 3] == 0)
    exact, near = repeated_boxes(boxes, image)
    twice = "Each counts twice, and one detection finds only one of the two."
    problems = [
        (empty, "a box of no area", "No detection can match one, so they count as missed. Fix or remove them."),
        (exact, "exactly another's box", f"{twice} Remove the repeats."),
        (near, f"nearly another's box, at an IoU of {REPEAT_IOU} or more", f"{twice} Remove any that are repeats."),
    ]
    return [
        Note(
            f"{where}: {found.sum():,} of {len(rows):,} {noun} have {problem} (the first is in image "
            f"{image_names[image[found.argmax()]]!r:.80}). {advice}",
            "warning",
        )
        for found, problem, advice in problems
        if found.any()
    ]


def repeated_boxes(boxes: Boxes, image: Rows) -> tuple[Flags, Flags]:
    """Which boxes equal an earlier one of their image, and which others overlap an earlier one at `REPEAT_IOU`."""
    exact, near = np.zeros((2, len(boxes)), bool)
    if not len(boxes):
        return exact, near
    # Boxes that overlap this much have nearly the same corner, so they are neighbours when sorted by it.
    corner = boxes[:, 0] + boxes[:, 1]
    reach = (boxes[:, 2] + boxes[:, 3]) * (1 / REPEAT_IOU - 1)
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
        earlier, later = pairs[:, paired_iou(boxes[pairs[0]], boxes[pairs[1]]) >= REPEAT_IOU]
        near[later] = True
        exact[later[(boxes[earlier] == boxes[later]).all(axis=1)]] = True
    return exact, near & ~exact
