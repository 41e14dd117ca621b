"""Frames that show the same people, found from their boxes alone, whatever their names and their order.

Among thousands of images, many have a twin by chance. So each image is compared with a *decoy*: its own boxes, moved
sideways to where another image's people stand. A photo is no nearer to the other images than its decoy is.
"""

import numpy as np

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.grouping.layouts import HEIGHT, Layouts, TwinFinder, X
from pi_mmdet.grouping.links import Links, merge

#: Fewer repeated frames than this share hardly narrow a confidence interval.
LEAST_SHARE = 0.1
#: The standard errors by which a count must exceed chance.
LEAST_EVIDENCE = 4.0
IMAGES_SAMPLED = 500
#: An image or its decoy wins if its nearest image is at under this part of the other's distance.
_NEARER = 0.7
#: How far twins are looked for. A large set has so many by chance that only the nearer half tells anything.
_FURTHEST_TWIN, _LARGE_SET = 0.5, 5000
#: The test stops after any batch of this many images that shows too few twins, as nearly all photos do.
_BATCH = 125
#: Twins are joined at up to this distance, which is an IoU of about 0.8.
_NEAR_IDENTICAL = 0.15
#: Labels are no more exact than this, so a lesser distance says no more.
_RESOLUTION = 0.03
#: A decoy takes its place from an image within this share of the set, in the order of heights. Portraits lie further
#: to the right as they grow larger.
_SIMILAR_HEIGHT, _FEWEST_CHOICES = 0.05, 15
#: The share of the joined frames that must be like any other frame of their cluster, for it to be one still scene.
_STILL = 0.75


class Repeats:
    """The test and the search, among some images that all hold people."""

    def __init__(self, layouts: Layouts, images: Ints) -> None:
        self._layouts, self._images, self._finder = layouts, images, TwinFinder.among(layouts, images)
        self._counts = layouts.counts
        totals = np.append(0, np.cumsum(layouts.boxes[:, X]))
        self._middle = np.diff(totals[layouts.starts]) / self._counts.clip(min=1)
        # The images with one person, with two and with more, each in the order of their heights.
        kinds = self._counts[self._finder.images].clip(max=3).astype(np.int8)
        self._ordered = self._finder.images[np.argsort(kinds, kind="stable")]
        self._kind_starts, self._place = np.cumsum(np.bincount(kinds, minlength=4)), np.empty_like(self._counts)
        self._place[self._ordered] = np.arange(len(images))

    def cross(self, cluster: Ints, suspects: Ints, may_be_photos: bool = False) -> bool:
        """Whether many of the suspects repeat an image of another cluster.

        Args:
            may_be_photos: also rule out fixed seats. That would hide the faint repeats between pieces of one clip.
        """
        if len(suspects) < LEAST_SHARE * len(self._images):
            return False
        random, needed = np.random.default_rng(0), LEAST_SHARE * len(self._images) / len(suspects)
        sample = random.choice(suspects, min(len(suspects), IMAGES_SAMPLED), replace=False)
        within = _FURTHEST_TWIN / (2 if len(self._images) > _LARGE_SET else 1)
        own, decoy = np.full((2, len(sample)), within)
        for done in range(0, len(sample), _BATCH):
            wins, losses = _contest(own, decoy)
            if done and wins - losses + 3 * np.sqrt(wins + losses + 1) < needed * done:
                return False
            batch = slice(done, done + _BATCH)
            own[batch] = self._finder.nearest(sample[batch], cluster, own[batch])[1]
            decoy[batch] = self._nearest_to_decoys(sample[batch], cluster, within, random)

        def is_plain() -> bool:
            wins, losses = _contest(own, decoy)
            return bool(wins - losses >= max(needed * len(sample), LEAST_EVIDENCE * np.sqrt(wins + losses)))

        if may_be_photos and is_plain():
            several = self._counts[sample] > 1
            decoy[several] = self._nearest_to_strangers(self._counts[sample[several]], decoy[several], random)
        return is_plain()

    def joined(self, cluster: Ints) -> Ints:
        """The clusters, merged wherever two of them hold images that are nearer than chance would bring them."""
        random, within = np.random.default_rng(1), np.zeros(len(cluster))
        is_single = self._counts[self._images] == 1
        for kind in filter(len, (self._images[is_single], self._images[~is_single])):
            decoy = self._nearest_to_decoys(random.choice(kind, IMAGES_SAMPLED), cluster, _FURTHEST_TWIN, random)
            within[kind] = np.clip(np.median(decoy) / 2, 1e-9, _NEAR_IDENTICAL)
        # Each round at least halves the clusters that have a twin outside.
        searching = self._images
        while len(searching):
            twin = self._finder.nearest(searching, cluster, within[searching])[0]
            searching, twin = searching[twin >= 0], twin[twin >= 0]
            if len(searching):
                cluster = merge(cluster, Links(np.append(searching, twin), np.tile(np.arange(len(twin)), 2)))
        return cluster

    def are_still(self, cluster: Ints, images: Ints) -> bool:
        """Whether the clusters of these images each show one scene in which little moves.

        Twins join such a scene whole. Where people come and go, they join only pieces of a clip.
        """
        order = np.random.default_rng(0).permutation(images)
        order = order[np.argsort(cluster[order], kind="stable")]
        together = cluster[order[1:]] == cluster[order[:-1]]
        distances = self._layouts.distances(order[1:][together], order[:-1][together, None])
        return bool(together.any() and (distances < _NEAR_IDENTICAL).mean() >= _STILL)

    def _nearest_to_decoys(self, sample: Ints, cluster: Ints, within: float, random: np.random.Generator) -> Floats:
        distances = self._finder.nearest(sample, cluster, np.full(len(sample), within), self._moves(sample, random))[1]
        # Several people get a second decoy, their mirror image, which stays within a fixed camera's busy part.
        several = self._counts[sample] > 1
        across = 2 * self._middle[sample[several]]
        distances[several] = self._finder.nearest(sample[several], cluster, distances[several], across, True)[1]
        return distances

    def _nearest_to_strangers(self, counts: Ints, within: Floats, random: np.random.Generator) -> Floats:
        """For decoys of so many people, each from any image. Where people sit in fixed seats, those have twins too."""
        boxes, starts = self._layouts.boxes, self._layouts.starts
        donors = random.choice(self._images, counts.sum())
        strangers = boxes[starts[donors] + random.integers(self._counts[donors])]
        layouts = Layouts(np.vstack([boxes, strangers]), np.append(starts, starts[-1] + np.cumsum(counts)))
        everyone = np.arange(len(layouts.starts) - 1)
        return TwinFinder.among(layouts, self._images).nearest(everyone[len(self._counts) :], everyone, within)[1]

    def _moves(self, sample: Ints, random: np.random.Generator) -> Floats:
        """How far to move each image's people, to where those of an image with as many, and about as tall, stand."""
        kind, place, ordered = self._counts[sample].clip(max=3), self._place, self._ordered
        first, end = self._kind_starts[kind - 1], self._kind_starts[kind]
        reach = (_SIMILAR_HEIGHT * (end - first)).astype(np.int64).clip(min=_FEWEST_CHOICES)
        other = ordered[
            random.integers(np.maximum(place[sample] - reach, first), np.minimum(place[sample] + reach, end))
        ]
        own, others = (self._layouts.boxes[self._finder.anchor_of[images], HEIGHT] for images in (sample, other))
        return self._middle[other] * own / others - self._middle[sample]


def _contest(own: Floats, decoy: Floats) -> tuple[int, int]:
    """How many images have a far nearer twin than their decoy has, and how many a far further one."""
    own, decoy = own.clip(min=_RESOLUTION), decoy.clip(min=_RESOLUTION)
    return int(np.count_nonzero(own < _NEARER * decoy)), int(np.count_nonzero(decoy < _NEARER * own))
