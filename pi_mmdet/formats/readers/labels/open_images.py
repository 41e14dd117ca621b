"""Open Images' box tables, and Google's MIAP, which adds perceived gender and age to its people."""

import csv
import re
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import without_unused
from pi_mmdet.formats.boxes import XYXY
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, NO_ROW, ImageIndex
from pi_mmdet.formats.readers.labels.image_sizes import (
    FRACTION_RANGE,
    images_needed,
    in_pixels,
    missing_image_notes,
    read_sizes,
)
from pi_mmdet.formats.readers.labels.label_tables import LabelTable
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "open-images"
COLUMNS = {"imageid", "labelname", "xmin"}

_PERSON = "/m/01g317"
#: The classes below Person in the hierarchy, which the benchmark also scores as people.
_KINDS_OF_PERSON = {"/m/04yx4": "man", "/m/03bt1vf": "woman", "/m/01bl7v": "boy", "/m/05r655": "girl"}
_FLAGS = {
    "isoccluded": "occluded",
    "istruncated": "truncated",
    "isgroupof": "is_group_of",
    **dict.fromkeys(["isdepiction", "isdepictionof"], "depiction"),
    **dict.fromkeys(["isinside", "isinsideof"], "inside"),
}
_FLAG_VALUES = {"1": "true", "0": "false", "-1": ""}
_RENAMED = {"genderpresentation": "gender_presentation", "agepresentation": "age_presentation"}
_NOT_ATTRIBUTES = re.compile(r"source|confidence|xclick\d[xy]")


def read_labels(table: LabelTable, path: Path, images: Path | None, files: WatchedFiles) -> LabelParts:
    """The boxes of those images that are in the folder, which is the table's own unless one is given."""
    where = table.where
    if "score" in table.columns:
        raise InputError(f"{where} holds detections: its boxes have a `Score`. {SWAPPED}")
    is_miap = not table.columns.keys().isdisjoint(_RENAMED)
    ids, classes = table.take_codes("imageid"), table.take_codes("labelname")
    corners = table.take_numbers("xmin", "ymin", "xmax", "ymax")
    if len(odd := np.flatnonzero((corners.clip(*FRACTION_RANGE) != corners).any(axis=1))):
        raise InputError(f"{where}, line {table.lines[odd[0]]}: the corners are not fractions from 0 to 1. Fix them.")

    folder = images or path.parent
    present = files.files_below(folder, IMAGE_SUFFIXES) if images else files.names_in(folder, IMAGE_SUFFIXES)
    found = ImageIndex(present).rows_by_name(ids.values, str(folder))
    has_image = found != NO_ROW
    if len(found) and not has_image.any():
        raise images_needed(where, images, ids.values)
    kept = np.flatnonzero(has_image[ids.codes])
    image = (np.cumsum(has_image) - 1)[ids.codes[kept]]
    names = [present[row] for row in found[has_image]]
    sizes = read_sizes([folder / name for name in names], files)
    missing = [name for name, has in zip(ids.values, has_image, strict=True) if not has]
    notes = missing_image_notes(where, missing, len(corners) - len(kept))

    described = {**_class_names(path.parent, set(classes.values), files), _PERSON: "person", **_KINDS_OF_PERSON}
    kinds = classes.mapped(lambda label: class_name(described.get(label, label)))[kept]
    is_kind_of_person = np.isin(kinds, list(_KINDS_OF_PERSON.values()))
    category = np.where(is_kind_of_person, "person", kinds)
    if is_kind_of_person.any():
        count = is_kind_of_person.sum()
        message = f"{where}: {count:,} boxes of Man, Woman, Boy and Girl count as people, as in the class hierarchy."
        notes.append(Note(message))
    checked = _images_without_people(path.parent, files)
    empty = np.setdiff1d(np.arange(len(names)), image[category == "person"]).tolist()
    if unchecked := [row for row in empty if Path(names[row]).stem not in checked]:
        message = (
            f"{where}: {len(unchecked):,} images have no person, and no `imagelabels` file beside it confirms that. As "
            "in Open Images' evaluation, a detection there is neither right nor wrong."
        )
        notes.append(Note(message))
    attributes = table.attributes(_own_attributes(table), notes)
    return LabelParts(
        format="miap" if is_miap else FORMAT,
        names=names,
        sizes=sizes,
        image_attributes={},
        image=image,
        label_ids=[""] * len(kept),
        category=Codes.of(category.tolist()),
        boxes=in_pixels(corners[kept], XYXY, sizes[image]),
        box_attributes={
            name: without_unused(column.take(kept).reset_index(drop=True)) for name, column in attributes.items()
        },
        notes=notes,
        unchecked=unchecked,
    )


def _own_attributes(table: LabelTable) -> dict[str, list[str]]:
    own = {}
    for key in list(table.columns):
        if key in _FLAGS:
            own[_FLAGS[key]] = [_FLAG_VALUES.get(text.removesuffix(".0"), text) for text in table.columns.pop(key)]
        elif key in _RENAMED:
            own[_RENAMED[key]] = table.columns.pop(key)
        elif _NOT_ATTRIBUTES.fullmatch(key):
            del table.columns[key]
    return own


def _images_without_people(folder: Path, files: WatchedFiles) -> set[str]:
    """The ids for which a file of human-verified image labels beside the table gives Person a confidence of 0."""
    names = [name for name in files.names_in(folder, ".csv") if "human-imagelabels" in name.lower()]
    pattern = re.compile(rf"^(\w+),[^,\n]*,{_PERSON},0(?:\.0)?\s*$", re.MULTILINE)
    return {image for name in names for image in pattern.findall(files.text(folder / name))}


def _class_names(folder: Path, wanted: set[str], files: WatchedFiles) -> dict[str, str]:
    """The names in the `class-descriptions` files beside the table."""
    names: dict[str, str] = {}
    for name in files.names_in(folder, ".csv"):
        if "class-descriptions" in name.lower():
            lines = (line for line in files.text(folder / name).splitlines() if line.partition(",")[0] in wanted)
            names |= {row[0]: row[1] for row in csv.reader(lines) if len(row) > 1}
    return names
