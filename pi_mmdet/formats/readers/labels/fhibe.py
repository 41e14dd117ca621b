"""Sony's FHIBE table: a row per subject and image, with the attributes that the subjects reported."""

import re

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.readers.labels.label_tables import LabelTable
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.records import Codes
from pi_mmdet.formats.tones import FITZPATRICK

FORMAT = "fhibe"
COLUMNS = {"filepath", "subject_id"}

#: FHIBE's index runs from dark to light.
_TYPES = dict(zip("012345", ("VI", "V", "IV", "III", "II", "I"), strict=True))
#: The first is the colour that the camera saw, and is preferred.
_SKIN_COLUMNS = ("apparent_skin_color", "natural_skin_color")
_NOT_ATTRIBUTES = re.compile(r".*annotator_id|segments|consent|user_date_captured")
_ANSWER_NUMBER = re.compile(r"^[0-9]+\. ")
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_labels(table: LabelTable) -> LabelParts:
    """The subjects' boxes. One subject is in several images, so `subject_id` is also their track."""
    where = table.where
    if "person_bbox" not in table.columns:
        raise InputError(
            f"{where} is an FHIBE table with no `person_bbox`, as that of the face crops is. Name the main table."
        )
    names, subjects = table.take_codes("filepath"), table.take("subject_id")
    boxes = table.take_boxes("person_bbox", lambda cell: re.findall(r"[^\s,\[\]()]+", cell), "`[x, y, w, h]`")
    sizes = np.zeros((len(names.values), 2))
    sizes[names.codes] = table.take_numbers("image_width", "image_height", blank="0")
    own = {name: _skin_types(table, name) for name in _SKIN_COLUMNS if name in table.columns}
    notes = [Note(f"{where}: the images of one `subject_id` are resampled together, as a track.")]
    if source := next(iter(own), None):
        own[FITZPATRICK] = own[source]
        notes.append(Note(f"{where}: skin tones are from `{source}`, where 0 is Fitzpatrick type VI and 5 is type I."))
    table.columns = {
        key: Codes.of(texts).mapped(_answers).tolist()
        for key, texts in table.columns.items()
        if not _NOT_ATTRIBUTES.fullmatch(key) and key != "keypoints"
    }
    return LabelParts(
        format=FORMAT,
        names=names.values,
        sizes=sizes,
        image_attributes={},
        image=names.codes,
        label_ids=subjects,
        category=Codes.of(["person"] * len(boxes)),
        boxes=boxes,
        box_attributes=table.attributes({**own, "subject_id": subjects, "track_id": subjects}, notes),
        notes=notes,
    )


def _skin_types(table: LabelTable, name: str) -> list[str]:
    """`2. [164, 131, 103]` is type IV."""
    types = []
    for row, text in enumerate(table.columns.pop(name)):
        if (index := text.partition(".")[0]) not in _TYPES and text:
            raise InputError(
                f"{table.place(name, row)}: {text!r:.60} does not start with an index from 0 to 5. Fix it."
            )
        types.append(_TYPES.get(index, ""))
    return types


def _answers(text: str) -> str:
    """`['1. Beard', '2. Mustache']` as `Beard and Mustache`."""
    items = ["".join(item) for item in _LIST_ITEM.findall(text)] if text.startswith(("['", '["', "[]")) else [text]
    return " and ".join(sorted(_ANSWER_NUMBER.sub("", item) for item in items))
