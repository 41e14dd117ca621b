"""Catches detections that would give a plausible but wrong AP."""

from collections.abc import Sequence

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats import read_detections
from pi_mmdet.predict.detector import Found

_CONVENTION = "Return x1, y1, x2, y2 in the pixels of the image that the function is given"
_LARGEST_FRACTION = 1.5


def check_found(found: Found, size: tuple[int, int], is_function: bool) -> None:
    """Refuse one image's detections before they are stored."""
    boxes = np.array(found.boxes).reshape(-1, 4)
    if not (np.isfinite(boxes).all() and np.isfinite(found.scores).all()):
        raise InputError("a box or a score is NaN or infinite. Check the model's weights.")
    if not is_function or not len(boxes):
        return
    if (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() >= 0.5:
        raise InputError(f"its boxes end before they start, so they seem to hold a width and a height. {_CONVENTION}.")
    if (boxes % 1).any() and boxes.max() <= _LARGEST_FRACTION < min(size) / 8:
        raise InputError(f"its boxes are fractions of the image. {_CONVENTION}.")


def check_fit(detections: Detections, labels: Labels, classes: Sequence[str]) -> list[Note]:
    """Put a function's boxes through the checks of a detection file, which find a resized or letterboxed image."""
    names = labels.images["name"].to_numpy()[detections.image]
    columns = zip(names, detections.boxes.tolist(), detections.scores.tolist(), strict=True)
    records = [{"file_name": name, "bbox": box, "score": score} for name, box, score in columns]
    try:
        notes = read_detections(records, labels, classes=classes).notes
    except InputError as error:
        raise InputError(
            f"The boxes of {detections.name} fit the labels far better at another scale or in another format. "
            f"{_CONVENTION}, with any resizing and padding undone. To score them as they are, save them with "
            "`pi-mmdet predict` and audit that file."
        ) from error
    # A file that lacks an image may be from another split, but the function has run on them all.
    kept = [note for note in notes if "has nothing for" not in note.text]
    return [Note(note.text.replace("<loaded>", detections.name), note.level) for note in kept]
