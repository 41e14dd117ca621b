"""The `preds/` folder that MMDetection's `DetInferencer` writes: a JSON file per image."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.readers.shared import image_dicts
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.io.json_file import read_json

FORMAT = "mmdetection-inferencer"

_KEYS = {"bboxes", "scores", "labels"}


def is_image(top: Any) -> bool:
    """Whether this is the content of one image's file."""
    return isinstance(top, dict) and top.keys() >= _KEYS


def read_detections(files: Iterable[tuple[Path, str]], names: Collection[str], where: str) -> DetectionParts:
    """The detections in the text of each file, whose images are `names`."""
    found = {
        str(path): _image(text, path) | {"file_name": name} for (path, text), name in zip(files, names, strict=True)
    }
    parts = image_dicts.read_detections(list(found.values()), where, list(found))
    return replace(parts, format=FORMAT, indexed=True, lists_every_image=True)


def _image(text: str, path: Path) -> dict[str, Any]:
    try:
        image = msgspec.json.decode(text)
    except msgspec.DecodeError:
        image = read_json(path)
    if not is_image(image):
        raise InputError(f"{path} lacks DetInferencer's `bboxes`, `scores` or `labels`. Move it out of the folder.")
    return {key: image[key] for key in _KEYS}
