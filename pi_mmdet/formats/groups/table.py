"""Read a group table: the image or box that each row describes, and the attributes that it gives."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note, Source
from pi_mmdet.core.vocabulary import DS, LS, MOST_DISTINCT_NUMBERS, SKIN_TONE, VIDEO, is_id_name
from pi_mmdet.formats.attributes import attribute_name, fold_skin_tone
from pi_mmdet.formats.boxes import MAX_COORDINATE, XYWH, XYXY, Boxes, to_xywh
from pi_mmdet.formats.column_types import PLACEHOLDERS, ROUNDED_ID, column_of
from pi_mmdet.formats.image_names import examples, id_text
from pi_mmdet.formats.tones import TONE_SCALES, check_tone
from pi_mmdet.io.json_file import LOADED
from pi_mmdet.io.numbers import is_number, parse_numbers, refuse_unclear_points
from pi_mmdet.io.spreadsheet import csv_text, parse_table, plain_key

_IMAGE_KEYS = ("image", "image_name", "file_name", "filename", "file", "img", "image_path", "name", "image_id")
_LABEL_KEYS = ("label_id", "labelid", "annotation_id", "ann_id", "box_id", "object_id", "id")
_BOX_KEYS: dict[tuple[str, ...], str] = {
    ("x1", "y1", "x2", "y2"): XYXY,
    ("xmin", "ymin", "xmax", "ymax"): XYXY,
    ("x_min", "y_min", "x_max", "y_max"): XYXY,
    ("x", "y", "w", "h"): XYWH,
    ("x", "y", "width", "height"): XYWH,
}


@dataclass
class GroupTable:
    """A table's rows. Each list and column has one item per row. A key that the table lacks is None."""

    source: Source
    lines: list[int]
    images: list[str] | None
    label_ids: list[str] | None
    boxes: Boxes | None
    attributes: dict[str, pd.Series]
    images_are_ids: bool = False
    boxes_are_corners: bool = False
    #: The rows come from a label file. Except for skin tones, its attributes are used only if the labels lack them.
    from_labels: bool = False
    notes: list[Note] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.source.path}, {'box' if self.from_labels else 'line'} {self.lines[row]}"


def from_bytes(data: bytes, where: str, tone_scale: str | None) -> GroupTable:
    """A CSV, TSV or xlsx table."""
    cells = parse_table(data, where, (*_IMAGE_KEYS, *_LABEL_KEYS))
    return _from_cells(cells, Source("groups", where, "table", hashlib.sha256(data).hexdigest()), tone_scale)


def from_frame(frame: pd.DataFrame, tone_scale: str | None) -> GroupTable:
    """A DataFrame, read as the CSV that it would be saved as."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return from_bytes(csv_text(frame).encode(errors="replace"), LOADED, tone_scale)


def from_labels(labels: Labels, tone_scale: str | None) -> GroupTable:
    """The boxes of a label file that have a skin tone or, if it gives none, all its people."""
    source = labels.sources[0]
    columns = {name: labels.attribute(name) for name in labels.attribute_names}
    columns, notes = fold_skin_tone(columns, tone_scale, source.path)
    described = is_person = labels.is_person()
    if SKIN_TONE in columns:
        described = columns[SKIN_TONE].notna().to_numpy()
        if is_person.any():
            # The paper's files give every box a value, cars included.
            described = described & (is_person | columns[SKIN_TONE].isin([LS, DS]).to_numpy())
    rows = np.flatnonzero(described)
    boxes = labels.boxes.iloc[rows]
    return GroupTable(
        source=Source("groups", source.path, source.format, source.sha256),
        lines=(rows + 1).tolist(),
        images=labels.images["name"].take(boxes["image"]).tolist(),
        label_ids=None,
        boxes=boxes[["x", "y", "w", "h"]].to_numpy(),
        attributes={name: column.take(rows).reset_index(drop=True) for name, column in columns.items()},
        from_labels=True,
        notes=notes,
    )


def refuse_rounded_ids(table: GroupTable, keys: list[str], unmatched: np.ndarray) -> None:
    """Spreadsheets show a long number as `1.23E+11`, and save it so."""
    for row in np.flatnonzero(unmatched).tolist():
        if ROUNDED_ID.fullmatch(keys[row]):
            raise InputError(
                f"{table.place(row)}: a spreadsheet turned an id into {keys[row]}, and its digits are lost. "
                "Make the table again, with that column formatted as text."
            )


def _from_cells(cells: pd.DataFrame, source: Source, tone_scale: str | None) -> GroupTable:
    where, header = source.path, list(cells.columns)
    keys = [plain_key(name) for name in header]
    if repeated := [name for name, count in Counter(attribute_name(key) or key for key in keys).items() if count > 1]:
        raise InputError(f"{where}: two columns both mean `{repeated[0]}`. Rename or remove one.")
    cells = cells.set_axis(keys, axis=1)
    image_key = next((key for key in _IMAGE_KEYS if key in keys), None)
    label_key = next((key for key in _LABEL_KEYS if key in keys), None)
    box_keys = next((names for names in _BOX_KEYS if set(names) <= set(keys)), ())
    if label_key == "id" and (box_keys or (image_key and cells[image_key].is_unique)):
        # A bare `id` may just number the rows.
        if not box_keys:
            raise InputError(f"{where}: `id` is unclear. Name it `label_id` if it is the box's id, or else remove it.")
        label_key = None
    if image_key is None and label_key in (None, "id"):
        raise InputError(
            f"{where} has no `image` column; its columns are {examples(header, 8)}. A group table has a header of "
            "`image`, then `label_id` or `x1,y1,x2,y2` or neither, then one column per attribute."
        )
    if not box_keys and (partial := set(keys) & {"x1", "y1", "x2", "y2", "bbox"}) and not label_key:
        raise InputError(f"{where} has {examples(sorted(partial))}, but a box needs the columns x1, y1, x2 and y2.")
    if cells.empty:
        raise InputError(f"{where} has a header and no rows. Check that it was saved whole.")

    structural = {*_IMAGE_KEYS, *_LABEL_KEYS, *box_keys}
    # In a table, a column such as `height` or `category` is an attribute, not part of a format.
    names = {
        key: attribute_name(key) or key for key in keys if key not in structural and not key.startswith("unnamed:")
    }
    if not names:
        raise InputError(f"{where} has no attribute column. Add one, such as `skin_tone`.")
    notes: list[Note] = []
    columns = {name: _attribute(name, cells[key], tone_scale, where, notes) for key, name in names.items()}
    columns, tone_notes = fold_skin_tone(columns, tone_scale, where)
    if box_keys and not label_key and (blank := cells[list(box_keys)].eq("").any(axis=1)).any():
        raise InputError(f"{where}, line {blank.idxmax()} lacks one of {', '.join(box_keys)}. Fix or remove it.")
    return GroupTable(
        source=source,
        lines=cells.index.tolist(),
        images=cells[image_key].tolist() if image_key else None,
        label_ids=cells[label_key].map(id_text).tolist() if label_key else None,
        boxes=_boxes(cells, box_keys, where) if box_keys and image_key else None,
        attributes=columns,
        images_are_ids=image_key == "image_id",
        boxes_are_corners=_BOX_KEYS.get(box_keys) == XYXY,
        notes=notes + tone_notes,
    )


def _attribute(name: str, cells: pd.Series, tone_scale: str | None, where: str, notes: list[Note]) -> pd.Series:
    column = column_of(name, cells, where, notes)
    if name == SKIN_TONE or name in TONE_SCALES:
        # Values are checked one at a time, so that the message can name the line.
        for line, text in cells.drop_duplicates().items():
            check_tone(text, tone_scale if name == SKIN_TONE else name, f"{where}, line {line}")
    elif column.dtype == np.float64:
        refuse_unclear_points(set(cells), f"{where}, `{name}`")
    elif name != VIDEO and not is_id_name(name):
        texts = [text for text in column.cat.categories if text.lower() not in PLACEHOLDERS]
        words = [text for text in texts if not is_number(text)]
        odd = words or [text for text in texts if "," in text]
        if odd and len(texts) - len(words) > max(MOST_DISTINCT_NUMBERS, 5 * len(words)):
            row = int(column.isin(odd).argmax())
            raise InputError(
                f"{where}, line {cells.index[row]}: `{name}` holds numbers, but {cells.iloc[row][:60]!r} is not one "
                "in the same notation. Write a number there, or leave it blank. If the values are names, call the "
                f"column `{name}_id`."
            )
    return column


def _boxes(cells: pd.DataFrame, keys: tuple[str, ...], where: str) -> Boxes:
    texts = cells[list(keys)].to_numpy()
    refuse_unclear_points(set(texts.flat), where)
    numbers = parse_numbers(set(texts.flat) - {""}, where)
    if numbers is None or max(map(abs, numbers.values()), default=0) > MAX_COORDINATE:
        odd = [(row, text) for row, four in enumerate(texts) for text in four if text and not is_number(text)]
        place = f"{where}, line {cells.index[odd[0][0]]}: {odd[0][1][:60]!r}" if odd else f"{where}: a coordinate"
        raise InputError(f"{place} is not a number of pixels, written like the others. Fix {', '.join(keys)}.")
    values = np.array([numbers.get(text, np.nan) for text in texts.flat]).reshape(-1, 4)
    return to_xywh(values, _BOX_KEYS[keys])
