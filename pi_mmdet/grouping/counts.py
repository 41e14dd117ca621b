"""Who is counted and who is left out: the paper's Table 1."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pi_mmdet.core.result import CENSUS_COLUMNS
from pi_mmdet.core.tables import Labels
from pi_mmdet.core.vocabulary import ALL, PERSON_CLASSES
from pi_mmdet.grouping.factors import MISSING, Factor
from pi_mmdet.grouping.groups import group_factor, split_into_groups
from pi_mmdet.grouping.people import People


def group_counts(
    labels: Labels, attribute: str | None = None, classes: Sequence[str] = PERSON_CLASSES, reference: str | None = None
) -> pd.DataFrame:
    """A row for each group, then one for each kind of person in no group. Every person is in exactly one row."""
    people = People.of(labels, classes)
    return count_people(people, group_factor(labels, people, attribute), reference)


def count_people(people: People, factor: Factor | None, reference: str | None) -> pd.DataFrame:
    """The same, for an attribute that has been read."""
    counted, left_out = {ALL: people.countable}, []
    if factor is not None:
        counted = split_into_groups(factor, people, reference)
        for level in sorted(factor.no_group):
            left_out.append((level, people.countable & (factor.codes == factor.levels.index(level))))
        left_out.append(("no label", people.countable & (factor.codes == MISSING)))
    left_out += [("crowd", people.crowd), ("ignored", ~people.crowd & ~people.countable)]

    kinds = [(who, True, members) for who, members in counted.items()]
    kinds += [(who, False, members) for who, members in left_out if members.any()]
    rows = [
        (who, counts, np.count_nonzero(members), np.count_nonzero(people.images_of(members)))
        for who, counts, members in kinds
    ]
    return pd.DataFrame(rows, columns=CENSUS_COLUMNS)
