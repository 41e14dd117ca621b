"""The meaning of keys that a COCO file keeps from the tool or data set that it came from."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from msgspec import Raw

from pi_mmdet.core.class_names import DUMMY_PARENT, IGNORE_REGION, is_group_name, looks_like_people
from pi_mmdet.core.doubts import CROWDS_ARE_CROWDS, CROWDS_ARE_PEOPLE, Doubt
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import PERSON_CLASSES, VIDEO
from pi_mmdet.formats.boxes import Rows
from pi_mmdet.formats.image_names import id_text, original_names
from pi_mmdet.formats.readers.shared.conventions import ABSORBS, flags
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, frame_numbers
from pi_mmdet.formats.records import Codes, column_chunks
from pi_mmdet.io.json_file import JsonDocument

_CITYPERSONS_KEYS = {"im_name", "vis_ratio"}
_PAPER_KEY = "fitz_category"
LVIS_KEYS = ("neg_category_ids", "not_exhaustive_category_ids")
_CVAT_FRAME = re.compile(r"frame_([0-9]{6})(\.\w+)?")
#: COCO's own crowds are about 2% of its people, and hold those who were left once ten or so had been drawn.
_MOST_CROWD_SHARE, _FEWEST_BESIDE_CROWD, _MOST_CROWDS = 0.1, 8, 2


def is_citypersons(keys: Collection[str]) -> bool:
    """Whether images and annotations with these keys are for CityPersons' evaluation, which KAIST's uses too."""
    return not _CITYPERSONS_KEYS.isdisjoint(keys) and _PAPER_KEY not in keys


def read_ignore_flags(parts: LabelParts, keys: Collection[str], where: str) -> None:
    """`ignore` is a region in CityPersons, and one person in the paper's files. Elsewhere it is one person too."""
    count, attributes = len(parts.boxes), parts.box_attributes
    ignore = flags(attributes, ["ignore"], count, where)
    if not ignore.any() or _PAPER_KEY in keys:
        return
    crowd = flags(attributes, ["iscrowd"], count, where)
    if is_citypersons(keys):
        attributes["crowd"] = pd.Series(crowd | ignore, dtype=np.float64)
        # Riders and sitting people are ignored too, and must absorb detections whichever classes are scored.
        regions = ignore & parts.category.mapped(looks_like_people, bool)
        names, parts.category = np.where(regions, IGNORE_REGION, parts.category.mapped(str)), Codes()
        parts.category.extend(names.tolist())
        message = f"{where} has CityPersons' keys, so its {ignore.sum():,} boxes marked `ignore` are ignore regions."
        parts.notes.append(Note(f"{message} {ABSORBS}"))
    elif people := np.count_nonzero(ignore & ~crowd & parts.category.mapped(looks_like_people, bool)):
        message = f"{where}: {people:,} people are marked `ignore`. Each is one person, who absorbs one detection."
        parts.notes.append(Note(message))


def mask_doubts(parts: LabelParts, masked_crowds: Rows, is_cvat: bool, where: str) -> list[Note]:
    """CVAT, and converters that follow it, set `iscrowd` on every run-length mask, whatever it shows."""
    is_person = parts.category.mapped(lambda name: looks_like_people(name) and not is_group_name(name), bool)
    rows = masked_crowds[is_person[masked_crowds]]
    beside = np.bincount(parts.image[is_person])[parts.image[rows]]
    are_unlike_cocos = len(rows) > _MOST_CROWDS and (
        len(rows) > _MOST_CROWD_SHARE * is_person.sum() or np.median(beside) < _FEWEST_BESIDE_CROWD
    )
    if not len(rows) or not (is_cvat or are_unlike_cocos):
        return []
    message = (
        f"{where}: {len(rows):,} of {is_person.sum():,} people are masks with `iscrowd` 1, so they are not counted "
        f"(the first is in image {parts.names[parts.image[rows[0]]]!r:.80}). CVAT marks every mask so. If each is one "
        f"person, pass --assume {CROWDS_ARE_PEOPLE}."
    )
    return [Doubt(message, CROWDS_ARE_CROWDS)]


def read_tracks(parts: LabelParts) -> None:
    """MMTracking's videos call a track `instance_id`, and CVAT's have a frame's number only in its name."""
    attributes = parts.box_attributes
    if parts.frames is not None and not np.isnan(parts.frames).all():
        if VIDEO in parts.image_attributes and "instance_id" in attributes:
            attributes.setdefault("track_id", attributes["instance_id"])
    elif "track_id" in attributes:
        parts.frames = frame_numbers([(match := _CVAT_FRAME.fullmatch(name)) and match[1] for name in parts.names])


def read_lvis_lists(parts: LabelParts, document: JsonDocument) -> None:
    """LVIS counts a false positive only where it boxed every person, or confirmed that there is none."""
    people = {id_text(number) for number, name in parts.categories.items() if name in PERSON_CLASSES}
    has_people = set(parts.image[parts.category.mapped(PERSON_CLASSES.__contains__, bool)].tolist())
    kinds = dict.fromkeys(LVIS_KEYS, list[int | str] | None)
    parts.unchecked = [
        row
        for chunk in column_chunks(document.records("images"), kinds, document.where, "image", Raw)
        for row, (absent, partial) in enumerate(zip(*map(chunk.get, LVIS_KEYS), strict=True), chunk.start)
        if not people.isdisjoint(map(id_text, partial or ()))
        or (row not in has_people and people.isdisjoint(map(id_text, absent or ())))
    ]
    message = (
        f"{document.where} has LVIS's keys, by which {len(parts.unchecked):,} of {len(parts.names):,} images may show "
        "people who have no box. A detection that matches nobody there is neither right nor wrong."
    )
    parts.notes.append(Note(message))


def has_dummy_parent(names: dict[int | str, str], parents: dict[int | str, str]) -> bool:
    """Whether category 0 is only the `supercategory` of all the others, as in Roboflow's exports."""
    others = {parent for number, parent in parents.items() if number != 0}
    return parents.get(0) == "none" and others == {names[0]}


def source_notes(categories: Collection[str], image_names: Sequence[str], where: str) -> list[Note]:
    """Say how Roboflow's class numbers, and the names of files that a tool renamed, are matched."""
    texts = []
    if DUMMY_PARENT in categories:
        texts.append(
            "category 0 is Roboflow's dummy parent. A detector's class numbers may be the category ids or, as in a "
            "YOLO model, one less. The numbering that fits the labels is used."
        )
    if uploaded := original_names(image_names):
        name, original = next(iter(uploaded.items()))
        texts.append(
            f"{len(uploaded):,} image names were changed by Label Studio or Roboflow. Other files may use either "
            f"name ({name!r:.80} or {original!r:.80})."
        )
    return [Note(f"{where}: {text}") for text in texts]
