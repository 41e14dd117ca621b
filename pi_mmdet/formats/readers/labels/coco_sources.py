"""The meaning of keys that a COCO file keeps from the tool or data set that it came from."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pi_mmdet.core.class_names import DUMMY_PARENT, IGNORE_REGION, looks_like_people
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.image_names import without_upload_prefix
from pi_mmdet.formats.readers.shared.conventions import ABSORBS, flags
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.records import Codes

_CITYPERSONS_KEYS = {"im_name", "vis_ratio"}
_PAPER_KEY = "fitz_category"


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
        attributes["iscrowd"] = pd.Series(crowd | ignore, dtype=np.float64)
        # Riders and sitting people are ignored too, and must absorb detections whichever classes are scored.
        regions = ignore & parts.category.mapped(looks_like_people, bool)
        names, parts.category = np.where(regions, IGNORE_REGION, parts.category.mapped(str)), Codes()
        parts.category.extend(names.tolist())
        message = f"{where} has CityPersons' keys, so its {ignore.sum():,} boxes marked `ignore` are ignore regions."
        parts.notes.append(Note(f"{message} {ABSORBS}"))
    elif people := np.count_nonzero(ignore & ~crowd & parts.category.mapped(looks_like_people, bool)):
        message = f"{where}: {people:,} people are marked `ignore`. Each is one person, who absorbs one detection."
        parts.notes.append(Note(message))


def has_dummy_parent(names: dict[int | str, str], parents: dict[int | str, str]) -> bool:
    """Whether category 0 is only the `supercategory` of all the others, as in Roboflow's exports."""
    others = {parent for number, parent in parents.items() if number != 0}
    return parents.get(0) == "none" and others == {names[0]}


def source_notes(categories: Collection[str], image_names: Sequence[str], where: str) -> list[Note]:
    """Say how Roboflow's class numbers and Label Studio's file names are matched."""
    texts = []
    if DUMMY_PARENT in categories:
        texts.append(
            "category 0 is Roboflow's dummy parent. A detector's class numbers may be the category ids or, as in a "
            "YOLO model, one less. The numbering that fits the labels is used."
        )
    if uploaded := without_upload_prefix(image_names):
        name, original = next(iter(uploaded.items()))
        texts.append(
            f"{len(uploaded):,} image names have a prefix like Label Studio's. Other files may name them with or "
            f"without it ({name!r:.80} or {original!r:.80})."
        )
    return [Note(f"{where}: {text}") for text in texts]
