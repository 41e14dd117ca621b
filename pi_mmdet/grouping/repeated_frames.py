"""Noticing frames of one scene that are about to be resampled as if they were independent."""

import numpy as np

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.tables import Note
from pi_mmdet.grouping.overlap import find_overlaps
from pi_mmdet.grouping.people import People

#: Two frames are near-identical if `_SAME_PEOPLE` of the people in each have a box in the other at `_SAME_IOU`.
_SAME_IOU, _SAME_PEOPLE = 0.8, 0.75
#: Fewer repeats than these hardly narrow a confidence interval.
_LEAST_SHARE, _LEAST_IMAGES = 0.1, 6
_IMAGES_SAMPLED = 500
_GRID_PIXELS = 24


def repeated_frame_notes(people: People, cluster: Ints, by_name: Ints) -> list[Note]:
    """Warn if many images that are a cluster by themselves have a near-identical image.

    A sample of the images is compared with its neighbours in a few orders, so the time is that of sorting.
    """
    people = _counted(people)
    counts = np.diff(people.starts)
    alone = (counts > 0) & (np.bincount(cluster)[cluster] == 1)
    images = np.flatnonzero(alone)
    if len(images) < _LEAST_IMAGES:
        return []
    sample = np.random.default_rng(0).choice(images, min(len(images), _IMAGES_SAMPLED), replace=False)
    single = counts[sample] == 1

    repeated = _like_a_neighbour(people, sample, by_name[alone[by_name]]) | _like_a_neighbour(people, sample, images)
    # In a set of portraits, one person's box is like that of any other image, however far away.
    far = images[(np.searchsorted(images, sample) + len(images) // 2) % len(images)]
    if 8 * np.count_nonzero(_alike(people, sample[single], far[single])) > np.count_nonzero(repeated & single):
        repeated &= ~single
    # Among thousands of images, a single box has a twin by chance. Several boxes together do not.
    for order in _layout_orders(people, np.flatnonzero(alone & (counts > 1))):
        repeated[~single] |= _like_a_neighbour(people, sample[~single], order)

    estimate = repeated.mean() * len(images)
    share = estimate / np.count_nonzero(counts)
    if share < _LEAST_SHARE or estimate < _LEAST_IMAGES:
        return []
    message = (
        f"About {share:.0%} of the images with people are near-identical to another, judging by their boxes, and name "
        "no video. They are resampled as if independent, so the confidence intervals are too narrow and a gap may be "
        "false. Give each image its `video` in a group table, or name its scene with --cluster. If the images are "
        "independent, --cluster image silences this."
    )
    return [Note(message, "warning")]


def _counted(people: People) -> People:
    kept = people.countable
    if kept.all():
        return people
    starts = np.append(0, np.cumsum(kept))[people.starts]
    return People(people.rows[kept], people.image[kept], people.boxes[kept], people.crowd[kept], kept[kept], starts)


def _layout_orders(people: People, images: Ints) -> list[Ints]:
    """Orders in which images with the same layout are neighbours, whatever their names."""
    counts = np.diff(people.starts)[images]
    x, y, height = (
        np.bincount(people.image, people.boxes[:, column], people.image_count)[images] / counts for column in (0, 1, 3)
    )
    # Twins that a line of one grid separates share a cell of the shifted grid.
    cells = [
        (counts * 1e3 + np.floor(x / _GRID_PIXELS + shift)) * 1e3 + np.floor(y / _GRID_PIXELS + shift)
        for shift in (0.0, 0.5)
    ]
    return [images[np.argsort(cell + height / (1 + height))] for cell in cells]


def _like_a_neighbour(people: People, sample: Ints, order: Ints) -> Flags:
    place = np.zeros(people.image_count, np.int64)
    place[order] = np.arange(len(order))
    before, after = (order[(place[sample] + step) % max(1, len(order))] for step in (-1, 1))
    return _alike(people, sample, before) | _alike(people, sample, after)


def _alike(people: People, first: Ints, second: Ints) -> Flags:
    """For each pair of images, whether they are near-identical."""
    own, other = (people.starts[image + 1] - people.starts[image] for image in (first, second))
    needed = _SAME_PEOPLE * np.maximum(own, other)
    compared = np.where((first != second) & (np.minimum(own, other) >= needed), own, 0)
    pair = np.repeat(np.arange(len(first)), compared)
    person = people.starts[first][pair] + np.arange(len(pair)) - (np.cumsum(compared) - compared)[pair]
    matched = np.unique(find_overlaps(second[pair], people.boxes[person], people, _SAME_IOU).box)
    return np.bincount(pair[matched], minlength=len(first)) >= needed
