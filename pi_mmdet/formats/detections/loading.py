"""`read_detections` reads any detection format, matches it to the labels and checks it against them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note, OtherDetections
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.formats.boxes import XYWH, Boxes, Rows, repeated_rows, to_xywh, unusable
from pi_mmdet.formats.detections import boxes as detection_boxes
from pi_mmdet.formats.detections import images as detection_images
from pi_mmdet.formats.detections.classes import class_names, person_classes
from pi_mmdet.formats.detections.coverage import coverage_notes, images_seen
from pi_mmdet.formats.detections.doubts import WeakDoubt, settled
from pi_mmdet.formats.detections.fit_sample import Fit, FitSample
from pi_mmdet.formats.detections.scores import check_score_scale, cut_off_notes, read_scores
from pi_mmdet.formats.detections.unmatched import unmatched_notes
from pi_mmdet.formats.image_names import NO_ROW
from pi_mmdet.formats.readers.detections import mot_detections
from pi_mmdet.formats.readers.detections.detection_files import read_detection_source
from pi_mmdet.formats.readers.detections.folders import OUTPUT_FOLDERS
from pi_mmdet.formats.readers.shared import in_memory
from pi_mmdet.formats.readers.shared.conventions import clipped_like_labels
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts


def read_detections(
    source: Any,
    labels: Labels,
    *,
    name: str | None = None,
    classes: Sequence[str] = PERSON_CLASSES,
    image_ids: Any = None,
    person_ids: Any = None,
    box_format: str | None = None,
    box_scale: Any = None,
    score_scale: str | None = None,
) -> Detections:
    """Read one run's detections of people, in any of the formats in docs/detections.md.

    Args:
        source: a file, a folder with one file per image, loaded JSON, a dict of arrays per image, a DataFrame
            with a row per box, or `Detections`. Those that have `sources` were read before, and are not fitted again.
        name: the run's name; by default the file's.
        classes: the names of the classes that are people.
        image_ids: the COCO file (or its JSON) that numbered the images and classes.
        person_ids: the detector's own ids, indices or names for people, as a list or as `"1,2"`.
        box_format: `xywh`, `xyxy`, `xyxy-inclusive` or `cxcywh`, where it is not the format's own.
        box_scale: the scale of the boxes: a factor, one each for x and y, `normalised`, or `resized=1333,800`.
        score_scale: `percent`, `logit` or `raw`, for scores that are not from 0 to 1.

    Raises:
        InputError: for a malformed file, or a doubt that `labels.assumed` does not settle. It names the flag.
    """
    if isinstance(source, Detections) and source.sources:
        return _already_read(source, labels, name, box_format, box_scale)
    stated_format = detection_boxes.parse_box_format(box_format)
    stated_scale = detection_boxes.parse_box_scale(box_scale)
    check_score_scale(score_scale)
    parts, origin = in_memory.read_detections(source, labels) or read_detection_source(source)
    where = origin.path
    _check_numbers(parts, where)
    is_person = labels.is_person(classes)

    def sampled(parts: DetectionParts, rows: Rows, notes: list[Note]) -> tuple[FitSample, Any, Any]:
        """A sample under this choice of images, the scale of all the boxes, and that of the sample's."""
        image = rows[parts.image]
        sample = FitSample(labels, is_person, image, parts.scores)
        scale = detection_boxes.pixel_scale(parts, stated_scale, image, labels, where, notes)
        return sample, scale, scale if scale is None or scale.ndim == 1 else scale[sample.detections]

    def fit(rows: Rows, parts: DetectionParts = parts) -> Fit:
        sample, _, scale = sampled(parts, rows, [])
        matches = sample.fit(to_xywh(parts.numbers[sample.detections], stated_format or parts.box_format, scale))
        return Fit(matches, matches / max(sample.best_fit, 1))

    numbering = None if image_ids is None or parts.trusted else detection_images.Numbering(image_ids)
    rows, by_id, notes = detection_images.image_rows(parts, labels, numbering, fit, where)
    parts = _better_reading(parts, lambda reading: fit(rows, reading).matches, where)
    if labels.sources and labels.sources[0].format in in_memory.FORMATS:
        # Such labels list only the classes that they use, so a position in that list means nothing.
        parts = replace(parts, indexed=False)
    layout, notes = stated_format or parts.box_format, [*parts.notes, *notes]
    if not isinstance(source, Detections):
        notes += coverage_notes(parts, rows, labels, is_person, where)
    if parts.trusted:
        # Flags that are meant for another file of the same audit must not change this one.
        layout, stated_scale = parts.box_format, None
    sample, scale, sample_scale = sampled(parts, rows, notes)
    sample_numbers = parts.numbers[sample.detections]
    sample_boxes = to_xywh(sample_numbers, layout, sample_scale)
    as_they_are = {"--box-format": stated_format == parts.box_format, "--box-scale": np.all(stated_scale == 1)}
    confirmed = {flag for flag, is_given in as_they_are.items() if is_given or parts.trusted}
    notes += detection_boxes.check_reading(sample, sample_numbers, layout, sample_scale, confirmed, where)
    # Until the images and boxes are right, the other checks would blame the wrong thing.
    notes = settled(notes, labels.assumed)

    by_chance = detection_images.chance_notes(
        sample.fit(sample_boxes),
        sample.fit_by_chance(sample_boxes),
        sample.best_fit_on_people,
        foreign_ids=by_id and bool((rows == NO_ROW).mean() > 0.05) if len(rows) else False,
        by_id=by_id,
        where=where,
    )
    categories = numbering.categories if numbering and numbering.categories else labels.categories
    chosen, class_notes = person_classes(parts, sample, sample_boxes, categories, classes, person_ids, where)
    if not by_chance and any(map(looks_like_people, classes)):
        of_people = chosen[parts.category[sample.detections]]
        class_notes += unmatched_notes(sample, sample_boxes, parts.scores[sample.detections], of_people, classes, where)
    notes += by_chance + class_notes

    kept = np.flatnonzero(chosen[parts.category] & (rows != NO_ROW)[parts.image])
    if not (parts.trusted or parts.by_position or isinstance(source, Detections)):
        kept = _without_second_copy(parts, kept, notes, where)

    def boxes_of(own: Rows) -> Boxes:
        boxes = to_xywh(
            parts.numbers.take(own, axis=0), layout, scale if scale is None or scale.ndim == 1 else scale[own]
        )
        if parts.format == mot_detections.FORMAT:
            boxes[:, :2] -= detection_boxes.from_first_pixel(sample, sample_boxes, labels)
        return boxes

    boxes = boxes_of(kept)
    scores, score_notes = read_scores(parts.scores, score_scale, where)
    notes += detection_boxes.check_sizes(boxes, layout, where) + score_notes + cut_off_notes(scores, where)
    if not len(scores):
        notes.append(WeakDoubt(f"{where} holds no detections, so AP is 0."))
    # A training loop gives its images by position, and must outlive whatever its model has learnt so far.
    notes = settled(notes, labels.assumed, never_stop=parts.by_position)
    image = rows[parts.image[kept]]
    others = source.others if isinstance(source, Detections) else None
    if not chosen.all() and len(rest := np.flatnonzero(~chosen[parts.category] & (rows != NO_ROW)[parts.image])):
        names = class_names(parts, chosen, categories if person_ids is None else {}, classes)
        others = OtherDetections(rows[parts.image[rest]], boxes_of(rest), scores[rest], parts.category[rest], names)
    seen = source.images_seen if isinstance(source, Detections) else images_seen(parts, rows, labels)
    return Detections(
        name=name or _default_name(source, parts),
        image=image,
        boxes=clipped_like_labels(labels, image, boxes),
        scores=scores[kept],
        sources=(origin, numbering.source) if numbering else (origin,),
        notes=tuple(notes),
        skips_uncounted=source.skips_uncounted if isinstance(source, Detections) else seen is not None,
        images_seen=seen,
        precision=source.precision if isinstance(source, Detections) else parts.precision,
        others=others,
    )


def _already_read(found: Detections, labels: Labels, name: str | None, box_format: Any, box_scale: Any) -> Detections:
    """Detections that name their source were checked against the labels when they were read."""
    if box_format not in (None, XYWH) or box_scale is not None:
        raise InputError(
            f"{found.sources[0].path} was already read into x, y, w, h in pixels. Pass box_format and box_scale to "
            "read_detections with the file itself, and leave them out here."
        )
    parts = in_memory.hand_built_parts(found, labels)
    _check_numbers(parts, found.sources[0].path)
    boxes = clipped_like_labels(labels, found.image, found.boxes)
    return replace(found, name=name or found.name, boxes=boxes) if name or boxes is not found.boxes else found


def _better_reading(parts: DetectionParts, fit: Callable[[DetectionParts], int], where: str) -> DetectionParts:
    """The labels decide whether the score of a text file is its second number or its sixth."""
    if parts.other_reading is None:
        return parts
    usual, other = fit(parts), fit(parts.other_reading)
    if usual > 2 * other or other > 2 * usual:
        return parts if usual > other else parts.other_reading
    message = (
        f"{where}: its lines are read as `class cx cy w h score`, but they fit the labels about as well with the score "
        "second. If that is where it is, move it to the end."
    )
    return replace(parts, notes=[*parts.notes, WeakDoubt(message)])


def _default_name(source: Any, parts: DetectionParts) -> str:
    if not isinstance(source, str | os.PathLike):
        return parts.name or "detections"
    path = Path(os.path.abspath(source))
    if path.is_dir():
        return path.parent.name if path.name in OUTPUT_FOLDERS else path.name
    stem = Path(path.name.removesuffix(".gz").removesuffix(".zip")).stem.removesuffix(".bbox")
    return parts.name if parts.name and stem == "detections" else stem


def _check_numbers(parts: DetectionParts, where: str) -> None:
    if len(parts.scores) and np.isnan(parts.scores).all():
        raise InputError(
            f"{where}: no box has a `score`, so it looks like labels. Give the labels, then the detections."
        )
    problems = {
        "has no finite score": ~(np.abs(parts.scores) < 1e100),
        "has no box of four finite numbers": unusable(parts.numbers),
    }
    for problem, found in problems.items():
        if found.any():
            row = int(found.argmax())
            raise InputError(
                f"{where}, detection {row + 1:,} (image {parts.images[parts.image[row]]!r:.80}) {problem}. "
                f"Fix or remove it ({found.sum():,} in all)."
            )


def _without_second_copy(parts: DetectionParts, kept: Rows, notes: list[Note], where: str) -> Rows:
    """Ultralytics appends to the text files of an earlier run, and ranks that pad their last batch repeat images.

    Both repeat all of an image's boxes. Any other repeat is the model's own false positive.
    """
    columns: tuple[Any, ...] = (parts.scores, *parts.numbers.T, parts.category)
    repeats = repeated_rows(kept, parts.image, *columns)
    if not len(repeats):
        return kept
    lone = np.setdiff1d(kept, np.union1d(repeats, repeated_rows(kept[::-1], parts.image, *columns)))
    copies = repeats[~np.isin(parts.image[repeats], parts.image[lone])]
    if len(copies):
        first = parts.images[parts.image[copies[0]]]
        message = (
            f"{len(copies):,} detections are left out, because their images were saved twice, as {first!r:.80} was"
        )
        notes.append(Note(f"{where}: {message}."))
    return np.setdiff1d(kept, copies)
