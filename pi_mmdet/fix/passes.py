"""Runs the model for the remedies, and never twice on the same pixels, even after a kill."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import median

import numpy as np
import xxhash
from PIL import Image

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.fix.fitting import joined
from pi_mmdet.formats.detections.scores import LOGIT, PERCENT
from pi_mmdet.io.progress import track
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.predict.pictures import Picture, find_pictures
from pi_mmdet.predict.running import run_model
from pi_mmdet.predict.store import Store, open_store
from pi_mmdet.remedies.contract import Remedy
from pi_mmdet.remedies.logistic import are_raw
from pi_mmdet.remedies.steps import PeopleModel, detect_with, run_pass

#: The model must repeat this many cached passes that found something before any is used.
_FEWEST_REPEATED = 3
#: Of a model whose code we cannot hash, one cached pass in this many is run again.
_RECHECK_EVERY = 25
_TIMED_IMAGES = 3


class CachedPasses:
    """A model's passes, cached by the pixels that it was given. No remedy's code can then make an entry stale.

    Attributes:
        is_timing: run every pass, cached or not.
        seconds: the time per image of each plain pass that ran.
        has_raw_scores: some score lay outside 0 to 1.
    """

    def __init__(self, detector: Detector, store: Store) -> None:
        self._detector, self._store = detector, store
        self._own: set[str] = set()
        self._repeated = self.reused = 0
        self.is_timing = self.has_raw_scores = False
        self.seconds: list[float] = []

    def __call__(self, images: Sequence[Image.Image], zoom: float = 1.0) -> list[Found]:
        keys = [f"{xxhash.xxh3_128_hexdigest(image.tobytes())} {image.size} {zoom:g}" for image in images]
        known = {key: self._store[key] for key in keys if key in self._store and self._may_reuse(key)}
        if waiting := {key: image for key, image in zip(keys, images, strict=True) if key not in known}:
            started = time.perf_counter()
            ran = dict(zip(waiting, run_pass(self._detector, list(waiting.values()), zoom), strict=True))
            self.seconds += [(time.perf_counter() - started) / len(ran)] if zoom == 1 else []
            self._compare(ran)
            self._store.put({key: found for key, found in ran.items() if key not in self._store})
            self._own.update(ran)
            known |= ran
        self.has_raw_scores |= any(are_raw(np.array(found.scores)) for found in known.values())
        return [known[key] for key in keys]

    def _may_reuse(self, key: str) -> bool:
        if self.is_timing or key in self._own:
            return not self.is_timing
        if self._repeated < _FEWEST_REPEATED:
            return False
        self.reused += 1
        return self._detector.is_identified or self.reused % _RECHECK_EVERY > 0

    def _compare(self, ran: dict[str, Found]) -> None:
        for key, found in ran.items():
            if key in self._own or key not in self._store:
                continue
            if found.is_close_to(self._store[key]):
                self._repeated += bool(found.scores)
            elif not (self.reused and self._detector.is_identified):
                self._store.clear()
                if self.reused:
                    raise CacheMismatchError


class CacheMismatchError(BaseException):
    """Another model's cached detections were used. It is no `Exception`, so that no remedy takes the blame for it."""


class ModelRuns:
    """The unchanged model's run, and its runs under remedies.

    Attributes:
        score_scale: what the model's scores are, where they are percentages or logits.
    """

    def __init__(
        self,
        detector: Detector,
        options: ModelOptions,
        labels: Labels,
        settings: Settings,
        pictures: list[Picture],
        store: Store,
    ) -> None:
        self.detector, self.pictures, self.passes = detector, pictures, CachedPasses(detector, store)
        cached = replace(detector, detect=self.passes, fingerprint=None)
        (self.baseline,) = run_model(replace(options, model=cached), labels, str(settings.images), settings.classes)
        is_converted = self.passes.has_raw_scores and options.score_scale in (PERCENT, LOGIT)
        self.score_scale = options.score_scale if is_converted else None
        self._model = PeopleModel(detector, settings.classes, options.person_ids, self.score_scale, self.passes)

    def run(self, remedies: Sequence[Remedy], images: Flags, name: str, timed: bool = True) -> tuple[Detections, float]:
        """The detections in some of the images, and the time that the remedies add to each."""
        parts: list[Detections] = []
        added: list[float] = []
        for row in track(np.flatnonzero(images).tolist(), name):
            image = self.pictures[row].open()
            if timed and len(added) < _TIMED_IMAGES:
                # Side by side, since the machine may be busier now than when the unchanged model ran.
                added.append(self._seconds(remedies, image) - self._seconds((), image))
            parts.append(detect_with(remedies, self._model, image).as_run(image=row))
        return joined(self.baseline, parts), max(median(added), 0.0) if added else math.nan

    @property
    def seconds(self) -> float:
        """The unchanged model's time per image."""
        return median(self.passes.seconds)

    def _seconds(self, remedies: Sequence[Remedy], image: Image.Image) -> float:
        self.passes.is_timing, started = True, time.perf_counter()
        try:
            detect_with(remedies, self._model, image)
        finally:
            self.passes.is_timing = False
        return time.perf_counter() - started


@contextmanager
def model_runs(options: ModelOptions, labels: Labels, settings: Settings) -> Iterator[ModelRuns]:
    pictures, _ = find_pictures(labels, str(settings.images), options.ignore_exif, options.pixel_range)
    detector = load_detector(options, settings.classes)
    detector = replace(detector, batch_size=options.batch_size or detector.batch_size)
    work = None if detector.is_identified else [each.key for each in pictures]
    with open_store(
        detector.fingerprint and fingerprint_of("fix", detector.fingerprint, detector.precision, work)
    ) as store:
        if options.fresh:
            store.clear()
        try:
            yield ModelRuns(detector, options, labels, settings, pictures, store)
        except CacheMismatchError:
            raise InputError(
                f"{detector.name} no longer gives the detections that an unfinished run cached. They are now "
                "forgotten: run the command again."
            ) from None
        if not detector.is_identified:
            store.clear()
