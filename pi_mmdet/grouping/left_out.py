"""Say why people of a label set are not counted: their class, or a crowd flag."""

import re
import shlex

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.class_names import IGNORE_REGION, looks_like_people
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import NO_BOX, NO_GROUP, PERSON_CLASSES, SKIN_TONE
from pi_mmdet.grouping.factors import find_attribute

Classes = tuple[str, ...]

_MASK_HINT = "CVAT exports every mask with `iscrowd` 1. If each is one person, set `iscrowd` to 0."
#: These describe a crowd's box as well as a person's.
_OF_ANY_BOX = {"occluded", "occlusion", "truncated", "truncation", "height", "width", "area", "vis_ratio", "visibility"}


def require_people(labels: Labels, classes: Classes) -> None:
    """Refuse labels with nobody to count, and name the cause."""
    crowd, ignore = (labels.boxes[flag].to_numpy(bool) for flag in ("crowd", "ignore"))
    person = labels.is_person(classes)
    if (person & ~crowd & ~ignore).any():
        return
    person &= (labels.boxes["category"] != IGNORE_REGION).to_numpy()
    others = _class_counts(labels, ~person & ~crowd & ~ignore)
    alike = [name for name in others if looks_like_people(name)]
    boxless = [note for note in labels.notes if NO_BOX in note.text and (note.level == "warning" or not others)]
    if person.any() and not alike:
        crowds, ignored = np.count_nonzero(person & crowd), np.count_nonzero(person & ~crowd)
        if not ignored:
            cause = f"All {crowds:,} of their boxes are crowds. {_MASK_HINT}"
        else:
            cause = (
                f"Of their boxes, {ignored:,} are marked `ignore` or `difficult`, and the other {crowds:,} are crowds. "
                "Clear those flags on the people who should count."
            )
    elif boxless and not alike:
        cause = (
            f"It has only polygons or other shapes for them: {boxless[0].text.removeprefix(f'{labels.origin}: ')} "
            "Export a box for each person."
        )
    elif others:
        example = f", as in --classes {_argument(alike)}" if alike else ""
        cause = f"Its classes are: {_listed(others)}. Name those that are people with --classes{example}."
    else:
        cause = "It has no boxes, other than any that are crowds or ignored. Check that it is the ground truth."
    raise InputError(f"{labels.origin} has nobody to count in the classes {', '.join(classes)}. {cause}")


def left_out_notes(labels: Labels, classes: Classes, attribute: str | None, option: str = "--classes") -> list[Note]:
    """Warn of people who seem to be left out by mistake. `option` is how the user sets `classes`."""
    person, crowd = labels.is_person(classes), labels.boxes["crowd"].to_numpy(bool)
    notes = []
    others = _class_counts(labels, ~person & ~crowd)
    alike = {name: count for name, count in others.items() if looks_like_people(name) and name not in PERSON_CLASSES}
    if alike and any(map(looks_like_people, classes)):
        wanted = _argument([*_class_counts(labels, person & ~crowd), *alike])
        message = (
            f"{labels.origin}: {sum(alike.values()):,} boxes are left out, although their class looks like people: "
            f"{_listed(alike)}. They are not counted, and a detection of a person on one is a false positive. To "
            f"count them, set {option} to {wanted}."
        )
        # Somebody who names the classes has probably left these out on purpose.
        notes.append(Note(message, "warning" if classes == PERSON_CLASSES else "info"))

    grouped = person & crowd
    names = _own_attributes(labels, attribute or SKIN_TONE) if grouped.any() else []
    for name in names:
        values = labels.box_attributes[name]
        grouped &= (values.notna() & ~values.isin(NO_GROUP)).to_numpy()
    if names and (grouped := grouped & (labels.boxes["category"] != IGNORE_REGION).to_numpy()).any():
        first = labels.images["name"].iloc[labels.boxes["image"].iloc[int(grouped.argmax())]]
        message = (
            f"{labels.origin}: {grouped.sum():,} people with a group ({'+'.join(names)}) are marked as crowds, so "
            f"they are not counted (the first is in image {first!r:.80}). {_MASK_HINT}"
        )
        notes.append(Note(message, "warning"))
    return notes


def _own_attributes(labels: Labels, spec: str) -> list[str]:
    """The attributes in `spec` that only a single person can have."""
    parts = [spec] if find_attribute(spec, labels) else [re.split("[/@]", part)[0] for part in spec.split("+")]
    names = (find_attribute(part, labels) for part in parts)
    return [name for name in names if name and name in labels.box_attributes and name not in _OF_ANY_BOX]


def _class_counts(labels: Labels, chosen: Flags) -> dict[str, int]:
    """The classes of the chosen boxes, the commonest first."""
    codes, names = labels.category_codes()
    counts = pd.Series(np.bincount(codes[chosen], minlength=len(names)), names)
    return {
        str(name): int(count) for name, count in counts.sort_values(ascending=False, kind="stable").items() if count
    }


def _listed(counts: dict[str, int]) -> str:
    shown = ", ".join(f"`{name:.40}` ({count:,})" for name, count in list(counts.items())[:20])
    return shown + (", ..." if len(counts) > 20 else "")


def _argument(names: list[str]) -> str:
    return shlex.quote(",".join(names[:20]))
