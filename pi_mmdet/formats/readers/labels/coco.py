"""COCO's label files, with attributes on annotations or images."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Raw
from numpy.typing import NDArray

from pi_mmdet.core.class_names import DUMMY_PARENT
from pi_mmdet.core.doubts import BOXES_ARE_RIGHT, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import AttributeCollector, flat_attributes
from pi_mmdet.formats.boxes import enclosing_boxes
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, id_text, id_texts
from pi_mmdet.formats.readers.labels import coco_sources
from pi_mmdet.formats.readers.shared.conventions import flags
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name, frame_numbers
from pi_mmdet.formats.records import Box, Codes, Identifier, box_array, column_chunks, joined, sample_keys
from pi_mmdet.io.json_file import JsonDocument
from pi_mmdet.io.spreadsheet import plain_key

FORMAT = "coco"

_NAME_KEYS = ("file_name", "im_name", "filename", "name", "coco_url")
_FRAME_KEYS = ("frame_id", "frame_index", "frameindex", "frame_number", "frame")
_IMAGE_KINDS = {
    **dict.fromkeys(_NAME_KEYS, str | int | None),
    **dict.fromkeys(["width", "height"], float | None),
    "id": Identifier,
    "attributes": Raw,
}
_ANNOTATION_KINDS = {
    **dict.fromkeys(["id", "image_id", "category_id"], Identifier),
    **dict.fromkeys(["attributes", "segmentation", "keypoints", "area"], Raw),
    "bbox": Box | None,
}
_FEWEST_POLYGON_NUMBERS = 6


@dataclass(frozen=True)
class CocoImages:
    """A COCO file's `images`, as columns."""

    names: list[str]
    ids: list[int | str]
    sizes: NDArray[np.float64]
    attributes: dict[str, pd.Series]
    notes: list[Note]
    frames: NDArray[np.float64]


def is_coco(document: JsonDocument) -> bool:
    """Whether the document is a COCO data set."""
    return isinstance(document.top, dict) and "images" in document.top


def read_images(document: JsonDocument) -> CocoImages:
    """Read the images. An image with no file name is named by its id."""
    where = document.where
    names: list[str] = []
    ids: list[int | str] = []
    frames: list[Any] = []
    sizes, attributes = [], AttributeCollector(where)
    for chunk in column_chunks(document.records("images"), _IMAGE_KINDS, where, "image"):
        found = chunk.get("id")
        if None in found:
            raise InputError(f"{where}, image {chunk.start + found.index(None) + 1:,} has no `id`. Add one.")
        ids += map(_plain_id, found)
        names += [
            id_text(own if name is None else name) for name, own in zip(chunk.get(*_NAME_KEYS), found, strict=True)
        ]
        sizes.append(np.array([chunk.get("width"), chunk.get("height")], dtype=np.float64).T)
        frames += chunk.get(*_FRAME_KEYS)
        keys = [key for key in chunk.names if key not in coco_sources.LVIS_KEYS]
        attributes.extend(chunk.get("attributes"), flat_attributes(keys, chunk.get))
    if repeated := [text for text, count in Counter(map(id_text, ids)).items() if count > 1]:
        raise InputError(f"{where}: several images have the id {repeated[0]}. Give each a unique id.")
    if len(set(map(type, ids))) > 1:
        # Tied scores rank by image id, so ids must be comparable.
        ids = [str(image_id) for image_id in ids]
    notes: list[Note] = []
    return CocoImages(names, ids, joined(sizes, width=2), attributes.columns(notes), notes, frame_numbers(frames))


def read_categories(document: JsonDocument, used_ids: Collection[Any] = ()) -> dict[int | str, str]:
    """The name of each category id. Roboflow's category 0 is named `DUMMY_PARENT`, unless it is in `used_ids`."""
    parents: dict[int | str, str] = {}
    categories: dict[int | str, str] = {}
    kinds = {"id": Identifier, "name": str | int | None, "supercategory": Any}
    for chunk in column_chunks(document.records("categories"), kinds, document.where, "category", Raw):
        for number, name, parent in zip(chunk.get("id"), chunk.get("name"), chunk.get("supercategory"), strict=True):
            if number is None or name is None:
                raise InputError(f"{document.where}: a category lacks its `id` or `name`. Give every category both.")
            if categories.setdefault(_plain_id(number), class_name(name)) != class_name(name):
                raise InputError(f"{document.where}: two categories have the id {number}. Give each a unique id.")
            parents[_plain_id(number)] = class_name(parent)
    if coco_sources.has_dummy_parent(categories, parents) and "0" not in map(id_text, used_ids):
        categories[0] = DUMMY_PARENT
    return categories


def read_labels(document: JsonDocument, *, masks: bool) -> LabelParts:
    """Ground truth, with its masks if they are requested and are not placeholders."""
    where = document.where
    images, records = read_images(document), document.records("annotations")
    keys = set(map(plain_key, sample_keys(document.records("images"), where, "image")))
    image_ids, category_ids, attributes = Codes(), Codes(), AttributeCollector(where)
    label_ids: list[str] = []
    boxes, unapplied_rotations = [], 0
    outlines: list[Any] = []
    for chunk in column_chunks(records, _ANNOTATION_KINDS, where, "annotation"):
        keys.update(chunk.names)
        image_ids.extend(chunk.get("image_id"))
        category_ids.extend(chunk.get("category_id"))
        label_ids += id_texts(chunk.get("id"))
        boxes.append(box_array(chunk.get("bbox")))
        flat = flat_attributes(chunk.names, chunk.get)
        if coco_sources.is_citypersons(keys):
            flat["height"] = chunk.get("height")
        attributes.extend(chunk.get("attributes"), flat)
        if "rotation" in chunk.names:
            unapplied_rotations += sum(angle not in (None, 0, "0", "") for angle in chunk.get("rotation"))
        if masks:
            outlines += [_real_mask(raw, where) for raw in chunk.get("segmentation")]

    rows = ImageIndex(images.names, images.ids).rows_by_id(image_ids.values)
    _refuse_unknown_ids(image_ids, rows == NO_ROW, "image_id", "images", where)
    categories = read_categories(document, category_ids.values)
    names = {id_text(number): name for number, name in categories.items()}
    unnamed = np.array([id_text(number) not in names for number in category_ids.values], dtype=bool)
    _refuse_unknown_ids(category_ids, unnamed, "category_id", "categories", where)
    category = Codes()
    category.extend(category_ids.mapped(lambda number: names[id_text(number)]).tolist())
    notes = images.notes + coco_sources.source_notes(categories.values(), images.names, where)
    parts = LabelParts(
        format=FORMAT,
        names=images.names,
        ids=images.ids,
        sizes=images.sizes,
        image_attributes=images.attributes,
        image=rows[image_ids.codes],
        label_ids=label_ids,
        category=category,
        boxes=joined(boxes, width=4),
        box_attributes=attributes.columns(notes),
        categories=categories,
        masks=outlines if any(outlines) else None,
        notes=notes,
        frames=images.frames,
    )
    _refuse_outlines_alone(parts, records, where)
    coco_sources.read_ignore_flags(parts, keys, where)
    coco_sources.read_tracks(parts)
    if not keys.isdisjoint(coco_sources.LVIS_KEYS):
        coco_sources.read_lvis_lists(parts, document)
    crowds = np.flatnonzero(flags(parts.box_attributes, ["iscrowd"], len(records), where))
    is_cvat = "attributes" in keys and "occluded" in parts.box_attributes
    notes += coco_sources.mask_doubts(parts, crowds[_have_masks(records, crowds, where)], is_cvat, where)
    if (degrees := attributes.nested_numbers("rotation")) is not None:
        _rotate_boxes(parts, degrees, records, where)
    if unapplied_rotations:
        message = (
            f"{where}: {unapplied_rotations:,} annotations have a `rotation` that is not applied, because tools differ "
            "on what it means. If it rotates the `bbox` about its centre, in degrees, move it into `attributes`."
        )
        notes.append(Doubt(message, BOXES_ARE_RIGHT))
    return parts


def _rotate_boxes(parts: LabelParts, degrees: NDArray[np.float64], records: Sequence[Raw], where: str) -> None:
    """CVAT writes a rectangle as it was before its rotation. The box of a mask is already upright."""
    rows = np.flatnonzero((np.abs(degrees) > 0) & np.isfinite(degrees) & (parts.boxes[:, 2:] >= 0).all(axis=1))
    rows = rows[~_have_masks(records, rows, where)]
    if len(rows):
        parts.boxes[rows] = enclosing_boxes(parts.boxes[rows], degrees[rows])
        message = f"{where}: {len(rows):,} boxes have CVAT's `rotation`. Each is replaced by the upright box around it."
        parts.notes.append(Note(message))


def _refuse_outlines_alone(parts: LabelParts, records: Sequence[Raw], where: str) -> None:
    boxless = np.flatnonzero(np.isnan(parts.boxes[:, 0]))
    if len(rows := boxless[_have_masks(records, boxless, where)]):
        raise InputError(
            f"{where}, annotation {rows[0] + 1:,} has only polygons or a mask, and no `bbox` ({len(rows):,} in all). "
            "Export the labels with boxes."
        )


def _have_masks(records: Sequence[Raw], rows: NDArray[np.int64], where: str) -> NDArray[np.bool_]:
    chunks = column_chunks([records[row] for row in rows], _ANNOTATION_KINDS, where, "annotation")
    return np.array([_real_mask(raw, where) is not None for chunk in chunks for raw in chunk.get("segmentation")], bool)


def _plain_id(value: int | float | str) -> int | str:
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def _refuse_unknown_ids(column: Codes, unknown: NDArray[np.bool_], key: str, table: str, where: str) -> None:
    if unknown.any():
        records = np.flatnonzero(unknown[column.codes])
        raise InputError(
            f"{where}, annotation {records[0] + 1:,}: its `{key}` of {column.values[unknown.argmax()]!r:.60} is not "
            f"among the `{table}`. Add it there, or remove the annotation ({len(records):,} in all)."
        )


def _real_mask(raw: Raw | None, where: str) -> Any:
    """A run-length mask or polygons; None for the placeholders that converters of boxes write."""
    try:
        value = None if raw is None else msgspec.json.decode(raw)
    except msgspec.DecodeError as error:
        raise InputError(f"{where}: a `segmentation` is malformed: {error}. Fix it.") from None
    if isinstance(value, dict):
        return value if value.get("counts") and value.get("size") else None
    if isinstance(value, list):
        return [part for part in value if isinstance(part, list) and len(part) >= _FEWEST_POLYGON_NUMBERS] or None
    return None
