"""Stop where people of a label set may be left out by mistake: by their class, or by a crowd flag."""

import shlex

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.class_names import IGNORE_REGION, looks_like_people, misspelt, other_people
from pi_mmdet.core.doubts import CLASSES_ARE_RIGHT, CROWDS_ARE_CROWDS, CROWDS_ARE_PEOPLE, Doubt, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.vocabulary import NO_GROUP, PERSON_CLASSES, SKIN_TONE
from pi_mmdet.grouping.factors import attributes_in
from pi_mmdet.grouping.people import People

Classes = tuple[str, ...]

_MASK_HINT = f"CVAT exports every mask with `iscrowd` 1. If each is one person, pass --assume {CROWDS_ARE_PEOPLE}."
#: A region this large covers an image of unknown size.
_LARGEST_SIDE = 1e6
#: These describe a crowd's box as well as a person's.
_OF_ANY_BOX = {"occluded", "occlusion", "truncated", "truncation", "height", "width", "area", "vis_ratio", "visibility"}


def require_people(labels: Labels, classes: Classes) -> None:
    """Refuse labels with nobody to count, or with a doubt that is not settled, and name the cause."""
    crowd, ignore = (labels.boxes[flag].to_numpy(bool) for flag in ("crowd", "ignore"))
    person = labels.is_person(classes)
    if (person & ~crowd & ~ignore).any():
        settle([*labels.notes, *_class_notes(labels, classes, "--classes")], labels.assumed)
        return
    person &= (labels.boxes["category"] != IGNORE_REGION).to_numpy()
    others = _class_counts(labels, ~person & ~crowd & ~ignore)
    alike = [name for name in others if looks_like_people(name)]
    if not person.any() and not alike:
        settle(labels.notes, labels.assumed)
    if person.any() and not alike:
        crowds, ignored = np.count_nonzero(person & crowd), np.count_nonzero(person & ~crowd)
        if not ignored:
            cause = f"All {crowds:,} of their boxes are crowds. {_MASK_HINT}"
        else:
            cause = (
                f"Of their boxes, {ignored:,} are marked `ignore` or `difficult`, and the other {crowds:,} are crowds. "
                "Clear those flags on the people who should count."
            )
    elif others:
        example = f", as in --classes {_argument(alike)}" if alike else ""
        cause = f"Its classes are: {_listed(others)}. Name those that are people with --classes{example}."
    else:
        cause = "It has no boxes, other than any that are crowds or ignored. Check that it is the ground truth."
    raise InputError(f"{labels.origin} has nobody to count in the classes {', '.join(classes)}. {cause}")


def left_out_notes(labels: Labels, classes: Classes, attribute: str | None, option: str = "--classes") -> list[Note]:
    """Say who is left out, or raise the doubts that are not settled. `option` is how the user sets `classes`."""
    notes = [*_class_notes(labels, classes, option), *_crowd_doubts(labels, classes, attribute)]
    return settle([*labels.notes, *notes], labels.assumed)[len(labels.notes) :]


def scored_images(labels: Labels, people: People) -> Flags:
    """All but the images that hold nobody and are one ignore region, which would dilute false positives per image."""
    regions = labels.boxes[labels.boxes["category"] == IGNORE_REGION]
    scored = np.ones(people.image_count, bool)
    if len(regions):
        image = regions["image"].to_numpy()
        sizes = labels.images[["width", "height"]].fillna(_LARGEST_SIDE).to_numpy()[image]
        boxes = regions[BOX_COLUMNS].to_numpy()
        scored[image[((boxes[:, :2] <= 0) & (boxes[:, 2:] >= sizes)).all(axis=1)]] = False
    return scored | people.images_of(people.countable)


def _class_notes(labels: Labels, classes: Classes, option: str) -> list[Note]:
    person, crowd = labels.is_person(classes), labels.boxes["crowd"].to_numpy(bool)
    counted = _class_counts(labels, person & ~crowd)
    others = _class_counts(labels, ~person & ~crowd & ~labels.boxes["ignore"].to_numpy(bool))
    known = {*labels.categories.values(), *labels.category_codes()[1]}
    asked = [name.lower() for name in classes]
    notes: list[Note] = []

    # The default lists the names of several data sets, of which any one file has only some.
    for name in [name for name in asked if name not in known and name not in PERSON_CLASSES]:
        text = f"{option} names `{name:.40}`, and {labels.origin} has no such class."
        meant = misspelt(name, others)
        fix = f"Is it `{meant:.40}`?" if meant else f"Its other classes are: {_listed(others)}. Correct {option}."
        notes.append(Doubt(f"{text} {fix}", CLASSES_ARE_RIGHT) if others else Note(text))

    def left_out(names: list[str], reason: str) -> str:
        return (
            f"{labels.origin}: {sum(others[name] for name in names):,} boxes are left out, although their class "
            f"{reason}: {_listed({name: others[name] for name in names})}. To count them, set {option} to "
            f"{_argument([*counted, *names])}."
        )

    alike = other_people(others, known) if any(map(looks_like_people, classes)) else []
    if alike:
        text = left_out(alike, "looks like people")
        # Somebody who names the classes has chosen among them, but cannot have meant a misspelling.
        notes.append(Doubt(text, CLASSES_ARE_RIGHT) if tuple(classes) == PERSON_CLASSES else Note(text))
    slips = [name for name in others if name not in PERSON_CLASSES and misspelt(name, asked)]
    if slips := [name for name in slips if tuple(classes) != PERSON_CLASSES or name not in alike]:
        notes.append(Doubt(left_out(slips, "looks misspelt"), CLASSES_ARE_RIGHT))
    if "cyclist" in others and "cyclist" not in alike and "pedestrian" in counted:
        notes.append(Note(left_out(["cyclist"], "is of people, since KITTI and others score it apart")))
    return notes


def _crowd_doubts(labels: Labels, classes: Classes, attribute: str | None) -> list[Note]:
    """A crowd has no skin tone or age, so a box that has one is probably one person."""
    if "iscrowd" not in labels.boxes or not labels.boxes["iscrowd"].any():
        return []
    grouped = labels.is_person(classes) & labels.boxes["iscrowd"].to_numpy(bool)
    names = _own_attributes(labels, attribute or SKIN_TONE)
    for name in names:
        values = labels.box_attributes[name]
        grouped &= (values.notna() & ~values.isin(NO_GROUP)).to_numpy()
    if not names or not grouped.any():
        return []
    first = labels.images["name"].iloc[labels.boxes["image"].iloc[int(grouped.argmax())]]
    message = (
        f"{labels.origin}: {grouped.sum():,} people with a group ({'+'.join(names)}) are marked as crowds, so "
        f"they are not counted (the first is in image {first!r:.80}). {_MASK_HINT}"
    )
    return [Doubt(message, CROWDS_ARE_CROWDS)]


def _own_attributes(labels: Labels, spec: str) -> list[str]:
    """The attributes in `spec` that only a single person can have."""
    names = attributes_in(spec, labels)
    return [name for name in names if name in labels.box_attributes and name not in _OF_ANY_BOX]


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
