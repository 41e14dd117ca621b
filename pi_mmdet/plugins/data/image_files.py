"""Finds a label file's images, and checks that they have the size that the boxes were drawn on."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.formats.images import locate_images
from pi_mmdet.formats.labels.source import LabelSource

_SIZES_CHECKED = 16


def find_image_files(labels: Labels, rows: Ints, source: LabelSource) -> list[str]:
    """The file of each of these images. A missing file is reported now, not hours into a run."""
    folder = source.images or Path()
    if not folder.is_dir():
        raise InputError(
            f"The images of {source.labels} should be in {folder}, which is not a folder. Put them there, or name "
            "their folder with the dataset's data_prefix=dict(img=FOLDER)."
        )
    names = labels.images["name"].take(rows).tolist()
    paths = _locate(names, folder)
    missing = [name for name, path in zip(names, paths, strict=True) if path is None]
    if missing and len(missing) == len(names):
        raise InputError(
            f"{source.labels} matches no image in {folder}: {missing[0]!r}, for example, is missing. Check that the "
            "labels and the folder (data_prefix=dict(img=FOLDER)) belong to the same split."
        )
    if missing:
        raise InputError(
            f"{folder} lacks {len(missing):,} of the {len(names):,} images needed from {source.labels}: "
            f"{', '.join(missing[:3])}{', ...' if len(missing) > 3 else ''}. Restore them, or remove their labels."
        )
    files = [str(path) for path in paths]
    for index in np.unique(np.linspace(0, len(rows) - 1, _SIZES_CHECKED).astype(int)):
        check_image_size(files[index], image_size(files[index]), labels, int(rows[index]), source)
    return files


def image_size(path: str) -> tuple[int, int]:
    """Width and height, from the file's header alone."""
    try:
        with Image.open(path) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Replace it, or take it out of the labels.") from error


def check_image_size(path: str, size: tuple[int, int], labels: Labels, row: int, source: LabelSource) -> bool:
    """Refuse an image that has another size than the one that its boxes were drawn on, by more than a pixel.

    Resized copies would train and score without complaint, on boxes in the wrong places. Where the labels state no
    size, two boxes that lie wholly outside the image show the mismatch.

    Returns:
        Whether the image is rotated: its width and height are swapped, as a camera's orientation tag does.
    """
    width, height = size
    stated = np.array([labels.images[side].iloc[row] for side in ("width", "height")], np.float64)
    if (stated > 0).all():
        if np.abs(stated - (width, height)).max() <= 1:
            return False
        if np.abs(stated - (height, width)).max() <= 1:
            return True
        mismatch = f"says that it is {stated[0]:.0f}x{stated[1]:.0f}"
    else:
        left_edges = labels.boxes["x"].to_numpy()[labels.boxes["image"].to_numpy() == row]
        outside = np.count_nonzero(left_edges > max(width, height))
        if outside < 2:
            return False
        mismatch = f"has {outside} boxes wholly outside it"
    raise InputError(
        f"{path} is {width}x{height} pixels, but {source.labels} {mismatch}. Use the images that the boxes were drawn "
        "on, or correct the labels. To make images smaller, use the pipeline's Resize."
    )


def _locate(names: list[str], folder: Path) -> list[str | Path | None]:
    """Like `locate_images`, but ten times faster, because one listing of the folder finds most of the names."""
    with os.scandir(folder) as entries:
        listed = {entry.name for entry in entries if entry.is_file()}
    others = [name for name in names if name not in listed]
    elsewhere = dict(zip(others, locate_images(others, folder), strict=True))
    prefix = os.path.join(folder, "")
    return [elsewhere.get(name, prefix + name) for name in names]
