"""EuroCity Persons' labels: a JSON file per image, in a folder per city."""

import re
from pathlib import Path

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import XYXY, to_xywh
from pi_mmdet.formats.image_names import id_text
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED
from pi_mmdet.io.json_file import JsonDocument, read_document
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "eurocity"
#: How a file starts.
START = re.compile(r'\{.*"identity"\s*:\s*"', re.DOTALL)

_CROWDS = {"person-group-far-away": "pedestrian", "rider+vehicle-group-far-away": "rider"}
_IGNORED_TAGS = {"sitting-lying", "behind-glass"}


class _Object(msgspec.Struct, gc=False):
    identity: str
    x0: float
    y0: float
    x1: float
    y1: float
    tags: list[str] = []
    score: float | None = None


def read_folder(folder: Path, names: list[str], where: str, files: WatchedFiles) -> LabelParts:
    """The files of these names below the folder. An object's own `children`, such as a rider's bicycle, are skipped."""
    rows = BoxRows(where)
    for name in track(names, "Reading files"):
        (size, objects), _ = read_document(files.read(folder / name), str(folder / name), _frame)
        image = rows.add_image(f"{name.rpartition('.')[0]}.png", *size)
        for number, each in enumerate(objects, start=1):
            if each.score is not None:
                raise InputError(f"{folder / name} holds detections: its boxes have scores. {SWAPPED}")
            category = _CROWDS.get(each.identity, "rider" if each.identity == "co-rider" else each.identity)
            attributes = {
                "crowd": each.identity in _CROWDS,
                "ignore": each.identity == "pedestrian" and not _IGNORED_TAGS.isdisjoint(each.tags),
                "occlusion": _band(each.tags, "occluded"),
                "truncation": _band(each.tags, "truncated"),
            }
            corners = (each.x0, each.y0, each.x1, each.y1)
            rows.add_box(image, str(number), "depiction" if "depiction" in each.tags else category, corners, attributes)
    message = (
        f"{where}: as in EuroCity Persons' evaluation, far groups are crowds, people who sit, lie or are behind glass "
        "are ignored, depictions are not people, and boxes are clipped to their image."
    )
    rows.notes.append(Note(message))
    return rows.parts(FORMAT, to_xywh(rows.numbers(4), XYXY))


def _frame(document: JsonDocument) -> tuple[tuple[str, str], list[_Object]]:
    if document.part("identity") != "frame":
        raise InputError(f"{document.where} is not a EuroCity Persons file. Move it out of the folder.")
    size = id_text(document.part("imagewidth")), id_text(document.part("imageheight"))
    return size, document.part("children", list[_Object], [])


def _band(tags: list[str], kind: str) -> str:
    """`occluded>40` as `over 40%`."""
    return next((f"over {tag.partition('>')[2]}%" for tag in tags if tag.startswith(f"{kind}>")), "up to 10%")
