"""Find and open image files, and measure the brightness and contrast of a box."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.threads import thread_pool
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, NO_ROW, ImageIndex, examples
from pi_mmdet.formats.image_orientation import QUARTER_TURNS, Frame, labelled_frames
from pi_mmdet.formats.pixels import PixelRange, as_rgb, decoded, opened, orientation_of, shared_range, stored_shape
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike, files_below

PHOTOMETRY = ("brightness", "contrast")
#: Pillow's number for the transposition that applies each EXIF orientation.
_TRANSPOSITIONS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}


def locate_images(names: Iterable[str], folder: PathLike) -> list[Path | None]:
    """Each named image's file in `folder` or below it, or None. No name can lead out of the folder."""
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder that holds the images.")
    wanted = list(names)
    found = [_directly_in(root, name) for name in wanted]
    missing = [position for position, path in enumerate(found) if path is None]
    if missing:
        index = ImageIndex(image_files(root))
        rows = index.rows_by_name([wanted[position] for position in missing], str(folder))
        for position, row in zip(missing, rows, strict=True):
            found[position] = None if row == NO_ROW else root / index.names[row]
    return found


def labelled_images(
    labels: Labels, rows: Iterable[int], folder: PathLike, ignore_exif: bool = False
) -> tuple[list[Frame], list[Note]]:
    """The file of each of these rows of `labels.images`, the way up that it was labelled. All must be as labelled."""
    rows = list(rows)
    names = labels.images["name"].take(rows).tolist()
    paths = locate_images(names, folder)
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise InputError(
            f"{folder} lacks {len(missing):,} of the {len(names):,} images in {labels.origin} ({examples(missing)}). "
            "Give the folder of that split, or remove their labels."
        )
    frames, notes = labelled_frames(labels, rows, list(filter(None, paths)), ignore_exif)
    for row, frame in zip(rows, frames, strict=True):
        if not frame.fits:
            width, height = labels.images[["width", "height"]].iloc[row]
            raise InputError(
                f"{frame.path} is {frame.size[0]}x{frame.size[1]} pixels, but {labels.origin} says "
                f"{width:.0f}x{height:.0f}. Give the images that the boxes were drawn on."
            )
    return frames, notes


def open_image(path: PathLike, *, follow_tag: bool = True, pixel_range: PixelRange | None = None) -> Image.Image:
    """An image as RGB with no metadata, by default rotated by its EXIF tag as MMDetection's loader rotates it."""
    return open_reduced(path, 1, follow_tag=follow_tag, pixel_range=pixel_range)[0]


def open_reduced(
    path: PathLike, factor: int, *, follow_tag: bool = True, pixel_range: PixelRange | None = None
) -> tuple[Image.Image, float]:
    """As `open_image`, but a JPEG is decoded up to `factor` times smaller, which is faster. Gives the factor used."""
    with opened(path) as stored:
        (width, height), orientation = stored.size, orientation_of(stored)
        draft = stored.draft("RGB", (max(1, width // factor), max(1, height // factor))) if factor > 1 else None
        image = as_rgb(decoded(stored), pixel_range)
        if stored.format == "TIFF":  # Pillow has applied the tag already.
            orientation = 1 if follow_tag else undoing(orientation)
        elif not follow_tag:
            orientation = 1
        if orientation != 1:
            image = image.transpose(Image.Transpose(_TRANSPOSITIONS[orientation]))
        return image, width / draft[1][2] if draft else 1


def undoing(orientation: int) -> int:
    """The EXIF orientation that undoes this one."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def upright_size(path: PathLike) -> tuple[int, int]:
    """The width and height that `open_image` gives, from the file's header alone."""
    size, orientation = stored_shape(path)
    return size[::-1] if orientation in QUARTER_TURNS else size


def with_photometry(
    labels: Labels,
    folder: PathLike,
    rows: ArrayLike,
    *,
    required: bool = False,
    ignore_exif: bool = False,
    pixel_range: object = None,
) -> Labels:
    """Add `brightness` and `contrast` for these box rows (or this mask): the mean and SD of grey levels, 0 to 255.

    An attribute of either name that the labels already have is kept. Unless the two are `required`, images that
    cannot all be measured leave them out, since a part of the people would give a biased answer.
    """
    added = [name for name in PHOTOMETRY if name not in labels.attribute_names]
    notes = [
        Note(f"`{name}` is the one in your files, and was not measured from the images.")
        for name in PHOTOMETRY
        if name not in added
    ]
    chosen = np.asarray(rows)
    chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
    by_image = labels.boxes.iloc[chosen].groupby("image").groups if added else {}
    names = labels.images["name"].take(list(by_image)).tolist()
    if not any(locate_images(names, folder)) and names:
        raise InputError(f"{folder} holds none of the labelled images ({examples(names)}). Check --images.")
    try:
        frames, turned = labelled_images(labels, by_image, folder, ignore_exif)
        levels = shared_range((frame.path for frame in frames), pixel_range)
    except InputError as error:
        if required:
            raise
        return replace(labels, notes=(*labels.notes, Note(f"Brightness and contrast were not measured. {error}")))

    boxes, members = labels.boxes[BOX_COLUMNS].to_numpy(), list(map(np.asarray, by_image.values()))
    values = np.full((len(boxes), 2), np.nan)
    with thread_pool(8) as pool:
        measured = pool.map(lambda frame, own: _photometry(frame, levels, boxes[own]), frames, members)
        for own, result in zip(members, track(measured, "Reading images", len(frames)), strict=True):
            values[own] = result
    attributes = labels.box_attributes.assign(**{name: values[:, PHOTOMETRY.index(name)] for name in added})
    return replace(labels, box_attributes=attributes, notes=(*labels.notes, *notes, *turned))


def _photometry(frame: Frame, levels: PixelRange | None, boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each box's brightness and contrast."""
    grey = np.asarray(open_image(frame.path, follow_tag=frame.follows_tag, pixel_range=levels).convert("L"))
    starts = np.floor(boxes[:, :2]).clip(0).astype(int)
    ends = np.ceil(boxes[:, :2] + boxes[:, 2:]).clip(0).astype(int)
    crops = (grey[top:bottom, left:right] for (left, top), (right, bottom) in zip(starts, ends, strict=True))
    return np.array([(crop.mean(), crop.std()) if crop.size else (np.nan, np.nan) for crop in crops])


def _directly_in(root: Path, name: str) -> Path | None:
    relative = Path(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        return None
    candidates = [root / relative] if name.lower().endswith(IMAGE_SUFFIXES) else [root / f"{relative}.jpg"]
    return next((path for path in candidates if os.path.isfile(path)), None)


def image_files(root: Path) -> list[str]:
    """The images in and below a folder, by their paths from it."""
    return [name for name in files_below(root) if name.lower().endswith(IMAGE_SUFFIXES)]
