"""Who counts for the log-average miss rate, in the set-ups of CityPersons (Zhang, Benenson and Schiele, 2017)."""

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Floats
from pi_mmdet.core.doubts import Doubt, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import SETUPS
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.grouping.people import People

HEIGHT = "height"
VISIBILITY = ("vis_ratio", "visibility")


def people_in_setup(labels: Labels, people: People, name: str | None, notes: list[Note]) -> Flags:
    """The countable people within the set-up's bounds, which are inclusive. With no set-up, that is all of them."""
    if name is None:
        return people.countable
    setup = SETUPS[name]
    # CityPersons states each height, and its official script reads that and not the box.
    stated = _numbers(labels, people, HEIGHT)
    height = np.where(np.isnan(stated), people.boxes[:, 3], stated)
    attribute = next((each for each in VISIBILITY if each in labels.box_attributes), VISIBILITY[0])
    visible = _numbers(labels, people, attribute)
    lacking = np.count_nonzero(np.isnan(visible) & people.countable)
    if lacking == np.count_nonzero(people.countable) and setup.most_visible < 1:
        raise InputError(
            f"--setup {name} chooses people by how visible they are, and {labels.origin} has no {attribute}. "
            "Add it in a group table, as a share from 0 to 1, or choose another set-up."
        )
    if lacking:
        text = f"{lacking:,} people have no {attribute}, by which --setup {name} chooses. Add it in a group table."
        notes += settle([Doubt(text, "fully-visible")], labels.assumed)
    visible = np.nan_to_num(visible, nan=1.0)
    if np.median(visible[people.countable]) > 2:
        raise InputError(f"--setup needs {attribute} as a share from 0 to 1, and {labels.origin} has larger values.")
    inside = people.countable & (setup.least_height <= height) & (height <= setup.most_height)
    inside &= (setup.least_visible <= visible) & (visible <= setup.most_visible)
    counts = f"{np.count_nonzero(inside):,} of the {np.count_nonzero(people.countable):,} people"
    notes.append(
        Note(f"The log-average miss rate counts the {counts} who are in the set-up {name!r}. Other metrics count all.")
    )
    return inside


def _numbers(labels: Labels, people: People, attribute: str) -> Floats:
    if attribute not in labels.box_attributes:
        return np.full(len(people.rows), np.nan)
    values = labels.box_attributes[attribute].take(people.rows).astype(object)
    return np.asarray(pd.to_numeric(values, errors="coerce"), np.float64)
