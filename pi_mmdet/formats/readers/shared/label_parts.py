"""The columns that every label reader returns, and the checks that turn them into `Labels`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note, Source
from pi_mmdet.formats.attributes import overlaid
from pi_mmdet.formats.boxes import MAX_COORDINATE, Boxes, Rows, unusable
from pi_mmdet.formats.column_types import IMAGE_LEVEL
from pi_mmdet.formats.readers.shared.box_checks import box_notes
from pi_mmdet.formats.readers.shared.conventions import box_roles, source_class_notes
from pi_mmdet.formats.records import Codes
from pi_mmdet.io.spreadsheet import plain_text


@dataclass
class LabelParts:
    """A label file's columns. The first block of fields has one item per image, and the second one per box."""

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


def class_name(name: Any) -> str:
    """A category's name, normalised and in lower case."""
    return plain_text(str(name)).lower()


def assemble(parts: LabelParts, where: str, sha256: str) -> Labels:
    """Check a file's columns and build the tables from them."""
    _check_images(parts, where)
    _check_boxes(parts, where)
    sizes = np.full((len(parts.names), 2), np.nan) if parts.sizes is None else parts.sizes
    sizes = np.where((sizes > 0) & (sizes < MAX_COORDINATE), sizes, np.nan)
    box_attributes = dict(parts.box_attributes)
    roles = box_roles(list(map(class_name, parts.category.values)), parts.category.codes, box_attributes, where)
    images = image_table(parts.names, parts.ids or [None] * len(parts.names), sizes)
    boxes = box_table(parts.image, parts.label_ids, roles.category, parts.boxes, roles.crowd, roles.ignore)
    by_image, by_box = attribute_tables(parts.image_attributes, box_attributes, parts.image, len(images), where)
    notes = (
        *parts.notes,
        *roles.notes,
        *source_class_notes(roles.category, parts.categories.values(), where),
        *_overflow_notes(parts, sizes, where),
        *box_notes(parts.boxes, parts.image, parts.names, roles, where),
    )
    source = Source("labels", where, parts.format, sha256)
    return Labels(images, boxes, by_image, by_box, parts.categories, parts.masks, (source,), notes, parts.is_partial)


def image_table(names: Sequence[str], ids: Sequence[Any], sizes: NDArray[np.float64]) -> pd.DataFrame:
    """`Labels.images`."""
    columns = {"name": pd.Series(names, dtype=object), "id": pd.Series(ids, dtype=object)}
    return pd.DataFrame({**columns, "width": sizes[:, 0], "height": sizes[:, 1]})


def box_table(
    image: Rows,
    label_ids: Sequence[str],
    category: pd.Series,
    boxes: Boxes,
    crowd: NDArray[np.bool_],
    ignore: NDArray[np.bool_],
) -> pd.DataFrame:
    """`Labels.boxes`."""
    ids = pd.Series(np.fromiter(label_ids, object, len(label_ids)), dtype=object, copy=False)
    texts = {"label_id": ids, "category": category}
    corners = dict(zip(BOX_COLUMNS, boxes.T, strict=True))
    return pd.DataFrame({"image": image, **texts, **corners, "crowd": crowd, "ignore": ignore}, copy=False)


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


def _overflow_notes(parts: LabelParts, sizes: NDArray[np.float64], where: str) -> list[Note]:
    if np.isnan(sizes).all():
        return []
    outside = (parts.boxes[:, :2] + parts.boxes[:, 2:] > 1.1 * sizes[parts.image]).any(axis=1)
    if outside.sum() < max(3, len(parts.boxes) / 4):
        return []
    message = (
        f"{where}: {outside.sum():,} of {len(parts.boxes):,} boxes reach well past their image's edge. "
        "Check the image sizes, and that a COCO `bbox` is x, y, width, height and not two corners."
    )
    return [Note(message, "warning")]
