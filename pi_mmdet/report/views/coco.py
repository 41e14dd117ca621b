"""Rows of `people` and `false_positives` as a COCO file, for a second look in FiftyOne or CVAT."""

import json
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import OWNER_BOX_COLUMNS, free_names
from pi_mmdet.core.tables import BOX_COLUMNS, Labels
from pi_mmdet.formats.image_orientation import labelled_frames
from pi_mmdet.formats.images import locate_images
from pi_mmdet.io.overwriting import json_signature

FORMAT = "pi_mmdet.failures"
SIGNATURE = rb'\{"info": ' + json_signature(FORMAT)
FALSE_POSITIVE = "false_positive"
_SIZE = ["image_width", "image_height"]
_NO_ATTRIBUTES = {"image", "category", *BOX_COLUMNS, *OWNER_BOX_COLUMNS, *_SIZE}
# FiftyOne lets an attribute replace the member of an annotation that has its name. CVAT turns some into a rotation or
# a track.
_RESERVED = {
    *("id", "image_id", "category_id", "bbox", "segmentation", "keypoints", "area", "iscrowd", "attributes", "self"),
    *("label", "bounding_box", "mask", "mask_path", "confidence", "index", "tags", "supercategory", "instance"),
    *("is_crowd", "rotation", "track_id", "keyframe", "outside", "source"),
}
_FLAGS = {"true": True, "false": False}


def coco_text(
    tables: Sequence[pd.DataFrame],
    images: str | Path | None,
    size: Sequence[int] | None,
    synthetic: bool,
    ignore_exif: bool = False,
) -> str:
    """A box for each row. A person keeps their class, and a false positive's class is `false_positive`.

    Args:
        images: the folder of images, which gives each image's path, and its size where the labels have none.
        size: the width and height of the images whose size the labels do not give.
    """
    for table in tables:
        _check(table)
    described = _images(
        pd.concat([table[["image", *_SIZE, *BOX_COLUMNS]] for table in tables]), images, size, ignore_exif
    )
    rows = [row for table in tables for row in table.to_dict("records")]
    classes = [row.get("category", FALSE_POSITIVE if "kind" in row else "person") for row in rows]
    class_ids = {name: number for number, name in enumerate(sorted(set(classes)), start=1)}
    columns = dict.fromkeys(name for table in tables for name in table if name not in _NO_ATTRIBUTES)
    headings = free_names(list(columns), _RESERVED)
    annotations = [
        {
            "id": number,
            "image_id": described[row["image"]]["id"],
            "category_id": class_ids[name],
            "bbox": [row[side] for side in BOX_COLUMNS],
            "area": row["w"] * row["h"],
            "iscrowd": 0,
            "segmentation": [],
            "attributes": {
                headings[key]: _FLAGS.get(value, value)
                for key, value in row.items()
                if key in headings and not pd.isna(value) and value != ""
            },
        }
        for row, name, number in zip(rows, classes, _annotation_ids(rows), strict=True)
    ]
    description = f"Cases chosen from an audit{' of synthetic data' if synthetic else ''}. Other boxes are left out."
    document = {
        "info": {"format": FORMAT, "version": 1, "description": description},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in class_ids.items()],
        "images": list(described.values()),
        "annotations": annotations,
    }
    return json.dumps(document, default=str) + "\n"


def _check(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Give rows of result.people or result.false_positives, not a {type(table).__name__}.")
    if absent := [name for name in ("image", *BOX_COLUMNS, *_SIZE) if name not in table]:
        raise InputError(f"The rows to export lack the column {absent[0]!r}. Choose rows, and keep the columns.")


def _annotation_ids(rows: Sequence[dict[Any, Any]]) -> Iterable[int]:
    """A person keeps their id where it is a free whole number, so that new labels join the ground truth."""
    texts = [str(row.get("label_id", "")) for row in rows]
    own = [int(text) if text.isdecimal() and len(text) < 16 else None for text in texts]
    unused = set(own) - {None}
    fresh = count(max(filter(None, own), default=0) + 1)
    for number in own:
        yield number if number is not None and number in unused else next(fresh)
        unused.discard(number)


def _measured(
    boxes: pd.DataFrame, images: pd.DataFrame, paths: Sequence[Path | None], ignore_exif: bool
) -> dict[int, tuple[int, int]]:
    """The size of each image that the labels give none for, the way up that its boxes were drawn."""
    sizes = images[_SIZE].set_axis(["width", "height"], axis=1).reset_index(drop=True)
    is_known = (sizes > 0).all(axis=1).tolist()
    files = {row: path for row, path in enumerate(paths) if path and not is_known[row]}
    if not files:
        return {}
    boxes = boxes.assign(image=pd.Index(images["image"]).get_indexer(boxes["image"]))
    frames, _ = labelled_frames(
        Labels(sizes, boxes, pd.DataFrame(), pd.DataFrame()), list(files), list(files.values()), ignore_exif
    )
    return {row: frame.size for row, frame in zip(files, frames, strict=True)}


def _images(
    boxes: pd.DataFrame, folder: str | Path | None, size: Sequence[int] | None, ignore_exif: bool
) -> dict[str, dict[str, Any]]:
    rows = boxes.drop_duplicates("image")
    paths = locate_images(rows["image"], folder) if folder and len(rows) else [None] * len(rows)
    described, measured = {}, _measured(boxes, rows, paths, ignore_exif)
    listed = zip(rows[["image", *_SIZE]].itertuples(index=False), paths, strict=True)
    for number, ((name, width, height), path) in enumerate(listed, start=1):
        if not (width > 0 and height > 0):
            if size is None and path is None:
                raise InputError(
                    f"A COCO file needs each image's size, and the labels give none for {name}. Give --images with "
                    "the folder that holds it, or --image-size WIDTH,HEIGHT."
                )
            width, height = measured[number - 1] if path else size or ()
        # Both tools find an image by its path below the folder, which the labels may give only in part.
        inside = folder and path and path.is_relative_to(folder)
        file_name = path.relative_to(folder).as_posix() if inside and path and folder else name
        described[name] = {"id": number, "file_name": file_name, "width": round(width), "height": round(height)}
    return described
