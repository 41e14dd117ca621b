"""Finds the images that a loader would rotate or mirror by their EXIF tag, while their boxes stay where they are."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.images import QUARTER_TURNS, stored_shape
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike

#: Labelling tools let a box cross the border by this many pixels.
_MARGIN = 2
_FIX = (
    "If the boxes were drawn on the unrotated pixels, give the pipeline's LoadImageFromFile "
    "color_type='color_ignore_orientation', or remove the tags."
)


def applies_orientation(color_types: Iterable[str | None]) -> bool:
    """Whether a pipeline applies EXIF tags, from the `color_type` that each of its steps has, if any."""
    return not any(kind == "unchanged" or str(kind).endswith("ignore_orientation") for kind in color_types)


def check_orientation(labels: Labels, rows: Sequence[int], files: Sequence[PathLike], *, strict: bool) -> list[Note]:
    """Read the header of each file, which is that row of `labels.images`, and warn where its boxes may not follow it.

    Only a quarter turn leaves evidence: the image's stated size and its boxes then fit one way up, and not the other.

    Raises:
        InputError: with `strict`, where boxes fit an image only before it is rotated.
    """
    reach = np.zeros((len(labels.images), 2))
    boxes = labels.boxes[BOX_COLUMNS].to_numpy(np.float64)
    np.fmax.at(reach, labels.boxes["image"].to_numpy(np.int64), boxes[:, :2] + boxes[:, 2:])
    stated = labels.images[["width", "height"]].to_numpy(np.float64)
    wrong, doubtful = [], []
    for row, file in zip(rows, track(files, "Checking images"), strict=True):
        try:
            stored, orientation = stored_shape(file)
        except InputError:
            continue  # The pipeline's loader reads more formats, and reports a damaged file itself.
        if orientation == 1:
            continue
        loaded = stored[::-1] if orientation in QUARTER_TURNS else stored
        fits_stored, fits_loaded = ((reach[row] <= np.add(size, _MARGIN)).all() for size in (stored, loaded))
        states_stored, states_loaded = ((np.abs(stated[row] - size) <= 1).all() for size in (stored, loaded))
        follows_tag = (fits_loaded and not fits_stored) or (states_loaded and not states_stored)
        if fits_stored and not fits_loaded:
            wrong.append(Path(file).name)
        elif reach[row].any() and not follows_tag:
            doubtful.append(Path(file).name)

    notes = []
    if wrong:
        message = (
            f"An EXIF orientation tag rotates {len(wrong):,} images ({examples(wrong)}) when they are loaded, but not "
            f"their boxes in {labels.origin}, which then lie outside the picture. {_FIX}"
        )
        if strict:
            raise InputError(message)
        notes.append(Note(message, "warning"))
    if doubtful:
        message = (
            f"An EXIF orientation tag rotates or mirrors {len(doubtful):,} images ({examples(doubtful)}) when they are "
            f"loaded, and {labels.origin} does not show that their boxes were drawn that way up. Look at one. {_FIX}"
        )
        notes.append(Note(message, "warning"))
    return notes
