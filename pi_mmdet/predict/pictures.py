"""The image files to run on, each in the orientation that its boxes were drawn in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.images import QUARTER_TURNS, image_files, locate_images, stored_shape
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike


@dataclass(frozen=True)
class Picture:
    """An image file.

    Attributes:
        digest: the hash of its bytes.
        follows_tag: its pixels are rotated or mirrored as its EXIF tag says. False where it has no such tag.
        size: its width and height after that.
    """

    path: Path
    digest: str
    follows_tag: bool
    size: tuple[int, int]


def labels_of_folder(images: PathLike) -> tuple[Labels, Path]:
    """Labels with no boxes that list every image in or below a folder, or one image; and the folder."""
    path = Path(images)
    if not path.exists():
        raise InputError(f"{images} does not exist. Name a folder of images, or one image.")
    names = [path.name] if path.is_file() else image_files(path)
    if not names:
        raise InputError(f"{images} holds no images. Name a folder of JPEG, PNG, BMP, WebP or TIFF files.")
    table = pd.DataFrame({"name": names, "id": None, "width": np.nan, "height": np.nan})
    return Labels(table, pd.DataFrame(), pd.DataFrame(), pd.DataFrame()), path.parent if path.is_file() else path


def find_pictures(labels: Labels, folder: PathLike, ignore_exif: bool = False) -> tuple[list[Picture], list[Note]]:
    """A picture for each row of `labels.images`. A missing or resized file is refused before the model starts."""
    names = labels.images["name"].tolist()
    paths = locate_images(names, folder)
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise InputError(
            f"{folder} lacks {len(missing):,} of the {len(names):,} images in {labels.origin} ({examples(missing)}), "
            "whose people would count as missed. Give the folder of that split, or remove their labels."
        )
    pictures, overruled, assumed = [], [], []
    rows = zip(filter(None, paths), labels.images[["width", "height"]].to_numpy(float), strict=True)
    for path, stated in track(rows, "Checking images", len(paths)):
        stored, orientation = stored_shape(path)
        rotated = stored[::-1] if orientation in QUARTER_TURNS else stored
        fits_stored, fits_rotated = (
            not (stated > 0).all() or np.abs(stated - size).max() <= 1 for size in (stored, rotated)
        )
        follows_tag = orientation != 1 and fits_rotated and not ignore_exif
        if not follows_tag and not fits_stored:
            raise InputError(
                f"{path} is {stored[0]}x{stored[1]} pixels, but {labels.origin} says {stated[0]:.0f}x{stated[1]:.0f}. "
                + ("Leave out --ignore-exif." if fits_rotated else "Give the images that the boxes were drawn on.")
            )
        if follows_tag and fits_stored:
            assumed.append(path.name)
        elif orientation != 1 and not follows_tag and not ignore_exif:
            overruled.append(path.name)
        digest = xxhash.xxh3_128_hexdigest(path.read_bytes())
        pictures.append(Picture(path, digest, follows_tag, rotated if follows_tag else stored))
    return pictures, _orientation_notes(overruled, assumed)


def _orientation_notes(overruled: list[str], assumed: list[str]) -> list[Note]:
    notes = []
    if overruled:
        text = (
            f"The EXIF rotation of {len(overruled):,} images ({examples(overruled)}) was not applied, because the "
            "labels give their unrotated size. The model may see those people on their side."
        )
        notes.append(Note(text, "warning"))
    if assumed:
        text = (
            f"{len(assumed):,} images ({examples(assumed)}) were rotated or mirrored as their EXIF tags say. If their "
            "boxes were drawn on the stored pixels, pass --ignore-exif."
        )
        notes.append(Note(text, "warning"))
    return notes
