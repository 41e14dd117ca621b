"""Labels and detections as a table with a row per box: a DataFrame, a CSV file or a workbook."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.doubts import BOXES_ARE_RIGHT, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import attribute_name
from pi_mmdet.formats.boxes import CXCYWH, XYWH, XYXY, Boxes, Rows, to_xywh
from pi_mmdet.formats.column_types import ROUNDED_ID, column_of
from pi_mmdet.formats.image_names import as_number, examples, id_text
from pi_mmdet.formats.readers.shared.box_classes import BOX_FLAGS, are_indices, class_codes, label_classes
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.io.numbers import is_number, parse_numbers, refuse_unclear_points
from pi_mmdet.io.spreadsheet import plain_key
from pi_mmdet.io.tensors import as_plain

FORMAT = "box-table"
DATA_FRAME = "<DataFrame>"

_ID_KEYS = ("image_id", "imageid", "img_id")
_IMAGE_KEYS = ("image", "image_name", "file_name", "filename", "file", "img", "image_path", "img_path", "path")
_ANY_IMAGE_KEY = (*_IMAGE_KEYS, *_ID_KEYS, "frame", "name")
#: Names come before numbers, since they mean the same in both files.
_CLASS_KEYS = (
    *("class_name", "category_name", "label_name", "labelname", "category", "label", "labels"),
    *("name", "class", "category_id", "class_id", "cls"),
)
_SCORE_KEYS = ("score", "scores", "confidence", "conf", "probability", "prob")
_LABEL_ID_KEYS = ("label_id", "annotation_id", "ann_id", "box_id", "id")
_SIZES = (("w", "h"), ("width", "height"))
_TOP_LEFT = (("x1", "y1"), ("xmin", "ymin"), ("x_min", "y_min"), ("left", "top"))
_CENTRES = (("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("x_center", "y_center"), ("center_x", "center_y"))
_BOX_KEYS: dict[tuple[str, ...], str] = {
    ("x1", "y1", "x2", "y2"): XYXY,
    ("xmin", "ymin", "xmax", "ymax"): XYXY,
    ("x_min", "y_min", "x_max", "y_max"): XYXY,
    ("left", "top", "right", "bottom"): XYXY,
    **{(*centre, *size): CXCYWH for centre in _CENTRES for size in _SIZES},
    **{(*corner, *size): XYWH for corner in (*_TOP_LEFT, ("x", "y")) for size in _SIZES},
    ("bbox",): XYWH,
    ("box",): XYXY,
    ("boxes",): XYXY,
}
_BOX_PREFIX = re.compile(r"^(?:bbox|box|bb)[_.](?!id$)")
_LISTED_NUMBER = re.compile(r"(?<![\w.])-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_COLUMNS = "`image`, a box as `x1,y1,x2,y2` or `x,y,w,h`"
_MIN_BOXES_TO_DOUBT = 10

#: Words of which one heads a column of such a table.
HEADER_WORDS = (*_ANY_IMAGE_KEY, *_SCORE_KEYS)


def read_detections(frame: pd.DataFrame, where: str) -> DetectionParts:
    """Detections. A row with neither a box nor a score lists an image in which nothing was found."""
    table = _Table(frame, where)
    score_key = table.first(_SCORE_KEYS)
    if score_key is None:
        raise InputError(
            f"{where} has no `score` column, so it looks like labels. Give the labels, then the detections."
        )
    scores = table.numbers(score_key)
    kept = table.has_box | ~np.isnan(scores)
    if (unusable := kept & ~np.isfinite(scores)).any():
        raise InputError(f"{table.place(unusable.argmax())} has no finite score. Fix or remove it.")
    if (unusable := kept & ~table.has_box).any():
        raise InputError(f"{table.place(unusable.argmax())} has a score and no box. Fix or remove it.")
    classes = class_codes(table.classes(), where)
    are_numbers = table.image_key != "frame" and all(as_number(name) is not None for name in table.images)
    return DetectionParts(
        format=FORMAT,
        images=table.images,
        image=table.image[kept],
        classes=classes.values,
        category=classes.codes,
        numbers=table.boxes[kept],
        scores=scores[kept],
        box_format=table.box_format,
        named=table.image_key not in _ID_KEYS and not are_numbers,
        indexed=table.class_key != "category_id" and are_indices(classes.values),
        fallback_ids=table.ids(),
        are_frames=table.image_key == "frame",
        notes=table.class_notes(),
    )


def read_labels(frame: pd.DataFrame, where: str, classes: Sequence[str]) -> LabelParts:
    """Ground truth. Any other column is an attribute, and a row with no box lists an image that has none."""
    table = _Table(frame, where)
    kept, notes = table.has_box, table.class_notes()
    if (score_key := table.first(_SCORE_KEYS)) and len(np.unique(table.numbers(score_key)[kept])) > 1:
        raise InputError(f"{where} holds detections: its boxes have scores. Give the labels first, then detections.")
    boxes = table.boxes[kept]
    if table.box_keys == ("bbox",) and len(boxes) >= _MIN_BOXES_TO_DOUBT and (boxes[:, 2:] > boxes[:, :2]).all():
        message = "`bbox` is read as x, y, width and height, but every box could be two corners. If so, name it `box`."
        notes.append(Doubt(f"{where}: {message}", BOXES_ARE_RIGHT))
    size_keys = table.image_size_keys()
    label_key = table.first(_LABEL_ID_KEYS)
    structural = {*_ANY_IMAGE_KEY, *_CLASS_KEYS, *_SCORE_KEYS, *_LABEL_ID_KEYS, *table.box_keys, *size_keys}
    by_image, by_box = {}, {}
    for key in table.frame.columns:
        if key not in structural and (name := key if key in _SIZES[1] else attribute_name(key)):
            column = column_of(name, table.values(key), where, notes)
            if table.describes_images(name, column):
                by_image[name] = column.take(table.first_rows).reset_index(drop=True)
            elif column[kept].notna().any():
                by_box[name] = column[kept].reset_index(drop=True)
    category, categories = label_classes(table.classes(), classes, where)
    return LabelParts(
        format=FORMAT,
        names=table.images,
        image_attributes=by_image,
        image=table.image[kept],
        label_ids=list(map(id_text, table.values(label_key, kept))),
        category=category,
        boxes=to_xywh(boxes, table.box_format),
        box_attributes=by_box,
        ids=table.ids(),
        sizes=np.column_stack([table.numbers(key)[table.first_rows] for key in size_keys]) if size_keys else None,
        categories=table.class_names() or categories,
        notes=notes,
    )


class _Table:
    """The image, box and class of each row. Cells may be typed, or the text of a file."""

    def __init__(self, frame: pd.DataFrame, where: str) -> None:
        self.where = where
        self._row_names = frame.index
        if any(name is not None and name != "line" and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        keys = pd.Index([_BOX_PREFIX.sub("", plain_key(str(name))) for name in frame.columns])
        # `bbox_width` is the box's, and then a bare `width` is the image's.
        prefixed = {key for key, name in zip(keys, frame.columns, strict=True) if key != plain_key(str(name))}
        keys = pd.Index(
            f"image_{key}" if key in prefixed and key == plain_key(str(name)) else key
            for key, name in zip(keys, frame.columns, strict=True)
        )
        if keys.has_duplicates:
            raise InputError(f"{where}: two columns both mean `{keys[keys.duplicated()][0]}`. Rename or remove one.")
        self.frame = frame.set_axis(keys, axis=1)
        self.image_key = self.first(_ANY_IMAGE_KEY)
        self.box_keys = next((names for names in _BOX_KEYS if set(names) <= set(keys)), ())
        if self.image_key is None or not self.box_keys:
            raise InputError(
                f"{where} has no {'box' if self.image_key else '`image`'} column: its columns are "
                f"{examples(frame.columns, 12) or 'none'}. A table with a row per box has {_COLUMNS}, a `class` and, "
                "for detections, a `score`."
            )
        self.class_key = self.first([key for key in _CLASS_KEYS if key != self.image_key])
        self.box_format = _BOX_KEYS[self.box_keys]
        self.images, self.image = self._images()
        self.first_rows = np.unique(self.image, return_index=True)[1]
        self.boxes = self._listed_boxes() if len(self.box_keys) == 1 else self._boxes()
        self.has_box = ~np.isnan(self.boxes).all(axis=1)
        if (unusable := self.has_box & ~np.isfinite(self.boxes).all(axis=1)).any():
            raise InputError(f"{self.place(unusable.argmax())} has no box of four finite numbers. Fix or remove it.")

    def first(self, keys: Sequence[str]) -> str | None:
        return next((key for key in keys if key in self.frame), None)

    def place(self, row: Any) -> str:
        return f"{self.where}, {'line' if self._row_names.name == 'line' else 'row'} {self._row_names[row]}"

    def values(self, key: str | None, rows: Any = slice(None)) -> list[Any]:
        """A column in built-in types, with None for a blank and for a column that the table lacks."""
        if key is None:
            return [None] * len(self.image[rows])
        column = self.frame[key].iloc[rows]
        return as_plain(column.astype(object).where(column.notna(), None).tolist())

    def numbers(self, key: str) -> NDArray[np.float64]:
        column = self.frame[key]
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(np.float64, na_value=np.nan)
        texts = ["" if value is None else str(value) for value in self.values(key)]
        distinct = set(texts) - {""}
        refuse_unclear_points(distinct, f"{self.where}, `{key}`")
        try:
            return np.array([text or "nan" for text in texts], np.float64)
        except ValueError:
            numbers = parse_numbers(distinct, f"{self.where}, `{key}`")
        if numbers is None:
            odd = (row for row, text in enumerate(texts) if text and not is_number(text))
            row = next(odd, None)
            row = next((row for row, text in enumerate(texts) if "," in text), 0) if row is None else row
            raise InputError(f"{self.place(row)}: `{key}` is {texts[row]!r:.60}, not a number like the others. Fix it.")
        return np.array([numbers.get(text, np.nan) for text in texts])

    def classes(self) -> list[Any]:
        """The class of each row that has a box."""
        return self.values(self.class_key, self.has_box)

    def class_notes(self) -> list[Note]:
        return [] if self.class_key else [Note(f"{self.where} has no `class` column, so every box is a person.")]

    def class_names(self) -> dict[int | str, str]:
        """The name of each class number, if the table has both."""
        number_key = self.first(("category_id", "class_id", "cls"))
        if number_key in (None, self.class_key):
            return {}
        pairs = set(zip(self.values(number_key, self.has_box), map(str, self.classes()), strict=True))
        named = {as_number(id_text(number)): name.strip().lower() for number, name in pairs}
        return {number: named[number] for number in sorted(each for each in named if each is not None)}

    def ids(self) -> list[int | str] | None:
        key = self.first(_ID_KEYS)
        texts = list(map(id_text, self.values(key, self.first_rows)))
        return [int(text) if str(as_number(text)) == text else text for text in texts] if all(texts) else None

    def image_size_keys(self) -> tuple[str, ...]:
        for keys in (("image_width", "image_height"), ("img_width", "img_height"), _SIZES[1]):
            if all(key in self.frame and key not in self.box_keys for key in keys):
                sizes = pd.DataFrame({key: self.numbers(key) for key in keys})
                if (sizes.groupby(self.image).nunique() <= 1).all(axis=None):
                    return keys
        return ()

    def describes_images(self, name: str, column: pd.Series) -> bool:
        """Whether all rows of each image agree, where images without a box have a value too."""
        codes = pd.factorize(column)[0]
        is_stated = name not in BOX_FLAGS and (codes[~self.has_box] >= 0).any()
        return bool(is_stated and (codes == codes[self.first_rows][self.image]).all())

    def _images(self) -> tuple[list[str], Rows]:
        image, names = pd.factorize(np.array(list(map(id_text, self.values(self.image_key))), object))
        for position, name in enumerate(names):
            if not name or ROUNDED_ID.fullmatch(name):
                problem = f"has the image id {name}, whose last digits a spreadsheet lost" if name else "names no image"
                raise InputError(f"{self.place((image == position).argmax())} {problem}. Fix or remove it.")
        return names.tolist(), image.astype(np.int64)

    def _boxes(self) -> Boxes:
        return np.column_stack([self.numbers(key) for key in self.box_keys])

    def _listed_boxes(self) -> Boxes:
        """A column whose cells are lists of four numbers, Ultralytics' dicts of corners, or the text of either."""
        boxes = np.full((len(self.frame), 4), np.nan)
        for row, cell in enumerate(self.values(self.box_keys[0])):
            if isinstance(cell, Mapping):
                cell = [cell.get(key) for key in ("x1", "y1", "x2", "y2")]
            numbers = _LISTED_NUMBER.findall(cell) if isinstance(cell, str) else cell
            try:
                if cell:
                    boxes[row] = np.array(numbers, np.float64).reshape(4)
            except (TypeError, ValueError):
                raise InputError(f"{self.place(row)}: the box {cell!r:.80} is not four numbers. Fix it.") from None
        return boxes
