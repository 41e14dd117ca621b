"""Doubt a group table whose rows may describe other people than they were written for."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pi_mmdet.core.doubts import Doubt, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import DS, LS, SKIN_TONE
from pi_mmdet.formats.boxes import Rows
from pi_mmdet.formats.groups import rows as group_rows
from pi_mmdet.formats.groups.table import GroupTable
from pi_mmdet.formats.image_names import NO_ROW, as_number, examples, path_parts

ROWS_ARE_RIGHT = "rows-are-right"

_OTHER_VERSION = (
    "It looks made for another version of the labels (BDD100K's 2018 ids do not carry over to det_20). "
    "Use the labels that it was made for, or give x1,y1,x2,y2 in place of `label_id`."
)
_OTHER_BOXES = "Check that its boxes are corners in pixels, made for these labels, and of people in --classes."
#: If a larger share of a table's skin tones is on objects such as cars, the table is for other labels.
_MAX_NON_PERSON_SHARE = 0.2


def box_row_notes(
    table: GroupTable, images: Rows | None, targets: Rows, labels: Labels, people: Sequence[str]
) -> list[Note]:
    """The doubts about a table with a row per box, whose rows were matched to `targets`."""
    where, by_id = table.source.path, table.boxes is None or images is None
    in_labels = np.ones(len(targets), bool) if images is None else images != NO_ROW
    unmatched, notes = np.flatnonzero(in_labels & (targets == NO_ROW)), []
    if by_id and (step := _miscount(table, images, targets, labels, people)):
        message = (
            f"{where}: its `label_id` is off by one, as when one file counts from 0 and the other from 1. More of its "
            f"rows name a person once {'1 is added to' if step > 0 else '1 is taken off'} each id. Do that, or give "
            "x1,y1,x2,y2 in place of `label_id`."
        )
        notes += settle([Doubt(message, ROWS_ARE_RIGHT)], labels.assumed)
    if len(unmatched):
        lines = f"{'boxes' if table.from_labels else 'lines'} {examples(table.lines[row] for row in unmatched)}"
        message = f"{where}: {len(unmatched):,} of {in_labels.sum():,} rows match no box ({lines})."
        fix = _OTHER_VERSION if by_id else _OTHER_BOXES
        # After relabelling a few rows do not match. With wrong ids or coordinates, most do not.
        if len(unmatched) == in_labels.sum() or (len(unmatched) > max(3, in_labels.sum() / 2) and images is not None):
            raise InputError(f"{message} {fix}")
        if by_id and not _are_removed_boxes(table, images, targets, labels, people):
            notes.append(Doubt(f"{message} They may be meant for others, and so may the rest. {fix}", ROWS_ARE_RIGHT))
        elif not (by_id or table.from_labels) and _leaves_somebody_out(images, targets, labels, people):
            notes.append(Doubt(f"{message} Somebody in those images has no row. {fix}", ROWS_ARE_RIGHT))
        else:
            notes.append(Note(f"{message} They are left out, as boxes that the labels no longer have.", "warning"))
    return notes + _check_on_people(table, targets, labels, people)


def absent_image_note(table: GroupTable, images: Rows, labels: Labels) -> Note:
    """A table may cover more images than the labels do. But a blank or misspelt name takes someone's group away."""
    assert table.images is not None
    absent = {table.images[row]: row for row in np.flatnonzero(images == NO_ROW)[::-1].tolist()}
    fix = "Write the image's name as the labels do, on every row."
    if "" in absent:
        return Doubt(f"{table.place(absent[''])} names no image. {fix}", ROWS_ARE_RIGHT)
    # An image that has rows of its own is not the one that is meant, and the same name in another folder is no typo.
    spelt = {_letters(name): name for name in labels.images["name"].drop(np.unique(images[images != NO_ROW]))}
    for name, row in absent.items():
        if (meant := spelt.get(_letters(name))) and path_parts(meant)[-1] != path_parts(name)[-1]:
            return Doubt(
                f"{table.place(row)}: the labels have no {name!r:.80}, but {meant!r:.80}. {fix}", ROWS_ARE_RIGHT
            )
    return Note(
        f"{table.source.path}: {np.count_nonzero(images == NO_ROW):,} of {len(images):,} rows match no box or image, "
        f"because their images are not in the labels ({examples(reversed(absent))})."
    )


def shared_tone_notes(table: GroupTable, images: Rows, labels: Labels, people: Sequence[str]) -> list[Note]:
    """A table may be about people and yet be read per image, because its key column has an unknown name."""
    if SKIN_TONE not in table.attributes:
        return []
    boxes = group_rows.boxes_in(images, labels)
    counts = np.bincount(labels.boxes["image"].to_numpy()[boxes[group_rows.are_people(boxes, labels, people)]])
    if not (shared := np.count_nonzero(counts > 1)):
        return []
    message = (
        f"{table.source.path} names no boxes, so each skin tone goes to everyone in its image, and {shared:,} of those "
        "images hold several people. If a row is one person, name its key column `label_id`, or give x1,y1,x2,y2."
    )
    return [Doubt(message, "tones-are-per-image")]


def _letters(name: str) -> tuple[str, ...]:
    """The words and numbers of a file's name, without its accents, punctuation and leading zeros."""
    plain = "".join(
        each for each in unicodedata.normalize("NFKD", path_parts(name)[-1]) if not unicodedata.combining(each)
    )
    return tuple(part.lstrip("0") for part in re.findall(r"[0-9]+|[^\W\d_]+", plain))


def _miscount(table: GroupTable, images: Rows | None, targets: Rows, labels: Labels, people: Sequence[str]) -> int:
    """1 or -1 if adding that to each id mends most of the rows that name nobody, and otherwise 0."""

    def astray(rows: Rows) -> int:
        known = rows if images is None else rows[images != NO_ROW]
        return int(((known == NO_ROW) | ~group_rows.are_people(known, labels, people)).sum())

    own, numbers = astray(targets), [as_number(text) for text in table.label_ids or ()]
    if not own or None in numbers:
        return 0
    for step in (1, -1):
        moved = replace(table, label_ids=[str((number or 0) + step) for number in numbers])
        with suppress(InputError):
            if astray(group_rows.boxes_by_id(moved, images, labels)) < own / 2:
                return step
    return 0


def _are_removed_boxes(
    table: GroupTable, images: Rows | None, targets: Rows, labels: Labels, people: Sequence[str]
) -> bool:
    """Whether the ids that match nothing can only be those of boxes that were removed from the labels."""
    ids, unmatched = labels.boxes["label_id"], targets == NO_ROW
    if images is not None:
        unmatched &= images != NO_ROW
    # Ids that start again in each image are places in a list, which move up when a box is removed.
    is_taken = ids.isin(np.array(table.label_ids)[unmatched]).any()
    return ids.is_unique and not is_taken and not _leaves_somebody_out(images, targets, labels, people)


def _leaves_somebody_out(images: Rows | None, targets: Rows, labels: Labels, people: Sequence[str]) -> bool:
    """Whether a row that matches nothing shares its image with a person who has no row, and so may be theirs."""
    near = np.arange(len(labels.boxes)) if images is None else group_rows.boxes_in(images[targets == NO_ROW], labels)
    without_row = np.setdiff1d(near[group_rows.are_people(near, labels, people)], targets)
    return not labels.boxes["crowd"].take(without_row).all()


def _check_on_people(table: GroupTable, targets: Rows, labels: Labels, people: Sequence[str]) -> list[Note]:
    """Ids from another version of the labels can all exist, and belong to other objects."""
    described = targets != NO_ROW
    has_tones = SKIN_TONE in table.attributes
    if has_tones:
        described &= table.attributes[SKIN_TONE].isin([LS, DS]).to_numpy()
    on_others = np.flatnonzero(described & ~group_rows.are_people(targets, labels, people))
    if not len(on_others) or not labels.is_person(people).any():
        return []
    named = np.unique(targets[targets != NO_ROW])
    lists_every_box = len(group_rows.boxes_in(labels.boxes["image"].to_numpy()[named], labels)) == len(named)
    if lists_every_box and not has_tones:
        return []
    kinds = examples(labels.boxes["category"].take(targets[on_others]).unique())
    message = (
        f"{table.place(on_others[0])}: {len(on_others):,} of {described.sum():,} rows name a box that is not a person "
        f"({kinds})."
    )
    if len(on_others) == described.sum() or (
        has_tones and len(on_others) > max(2, _MAX_NON_PERSON_SHARE * described.sum())
    ):
        raise InputError(f"{message} {_OTHER_VERSION} If those classes are people, name them in --classes.")
    return [Doubt(f"{message} The ids of the others may be wrong too. {_OTHER_VERSION}", ROWS_ARE_RIGHT)]
