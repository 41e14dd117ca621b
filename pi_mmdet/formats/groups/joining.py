"""Join group tables to the labels, and detect a table that was made for other labels."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.doubts import Doubt, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.vocabulary import DS, LS, PERSON_CLASSES, SKIN_TONE
from pi_mmdet.formats.attributes import overlaid, without_unused
from pi_mmdet.formats.boxes import Rows, paired_iou
from pi_mmdet.formats.column_types import column_of
from pi_mmdet.formats.groups import rows as group_rows
from pi_mmdet.formats.groups import table as group_table
from pi_mmdet.formats.groups.table import GroupTable
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, as_number, examples, id_text, path_parts
from pi_mmdet.formats.readers.labels.label_files import parse_labels, release_files
from pi_mmdet.formats.readers.shared.label_parts import attribute_tables
from pi_mmdet.formats.tones import TONE_SCALES
from pi_mmdet.io import limits
from pi_mmdet.io.json_file import json_bytes
from pi_mmdet.io.raw_file import files_in, first_bytes, read_bytes

ROWS_ARE_RIGHT = "rows-are-right"

_OTHER_VERSION = (
    "It looks made for another version of the labels (BDD100K's 2018 ids do not carry over to det_20). "
    "Use the labels that it was made for, or give x1,y1,x2,y2 in place of `label_id`."
)
_OTHER_BOXES = "Check that its boxes are corners in pixels, and that it was made for these labels."
#: If a larger share of a table's skin tones is on objects such as cars, the table is for other labels.
_MAX_NON_PERSON_SHARE = 0.2
#: If a larger share of a table's rows matches no box, the table may be for other labels.
_MAX_UNMATCHED_SHARE = 0.1

_SNIFFED_BYTES = 64


@dataclass(frozen=True)
class _Joined:
    """A table, and the image or box row that each of its rows describes."""

    table: GroupTable
    of_boxes: bool
    targets: Rows


def join_groups(labels: Labels, sources: Sequence[Any], tone_scale: str | None, classes: Sequence[str]) -> Labels:
    """The labels, with the attributes that these tables give. A table's value replaces the label file's."""
    index = ImageIndex(labels.images["name"].tolist(), labels.images["id"].tolist())
    people = [*classes, *PERSON_CLASSES]
    joined: list[_Joined] = []
    notes: list[Note] = []
    for source in sources:
        tables = list(_tables(source, tone_scale))
        # A folder of the paper's release has files for every split, so only some of them need to match.
        located = [(table, None if table.images is None else group_rows.image_rows(table, index)) for table in tables]
        fitting = [(table, images) for table, images in located if images is None or (images != NO_ROW).any()]
        if not fitting:
            where = source if len(tables) > 1 else tables[0].source.path
            named = dict.fromkeys(name for table in tables for name in table.images or ())
            raise InputError(
                f"{where} matches no box: none of its images ({examples(named)}) is in the labels "
                f"({examples(index.names)}). Check that both are from the same split."
            )
        joined += [_join(table, images, labels, people, notes) for table, images in fitting]
    return _with_attributes(labels, joined, notes)


def _tables(source: Any, tone_scale: str | None) -> Iterator[GroupTable]:
    if isinstance(source, pd.DataFrame):
        yield group_table.from_frame(source, tone_scale)
    elif isinstance(source, Labels):
        yield group_table.from_labels(source, tone_scale)
    elif not isinstance(source, str | os.PathLike):
        yield group_table.from_labels(parse_labels(*json_bytes(source)), tone_scale)
    elif os.path.isdir(source):
        paths = release_files(Path(source)) or files_in(Path(source), "*.json")
        if not paths:
            raise InputError(f"{source} is not the paper's `annotations` folder. Name each group table's file.")
        for path in paths:
            yield from _tables(path, tone_scale)
    else:
        start = first_bytes(source, _SNIFFED_BYTES)
        is_table = start is not None and not _is_label_file(source, start)
        data = read_bytes(source, limits.MAX_TABLE_BYTES if is_table else limits.MAX_FILE_BYTES)
        if _is_label_file(source, data[:_SNIFFED_BYTES]):
            yield group_table.from_labels(parse_labels(data, str(source)), tone_scale)
        else:
            yield group_table.from_bytes(data, str(source), tone_scale)


def _is_label_file(path: str | os.PathLike[str], start: bytes) -> bool:
    start = start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"").translate(None, b" \t\r\n")
    return start.startswith((b"[{", b'{"', b"[]")) or ".json" in Path(path).suffixes


def _join(table: GroupTable, images: Rows | None, labels: Labels, people: Sequence[str], notes: list[Note]) -> _Joined:
    where = table.source.path
    notes += table.notes
    in_labels = np.ones(len(table.lines), bool) if images is None else images != NO_ROW
    if images is not None and not in_labels.all():
        notes.append(_absent_image_note(table, images, labels))
    if table.label_ids is None and table.boxes is None:
        assert images is not None
        notes += _shared_tone_notes(table, images, labels, people)
        return _Joined(table, False, images)

    targets, fix = _box_targets(table, images, labels, people)
    unmatched = np.flatnonzero(in_labels & (targets == NO_ROW))
    if table.boxes is None and (step := _miscount(table, images, targets, labels, people)):
        message = (
            f"{where}: its `label_id` is off by one, as if the table and the labels counted one from 0 and one from 1. "
            f"More of its rows name a person once {'1 is added to' if step > 0 else '1 is taken off'} each id. "
            "Do that, or give x1,y1,x2,y2 in place of `label_id`."
        )
        notes += settle([Doubt(message, ROWS_ARE_RIGHT)], labels.assumed)
    if len(unmatched):
        lines = examples(table.lines[row] for row in unmatched)
        unit = "boxes" if table.from_labels else "lines"
        message = f"{where}: {len(unmatched):,} of {in_labels.sum():,} rows match no box ({unit} {lines})."
        # After relabelling a few rows do not match. With wrong ids or coordinates, most do not.
        if len(unmatched) == in_labels.sum() or (len(unmatched) > max(3, in_labels.sum() / 2) and images is not None):
            raise InputError(f"{message} {fix}")
        if table.boxes is None and not _are_removed_boxes(table, images, targets, labels, people):
            notes.append(Doubt(f"{message} They may be meant for others, and so may the rest. {fix}", ROWS_ARE_RIGHT))
        elif (
            not table.from_labels
            and table.boxes is not None
            and len(unmatched) > max(3, _MAX_UNMATCHED_SHARE * in_labels.sum())
        ):
            notes.append(Doubt(f"{message} {fix}", ROWS_ARE_RIGHT))
        else:
            notes.append(Note(f"{message} They are left out, as boxes that the labels no longer have.", "warning"))
    notes += _check_on_people(table, targets, labels, people)
    return _Joined(table, True, targets)


def _absent_image_note(table: GroupTable, images: Rows, labels: Labels) -> Note:
    """A table may cover more images than the labels do. But a blank or misspelt name takes someone's group away."""
    assert table.images is not None
    absent = {table.images[row]: row for row in np.flatnonzero(images == NO_ROW)[::-1].tolist()}
    fix = "Write the image's name as the labels do, on every row."
    if "" in absent:
        return Doubt(f"{table.place(absent[''])} names no image. {fix}", ROWS_ARE_RIGHT)
    # Folders that disagree are another image, and a name that has its own rows cannot be the one that is meant.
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


def _letters(name: str) -> tuple[str, ...]:
    """The words and numbers of a file's name, without its accents, punctuation and leading zeros."""
    plain = "".join(
        each for each in unicodedata.normalize("NFKD", path_parts(name)[-1]) if not unicodedata.combining(each)
    )
    return tuple(part.lstrip("0") for part in re.findall(r"[0-9]+|[^\W\d_]+", plain))


def _miscount(table: GroupTable, images: Rows | None, targets: Rows, labels: Labels, people: Sequence[str]) -> int:
    """1 or -1 if adding that to each id mends most of the rows that name nobody, and breaks fewer; otherwise 0."""

    def astray(rows: Rows) -> int:
        known = rows if images is None else rows[images != NO_ROW]
        return np.count_nonzero((known == NO_ROW) | ~group_rows.are_people(known, labels, people))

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
    near = np.arange(len(ids)) if images is None else group_rows.boxes_in(images[unmatched], labels)
    without_row = np.setdiff1d(near[group_rows.are_people(near, labels, people)], targets)
    # Ids that start again in each image are places in a list, which move up when a box is removed.
    is_taken = ids.isin(np.array(table.label_ids)[unmatched]).any()
    return ids.is_unique and not is_taken and bool(labels.boxes["crowd"].take(without_row).all())


def _shared_tone_notes(table: GroupTable, images: Rows, labels: Labels, people: Sequence[str]) -> list[Note]:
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


def _box_targets(table: GroupTable, images: Rows | None, labels: Labels, people: Sequence[str]) -> tuple[Rows, str]:
    """Each row's box, and the advice to give if most rows have none."""
    if table.boxes is None or images is None:
        return group_rows.boxes_by_id(table, images, labels), _OTHER_VERSION
    by_overlap = group_rows.boxes_by_overlap(table, images, labels, people)
    if table.label_ids is None or not any(labels.boxes["label_id"]):
        return by_overlap, _OTHER_BOXES
    # With both keys, the id is used unless the row's box shows that it now belongs to someone else.
    by_id = group_rows.boxes_by_id(table, images, labels)
    boxes = group_rows.table_boxes(table, labels)
    overlap = paired_iou(np.nan_to_num(boxes), labels.boxes[BOX_COLUMNS].to_numpy()[by_id])
    holds = (by_id != NO_ROW) & (np.isnan(boxes).any(axis=1) | (overlap >= 0.9))
    return np.where(holds, by_id, by_overlap), _OTHER_BOXES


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


def _with_attributes(labels: Labels, joined: list[_Joined], notes: list[Note]) -> Labels:
    image = labels.boxes["image"].to_numpy()
    tables = {False: dict(labels.image_attributes.items()), True: dict(labels.box_attributes.items())}
    providers: dict[tuple[bool, str], list[_Joined]] = {}
    for each in joined:
        for name in each.table.attributes:
            is_tone = name == SKIN_TONE or name in TONE_SCALES
            if is_tone or not each.table.from_labels or name not in labels.attribute_names:
                providers.setdefault((each.of_boxes, name), []).append(each)
    for (of_boxes, name), found in sorted(providers.items(), key=lambda item: item[0][0]):
        where = found[0].table.source.path
        column = _merged_column(name, found, len(image) if of_boxes else len(labels.images))
        if name in labels.attribute_names:
            per_box = column if of_boxes else column.take(image).reset_index(drop=True)
            notes += _replacement_notes(name, labels.attribute(name), per_box, where)
            if not of_boxes and name in tables[True]:
                of_boxes, column = True, per_box
        earlier = tables[of_boxes].get(name)
        tables[of_boxes][name] = column if earlier is None else overlaid(name, earlier, column, where)
    by_image, by_box = attribute_tables(tables[False], tables[True], image, len(labels.images), "The group tables")
    return replace(
        labels,
        image_attributes=by_image,
        box_attributes=by_box,
        sources=(*labels.sources, *(each.table.source for each in joined)),
        notes=(*labels.notes, *settle(notes, labels.assumed)),
    )


def _merged_column(name: str, providers: list[_Joined], count: int) -> pd.Series:
    """One attribute for each of `count` boxes or images, from every row that gives it."""
    columns = [each.table.attributes[name] for each in providers]
    values = (
        columns[0] if len(columns) == 1 else pd.concat([each.astype(object) for each in columns], ignore_index=True)
    )
    if len(columns) > 1:
        values = column_of(name, values, providers[0].table.source.path)
        values = values.astype(object).astype(float) if name in TONE_SCALES else values
    targets = np.concatenate([each.targets for each in providers])
    codes = pd.factorize(values)[0]
    given = np.flatnonzero((targets != NO_ROW) & (codes >= 0))
    first = np.full(count, NO_ROW)
    first[targets[given[::-1]]] = given[::-1]
    clashes = given[codes[first[targets[given]]] != codes[given]]
    if len(clashes):
        places = [each.table.place(row) for each in providers for row in range(len(each.targets))]
        one, other = first[targets[clashes[0]]], clashes[0]
        subject, fix = ("box", "") if providers[0].of_boxes else ("image", " If rows are people, add `label_id`.")
        raise InputError(
            f"{places[one]} and {places[other]} disagree about one {subject}: `{name}` is {id_text(values[one])} "
            f"and {id_text(values[other])}. Keep one of them ({len(clashes):,} such rows in all).{fix}"
        )
    return without_unused(pd.Series(values.array.take(first, allow_fill=True)))


def _replacement_notes(name: str, old: pd.Series, new: pd.Series, where: str) -> list[Note]:
    both = (old.notna() & new.notna()).to_numpy()
    changed = sum(id_text(a).lower() != id_text(b).lower() for a, b in zip(old[both], new[both], strict=True))
    if not changed:
        return []
    return [Note(f"{where} replaces the labels' own `{name}` with another value for {changed:,} boxes.")]
