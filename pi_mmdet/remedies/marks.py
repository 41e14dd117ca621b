"""Tells whether images, runs and models are those that a fix was made with."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
import xxhash

from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.formats.readers.detections.saved_detections import FORMAT
from pi_mmdet.grouping.overlap import iou_matrix
from pi_mmdet.grouping.people import People
from pi_mmdet.predict.detector import Detector
from pi_mmdet.remedies.file import ModelMark, RunMark

_MARKED_IMAGES = 24
#: Another device or precision moves a model's boxes and scores by less than this.
_SAME_IOU, _SAME_SCORE = 0.95, 0.02


def image_keys(labels: Labels, classes: Sequence[str]) -> dict[str, int]:
    """The row of each image with people, by a hash of its name and boxes, as many data sets name files alike."""
    people = People.of(labels, classes)
    sums = np.bincount(people.image, people.boxes.round().sum(axis=1), people.image_count)
    names = labels.images["name"].tolist()
    return {
        xxhash.xxh3_64_hexdigest(ascii((PurePosixPath(names[row].replace("\\", "/")).stem, int(sums[row]))).encode())[
            :12
        ]: int(row)
        for row in np.unique(people.image)
    }


def mark_run(run: Detections, keys: dict[str, int], ran_here: bool) -> RunMark:
    best, present = {}, set(np.unique(run.image).tolist())
    for key in sorted(key for key, row in keys.items() if row in present)[:_MARKED_IMAGES]:
        own = np.flatnonzero(run.image == keys[key])
        top = own[run.scores[own].argmax()]
        x, y, w, h = run.boxes[top].round(3).tolist()
        best[key] = (x, y, w, h, round(float(run.scores[top]), 4))
    return RunMark(run.name, ran_here or names_model(run), best)


def names_model(run: Detections) -> bool:
    return any(source.format == FORMAT for source in run.sources)


def is_same_run(mark: RunMark, run: Detections, keys: dict[str, int]) -> bool | None:
    """Whether the run repeats most of the marked detections. None where it has none of their images."""
    repeated = []
    for key in mark.best.keys() & keys.keys():
        own, (*box, score) = run.image == keys[key], mark.best[key]
        is_near = np.abs(run.scores[own] - score) <= _SAME_SCORE
        repeated.append((is_near & (iou_matrix(box, run.boxes[own])[0] >= _SAME_IOU)).any())
    return bool(np.mean(repeated) >= 2 / 3) if repeated else None


def mark_model(detector: Detector) -> ModelMark:
    return ModelMark(detector.name, detector.weights)


def is_same_model(mark: ModelMark, detector: Detector) -> bool:
    """By the weights, or else by name. A function is `module:name` on the command line, and `name` in Python."""
    if mark.weights or detector.weights:
        return mark.weights == detector.weights
    return (
        mark.name == detector.name
        or mark.name == detector.name.rpartition(":")[2]
        or detector.name == mark.name.rpartition(":")[2]
    )
