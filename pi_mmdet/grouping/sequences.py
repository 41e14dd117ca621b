"""Clips among frames that stand in order, by their names or in their file.

Joining two clips only widens an interval a little, while cutting one makes it too narrow. So a sequence is cut only
where its names or its boxes give a reason.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.grouping.layouts import Layouts
from pi_mmdet.grouping.repeated_frames import IMAGES_SAMPLED, LEAST_EVIDENCE, LEAST_SHARE

#: A frame *follows on* to another that is nearer than all of this many, so by chance one time in twenty.
_REFERENCES = 19
_CHANCE = 1 / (_REFERENCES + 1)
#: The next frame may be this many places on, where the pictures of several cameras take turns.
_STRIDES = np.arange(1, 7)
#: Images this many places away come from the same camera or event, and seldom show the same people.
_NEARBY = (8, 40)
#: In smooth video, this share of the frames is linked to another, typically at under this distance.
_MOSTLY, _SMOOTH = 0.85, 0.15
#: With fewer clips than this there is no verdict, so a few long files are cut at their changes of scene.
_FEW = 10
#: Where cuts cannot be seen, a sequence is divided into at most this many stretches.
_MOST_STRETCHES = 30
#: A part of the set that has this many frames shows by itself whether it is video.
_LONG = 100
#: The extension, and the hash that some exports add to every name.
_SUFFIX = re.compile(r"(?<=.)[._-](?=[0-9]*[a-f])[0-9a-f]{16,}(\.\w+)?$|\.[A-Za-z]\w*$")
_NUMBER = re.compile(r"([0-9]+)")
Name = tuple[str | int, ...]


def name_parts(name: str) -> Name:
    """Text and numbers by turns, which sort as people would sort the names."""
    parts: list[str | int] = list(_NUMBER.split(_SUFFIX.sub("", name)))
    parts[1::2] = map(int, parts[1::2])
    return tuple(parts)


def runs_on(layouts: Layouts, order: Ints, nearby: bool) -> bool:
    """Whether images in this order are plainly more like the next than like other images.

    Args:
        nearby: the others are those a little further on, so that a fixed camera or a kind of event does not count.
    """
    order = order[layouts.counts[order] > 0]
    if len(order) < 2 * _NEARBY[0]:
        return False
    share = _following(layouts, order, nearby).max()
    error = np.sqrt(_CHANCE * (1 - _CHANCE) / min(len(order), IMAGES_SAMPLED))
    return bool(share - _CHANCE >= max(LEAST_SHARE, LEAST_EVIDENCE * error))


@dataclass(frozen=True)
class Cut:
    """A sequence that is cut into clips.

    Attributes:
        clip: each image's clip, in the sequence's order.
        unlinked: the images with people that are like neither the frame before nor the one after.
    """

    clip: Ints
    unlinked: Ints


def cut_into_clips(layouts: Layouts, order: Ints, names: Sequence[Name] | None) -> Cut:
    """Cut a sequence of images. `names` are in the same order, or None where they say nothing."""
    places = np.flatnonzero(layouts.counts[order] > 0)
    steps = _Steps.of(layouts, order[places])
    is_smooth, breaks = steps.is_smooth, ~steps.spanned(steps.linked)

    # `starts[i]` is whether image `i + 1` begins a clip.
    starts = np.zeros(len(order) - 1, bool) if names is None else _changes_of_name(names, places, steps)
    parts = np.append(0, np.cumsum(starts))[places]
    part_count = len(np.unique(parts))
    at_once = breaks & (np.diff(places) == 1) & (np.diff(parts) == 0)
    if part_count == 1:
        cuts = breaks if is_smooth else _stretches(breaks)
    elif part_count < _FEW and is_smooth and np.count_nonzero(at_once) >= _FEW * part_count:
        cuts = at_once
    else:
        cuts = _stills_among_clips(parts, steps.linked, breaks)
    starts[places[1:][cuts] - 1] = True
    return Cut(np.append(0, np.cumsum(starts)), order[places][~steps.touched])


@dataclass(frozen=True)
class _Steps:
    """From each frame with people, but the last, to the next frame of its camera, which is `stride` places on.

    Attributes:
        linked: the two are far more alike than the frame and most images of the set.
        certain: they are also far more alike than the frame and any of the references.
    """

    stride: int
    distance: Floats
    linked: Flags
    certain: Flags

    @classmethod
    def of(cls, layouts: Layouts, frames: Ints) -> "_Steps":
        shares = _following(layouts, frames, nearby=False)
        stride = int(_STRIDES[np.argmax(shares >= 0.6 * shares.max())])
        place, random = np.arange(len(frames) - 1), np.random.default_rng(0)
        distance, others = _compared(layouts, frames, place, np.array([stride]), False, random)
        distance = np.where(place + stride < len(frames), distance[:, 0], 1.0)
        linked = distance < np.median(others, axis=1) / 2
        return cls(stride, distance, linked, linked & (distance < others.min(axis=1) / 2) & (distance < _SMOOTH))

    def spanned(self, links: Flags) -> Flags:
        """For each frame but the last, whether one of these steps passes over the place after it."""
        return np.convolve(links, np.ones(self.stride))[: len(links)] > 0

    @property
    def is_smooth(self) -> bool:
        """Whether people are followed so surely that a break is a cut."""
        is_unbroken = self.stride == 1 and self.touched.mean() >= _MOSTLY
        return bool(is_unbroken and np.median(self.distance[self.linked]) < _SMOOTH)

    @property
    def touched(self) -> Flags:
        """For each frame, whether it is linked to an earlier or a later one."""
        touched = np.append(self.linked, False)
        touched[np.flatnonzero(self.linked) + self.stride] = True
        return touched


def _following(layouts: Layouts, frames: Ints, nearby: bool) -> Floats:
    """For each stride, the share of a sample of the frames that follow on to the frame so many places later."""
    random = np.random.default_rng(0)
    place = random.choice(len(frames), min(len(frames), IMAGES_SAMPLED), replace=False)
    distance, others = _compared(layouts, frames, place, _STRIDES, nearby, random)
    bar = np.minimum(others.min(axis=1), np.median(others, axis=1) / 2)
    return np.asarray((distance < bar[:, None]).mean(axis=0))


def _compared(
    layouts: Layouts, frames: Ints, place: Ints, strides: Ints, nearby: bool, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The distances from the frames at these places to those `strides` later, and to the references."""
    count, shape = len(frames), (len(place), _REFERENCES)
    furthest = min(_NEARBY[1], count // 2) if nearby else count // 2
    away = random.integers(_NEARBY[0], furthest + 1, shape) * random.choice([-1, 1], shape)
    later, others = (frames[(place[:, None] + steps) % count] for steps in (strides, away))
    return layouts.distances(frames[place], later), layouts.distances(frames[place], others)


def _changes_of_name(names: Sequence[Name], places: Ints, steps: _Steps) -> Flags:
    """Between which images the name changes by more than it does within a clip.

    A change's *depth* is the number of parts from the first that differs to the name's end. People carry on through a
    new frame number, and through a new second or minute in a time, but not through a new clip's number.
    """
    depth = np.array([_depth(first, second) for first, second in pairwise(names)])
    of_steps = np.maximum.reduceat(depth[: places[-1]], places[:-1])
    carried = steps.spanned(steps.linked)
    counts, carried_counts = np.bincount(of_steps, minlength=depth.max() + 1), np.bincount(of_steps, carried)
    usual = int(carried_counts.argmax())
    if steps.stride > 1:
        usual = int(np.quantile(of_steps, 1 - 0.5 / steps.stride))
    rate = carried[of_steps <= usual].mean()
    continues = np.arange(len(counts)) <= usual
    continues[: len(carried_counts)] |= carried_counts >= np.maximum(rate / 2 * counts[: len(carried_counts)], 5)
    starts = ~continues[depth]
    # A clip may run over the turn of a minute, though most turns lie between clips.
    bridged = steps.spanned(steps.certain) & (np.diff(places) == 1)
    starts[places[:-1][bridged]] = False
    return starts


def _depth(first: Name, second: Name) -> int:
    same = next((index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    return 0 if same is None else max(len(first), len(second)) - same


def _stretches(breaks: Flags) -> Flags:
    """Keep only enough of the breaks to make long stretches, since people outlast the likeness of their boxes."""
    mean_run = len(breaks) / (np.count_nonzero(breaks) + 1)
    length = max(len(breaks) / _MOST_STRETCHES, 3 * mean_run, _FEW)
    at, kept = np.flatnonzero(breaks), np.zeros(len(breaks), bool)
    kept[at[np.diff((at + 1) // length, prepend=0) > 0]] = True
    kept[len(breaks) - int(length / 2) :] = False
    return kept


def _stills_among_clips(parts: Ints, linked: Flags, breaks: Flags) -> Flags:
    """Cuts that divide each long part that shows no sign of video, so that a folder of photos is not one cluster."""
    cuts = np.zeros(len(breaks), bool)
    for part in np.flatnonzero(np.bincount(parts) >= _LONG):
        inside = slice(np.searchsorted(parts, part), np.searchsorted(parts, part, "right") - 1)
        if linked[inside].mean() < min(LEAST_SHARE, linked.mean() / 3):
            cuts[inside] = _stretches(breaks[inside])
    return cuts
