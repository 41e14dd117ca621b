"""Our own `detections.json`. It lists boxes by file name, so that it works with labels in any format."""

import re
from dataclasses import replace

import msgspec
import numpy as np

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.doubts import UNSETTLED
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats.readers.detections import result_list
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.io.atomic import replacing
from pi_mmdet.io.json_file import JsonDocument, within_limits
from pi_mmdet.io.overwriting import json_signature
from pi_mmdet.io.raw_file import PathLike

FORMAT = "pi_mmdet.detections"
VERSION = 1
SIGNATURE = json_signature(FORMAT)
#: The topic of the warnings that the model's run saved.
OF_THE_RUN = "of_the_run"

_RECORDS_PER_WRITE = 50_000
#: How a file from before `images_seen` gives that number.
_OLD_PARTIAL_RUN = re.compile(r"The model ran on only (\d[\d,]{0,14}) of")


class _Record(msgspec.Struct, gc=False):
    file_name: str
    bbox: list[float]
    score: float


def write_detections(path: PathLike, detections: Detections, labels: Labels, ran_on: Ints | None = None) -> None:
    """Save a run on the labels' images, or on their rows `ran_on`. It is read back with the same numbers and order."""
    names = labels.images["name"].to_numpy()
    # Doubts are found again when the file is read, against the labels and assumptions of that audit.
    warnings = [note.text for note in detections.notes if note.level == "warning" and note.topic != UNSETTLED]
    facts = {"format": FORMAT, "version": VERSION, "name": detections.name, "warnings": warnings}
    if detections.precision:
        facts["precision"] = detections.precision
    if detections.images_seen is not None:
        facts["images_seen"] = detections.images_seen
    if ran_on is not None:
        facts["empty_images"] = names[np.setdiff1d(ran_on, detections.image)].tolist()
    elif detections.images_seen is None and not detections.skips_uncounted:
        facts["empty_images"] = np.delete(names, detections.image).tolist()
    head = msgspec.json.encode(facts)
    with replacing(path) as scratch, scratch.open("wb") as stream, within_limits(str(path)):
        stream.write(head[:-1] + b',"detections":[')
        for start in range(0, len(detections.scores), _RECORDS_PER_WRITE):
            rows = slice(start, start + _RECORDS_PER_WRITE)
            boxes, scores = np.asarray(detections.boxes[rows]).tolist(), np.asarray(detections.scores[rows]).tolist()
            records = list(map(_Record, names[detections.image[rows]], boxes, scores))
            stream.write((b"," if start else b"") + msgspec.json.encode(records)[1:-1])
        stream.write(b"]}\n")


def is_saved(document: JsonDocument) -> bool:
    """Whether `write_detections` wrote this document."""
    return document.part("format") == FORMAT


def read_detections(document: JsonDocument) -> DetectionParts:
    """The saved detections."""
    version = document.part("version", int)
    if version != VERSION:
        raise InputError(
            f"{document.where} has version {version!r:.20}, and this pi_mmdet reads version {VERSION}. Upgrade it."
        )
    if "detections" not in document.top:
        raise InputError(f"{document.where} has no `detections`. Save it again.")
    parts = result_list.read_detections(document.records("detections"), document.where)
    notes, empty, seen = [], document.part("empty_images", list[str]), document.part("images_seen", int)
    for text in document.part("warnings", list[str], []):
        if old := _OLD_PARTIAL_RUN.match(text):
            seen = int(old[1].replace(",", ""))
        else:
            notes.append(Note(text, "warning", topic=OF_THE_RUN))
    return replace(
        parts,
        format=FORMAT,
        images=[*parts.images, *(empty or ())],
        named=True,
        lists_every_image=empty is not None or seen is not None,
        images_seen=seen,
        trusted=True,
        precision=document.part("precision", str),
        name=document.part("name", str),
        notes=notes,
    )
