"""The columns that every label reader returns, and the checks that turn them into `Labels`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.class_names import IGNORE_REGION
from pi_mmdet.core.doubts import BOXES_ARE_RIGHT, NOBODY_IS_MISSING, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note, Source
from pi_mmdet.formats.attributes import overlaid
from pi_mmdet.formats.boxes import MAX_COORDINATE, Boxes, Rows, clipped, unusable
from pi_mmdet.formats.column_types import IMAGE_LEVEL
from pi_mmdet.formats.image_names import as_number
from pi_mmdet.formats.readers.shared.conventions import CLIPPED_FORMATS, box_roles, source_class_notes
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.spreadsheet import plain_text

#: The flags among the columns of `Labels.boxes`.
FLAGS = ("crowd", "ignore", "iscrowd")


@dataclass
class LabelParts:
    """A label file's columns. The first block of fields has one item per image, and the second one per box.

    Attributes:
        frames: each image's number in its video, or NaN.
        unchecked: the rows of the images in which the source does not claim to have boxed everyone.
    """

    format: str
    names: list[str]
    image_attributes: dict[str, pd.Series]

    image: Rows
    label_ids: list[str]
    category: Codes
    boxes: Boxes
    box_attributes: dict[str, pd.Series]

    ids: Sequence[int | str] | None = None
    sizes: NDArray[np.float64] | None = None
    categories: Mapping[int | str, str] = field(default_factory=dict)
    masks: Sequence[Any] | None = None
    notes: list[Note] = field(default_factory=list)
    is_partial: bool = False
    frames: NDArray[np.float64] | None = None
    unchecked: Sequence[int] = ()


def class_name(name: Any) -> str:
    """A category's name, normalised and in lower case."""
    return plain_text(str(name)).lower()


def frame_numbers(values: Sequence[Any]) -> NDArray[np.float64]:
    """`LabelParts.frames`, with NaN for anything but a whole number."""
    return np.array([None if value is None else as_number(str(value)) for value in values], np.float64)


def assemble(parts: LabelParts, where: str, sha256: str) -> Labels:
    """Check a file's columns and build the tables from them."""
    _check_images(parts, where)
    _check_boxes(parts, where)
    sizes = np.full((len(parts.names), 2), np.nan) if parts.sizes is None else parts.sizes
    sizes = np.where((sizes > 0) & (sizes < MAX_COORDINATE), sizes, np.nan)
    box_attributes = dict(parts.box_attributes)
    roles = box_roles(list(map(class_name, parts.category.values)), parts.category.codes, box_attributes, where)
    corners = clipped(parts.boxes, sizes[parts.image]) if parts.format in CLIPPED_FORMATS else parts.boxes
    # Inclusive corners make one pixel of a click.
    empty = ((corners[:, 2:] == 0).any(axis=1) | (corners[:, 2:] == 1).all(axis=1)) & ~roles.crowd & ~roles.ignore
    images = image_table(parts.names, parts.ids or [None] * len(parts.names), sizes, parts.frames)
    flags = {"crowd": roles.crowd, "ignore": roles.ignore | empty, "iscrowd": roles.iscrowd}
    boxes = box_table(parts.image, parts.label_ids, roles.category, corners, flags)
    by_image, by_box = attribute_tables(parts.image_attributes, box_attributes, parts.image, len(images), where)
    notes = (
        *parts.notes,
        *roles.notes,
        *source_class_notes(roles.category, parts.categories.values(), where),
        *_overflow_doubts(corners, sizes[parts.image], where),
        *_empty_box_notes(parts, empty, where),
    )
    source = Source("labels", where, parts.format, sha256)
    labels = Labels(images, boxes, by_image, by_box, parts.categories, parts.masks, (source,), notes, parts.is_partial)
    return _with_whole_image_regions(labels, np.array(parts.unchecked)) if len(parts.unchecked) else labels


def image_table(
    names: Sequence[str], ids: Sequence[Any], sizes: NDArray[np.float64], frames: NDArray[np.float64] | None = None
) -> pd.DataFrame:
    """`Labels.images`."""
    columns = {"name": pd.Series(names, dtype=object), "id": pd.Series(ids, dtype=object)}
    numbers = {"width": sizes[:, 0], "height": sizes[:, 1], "frame": np.nan if frames is None else frames}
    return pd.DataFrame({**columns, **numbers})


def box_table(
    image: Rows,
    label_ids: Sequence[str],
    category: pd.Series,
    boxes: Boxes,
    flags: Mapping[str, NDArray[np.bool_]],
) -> pd.DataFrame:
    """`Labels.boxes`."""
    ids = pd.Series(np.fromiter(label_ids, object, len(label_ids)), dtype=object, copy=False)
    texts = {"label_id": ids, "category": category}
    corners = dict(zip(BOX_COLUMNS, boxes.T, strict=True))
    return pd.DataFrame({"image": image, **texts, **corners, **flags}, copy=False)


def attribute_tables(
    by_image: Mapping[str, pd.Series], by_box: Mapping[str, pd.Series], image: Rows, image_count: int, where: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The image and box attribute tables, with each name in one of them."""
    by_image, by_box = dict(by_image), dict(by_box)
    for name, column in list(by_box.items()):
        lifted = _per_image(column, image, image_count) if name in IMAGE_LEVEL else None
        if lifted is not None:
            by_image[name] = overlaid(name, by_image[name], lifted, where) if name in by_image else lifted
            del by_box[name]
        elif name in by_image:
            by_box[name] = overlaid(name, by_image.pop(name).take(image).reset_index(drop=True), column, where)
    return pd.DataFrame(by_image, pd.RangeIndex(image_count)), pd.DataFrame(by_box, pd.RangeIndex(len(image)))


def _per_image(column: pd.Series, image: Rows, image_count: int) -> pd.Series | None:
    """A box column's value for each image, or None if an image's boxes differ."""
    codes = pd.factorize(column)[0]
    known = np.flatnonzero(codes >= 0)
    box_of_image = np.full(image_count, -1)
    box_of_image[image[known]] = known
    if (codes[box_of_image[image[known]]] != codes[known]).any():
        return None
    return pd.Series(column.array.take(box_of_image, allow_fill=True))


def _check_images(parts: LabelParts, where: str) -> None:
    if not parts.names:
        raise InputError(f"{where} lists no images. Check that it is the label file.")
    if len(set(parts.names)) < len(parts.names):
        name, count = Counter(parts.names).most_common(1)[0]
        raise InputError(f"{where} lists the image {name!r} {count} times. Merge the entries, or rename the images.")


def _check_boxes(parts: LabelParts, where: str) -> None:
    problems = {
        "has no class": parts.category.mapped(lambda name: not class_name(name), bool),
        "is missing, or is not four finite numbers": unusable(parts.boxes),
        "has a negative width or height (are its corners swapped, or sizes given for corners?)": (
            parts.boxes[:, 2:] < 0
        ).any(axis=1),
    }
    for problem, found in problems.items():
        if found.any():
            row = int(found.argmax())
            label = f"label {parts.label_ids[row]}" if parts.label_ids[row] else f"record {row + 1:,}"
            raise InputError(
                f"{where}, image {parts.names[parts.image[row]]!r}, {label}: the box {problem}. "
                f"Fix or remove it ({found.sum():,} in all)."
            )
    corners, sizes = parts.boxes[:, :2], parts.boxes[:, 2:]
    # Inclusive corners have added 1 to each size.
    if len(corners) >= 5 and corners.max() <= 1 and sizes.max() <= 2.5 and (parts.boxes % 1).any():
        raise InputError(f"{where}: every box lies between 0 and 1, so they look normalised. Give them in pixels.")


def _overflow_doubts(boxes: Boxes, sizes: Boxes, where: str) -> list[Note]:
    outside = (boxes[:, :2] + boxes[:, 2:] > 1.1 * sizes).any(axis=1)
    if outside.sum() < max(3, len(boxes) / 4):
        return []
    message = (
        f"{where}: {outside.sum():,} of {len(boxes):,} boxes reach well past their image's edge. "
        "Check the image sizes, and that a COCO `bbox` is x, y, width, height and not two corners."
    )
    return [Doubt(message, BOXES_ARE_RIGHT)]


def _empty_box_notes(parts: LabelParts, empty: NDArray[np.bool_], where: str) -> list[Note]:
    """No detection can match a box of no area. A few are stray clicks, and many are objects whose boxes were lost."""
    if not empty.any():
        return []
    message = (
        f"{where}: {empty.sum():,} of {len(empty):,} boxes have no area, and are not counted (the first is in image "
        f"{parts.names[parts.image[empty.argmax()]]!r:.80})."
    )
    are_many = empty.sum() > max(2, len(empty) / 4)
    return [Doubt(f"{message} Export the labels with their boxes.", NOBODY_IS_MISSING) if are_many else Note(message)]


def _with_whole_image_regions(labels: Labels, image: Rows) -> Labels:
    """An ignore region over each of these images absorbs the detections that match nobody there."""
    count = len(image)
    sizes = labels.images[["width", "height"]].fillna(MAX_COORDINATE).to_numpy()[image]
    flags = {name: np.full(count, name == "crowd") for name in FLAGS}
    regions = box_table(image, [""] * count, pd.Series([IGNORE_REGION] * count), np.hstack([0 * sizes, sizes]), flags)
    boxes = pd.concat([labels.boxes, regions], ignore_index=True).astype({"category": "category"})
    masks = labels.masks and [*labels.masks, *[None] * count]
    return replace(labels, boxes=boxes, box_attributes=labels.box_attributes.reindex(boxes.index), masks=masks)
