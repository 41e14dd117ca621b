"""The classes of boxes that come without a class list, as in arrays and tables."""

from collections.abc import Sequence
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.image_names import as_number, examples, id_text
from pi_mmdet.formats.readers.shared.label_parts import class_name
from pi_mmdet.formats.records import Codes

#: These mark a box, even where they are given once for all the boxes of an image.
BOX_FLAGS = ("iscrowd", "crowd", "is_crowd", "ignore", "ignored", "difficult")


def class_codes(values: Sequence[Any], where: str) -> Codes:
    """Each box's class as a number or a name. It is None only if no box has a class."""
    try:
        texts = {value: id_text(value) if value == value else "" for value in set(values)}
    except TypeError:
        raise InputError(f"{where}: a box has a list for its class. Give each box one number or name.") from None
    if any(texts.values()) and not all(texts.values()):
        box = next(position for position, value in enumerate(values, start=1) if not texts[value])
        raise InputError(f"{where}, box {box:,} has no class, and others have one. Fix or remove it.")
    numbers = {value: as_number(text) for value, text in texts.items()}
    classes = {value: text or None if numbers[value] is None else numbers[value] for value, text in texts.items()}
    codes = Codes()
    codes.extend(list(map(classes.__getitem__, values)))
    return codes


def are_indices(classes: Sequence[Any]) -> bool:
    """Whether a detector's class numbers are positions in a class list. Category ids usually start at 1."""
    return 0 in classes


def label_classes(values: Sequence[Any], people: Sequence[str], where: str) -> tuple[Codes, dict[int | str, str]]:
    """Each box's class name, and the name of each class number. A single unnamed class is the person."""
    found = class_codes(values, where)
    names = {value: class_name(value) for value in found.values}
    numbers = [value for value in found.values if isinstance(value, int)]
    people_are_numbers = any(as_number(name) is not None for name in people)
    if found.values == [None] or (len(names) == len(numbers) == 1 and not people_are_numbers):
        names = {found.values[0]: class_name(people[0])}
    elif numbers and len(numbers) == len(names) and not people_are_numbers:
        raise InputError(
            f"{where} has the classes {examples(sorted(numbers), 10)}, and does not say which are people. "
            "Give their numbers, as in classes=[1] in Python or --classes 1."
        )
    category = Codes()
    category.extend(found.mapped(names.get).tolist())
    return category, {number: names[number] for number in sorted(numbers)}
