"""Find and open image files, and measure the brightness and contrast of a box."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.core.threads import thread_pool
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, NO_ROW, ImageIndex, examples
from pi_mmdet.io import limits
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike, files_below

PHOTOMETRY = ("brightness", "contrast")
#: The EXIF orientations that swap width and height.
QUARTER_TURNS = (5, 6, 7, 8)
# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")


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


def open_image(path: PathLike, *, follow_tag: bool = True) -> Image.Image:
    """An image as RGB, by default rotated by its EXIF tag as MMDetection's loader rotates it."""
    return open_reduced(path, 1, follow_tag=follow_tag)[0]


def open_reduced(path: PathLike, factor: int, *, follow_tag: bool = True) -> tuple[Image.Image, float]:
    """As `open_image`, but a JPEG is decoded up to `factor` times smaller, which is faster. Gives the factor used."""
    with _opened(path) as stored:
        width, height = stored.size
        if width * height > limits.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        draft = stored.draft("RGB", (max(1, width // factor), max(1, height // factor))) if factor > 1 else None
        image = ImageOps.exif_transpose(stored) if follow_tag else stored.copy()
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image if image.mode == "RGB" else image.convert("RGB"), width / draft[1][2] if draft else 1


def upright_size(path: PathLike) -> tuple[int, int]:
    """The width and height that `open_image` gives, from the file's header alone."""
    size, orientation = stored_shape(path)
    return size[::-1] if orientation in QUARTER_TURNS else size


def stored_shape(path: PathLike) -> tuple[tuple[int, int], int]:
    """The width and height of the stored pixels, and the EXIF orientation that is still to apply: 1, or 2 to 8."""
    with _opened(path) as stored:
        # A PNG's own `getexif` would decode the whole image in search of the tag. Pillow rotates a TIFF itself.
        orientation = Image.Image.getexif(stored).get(ExifTags.Base.Orientation, 1)
        return stored.size, orientation if orientation in range(2, 9) and stored.format != "TIFF" else 1


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            stored = Image.open(path, formats=_FORMATS)
        with stored:
            yield stored
    except Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. Tile it.") from None
    except Exception as error:  # Pillow's parsers raise many kinds of error on a damaged file
        raise InputError(f"Cannot read the image {path}: {error}. Copy it again, as JPEG or PNG.") from None


def with_photometry(labels: Labels, folder: PathLike, rows: ArrayLike) -> Labels:
    """Add `brightness` and `contrast` for these box rows (or this mask): the mean and SD of grey levels, 0 to 255.

    An attribute of either name that the labels already have is kept.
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
    paths = locate_images(names, folder)
    missing = [name for name, path in zip(names, paths, strict=True) if path is None]
    if missing and len(missing) == len(names):
        raise InputError(f"{folder} holds none of the labelled images ({examples(missing)}). Check --images.")
    if missing:
        message = f"{folder} lacks {len(missing):,} images ({examples(missing)}): they have no brightness or contrast."
        notes.append(Note(message, "warning"))

    boxes = labels.boxes[BOX_COLUMNS].to_numpy()
    work = [(path, np.asarray(members)) for path, members in zip(paths, by_image.values(), strict=True) if path]
    values = np.full((len(boxes), 2), np.nan)
    stated = labels.images[["width", "height"]].to_numpy()[labels.boxes["image"].to_numpy()]
    resized = []
    with thread_pool(8) as pool:
        measured = pool.map(lambda job: _photometry(job[0], boxes[job[1]]), work)
        for (path, members), (result, size) in zip(work, track(measured, "Reading images", len(work)), strict=True):
            values[members] = result
            if (np.abs(stated[members[0]] - size) > 1).any():
                resized.append(path.name)
    if resized:
        message = (
            f"{folder}: {len(resized):,} images ({examples(resized)}) are not of the size that the labels give, so "
            "brightness and contrast may be measured in the wrong place. Give the images that were labelled."
        )
        notes.append(Note(message, "warning"))
    columns = {name: values[:, PHOTOMETRY.index(name)] for name in added}
    return replace(labels, box_attributes=labels.box_attributes.assign(**columns), notes=(*labels.notes, *notes))


def _photometry(path: Path, boxes: NDArray[np.float64]) -> tuple[NDArray[np.float64], tuple[int, ...]]:
    """Each box's brightness and contrast, and the image's width and height."""
    grey = np.asarray(open_image(path).convert("L"))
    starts = np.floor(boxes[:, :2]).clip(0).astype(int)
    ends = np.ceil(boxes[:, :2] + boxes[:, 2:]).clip(0).astype(int)
    crops = (grey[top:bottom, left:right] for (left, top), (right, bottom) in zip(starts, ends, strict=True))
    values = [(crop.mean(), crop.std()) if crop.size else (np.nan, np.nan) for crop in crops]
    return np.array(values), grey.shape[::-1]


def _directly_in(root: Path, name: str) -> Path | None:
    relative = Path(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        return None
    candidates = [root / relative] if name.lower().endswith(IMAGE_SUFFIXES) else [root / f"{relative}.jpg"]
    return next((path for path in candidates if os.path.isfile(path)), None)


def image_files(root: Path) -> list[str]:
    """The images in and below a folder, by their paths from it."""
    return [name for name in files_below(root) if name.lower().endswith(IMAGE_SUFFIXES)]
