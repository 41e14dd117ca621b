"""The clips of frames that name no video, from the images' names and the labels' boxes."""

from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Ints, distinct_rows
from pi_mmdet.core.tables import Labels
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.layouts import Layouts
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.repeated_frames import Repeats
from pi_mmdet.grouping.sequences import cut_into_clips, name_parts, runs_on

#: Fewer images with people than this cannot show that they are frames.
_FEWEST_IMAGES = 16


@dataclass(frozen=True)
class Clips:
    """What was found among images that are frames of video.

    Attributes:
        of_image: each image's clip, or `MISSING` for one that was not searched.
        are_whole: False where frames of different clips still repeat each other.
    """

    of_image: Ints
    are_whole: bool

    def within(self, cluster: Ints) -> Ints:
        """A number for each image, which cuts these clusters at the clips, if those can be trusted."""
        pairs = np.column_stack([cluster, np.where(self.are_whole, self.of_image, 0)])
        return distinct_rows(pairs)[1]


def find_clips(labels: Labels, people: People, searched: Flags, by_name: Ints) -> Clips | None:
    """The clips among the `searched` images, or None where they show no sign of being frames."""
    images = by_name[searched[by_name]]
    with_people = images[people.images_of(people.countable)[images]]
    if len(with_people) < _FEWEST_IMAGES:
        return None
    layouts, as_filed = Layouts.of(people), np.flatnonzero(searched)
    orders = [images] if np.array_equal(images, as_filed) else [images, as_filed]
    clip = np.empty(len(by_name), np.int64)
    clip[by_name] = np.arange(len(by_name))
    repeats = Repeats(layouts, with_people)
    is_ordered = any(runs_on(layouts, order, nearby=True) for order in orders)
    if not (is_ordered or repeats.cross(clip, with_people, may_be_photos=True)):
        return None

    # Names are split only now, since that takes longer than all of the checks.
    names = [name_parts(name) for name in labels.images["name"].to_numpy(object)[images]]
    natural = sorted(range(len(images)), key=names.__getitem__)
    suspects = with_people
    for order, in_order in ((images[natural], [names[place] for place in natural]), (as_filed, None)):
        if runs_on(layouts, order, nearby=False) or runs_on(layouts, order, nearby=True):
            cut = cut_into_clips(layouts, order, in_order)
            clip[order], suspects = len(clip) + cut.clip, cut.unlinked
            break
    are_whole = not repeats.cross(clip, suspects)
    if not are_whole:
        clip, is_cut = repeats.joined(clip), suspects is not with_people
        are_whole = (is_cut or repeats.are_still(clip, suspects)) and not repeats.cross(clip, suspects)
    return Clips(np.where(searched, clip, MISSING), are_whole)
