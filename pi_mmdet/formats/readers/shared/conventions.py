"""Which boxes are crowds or are ignored, by the flags and class names that each source uses for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.class_names import IGNORE_REGION, is_group_name, is_region_name, is_visdrone
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import SKIN_TONE
from pi_mmdet.formats.boxes import Boxes, Rows, clipped
from pi_mmdet.formats.column_types import categorical

#: Regions that Scalabel's evaluation treats as a crowd of another class.
CROWD_CLASSES = {"other person": "person", "other vehicle": "car", "trailer": "truck"}
#: The formats whose benchmarks clip labels and detections to the image.
CLIPPED_FORMATS = ("crowdhuman", "eurocity")
ABSORBS = "A detection inside one is neither right nor wrong."

_CROWD_NAMES = ("iscrowd", "crowd", "is_crowd")
# Scalabel's converter turns its `ignored` into COCO's `iscrowd`.
_CROWD_FLAGS = (*_CROWD_NAMES, "ignored")
_GROUP_FLAGS = ("isgroupof", "is_group_of", "group_of", "groupof")
_DIFFICULT_FLAGS = ("difficult", "is_difficult")
_SET, _UNSET = {"1", "true"}, {"0", "-1", "false", "unspecified", "unknown"}


@dataclass(frozen=True)
class BoxRoles:
    """The class and flag columns of `Labels.boxes`, and a note for each rule that was applied."""

    category: pd.Series
    crowd: Flags
    ignore: Flags
    iscrowd: Flags
    notes: list[Note]


def box_roles(names: Sequence[str], codes: Ints, attributes: dict[str, pd.Series], where: str) -> BoxRoles:
    """Apply the conventions to boxes of the classes `names[codes]`. COCO's own flags are taken out of `attributes`."""
    count = len(codes)
    crowd, ignore = (flags(attributes, keys, count, where) for keys in (_CROWD_FLAGS, ["ignore"]))
    # A file that gives skin tones may give one to a crowd under any name of the flag.
    iscrowd = flags(attributes, _CROWD_NAMES if SKIN_TONE in attributes else ["iscrowd"], count, where)
    for key in (*_CROWD_FLAGS, "ignore"):
        attributes.pop(key, None)

    texts, renamed = [], dict(CROWD_CLASSES)
    for code, name in enumerate(names):
        if is_region_name(name) or is_group_name(name):
            renamed[name], role = (IGNORE_REGION, "ignore regions") if is_region_name(name) else ("person", "crowds")
            if boxes := np.count_nonzero((codes == code) & ~crowd):
                texts.append(f"{boxes:,} boxes of the class `{name}` are read as {role}. {ABSORBS}")
    by_class = np.array([name in renamed for name in names], bool)[codes]
    crowd |= by_class

    if (groups := _source_flags(attributes, _GROUP_FLAGS, count)).any():
        crowd |= groups
        texts.append(f"{groups.sum():,} boxes marked `IsGroupOf` are read as crowds, as in Open Images. {ABSORBS}")
    if (difficult := _source_flags(attributes, _DIFFICULT_FLAGS, count)).any():
        ignore |= difficult
        texts.append(
            f"{difficult.sum():,} boxes marked `difficult` are ignored, as in Pascal VOC. Finding one is neither "
            "right nor wrong."
        )
    category = categorical([renamed.get(name, name) for name in names], codes)
    return BoxRoles(category, crowd, ignore, iscrowd & ~by_class, [Note(f"{where}: {text}") for text in texts])


def clipped_like_labels(labels: Labels, image: Rows, boxes: Boxes) -> Boxes:
    """Detections' `xywh` boxes in these rows of the labels' images, clipped if the labels' own boxes are."""
    if not labels.sources or labels.sources[0].format not in CLIPPED_FORMATS:
        return boxes
    return clipped(boxes, labels.images[["width", "height"]].to_numpy()[image])


def source_class_notes(category: pd.Series, listed: Iterable[str], where: str) -> list[Note]:
    """Say where `with_source_classes` adds a class. `listed` are the file's classes, with or without boxes."""
    if not is_visdrone([*listed, *category.cat.categories]) or not (count := (category == "people").sum()):
        return []
    message = (
        f"{where} has VisDrone's classes, so its {count:,} boxes of `people` count as people, unless --classes is "
        "given. `--classes pedestrian` leaves them out."
    )
    return [Note(message)]


def flags(columns: dict[str, pd.Series], names: Sequence[str], count: int, where: str) -> Flags:
    """Which boxes have any of these flags."""
    found = np.zeros(count, bool)
    for name in filter(columns.__contains__, names):
        column = columns[name]
        if column.dtype == np.float64:
            found |= (column > 0).to_numpy()
        elif odd := set(column.cat.categories) - {"true", "false"}:
            raise InputError(f"{where}: `{name}` must be 0, 1, true or false, and one is {min(odd)[:60]!r}. Fix it.")
        else:
            found |= (column == "true").to_numpy()
    return found


def _source_flags(columns: dict[str, pd.Series], names: Sequence[str], count: int) -> Flags:
    """As `flags`. A column with other values, such as a rating from 1 to 5, is the user's own attribute."""
    found = np.zeros(count, bool)
    for name in filter(columns.__contains__, names):
        codes, values = pd.factorize(columns[name])
        words = [str(value).lower().removesuffix(".0") for value in values]
        if set(words) <= _SET | _UNSET:
            found |= np.array([*(word in _SET for word in words), False])[codes]
    return found
