"""Labels as a flat list with one record per box: the paper's release, and BDD100K's 2018 detection ground truth."""

from collections.abc import Sequence

from msgspec import Raw

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import AttributeCollector, flat_attributes
from pi_mmdet.formats.boxes import XYXY_INCLUSIVE, to_xywh
from pi_mmdet.formats.image_names import id_text
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.records import Box, Codes, Identifier, box_array, column_chunks, joined

FORMAT = "box-list"

_KINDS = {
    "name": str | int | None,
    "id": Identifier,
    "category": str | None,
    "bbox": Box | None,
    "score": float | None,
    "attributes": Raw,
}


def read_labels(records: Sequence[Raw], where: str) -> LabelParts:
    """Ground truth. The format cannot list an image that has no box."""
    names, category, attributes = Codes(), Codes(), AttributeCollector(where)
    label_ids: list[str] = []
    corners = []
    scores: set[float | None] = set()
    for chunk in column_chunks(records, _KINDS, where, "record"):
        for key, column in (("name", names), ("category", category)):
            values = chunk.get(key)
            if None in values:
                raise InputError(f"{where}, record {chunk.start + values.index(None) + 1:,} has no `{key}`. Add it.")
            column.extend(list(map(str, values)))
        label_ids += map(id_text, chunk.get("id"))
        corners.append(box_array(chunk.get("bbox")))
        scores.update(chunk.get("score")[:20])
        attributes.extend(chunk.get("attributes"), flat_attributes(chunk.names, chunk.get))
    # BDD100K's own converter gives every true box a score of 1.
    if len(scores - {None}) > 1:
        raise InputError(f"{where} holds detections: its boxes have scores. Give the labels first, then detections.")
    notes: list[Note] = []
    return LabelParts(
        format=FORMAT,
        names=names.values,
        image_attributes={},
        image=names.codes,
        label_ids=label_ids,
        category=category,
        boxes=to_xywh(joined(corners, width=4), XYXY_INCLUSIVE),
        box_attributes=attributes.columns(notes),
        notes=notes,
    )
