"""Image sizes for the label formats that give boxes as fractions of the image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pi_mmdet.core.doubts import NOBODY_IS_MISSING, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import Boxes, to_xywh
from pi_mmdet.formats.image_names import examples
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles

#: Tools let a box reach a little past the image's edge. One that is further out is not in fractions.
FRACTION_RANGE = (-0.5, 1.5)


def read_sizes(paths: Sequence[Path], files: WatchedFiles) -> Boxes:
    """Each image's width and height."""
    from pi_mmdet.formats.images import upright_size  # The other formats need not load Pillow.

    sizes = np.empty((len(paths), 2))
    for row, path in enumerate(track(paths, "Reading image sizes")):
        files.watch(path)
        sizes[row] = upright_size(path)
    return sizes


def in_pixels(fractions: Boxes, box_format: str, sizes: Boxes) -> Boxes:
    """Files keep about six decimals, so rounding to a hundredth of a pixel restores the box that was drawn."""
    return to_xywh(fractions, box_format, sizes).round(2) + 0.0


def images_needed(where: str, looked_in: Path | None, names: Sequence[str]) -> InputError:
    found = f"{looked_in} holds none of them ({examples(names)})" if looked_in else "they were not found beside it"
    return InputError(
        f"{where} gives its boxes as fractions, so the images are needed for their sizes, and {found}. "
        "Name their folder with --images, or with data_prefix=dict(img=FOLDER) in a dataset."
    )


def missing_image_notes(where: str, missing: Sequence[str], box_count: int) -> list[Note]:
    message = (
        f"{where}: {len(missing):,} labelled images were not found ({examples(missing)}), so their sizes are not "
        f"known. They and their {box_count:,} boxes are left out."
    )
    if not missing:
        return []
    return [Doubt(f"{message} Add the images, or correct --images.", NOBODY_IS_MISSING) if box_count else Note(message)]
