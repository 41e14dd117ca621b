"""Catches detections that would give a plausible but wrong AP."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats import read_detections
from pi_mmdet.formats.detections.fit_sample import FitSample
from pi_mmdet.formats.detections.scores import RAW, check_score_scale, read_scores
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.images import undoing
from pi_mmdet.predict.detector import Detector, Found
from pi_mmdet.predict.pictures import Picture

_CONVENTION = "Return x1, y1, x2, y2 in the pixels of the image that the function is given"
_LARGEST_FRACTION = 1.5
_AS_THEY_ARE = "To score them as they are, save them with `pi-mmdet predict` and audit that file."
#: The `FitSample.fit` of three boxes that match at an IoU of 0.75.
_CLEAR_FIT = 6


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


def on_one_score_scale(runs: Sequence[Detections], score_scale: str | None) -> list[Detections]:
    """One model's runs share a scale, even where a degraded run's percentages all lie below 1."""
    check_score_scale(score_scale)
    scores, notes = read_scores(np.concatenate([run.scores for run in runs]), score_scale, runs[0].name)
    each = np.split(scores, np.cumsum([len(run.scores) for run in runs])[:-1])
    first, *others = (replace(run, scores=own) for run, own in zip(runs, each, strict=True))
    return [replace(first, notes=(*first.notes, *notes)), *others]


def checked_against_labels(
    found: Detections, labels: Labels, pictures: Sequence[Picture], classes: Sequence[str], is_function: bool
) -> Detections:
    """Put a model's boxes through the checks of a detection file, which find a resized or letterboxed image."""
    _check_way_up(found, labels, pictures, classes)
    try:
        checked = read_detections(found, labels, name=found.name, classes=classes, score_scale=RAW)
    except InputError as error:
        cause = (
            str(error).replace("<Detections>", found.name).partition(" Pass --box")[0].partition(" Or pass --box")[0]
        )
        fix = f"{_CONVENTION}, with any resizing and padding undone" if is_function else "Check its preprocessing"
        raise InputError(f"{cause} {fix}. {_AS_THEY_ARE}") from error
    notes = [replace(note, text=note.text.replace("<Detections>", found.name)) for note in checked.notes]
    return replace(checked, sources=(), notes=tuple(dict.fromkeys([*found.notes, *notes])))


def check_padding(
    detector: Detector, found: Detections, labels: Labels, pictures: Sequence[Picture], classes: Sequence[str]
) -> list[Note]:
    """A DETR that was trained without its processor's padding gives fractions of the image alone, as labels show."""
    if detector.canvas is None or not len(found.scores):
        return []
    if not len(labels.boxes):
        text = f"The boxes of {found.name} are read as fractions of the padded image. Check that with --labels."
        return [Note(text, "warning")]
    sample = FitSample(labels, labels.is_person(classes), found.image, found.scores)
    sizes, boxes = [pictures[row].frame.size for row in found.image[sample.detections]], found.boxes[sample.detections]
    shares = {size: np.divide(size, detector.canvas(Image.new("RGB", size))[::-1]) for size in set(sizes)}
    if sizes and sample.fit(boxes * np.tile([shares[size] for size in sizes], 2)) > 1.1 * sample.fit(boxes) + 2:
        raise InputError(
            f"The boxes of {found.name} fit the labels better without its padding, so it was not trained with that. "
            "Remove pad_size from its processor."
        )
    return []


def _check_way_up(found: Detections, labels: Labels, pictures: Sequence[Picture], classes: Sequence[str]) -> None:
    """Labels seldom show whether they follow a half turn or a mirror, but a model's boxes do."""
    frames = [each.frame for each in pictures]
    turns = np.array([undoing(each.orientation) if each.follows_tag else each.orientation for each in frames])
    if (turns[found.image] == 1).all():
        return
    sample = FitSample(
        labels, labels.is_person(classes), np.where(turns[found.image] > 1, found.image, -1), found.scores
    )
    image, boxes = found.image[sample.detections], found.boxes[sample.detections]
    sizes, turn = np.array([each.size for each in frames])[image], turns[image, None]
    # Each orientation is a transposition or none, and then a mirror along each axis or none.
    turned, sizes = np.where(turn > 4, boxes[:, [1, 0, 3, 2]], boxes), np.where(turn > 4, sizes[:, ::-1], sizes)
    mirrored = np.hstack([np.isin(turn, (2, 3, 6, 7)), np.isin(turn, (3, 4, 7, 8))])
    turned[:, :2] = np.where(mirrored, sizes - turned[:, :2] - turned[:, 2:], turned[:, :2])
    if sample.fit(turned) >= max(2 * sample.fit(boxes) + 1, min(_CLEAR_FIT, sample.best_fit_on_people)):
        tagged = [each for each in frames if each.orientation != 1]
        fix = "Pass --ignore-exif" if tagged[0].follows_tag else "Leave out --ignore-exif, and state the rotated sizes"
        raise InputError(
            f"In images with an EXIF rotation ({examples(each.path.name for each in tagged)}), the boxes of "
            f"{found.name} fit the labels far better the other way up. {fix}."
        )
