"""Find the image or box that each row of a group table describes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels
from pi_mmdet.formats.boxes import Boxes, Rows, paired_iou, same_image_pairs
from pi_mmdet.formats.groups.table import GroupTable, refuse_rounded_ids
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, as_number
from pi_mmdet.formats.readers.labels import coco
from pi_mmdet.io.numbers import without_grouping

MIN_IOU = 0.5
#: A second row with this IoU describes the same box, and not an unlabelled neighbour.
_SAME_BOX_IOU = 0.9
_AMBIGUOUS = -2


def image_rows(table: GroupTable, index: ImageIndex) -> Rows:
    """Each row's image. Names are tried before COCO's ids, unless the column is `image_id`."""
    assert table.images is not None
    by_id = index.rows_by_id(table.images) if index.has_ids else np.full(len(table.images), NO_ROW)
    if table.images_are_ids and (by_id != NO_ROW).any():
        rows = by_id
    else:
        by_name = index.rows_by_name(table.images, table.source.path)
        rows = by_name if (by_name != NO_ROW).sum() >= (by_id != NO_ROW).sum() else by_id
    refuse_rounded_ids(table, table.images, rows == NO_ROW)
    return rows


def boxes_by_id(table: GroupTable, images: Rows | None, labels: Labels) -> Rows:
    """Each row's box, by its id within its image; or within the file, if the table names no image."""
    assert table.label_ids is not None
    box_images = labels.boxes["image"].to_numpy()
    near = np.arange(len(box_images)) if images is None else boxes_in(images, labels)
    owners = [0] * len(near) if images is None else box_images[near].tolist()
    label_ids = labels.boxes["label_id"].to_numpy()[near]
    if len(near) and not any(label_ids):
        raise InputError(f"{table.source.path} gives `label_id`, but the labels have no ids. Give x1,y1,x2,y2 instead.")
    wanted = [0] * len(table.label_ids) if images is None else images.tolist()
    rows = _look_up(zip(owners, label_ids, strict=True), near, list(zip(wanted, table.label_ids, strict=True)))
    if (rows == NO_ROW).any():
        # A spreadsheet drops an id's leading zeros, and may add `.0` or group its digits.
        known = [(owner, as_number(text)) for owner, text in zip(owners, label_ids, strict=True)]
        asked = [
            (owner, as_number(without_grouping(text))) for owner, text in zip(wanted, table.label_ids, strict=True)
        ]
        rows = np.where(rows == NO_ROW, _look_up(known, near, asked), rows)
    if (rows == _AMBIGUOUS).any():
        row = int((rows == _AMBIGUOUS).argmax())
        fix = "Add an `image` column." if images is None else "Give x1,y1,x2,y2 instead of `label_id`."
        raise InputError(f"{table.place(row)}: several boxes have the id {table.label_ids[row]}. {fix}")
    refuse_rounded_ids(table, table.label_ids, rows == NO_ROW)
    return rows


def boxes_by_overlap(table: GroupTable, images: Rows, labels: Labels, classes: Sequence[str]) -> Rows:
    """Each row's person, by greedy one-to-one matching in order of IoU."""
    near = boxes_in(images, labels)
    people = near[are_people(near, labels, classes)]
    keyed = np.column_stack([images, np.nan_to_num(table_boxes(table, labels))])
    distinct, of_row = np.unique(keyed, axis=0, return_inverse=True)
    left, right = same_image_pairs(distinct[:, 0].astype(np.int64), labels.boxes["image"].to_numpy()[people])
    iou = paired_iou(distinct[left, 1:], labels.boxes[BOX_COLUMNS].take(people).to_numpy()[right])
    close = np.flatnonzero(iou >= MIN_IOU)
    close = close[np.argsort(-iou[close], kind="stable")]
    found = np.full(len(distinct), NO_ROW)
    taken = set()
    for row, person in zip(left[close].tolist(), people[right[close]].tolist(), strict=True):
        if found[row] == NO_ROW and person not in taken:
            found[row] = person
            taken.add(person)
    for pair in close[iou[close] >= _SAME_BOX_IOU]:
        if found[left[pair]] == NO_ROW:
            found[left[pair]] = people[right[pair]]
    return found[of_row.reshape(-1)]


def boxes_in(images: Rows, labels: Labels) -> Rows:
    """The rows of the boxes in these images. In a large data set they are a small part of all rows."""
    return np.flatnonzero(np.isin(labels.boxes["image"].to_numpy(), images, kind="table"))


def are_people(rows: Rows, labels: Labels, classes: Sequence[str]) -> NDArray[np.bool_]:
    """`Labels.is_person` for just these boxes."""
    return labels.boxes["category"].take(rows).isin([name.lower() for name in classes]).to_numpy()


def table_boxes(table: GroupTable, labels: Labels) -> Boxes:
    """The table's boxes, taking its corners to be in the convention of the label file."""
    assert table.boxes is not None
    inclusive = table.boxes_are_corners and bool(labels.sources) and labels.sources[0].format != coco.FORMAT
    return table.boxes + np.array([0, 0, inclusive, inclusive])


def _look_up(known: Iterable[tuple[int, object]], rows: Rows, asked: Sequence[tuple[int, object]]) -> Rows:
    found: dict[tuple[int, object], int] = {}
    wanted = {key for key in asked if key[1] not in (None, "")}
    for key, row in zip(known, rows.tolist(), strict=True):
        if key in wanted:
            found[key] = _AMBIGUOUS if key in found else row
    return np.array([found.get(key, NO_ROW) for key in asked], dtype=np.int64)
