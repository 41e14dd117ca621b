"""A model's classes and a label file's categories, matched by name."""

from collections.abc import Sequence

import numpy as np

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.class_names import IGNORE_REGION, with_source_classes
from pi_mmdet.core.tables import Labels

NO_CLASS = -1
#: BDD100K's 2018 class names, each with its name in det_20 and COCO.
_SYNONYMS = ({"bike", "bicycle"}, {"motor", "motorcycle"})


def plain_name(name: str) -> str:
    return " ".join(name.lower().replace("_", " ").split())


def person_indices(classes: Sequence[str], person_classes: Sequence[str]) -> list[int]:
    """Which of a model's classes are people."""
    people = {plain_name(name) for name in with_source_classes(person_classes, classes)}
    return [index for index, name in enumerate(classes) if plain_name(name) in people]


def class_indices(labels: Labels, classes: Sequence[str], person_classes: Sequence[str]) -> Ints:
    """Each box's index in `classes`, or `NO_CLASS`.

    A category maps to the class with the same name, or else to a synonym. The person classes are synonyms of each
    other, so a `rider` counts as a `person` for a model that has no class for riders. An ignore region is passed on
    as a crowd of the model's first person class.
    """
    index_of = {plain_name(name): index for index, name in enumerate(classes)}
    families = [[plain_name(name) for name in labels.person_classes(person_classes)], *map(sorted, _SYNONYMS)]

    def find(category: str) -> int:
        if category == IGNORE_REGION:
            return next(iter(person_indices(classes, person_classes)), 0)
        candidates = [category, *(name for family in families if category in family for name in family)]
        return next((index_of[name] for name in candidates if name in index_of), NO_CLASS)

    codes, distinct = labels.category_codes()
    return np.array([find(plain_name(category)) for category in distinct], np.int64)[codes]
