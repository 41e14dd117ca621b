"""Runs remedies, one or several together, on a model and on detections."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections
from pi_mmdet.core.vocabulary import CLASS_SYNONYMS
from pi_mmdet.formats.detections.scores import LOGIT, PERCENT
from pi_mmdet.predict.checks import check_found
from pi_mmdet.predict.detector import Detector, Found, person_labels, stated_classes
from pi_mmdet.remedies.contract import Boxes, DetectionRemedy, ImageRemedy, Model, Remedy
from pi_mmdet.remedies.menu import BUILT_IN

#: A model's detections of every class, at a multiple of its usual resolution.
Pass = Callable[[Sequence[Image.Image], float], list[Found]]


def run_pass(detector: Detector, images: Sequence[Image.Image], zoom: float) -> list[Found]:
    """A model that scales its own input is told to scale it larger. Any other is given a larger image."""
    if zoom != 1 and detector.at_resolution:
        with detector.at_resolution(zoom):
            return run_pass(detector, images, 1)
    size = np.array(images[0].size)
    larger = (round(zoom * size[0]), round(zoom * size[1]))
    given = images if zoom == 1 else [image.resize(larger, Image.Resampling.BICUBIC) for image in images]
    step = detector.batch_size
    found = [each for start in range(0, len(given), step) for each in detector.detect(given[start : start + step])]
    for each in found:
        check_found(each, larger, detector.is_function)
    if zoom == 1:
        return found
    back = np.tile(size / larger, 2)
    return [Found((np.reshape(each.boxes, (-1, 4)) * back).tolist(), each.scores, each.labels) for each in found]


class PeopleModel:
    """A detector as remedies see it: only its people, with percentages or logits turned into scores from 0 to 1."""

    def __init__(
        self,
        detector: Detector,
        classes: Sequence[str],
        person_ids: object,
        score_scale: str | None,
        run: Pass | None = None,
    ) -> None:
        self._run, self._score_scale = run or partial(run_pass, detector), score_scale
        self._people_among = partial(person_labels, detector, classes=classes, person_ids=person_ids)
        self._seen: set[str] = set()
        names = stated_classes(classes)
        names |= {CLASS_SYNONYMS.get(name, name) for name in names}
        self._people = self._people_among(names if person_ids is None else stated_classes(person_ids))

    def __call__(self, images: Sequence[Image.Image], zoom: float = 1.0) -> list[Boxes]:
        return [self._of_people(found) for found in self._run(images, zoom)] if images else []

    def check_classes(self) -> None:
        """Refuse a model that has by now returned classes, and none that is a person."""
        self._people_among(self._seen)

    def _of_people(self, found: Found) -> Boxes:
        self._seen.update(found.labels)
        chosen = np.array([label in self._people for label in found.labels] or [True] * len(found.scores), bool)
        scores = np.array(found.scores, np.float64)[chosen]
        if self._score_scale in (PERCENT, LOGIT):
            scores = scores / 100 if self._score_scale == PERCENT else np.exp(-np.logaddexp(0, -scores))
        return Boxes(np.array(found.boxes, np.float64).reshape(-1, 4)[chosen], scores)


def detect_with(remedies: Sequence[Remedy], model: Model, image: Image.Image) -> Boxes:
    """The people in an image under the remedies of images among these. Each takes the later ones for its model."""
    if not (steps := [each for each in remedies if isinstance(each, ImageRemedy)]):
        return model([image])[0]

    def inner(images: Sequence[Image.Image], zoom: float = 1.0) -> list[Boxes]:
        def zoomed(images: Sequence[Image.Image], more: float = 1.0) -> list[Boxes]:
            return model(images, zoom * more)

        return [detect_with(steps[1:], zoomed, each) for each in images]  # type: ignore[arg-type]

    with blaming(steps[0]):
        found = steps[0].detect(inner if steps[1:] else model, image)
        checked = Boxes(np.asarray(found.corners, np.float64).reshape(-1, 4), np.asarray(found.scores, np.float64))
        _check(checked.corners, checked.scores)
    return checked


def apply_step(remedy: DetectionRemedy, runs: Sequence[Detections]) -> Detections:
    given = [copied(run) for run in (runs if remedy.fuses else runs[:1])]
    with blaming(remedy):
        made = remedy.apply(given)
        _check(made.boxes, made.scores)
        if made.image.shape != made.scores.shape:
            raise ValueError("each box needs an image")
    return replace(runs[0], image=made.image, boxes=made.boxes, scores=made.scores)


def copied(run: Detections, rows: object = Ellipsis) -> Detections:
    """Some or all of a run's detections, which a remedy is then free to change in place."""
    image, boxes, scores = (each[rows].copy() for each in (run.image, run.boxes, run.scores))  # type: ignore[call-overload]
    return replace(run, image=image, boxes=boxes, scores=scores)


@contextmanager
def blaming(remedy: Remedy) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The user's code can raise anything.
        if remedy.name in BUILT_IN:
            raise
        raise InputError(f"The remedy {remedy.name} failed: {error!r:.300}. Correct it: see docs/fix.md.") from error


def _check(boxes: np.ndarray, scores: np.ndarray) -> None:
    if (
        boxes.shape != (len(scores), 4)
        or scores.ndim != 1
        or not (np.isfinite(boxes).all() and np.isfinite(scores).all())
    ):
        raise ValueError("each box needs four finite numbers and a finite score")
