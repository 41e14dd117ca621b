"""Join group tables to the labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.doubts import settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.vocabulary import PERSON_CLASSES, SKIN_TONE
from pi_mmdet.formats.attributes import overlaid, without_unused
from pi_mmdet.formats.boxes import Rows, paired_iou
from pi_mmdet.formats.column_types import column_of
from pi_mmdet.formats.groups import checks
from pi_mmdet.formats.groups import rows as group_rows
from pi_mmdet.formats.groups import table as group_table
from pi_mmdet.formats.groups.table import GroupTable
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, examples, id_text
from pi_mmdet.formats.readers.labels.label_files import parse_labels, release_files
from pi_mmdet.formats.readers.shared.label_parts import attribute_tables
from pi_mmdet.formats.tones import TONE_SCALES
from pi_mmdet.io import limits
from pi_mmdet.io.json_file import json_bytes
from pi_mmdet.io.raw_file import files_in, first_bytes, read_bytes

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
    notes += table.notes
    if images is not None and (images == NO_ROW).any():
        notes.append(checks.absent_image_note(table, images, labels))
    if table.label_ids is None and table.boxes is None:
        assert images is not None
        notes += checks.shared_tone_notes(table, images, labels, people)
        return _Joined(table, False, images)
    targets = _box_targets(table, images, labels, people)
    notes += checks.box_row_notes(table, images, targets, labels, people)
    return _Joined(table, True, targets)


def _box_targets(table: GroupTable, images: Rows | None, labels: Labels, people: Sequence[str]) -> Rows:
    """Each row's box, or `NO_ROW`."""
    if table.boxes is None or images is None:
        return group_rows.boxes_by_id(table, images, labels)
    by_overlap = group_rows.boxes_by_overlap(table, images, labels, people)
    if table.label_ids is None or not any(labels.boxes["label_id"]):
        return by_overlap
    # With both keys, the id is used unless the row's box shows that it now belongs to someone else.
    by_id = group_rows.boxes_by_id(table, images, labels)
    boxes = group_rows.table_boxes(table, labels)
    overlap = paired_iou(np.nan_to_num(boxes), labels.boxes[BOX_COLUMNS].to_numpy()[by_id])
    holds = (by_id != NO_ROW) & (np.isnan(boxes).any(axis=1) | (overlap >= 0.9))
    return np.where(holds, by_id, by_overlap)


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
