"""CrowdHuman's `.odgt` files: one JSON record per image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from pi_mmdet.core.doubts import BOXES_ARE_RIGHT, Doubt
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, NO_ROW, ImageIndex, id_text
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.labels.image_sizes import read_sizes
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name
from pi_mmdet.formats.records import Box, decode_chunks
from pi_mmdet.io.watched_files import WatchedFiles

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


def read_labels(records: Sequence[Raw], where: str, folder: Path | None, files: WatchedFiles) -> LabelParts:
    """The full-body boxes, with the visible share of each as `vis_ratio`. `folder` has the images, for their sizes."""
    rows, regions = BoxRows(where), 0
    may_be_cut = set()
    for images in decode_chunks(records, _Image, where, "image"):
        for image in images:
            name = str(image.name)
            name += "" if name.lower().endswith(IMAGE_SUFFIXES) else ".jpg"
            row = rows.add_image(name, id_text(image.width), id_text(image.height))
            right, bottom = (
                max((_end(box.vbox or box.fbox, axis) for box in image.gtboxes), default=0) for axis in (0, 1)
            )
            for number, box in enumerate(image.gtboxes):
                extra = {**(box.extra or {}), **(box.attributes or {})}
                is_region = extra.pop("ignore", 0) in (1, "1") or class_name(box.tag) != "person"
                regions += is_region
                area = box.fbox[2] * box.fbox[3]
                visible = min(1.0, box.vbox[2] * box.vbox[3] / area) if box.vbox and area > 0 else None
                label_id = id_text(extra.pop("box_id", number))
                own = {"occluded": extra.pop("occ", None), "vis_ratio": visible, "crowd": is_region}
                if not is_region and (min(box.fbox[:2]) < 0 or _end(box.fbox, 0) > right or _end(box.fbox, 1) > bottom):
                    may_be_cut.add(row)
                rows.add_box(row, label_id, "person", box.fbox, own | extra)
    if regions:
        message = (
            f"{where}: {regions:,} boxes are ignore regions, by their tag or `extra.ignore`, and are read as crowds."
        )
        rows.notes.append(Note(message))
    parts = rows.parts(FORMAT, rows.numbers(4))
    assert parts.sizes is not None
    unknown = np.flatnonzero((parts.sizes <= 0).any(axis=1))
    if folder and len(unknown):
        present = files.files_below(folder, IMAGE_SUFFIXES)
        found = ImageIndex(present).rows_by_name([parts.names[row] for row in unknown], str(folder))
        paths = [folder / present[row] for row in found[found != NO_ROW]]
        parts.sizes[unknown[found != NO_ROW]] = read_sizes(paths, files)
        unknown = unknown[found == NO_ROW]
    if uncut := may_be_cut.intersection(unknown.tolist()):
        message = (
            f"{where}: CrowdHuman's evaluation clips boxes to their image. In {len(uncut):,} images of unknown size, "
            "a box may reach past the edge. Name the folder that holds them with --images."
        )
        parts.notes.append(Doubt(message, BOXES_ARE_RIGHT))
    elif may_be_cut:
        parts.notes.append(Note(f"{where}: boxes are clipped to their image, as in CrowdHuman's evaluation."))
    return parts


def _end(box: Box, axis: int) -> float:
    return box[axis] + box[axis + 2]
