"""Labels and detections that a program holds: a dict of arrays per image, a DataFrame, or `Detections`."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Source
from pi_mmdet.formats.boxes import BOX_FORMATS, XYWH
from pi_mmdet.formats.readers.shared import box_table, image_dicts
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.label_parts import assemble
from pi_mmdet.io.json_file import within_limits
from pi_mmdet.io.tensors import as_floats

#: The formats whose labels have no class list.
FORMATS = (image_dicts.FORMAT, box_table.FORMAT)

_HAND_BUILT = "<Detections>"


def is_in_memory(source: Any) -> bool:
    return isinstance(source, pd.DataFrame) or image_dicts.is_image_dicts(source)


def read_labels(source: Any, classes: Sequence[str], box_format: str | None) -> Labels:
    """Labels for which `is_in_memory` holds, with skin tones as they were given."""
    where = box_table.DATA_FRAME if isinstance(source, pd.DataFrame) else image_dicts.TARGETS
    with within_limits(where):
        if isinstance(source, pd.DataFrame):
            parts = box_table.read_labels(source, where, classes)
        else:
            parts = image_dicts.read_labels(source, where, classes, box_format if box_format in BOX_FORMATS else None)
    attributes = {**parts.image_attributes, **parts.box_attributes}
    columns = [pd.util.hash_pandas_object(column, index=False).to_numpy() for column in attributes.values()]
    names = (parts.names, parts.category.values, list(attributes))
    return assemble(parts, where, _sha256(names, parts.image, parts.category.codes, parts.boxes, *columns))


def read_detections(source: Any, labels: Labels) -> tuple[DetectionParts, Source] | None:
    """The detections, or None if the source is a path or loaded JSON."""
    if isinstance(source, Detections):
        parts, where = hand_built_parts(source, labels), _HAND_BUILT
    elif isinstance(source, pd.DataFrame):
        parts, where = box_table.read_detections(source, box_table.DATA_FRAME), box_table.DATA_FRAME
    elif image_dicts.is_image_dicts(source):
        parts, where = image_dicts.read_detections(source, image_dicts.PREDICTIONS), image_dicts.PREDICTIONS
    else:
        return None
    sha256 = _sha256((list(parts.images), parts.classes), parts.image, parts.category, parts.numbers, parts.scores)
    return parts, Source("detections", where, parts.format, sha256)


def hand_built_parts(found: Detections, labels: Labels) -> DetectionParts:
    """The columns of `Detections`, whose shapes and image rows are checked."""
    where = f"The Detections {found.name!r}"
    image, boxes, scores = (as_floats(getattr(found, key), f"{where}: `{key}`") for key in ("image", "boxes", "scores"))
    if (
        scores.ndim != 1
        or image.shape != scores.shape
        or (boxes.shape != (len(scores), 4) and boxes.size + scores.size)
    ):
        raise InputError(
            f"{where} has the shapes {image.shape}, {boxes.shape} and {scores.shape}. `image`, `boxes` and `scores` "
            "need the shapes (n,), (n, 4) and (n,)."
        )
    count = len(labels.images)
    if (outside := ~((image >= 0) & (image < count) & (image == np.floor(image)))).any():
        raise InputError(
            f"{where}, detection {outside.argmax() + 1:,}: `image` is {image[outside.argmax()]:g}. It must be a row of "
            f"the labels' images, from 0 to {count - 1:,}, and not an id."
        )
    rows = image.astype(np.int64)
    is_used = np.bincount(rows, minlength=count) > 0
    return DetectionParts(
        format="detections",
        images=labels.images["name"].to_numpy()[is_used].tolist(),
        image=(np.cumsum(is_used) - 1)[rows],
        classes=[None],
        category=np.zeros(len(rows), np.int64),
        numbers=boxes.reshape(-1, 4),
        scores=scores,
        box_format=XYWH,
        name=found.name,
        notes=list(found.notes),
    )


def _sha256(names: Any, *arrays: Any) -> str:
    digest = hashlib.sha256(ascii(names).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()
