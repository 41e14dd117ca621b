"""CrowdHuman's `.odgt` files: one JSON record per image."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from pi_mmdet.core.tables import Note
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, id_text
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name
from pi_mmdet.formats.records import Box, decode_chunks

FORMAT = "crowdhuman"
KEY = "gtboxes"


class _Box(msgspec.Struct, gc=False):
    tag: str
    fbox: Box
    vbox: Box | None = None
    extra: dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None


class _Image(msgspec.Struct, gc=False):
    name: str | int = msgspec.field(name="ID")
    gtboxes: list[_Box]
    width: float | None = None
    height: float | None = None


def read_labels(records: Sequence[Raw], where: str) -> LabelParts:
    """The full-body boxes, with the visible share of each as `vis_ratio`."""
    rows, regions = BoxRows(where), 0
    for images in decode_chunks(records, _Image, where, "image"):
        for image in images:
            name = str(image.name)
            name += "" if name.lower().endswith(IMAGE_SUFFIXES) else ".jpg"
            row = rows.add_image(name, id_text(image.width), id_text(image.height))
            for number, box in enumerate(image.gtboxes):
                extra = {**(box.extra or {}), **(box.attributes or {})}
                is_region = extra.pop("ignore", 0) in (1, "1") or class_name(box.tag) != "person"
                regions += is_region
                area = box.fbox[2] * box.fbox[3]
                visible = min(1.0, box.vbox[2] * box.vbox[3] / area) if box.vbox and area > 0 else None
                label_id = id_text(extra.pop("box_id", number))
                own = {"occluded": extra.pop("occ", None), "vis_ratio": visible, "iscrowd": is_region}
                rows.add_box(row, label_id, "person", box.fbox, own | extra)
    if regions:
        message = (
            f"{where}: {regions:,} boxes are ignore regions, by their tag or `extra.ignore`, and are read as crowds."
        )
        rows.notes.append(Note(message))
    return rows.parts(FORMAT, rows.numbers(4))
