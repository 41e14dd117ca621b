"""Detections as a flat list with a record per box: COCO's results, and BDD100K's 2018 submissions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.boxes import XYWH, XYXY_INCLUSIVE
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, examples
from pi_mmdet.formats.readers.detections.run_lengths import mask_box
from pi_mmdet.formats.readers.labels import coco
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.records import Box, Codes, Identifier, box_array, column_chunks, joined, sample_keys
from pi_mmdet.io.json_file import JsonDocument
from pi_mmdet.io.spreadsheet import plain_key

_NAME_KEYS = ("file_name", "filename", "image", "name")
_CLASS_KEYS = ("category_id", "category", "category_name", "class", "class_id", "label")
_SCORE_KEYS = ("score", "confidence", "conf")
_BOX_KEYS = ("bbox", "box2d")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(["image_id", *_NAME_KEYS, *_CLASS_KEYS], Identifier),
    **dict.fromkeys(_SCORE_KEYS, float | None),
    **dict.fromkeys(_BOX_KEYS, Box | None),
}


def read_detections(records: Sequence[Raw], where: str) -> DetectionParts:
    """Records with `image_id` or `file_name` hold COCO boxes. Records with only `name` hold BDD100K corners."""
    spelled = sample_keys(records, where)
    keys = set(map(plain_key, spelled))
    if records and not (keys & {"image_id", *_NAME_KEYS} and keys & {*_BOX_KEYS, "segmentation"}):
        raise InputError(
            f"{where} is not a detection file: its records have the keys {examples(spelled, 8)}. Expected "
            "`image_id`, `category_id`, `bbox` and `score`, or one of the other formats in docs/detections.md."
        )
    is_submission = "name" in keys and not keys & {"image_id", "file_name"}
    # When a record also has an image id, `name` is more often the name of the class than of the image.
    name_keys = [key for key in _NAME_KEYS if key in keys and (key != "name" or is_submission)]
    images, ids, classes = Codes(), Codes(), Codes()
    numbers, scores = [], []
    for chunk in column_chunks(records, _KINDS, where, "record", Raw):
        found = chunk.get(*name_keys, "image_id")
        images.extend(found)
        if name_keys and "image_id" in keys:
            ids.extend(list(zip(found, chunk.get("image_id"), strict=True)))
        classes.extend(chunk.get(*_CLASS_KEYS))
        scores.append(np.array(chunk.get(*_SCORE_KEYS), dtype=np.float64))
        boxes = chunk.get(*_BOX_KEYS)
        if "segmentation" in keys and None in boxes:
            boxes = [box or _box_of(mask) for box, mask in zip(boxes, chunk.get("segmentation"), strict=True)]
        numbers.append(box_array(boxes))
    for column, key, needed in ((images, "image", True), (classes, "class", len(classes.values) > 1)):
        if needed and None in column.values:
            record = int((column.codes == column.values.index(None)).argmax()) + 1
            raise InputError(f"{where}, record {record:,} names no {key}. Fix or remove that record.")
    id_of = dict(ids.values)
    return DetectionParts(
        format="bdd100k-submission" if is_submission else "coco-results",
        images=images.values,
        image=images.codes,
        classes=classes.values,
        category=classes.codes,
        numbers=joined(numbers, width=4),
        scores=joined(scores),
        box_format=XYXY_INCLUSIVE if is_submission else XYWH,
        named=bool(name_keys),
        fallback_ids=[id_of.get(name) for name in images.values] if id_of else None,
    )


def read_data_set(document: JsonDocument) -> DetectionParts:
    """Results in a whole COCO file, whose own `images` and `categories` say what its ids mean."""
    parts = read_detections(document.records("annotations"), document.where)
    if parts.named:
        return parts
    images, categories = coco.read_images(document), coco.read_categories(document)
    rows = ImageIndex(images.names, images.ids).rows_by_id(parts.images)
    if (rows != NO_ROW).all():
        parts = replace(parts, images=[images.names[row] for row in rows], named=True, fallback_ids=parts.images)
    return replace(parts, classes=[categories.get(number, number) for number in parts.classes])


def _box_of(segmentation: Raw) -> Box | None:
    try:
        mask = msgspec.json.decode(segmentation)
        return mask_box(mask["counts"], mask["size"][0])
    except (msgspec.DecodeError, LookupError, TypeError, ValueError, ArithmeticError):
        return None
