"""Whether boxes were drawn on an image as it is stored, or as its EXIF tag rotates or mirrors it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.pixels import stored_shape
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike

#: The EXIF orientations that swap width and height.
QUARTER_TURNS = (5, 6, 7, 8)
#: Labelling tools let a box cross the border by this many pixels.
_MARGIN = 2


class Frame(NamedTuple):
    """An image the way up that it was labelled. `fits`: the labels give no size, or give its size either way up."""

    path: Path
    orientation: int
    follows_tag: bool
    size: tuple[int, int]
    fits: bool


def labelled_frames(
    labels: Labels, rows: Sequence[int], files: Sequence[PathLike], ignore_exif: bool = False
) -> tuple[list[Frame], list[Note]]:
    """The frame of each file, which is that row of `labels.images`.

    Only a quarter turn leaves evidence: the boxes, or else the stated size, then fit one way up and not the other.
    The other tagged images go the same way as those, and without any evidence they follow their tags, as tools do.
    """
    shapes = [stored_shape(file) for file in track(files, "Checking images")]
    reach = np.zeros((len(labels.images), 2))
    if len(labels.boxes):
        boxes = labels.boxes[BOX_COLUMNS].to_numpy(np.float64)
        np.fmax.at(reach, labels.boxes["image"].to_numpy(np.int64), boxes[:, :2] + boxes[:, 2:])
    reach, stated = reach[list(rows)], labels.images[["width", "height"]].to_numpy(np.float64)[list(rows)]
    stored = np.array([size for size, _ in shapes]).reshape(-1, 2)
    tagged = np.array([orientation != 1 for _, orientation in shapes], bool)
    rotated = np.where(np.array([tag in QUARTER_TURNS for _, tag in shapes], bool)[:, None], stored[:, ::-1], stored)
    holds_stored, holds_rotated = ((reach <= size + _MARGIN).all(axis=1) for size in (stored, rotated))
    is_stored, is_rotated = ((np.abs(stated - size) <= 1).all(axis=1) for size in (stored, rotated))
    # 1 for rotated, -1 for stored. Some tools show an image rotated, and still write down its stored size.
    by_boxes, by_size = holds_rotated.astype(int) - holds_stored, is_rotated.astype(int) - is_stored
    evidence = np.where((by_boxes != 0) | (by_boxes * by_size < 0).any(), by_boxes, by_size)

    def named(chosen: np.ndarray) -> str:
        names = [Path(file).name for file, is_chosen in zip(files, chosen, strict=True) if is_chosen]
        return f"{len(names):,} images ({examples(names)})"

    if ignore_exif and (evidence > 0).any():
        raise InputError(f"{labels.origin} fits {named(evidence > 0)} only once rotated. Leave out --ignore-exif.")
    unknown = tagged & (evidence == 0)
    if (evidence > 0).any() and (evidence < 0).any() and (doubtful := unknown & reach.any(axis=1)).any():
        raise InputError(
            f"{labels.origin} follows some images' EXIF rotation and not others', and does not show which for "
            f"{named(doubtful)}. Save those the way up that they were labelled, without their tags."
        )
    follows = (evidence > 0) | (unknown & (not ignore_exif and not (evidence < 0).any()))
    fits = is_stored | is_rotated | ~(stated > 0).all(axis=1)
    sizes = np.where(follows[:, None], rotated, stored).tolist()
    notes = [Note(f"{named(follows)} were rotated or mirrored as their EXIF tags say.")] if follows.any() else []
    if not ignore_exif and (kept := tagged & ~follows).any():
        notes.append(Note(f"The EXIF tags of {named(kept)} were not applied, because the labels do not follow them."))
    columns = zip(files, shapes, follows.tolist(), sizes, fits.tolist(), strict=True)
    return [Frame(Path(file), shape[1], turn, tuple(size), fit) for file, shape, turn, size, fit in columns], notes


def applies_orientation(color_types: Iterable[str | None]) -> bool:
    """Whether a pipeline applies EXIF tags, from the `color_type` that each of its steps has, if any."""
    return not any(kind == "unchanged" or str(kind).endswith("ignore_orientation") for kind in color_types)


def check_orientation(labels: Labels, rows: Sequence[int], files: Sequence[PathLike]) -> list[Note]:
    """For a pipeline that applies every EXIF tag: refuse images whose boxes were drawn on the stored pixels."""
    tagged = {}
    for row, file in zip(rows, track(files, "Checking images"), strict=True):
        with suppress(InputError):  # The pipeline's loader reads more formats, and reports a damaged file itself.
            if stored_shape(file)[1] != 1:
                tagged[row] = file
    frames, notes = labelled_frames(labels, list(tagged), list(tagged.values()))
    if wrong := [frame.path.name for frame in frames if not frame.follows_tag]:
        raise InputError(
            f"An EXIF orientation tag rotates {len(wrong):,} images ({examples(wrong)}) when they are loaded, but "
            f"their boxes or sizes in {labels.origin} are those of the stored pixels. Give the pipeline's "
            "LoadImageFromFile color_type='color_ignore_orientation', or remove the tags."
        )
    return notes
