"""Each box's group, named as the audit names it."""

from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.groups import group_factor, split_into_groups
from pi_mmdet.grouping.people import People
from pi_mmdet.plugins.data.group_codes import NO_LABEL

_HOW_TO_ADD = (
    "In a config, the dataset's `groups` names a group table; in BDD100K's layout it is found at groups/SPLIT.csv, or "
    "in the paper's `annotations` folder. To continue without groups, set the dataset's attribute=None."
)


@dataclass(frozen=True)
class Grouping:
    """The values of the group attribute, and which value each box has.

    Attributes:
        attribute: None where the labels have no groups.
        names: the values, including those that put a person in no group, such as `unknown`.
        counted: the names that are groups.
        of_box: an index into `names` for each row of `Labels.boxes`, or `NO_LABEL`.
        labelled_images, counted_images: which images hold a person with any of `names`, and with one of `counted`.
    """

    attribute: str | None
    names: tuple[str, ...]
    counted: tuple[str, ...]
    of_box: Ints
    labelled_images: Flags
    counted_images: Flags

    @classmethod
    def of(cls, labels: Labels, source: LabelSource) -> "Grouping":
        people = People.of(labels, source.person_classes)
        of_box = np.full(len(labels.boxes), NO_LABEL, np.int64)
        try:
            factor = group_factor(labels, people, source.attribute)
        except InputError as error:
            raise InputError(f"{error}\n{_HOW_TO_ADD}") from error
        if factor is None:
            return cls(None, (), (), of_box, np.ones(people.image_count, bool), people.images_of(people.countable))

        groups = split_into_groups(factor, people)
        if not groups:
            raise InputError(
                f"No person in {source.labels} has a value of {factor.name!r} that makes a group. People are the "
                f"classes {', '.join(source.person_classes)}; person_classes changes that.\n{_HOW_TO_ADD}"
            )
        present = np.flatnonzero(factor.sizes(people.countable))
        # A missing value has the code -1, which selects the extra entry at the end.
        renumbered = np.full(len(factor.levels) + 1, NO_LABEL, np.int64)
        renumbered[present] = np.arange(len(present))
        of_box[people.rows] = renumbered[factor.codes]
        return cls(
            attribute=factor.name,
            names=tuple(factor.levels[code] for code in present),
            counted=tuple(groups),
            of_box=of_box,
            labelled_images=people.images_of(people.countable & (factor.codes != MISSING)),
            counted_images=people.images_of(np.logical_or.reduce(list(groups.values()))),
        )
