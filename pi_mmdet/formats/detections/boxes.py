"""Convert detections to the labels' pixel coordinates, and detect a wrong box format or scale."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.formats.boxes import BOX_FORMATS, CXCYWH, XYWH, XYXY, XYXY_INCLUSIVE, Boxes, Rows, paired_iou, to_xywh
from pi_mmdet.formats.detections.doubts import POOR, WeakDoubt
from pi_mmdet.formats.detections.fit_sample import MIN_GAIN, SCALE_BIN, SIZE_SLACK, FitSample, commonest
from pi_mmdet.formats.detections.letterbox import likely_letterboxes
from pi_mmdet.formats.image_names import path_parts
from pi_mmdet.formats.readers.labels import coco, mot
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts

NORMALISED = "normalised"

_BDD100K_SIZE = (1280.0, 720.0)
_BDD100K_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{8}(-[0-9]+)?")
#: How many times better boxes must fit with padding taken off than as they are, and than at any other scale.
_LETTERBOX_GAIN, _GAIN_OVER_SCALING = 1.15, 1.02
#: Any model turns a few boxes inside out, where it clips them to the image.
_STRAY_SHARE = 0.01


class Resized(NamedTuple):
    """Images were scaled to fit these sides."""

    long_side: float
    short_side: float

    def factors(self, sizes: Boxes) -> Boxes:
        """The factors that undo the resize for images of these sizes, with shape (n, 2)."""
        factor = np.maximum(sizes.max(axis=1) / self.long_side, sizes.min(axis=1) / self.short_side)
        return np.column_stack([factor, factor])


_USUAL_RESIZES = [
    Resized(1333, 800),
    Resized(1000, 600),
    *(Resized(side, side) for side in (416, 512, 640, 1024, 1280)),
]


def parse_box_format(box_format: str | None) -> str | None:
    """Check `--box-format`."""
    if box_format is not None and box_format not in BOX_FORMATS:
        raise InputError(f"--box-format is {box_format!r}. Choose one of {', '.join(BOX_FORMATS)}.")
    return box_format


def parse_box_scale(box_scale: Any) -> Boxes | Resized | str | None:
    """`--box-scale` as factors for x and y, `Resized` or `NORMALISED`."""
    if box_scale is None:
        return None
    if isinstance(box_scale, str) and box_scale.strip().lower() in (NORMALISED, "normalized"):
        return NORMALISED
    resized = isinstance(box_scale, str) and box_scale.startswith("resized=")
    try:
        parts = (
            re.split("[,x]", box_scale.removeprefix("resized=")) if isinstance(box_scale, str) else np.ravel(box_scale)
        )
        factors = np.array([_factor(str(part)) for part in parts])
    except (ValueError, ZeroDivisionError):
        factors = np.empty(0)
    if len(factors) not in (1, 2) or not ((factors > 0) & (factors < 1e6)).all():
        raise InputError(
            f"--box-scale is {box_scale!r}. Give the scale of the boxes: one factor (2, or 1280/1333), "
            f"one for x and one for y (1280,720), `{NORMALISED}`, or `resized=1333,800`."
        )
    return Resized(factors.max(), factors.min()) if resized else np.resize(factors, 2)


def pixel_scale(
    parts: DetectionParts,
    stated: Boxes | Resized | str | None,
    image: Rows,
    labels: Labels,
    where: str,
    notes: list[Note],
) -> Boxes | None:
    """The factors for the file's coordinates: None, shape (2,), or shape (n, 2) if they depend on the image."""
    if isinstance(stated, np.ndarray):
        return stated
    if stated is None and not parts.normalised:
        if not parts.trusted:
            _refuse_normalised(parts.numbers, labels, where)
        return None
    sizes = labels.images[["width", "height"]].to_numpy()
    if np.isnan(sizes[image[image >= 0]]).any():
        if not _is_bdd100k(labels):
            advice = "a factor" if isinstance(stated, Resized) else "WIDTH,HEIGHT"
            raise InputError(
                f"{where}: its boxes need the images' size, which the labels lack. Pass --box-scale {advice}."
            )
        notes.append(Note(f"{where}: boxes were scaled to BDD100K's 1280 by 720 pixels; --box-scale changes that."))
        sizes = np.tile(_BDD100K_SIZE, (len(sizes), 1))
    return (stated.factors(sizes) if isinstance(stated, Resized) else sizes)[image]


def check_reading(
    sample: FitSample, numbers: Boxes, box_format: str, scale: Boxes | None, confirmed: set[str], where: str
) -> list[Note]:
    """Doubt boxes that fit the labels far better when read another way.

    Args:
        confirmed: the flags by which the user asks for the boxes as they are, such as `--box-scale 1`.
    """
    boxes = to_xywh(numbers, box_format, scale)
    fit = sample.fit(boxes)
    if fit > sample.best_fit / 2:
        return _check_letterbox(sample, boxes, _LETTERBOX_GAIN * fit, confirmed, where)
    readings = [
        (sample.fit(other), other, fix) for other, fix in _other_interpretations(sample, numbers, box_format, scale)
    ]
    best, other, fix = max(readings, key=lambda reading: reading[0])
    # Unequal factors for x and y also undo some padding, but advising them would leave the boxes slightly wrong.
    fit_to_beat = max(_LETTERBOX_GAIN * fit, _GAIN_OVER_SCALING * best)
    if padded := _check_letterbox(sample, boxes, fit_to_beat, confirmed, where):
        return padded
    # A file with one or two boxes cannot gain that much, so going from no fit to a perfect fit also gives a warning.
    fixes_all = fit == 0 < best == sample.best_fit
    if best < max(2 * fit, fit + MIN_GAIN, sample.best_fit_on_people / 10) and not fixes_all:
        return []
    message = f"{where}: its boxes fit the labels poorly, and far better with other flags. Pass {' '.join(fix)}"
    # Large boxes in common positions can fit better by chance, but then they also fit other images' labels better.
    convincing = best >= max(sample.best_fit_on_people / 4, 2 * sample.fit_by_chance(other) + MIN_GAIN)
    if not convincing or confirmed & set(fix):
        return [WeakDoubt(f"{message} if that is how they were written.")]
    return [Doubt(f"{message}.", POOR)]


def check_sizes(boxes: Boxes, box_format: str, where: str) -> list[Note]:
    """Refuse the boxes if most have a negative size. Otherwise set those sizes to zero, in place."""
    inverted = (boxes[:, 2] < 0) | (boxes[:, 3] < 0)
    if not inverted.any():
        return []
    message = (
        f"{where}: read as {BOX_FORMATS[box_format]}, {inverted.sum():,} of {len(boxes):,} boxes have a negative size"
    )
    if inverted.mean() > 0.5 and box_format in (XYXY, XYXY_INCLUSIVE):
        raise InputError(f"{message}. If they hold a width and height, pass --box-format {XYWH} or {CXCYWH}.")
    boxes[inverted, 2:] = 0
    message = f"{message}, and count as false positives."
    return [WeakDoubt(f"{message} Check --box-format.") if inverted.mean() > _STRAY_SHARE else Note(message)]


def from_first_pixel(sample: FitSample, boxes: Boxes, labels: Labels) -> int:
    """The number of a MOT file's first pixel. MOTChallenge counts from 1, and many trackers from 0."""
    found, true = boxes[sample.pairs[0]], sample.true_boxes[sample.pairs[1]]
    offsets = (found[:, :2] - true[:, :2] + (found[:, 2:] - true[:, 2:]) / 2)[paired_iou(found, true) >= 0.5]
    # The benchmark compares the numbers as they are, so against its own labels only an exact fit overrules it.
    is_benchmark = bool(labels.sources) and labels.sources[0].format == mot.FORMAT
    return int(not len(offsets) or (np.median(offsets) != 0 if is_benchmark else offsets.mean() > 0.5))


def _check_letterbox(
    sample: FitSample, boxes: Boxes, fit_to_beat: float, confirmed: set[str], where: str
) -> list[Note]:
    for letterbox in likely_letterboxes(sample, boxes):
        undone = letterbox.undone(boxes)
        least = max(fit_to_beat, 2 * sample.fit_by_chance(undone)) + MIN_GAIN
        if sample.fit(undone) >= max(least, sample.best_fit_on_people / 4):
            message = (
                f"{where}: its boxes fit the labels far better {letterbox}, so they look left in a padded "
                "(letterboxed) image. Save them in the original image's pixels."
            )
            # A shift alone may be the detector's own, unless it is along the short side and loses most people.
            width, height = sample.image_sizes.mean(axis=0)
            is_padding = letterbox.axis == int(not width < height) and sample.fit(boxes) < sample.fit(undone) / 4
            is_clear = (letterbox.is_scaled or is_padding) and "--box-scale" not in confirmed
            return [Doubt(message, POOR) if is_clear else WeakDoubt(message)]
    return []


def _factor(text: str) -> float:
    numerator, _, denominator = text.partition("/")
    return float(numerator) / float(denominator or 1)


def _is_bdd100k(labels: Labels) -> bool:
    boxes = labels.boxes
    if (boxes["x"] + boxes["w"]).max() > _BDD100K_SIZE[0] + 5 or (boxes["y"] + boxes["h"]).max() > _BDD100K_SIZE[1] + 5:
        return False
    return all(_BDD100K_NAME.fullmatch(path_parts(name)[-1]) for name in labels.images["name"][:50])


def _refuse_normalised(numbers: Boxes, labels: Labels, where: str) -> None:
    if len(numbers) and 0 < numbers.max() <= 1.5 and (numbers % 1).any() and labels.boxes["h"].median() > 2:
        sized = _is_bdd100k(labels) or (labels.sources[:1] and labels.sources[0].format == coco.FORMAT)
        raise InputError(
            f"{where}: every coordinate is between 0 and 1, so its boxes are fractions of the image and not pixels. "
            f"Pass --box-scale {NORMALISED if sized else 'WIDTH,HEIGHT'}."
        )


def _other_interpretations(
    sample: FitSample, numbers: Boxes, box_format: str, scale: Boxes | None
) -> Iterator[tuple[Boxes, list[str]]]:
    # Where images differ in size, no single factor undoes a resize.
    if len(np.unique(sample.image_sizes, axis=0)) > 1 and not np.isnan(sample.image_sizes).any():
        for resize in _USUAL_RESIZES:
            fix = ["--box-scale", f"resized={resize.long_side},{resize.short_side}"]
            yield to_xywh(numbers, box_format, resize.factors(sample.image_sizes)), fix
    corners = box_format if box_format in (XYXY, XYXY_INCLUSIVE) else XYXY
    for layout in (XYWH, corners, CXCYWH):
        boxes = to_xywh(numbers, layout, scale)
        fix = [] if layout == box_format else ["--box-format", layout]
        if fix:
            yield boxes, fix
        if (scale is None or scale.ndim == 1) and (factors := _likely_scale(sample, boxes)) is not None:
            factors = factors if scale is None else factors * scale
            alike = abs(factors[0] / factors[1] - 1) < 0.01
            text = f"{factors[0]:.4g}" if alike else f"{factors[0]:.4g},{factors[1]:.4g}"
            yield to_xywh(numbers, layout, factors), [*fix, "--box-scale", text]


def _likely_scale(sample: FitSample, boxes: Boxes) -> Boxes | None:
    """The most common ratio among the pairs whose centres and sizes both differ by that same ratio."""
    found, true = boxes[sample.pairs[0]], sample.true_boxes[sample.pairs[1]]
    with np.errstate(all="ignore"):
        by_centre = np.log((true[:, :2] + true[:, 2:] / 2) / (found[:, :2] + found[:, 2:] / 2))
        by_size = np.log(true[:, 2:] / found[:, 2:])
        consistent = (np.abs(by_centre - by_size) < SIZE_SLACK).all(axis=1)
    by_centre, by_size = by_centre[consistent], by_size[consistent]
    if len(by_centre) < MIN_GAIN / 2:
        return None
    near = commonest(by_centre / SCALE_BIN)
    ratio, size_ratio = np.median(by_centre[near], axis=0), np.median(by_size[near], axis=0)
    # Boxes that are shifted, and not scaled, keep their size.
    if np.abs(ratio).max() < SCALE_BIN or np.abs(size_ratio - ratio).sum() > np.abs(size_ratio).sum() + SCALE_BIN:
        return None
    return np.exp(ratio)
