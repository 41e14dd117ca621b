"""Labels and detections as torchmetrics and torchvision hold them: a dict per image, of lists, arrays or tensors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.attributes import attribute_name
from pi_mmdet.formats.boxes import BOX_FORMATS, XYXY, Boxes, to_xywh
from pi_mmdet.formats.column_types import column_of
from pi_mmdet.formats.image_names import id_text
from pi_mmdet.formats.readers.shared.box_classes import BOX_FLAGS, are_indices, class_codes, label_classes
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.records import joined
from pi_mmdet.io.tensors import as_array, as_floats, as_plain

FORMAT = "arrays"
TARGETS, PREDICTIONS = "<targets>", "<predictions>"

Image = Mapping[str, Any]

_BOX_KEYS = ("boxes", "bboxes")
_NAME_KEYS = ("file_name", "filename", "img_path", "image_path")
_CLASS_KEYS = (
    *("labels", "label", "class_labels", "classes", "class", "class_id", "class_ids", "cls"),
    *("category_id", "category_ids", "category", "categories"),
)
_UNUSED_KEYS = ("masks", "keypoints", "area", "orig_size")
_STRUCTURAL = {*_BOX_KEYS, *_NAME_KEYS, "box_format", "image_id", "scores"}
#: All that is read of a prediction, apart from the name of its image.
PREDICTION_KEYS = (*_BOX_KEYS, *_CLASS_KEYS, "scores", "box_format")
_BOX_ONLY = (*BOX_FLAGS, "label_id", "id")
_SIZE = ("width", "height")


def is_image_dicts(source: Any) -> bool:
    """Whether this is a list with a dict of `boxes` for each image."""
    return isinstance(source, list | tuple) and any(
        isinstance(image, Mapping) and any(key in image for key in _BOX_KEYS) for image in source[:1]
    )


def read_labels(images: Sequence[Image], where: str, classes: Sequence[str], box_format: str | None) -> LabelParts:
    """Ground truth. Any other key is an attribute: of the boxes if it has a value for each, or else of the image.

    Args:
        box_format: that of the detections. torchmetrics has one for both, so it serves if the boxes cannot be corners.
    """
    places = _places(images, where)
    numbers, counts, stated_format = _boxes(images, places, where)
    if any("scores" in image for image in images):
        scores = joined([as_floats(image.get("scores", ()), where).ravel() for image in images])
        if len(np.unique(scores)) > 1:
            raise InputError(f"{where} holds detections: its boxes have scores. Give the targets first.")
    notes = []
    if not stated_format and box_format and 4 * (numbers[:, 2:] < numbers[:, :2]).any(axis=1).sum() > len(numbers):
        stated_format = box_format
        notes.append(Note(f"{where}: its boxes cannot be corners, so they are read as {box_format} too."))
    names, ids = _names(images, places), _each_image(images, places, "image_id")
    by_image, by_box = _other_keys(images, places, counts, where, notes)
    sizes = [by_image.pop(key, [None] * len(images)) for key in _SIZE]
    label_ids = by_box.pop("label_id", None) or by_box.pop("id", None) or [None] * len(numbers)
    category, categories = label_classes(_labels(images, places, counts), classes, where)

    def columns(found: dict[str, list[Any]]) -> dict[str, Any]:
        named = {key if key in _SIZE else attribute_name(key): values for key, values in found.items()}
        typed = {name: column_of(name, values, where, notes) for name, values in named.items() if name}
        return {name: column for name, column in typed.items() if column.notna().any()}

    return LabelParts(
        format=FORMAT,
        # Images are resampled in the order of their names.
        names=names or list(map(id_text, ids or (f"{position:06}" for position in range(len(images))))),
        image_attributes=columns(by_image),
        image=np.repeat(np.arange(len(images)), counts),
        label_ids=list(map(id_text, label_ids)),
        category=category,
        boxes=to_xywh(numbers, stated_format or XYXY),
        box_attributes=columns(by_box),
        # The ids order tied scores, as they do in torchmetrics.
        ids=ids or (None if names else range(len(images))),
        sizes=as_floats(sizes, f"{where}, `width` and `height`").T,
        categories=categories,
        notes=notes,
    )


def read_detections(images: Sequence[Image], where: str, places: Sequence[str] | None = None) -> DetectionParts:
    """Detections. `places` is what messages call each image."""
    places = places or _places(images, where)
    numbers, counts, stated_format = _boxes(images, places, where)
    scores = []
    for image, place, count in zip(images, places, counts, strict=True):
        if count and "scores" not in image:
            raise InputError(f"{place} has no `scores`, so it looks like labels. Give the labels, then the detections.")
        scores.append(as_floats(image.get("scores", ()), f"{place}, `scores`").ravel())
        _check_count(len(scores[-1]), count, "scores", place)
    names, ids = _names(images, places), _each_image(images, places, "image_id")
    _check_distinct(names or ids or (), where)
    classes = class_codes(_labels(images, places, counts), where)
    return DetectionParts(
        format=FORMAT,
        images=names or ids or range(len(images)),
        image=np.repeat(np.arange(len(images)), counts),
        classes=classes.values,
        category=classes.codes,
        numbers=numbers,
        scores=joined(scores),
        box_format=stated_format or XYXY,
        named=bool(names),
        by_position=not (names or ids),
        indexed=are_indices(classes.values),
        fallback_ids=ids if names else None,
    )


def plain_image(image: Any, place: str, box_format: str | None = None) -> dict[str, Any]:
    """One image's dict in built-in types, without the keys that no audit reads."""
    _, _, stated_format = _boxes(_checked([image], [place]), [place], place)
    plain = {str(key): as_plain(value) for key, value in _used(image).items()}
    return plain | {"box_format": stated_format or box_format}


def image_key(image: Image) -> Any:
    """The file name or id that a plain dict gives its image, or None."""
    key = next((image[key] for key in (*_NAME_KEYS, "image_id") if image.get(key) is not None), None)
    return key[0] if isinstance(key, list) and len(key) == 1 else key


def _places(images: Sequence[Image], where: str) -> list[str]:
    places = [f"{where}[{position}]" for position in range(len(images))]
    _checked(images, places)
    return places


def _checked(images: Sequence[Any], places: Sequence[str]) -> Sequence[Image]:
    for image, place in zip(images, places, strict=True):
        if not is_image_dicts([image]):
            raise InputError(f"{place} is not a dict with `boxes`. Give an image that has none an empty list of them.")
    return images


def _boxes(images: Sequence[Image], places: Sequence[str], where: str) -> tuple[Boxes, list[int], str | None]:
    """All the boxes, how many each image has, and their format if the dicts or torchvision's tensors state it."""
    chunks, formats = [], set()
    for image, place in zip(images, places, strict=True):
        given = next(image[key] for key in _BOX_KEYS if key in image)
        boxes = as_floats(given, f"{place}, `boxes`")
        if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
            raise InputError(f"{place}: `boxes` has the shape {boxes.shape}. Give a row of four numbers per box.")
        chunks.append(boxes.reshape(-1, 4))
        stated = image.get("box_format") or getattr(getattr(given, "format", None), "name", None)
        if boxes.size:
            formats.add(stated and str(stated).lower())
    if len({each or XYXY for each in formats}) > 1 or not formats <= {None, *BOX_FORMATS}:
        found = ", ".join(sorted(each or XYXY for each in formats))
        raise InputError(f"{where}: its boxes are in the format {found}. Use one of {', '.join(BOX_FORMATS)} for all.")
    return joined(chunks, width=4), list(map(len, chunks)), max(filter(None, formats), default=None)


def _class_key(images: Sequence[Image]) -> str | None:
    return next((key for key in _CLASS_KEYS if any(key in image for image in images)), None)


def _labels(images: Sequence[Image], places: Sequence[str], counts: Sequence[int]) -> list[Any]:
    labels: list[Any] = []
    if (key := _class_key(images)) is None:
        return [None] * sum(counts)
    for image, place, count in zip(images, places, counts, strict=True):
        values = as_array(image.get(key, ()), f"{place}, `{key}`").ravel().tolist()
        _check_count(len(values), count, key, place)
        labels += values
    return labels


def _check_count(found: int, count: int, key: str, place: str) -> None:
    if found != count:
        raise InputError(f"{place} has {count} boxes and {found} values of `{key}`. Give one value per box.")


def _names(images: Sequence[Image], places: Sequence[str]) -> list[str] | None:
    names = next(filter(None, (_each_image(images, places, key) for key in _NAME_KEYS)), None)
    return names and list(map(str, names))


def _each_image(images: Sequence[Image], places: Sequence[str], key: str) -> list[Any] | None:
    if not any(key in image for image in images):
        return None
    values: list[Any] = []
    for image, place in zip(images, places, strict=True):
        value = as_plain(image.get(key))
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if not isinstance(value, int | float | str):
            raise InputError(f"{place}: `{key}` is {value!r:.60}. Give every image one name or number, or none.")
        values.append(int(value) if isinstance(value, float) and value.is_integer() else value)
    return values


def _check_distinct(keys: Sequence[Any], where: str) -> None:
    for key, count in Counter(keys).most_common(1):
        if count > 1:
            raise InputError(f"{where} lists the image {key!r} {count} times. Keep one, or give each its own id.")


def _other_keys(
    images: Sequence[Image], places: Sequence[str], counts: Sequence[int], where: str, notes: list[Note]
) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """The values of each key that describes whole images, and of each that describes boxes."""
    by_image: dict[str, list[Any]] = {}
    by_box: dict[str, list[Any]] = {}
    flattened, structural = list(map(_used, images)), {*_STRUCTURAL, _class_key(images)}
    for key in dict.fromkeys(key for image in flattened for key in image if key not in structural):
        values = [as_plain(image.get(key)) for image in flattened]
        lists = [(value, count) for value, count in zip(values, counts, strict=True) if isinstance(value, list)]
        lengths = {len(value) for value, _ in lists}
        fits_boxes = all(len(value) == count for value, count in lists)
        is_nested = any(isinstance(item, list) and len(item) > 1 for value, _ in lists for item in value[:1])
        if key not in _BOX_ONLY and (not lists or (lengths == {1} and not fits_boxes and not is_nested)):
            by_image[key] = [value[0] if isinstance(value, list) else value for value in values]
        elif key not in _BOX_ONLY and (is_nested or (not fits_boxes and len(lengths) == 1 and len(lists) > 2)):
            notes.append(Note(f"{where}: `{key}` is left out, as it has neither one value per box nor one per image."))
        else:
            by_box[key] = column = []
            for value, place, count in zip(values, places, counts, strict=True):
                value = value if isinstance(value, list) else [value] * count
                _check_count(len(value), count, key, place)
                column += value
    return by_image, by_box


def _used(image: Image) -> dict[str, Any]:
    """The keys, with those of a nested `attributes`, and without masks and pixels."""
    nested = image.get("attributes")
    if isinstance(nested, Mapping):
        image = {key: value for key, value in {**nested, **image}.items() if key != "attributes"}
    return {
        str(key): value for key, value in image.items() if key not in _UNUSED_KEYS and getattr(value, "ndim", 0) < 3
    }
