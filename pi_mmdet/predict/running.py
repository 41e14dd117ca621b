"""Runs a detector on the images that it has not seen, and gathers its detections of people."""

import math
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Protocol

import numpy as np
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats.readers.shared.conventions import clipped_like_labels
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.predict.checks import check_found, check_padding, checked_against_labels, on_one_score_scale
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of, person_labels
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.predict.pictures import Picture, find_pictures
from pi_mmdet.predict.store import Store, open_store

_BATCHES_AHEAD = 2
#: Before cached detections are used, the model runs again on at least this many of their images, and on this share.
_FEWEST_CHECKED, _SHARE_CHECKED = 3, 0.01


class Alteration(Protocol):
    """A change to each image before the model sees it. It keeps the image's size."""

    @property
    def name(self) -> str: ...
    @property
    def key(self) -> str:
        """Differs whenever the pixels might."""

    def apply(self, image: Image.Image, digest: str) -> Image.Image: ...


def run_model(
    options: ModelOptions,
    labels: Labels,
    folder: PathLike,
    classes: Sequence[str],
    alterations: Sequence[Alteration] = (),
    *,
    check: bool = True,
) -> list[Detections]:
    """The model's detections of people in the labels' images as they are, and then under each alteration.

    `options.model` may be a `Detector`. With `check`, detections that do not fit the labels are refused.
    """
    pictures, notes = find_pictures(labels, folder, options.ignore_exif, options.pixel_range)
    detector = load_detector(options, classes)
    detector = replace(detector, batch_size=options.batch_size or detector.batch_size)
    # Where the model names its classes, a wrong name is reported before the run and not after it.
    people = person_labels(detector, (), classes, options.person_ids)
    work = None if detector.is_identified else ([each.key for each in pictures], [each.key for each in alterations])
    runs: list[Detections] = []
    reused = 0
    with open_store(detector.fingerprint and fingerprint_of(detector.fingerprint, detector.precision, work)) as store:
        if options.fresh or not _repeats_cached(detector, pictures, store):
            store.clear()
        for alteration in (None, *alterations):
            keys = [f"{each.key} {alteration.key}" if alteration else each.key for each in pictures]
            waiting = {key: each for key, each in zip(keys, pictures, strict=True) if key not in store}
            reused += sum(key not in waiting for key in keys)
            name = alteration.name if alteration else detector.name
            with closing(_detect(detector, waiting, alteration, store)) as done:
                deque(track(done, name, len(waiting)), 0)
            seen = {label for key in keys for label in store[key].labels}
            # An altered image may show no person at all, so only the unaltered ones can show a wrong class name.
            if not runs:
                people = person_labels(detector, seen, classes, options.person_ids)
            elif not detector.classes and seen:
                people = person_labels(detector, seen | people, classes, options.person_ids)
            runs.append(replace(_of_people(name, (store[key] for key in keys), people), precision=detector.precision))
        if not detector.is_identified:
            store.clear()
    if reused:
        total = len(pictures) * len(runs)
        notes.append(Note(f"The detections of {reused:,} of {total:,} images were cached by an earlier run."))
    notes += check_padding(detector, runs[0], labels, pictures, classes)
    runs[0] = replace(runs[0], notes=(*notes, *detector.notes))
    if check:
        runs = on_one_score_scale(runs, options.score_scale)
        runs[0] = checked_against_labels(runs[0], labels, pictures, classes, detector.is_function)
        runs[1:] = [replace(run, boxes=clipped_like_labels(labels, run.image, run.boxes)) for run in runs[1:]]
    return runs


def _repeats_cached(detector: Detector, pictures: list[Picture], store: Store) -> bool:
    """Whether the model still gives what is cached, on the images with the most boxes and on others spread evenly."""
    by_key = {each.key: each for each in pictures}
    # Whole batches, because a GPU rounds differently in a batch of another size.
    batches = _batches({key: each for key, each in by_key.items() if key in store}, detector.batch_size)
    if not batches:
        return detector.is_identified
    batches.sort(key=lambda keys: -sum(len(store[key].scores) for key in keys))
    count = math.ceil(max(_FEWEST_CHECKED, _SHARE_CHECKED * sum(map(len, batches))) / len(batches[0]))
    for keys in batches[:: math.ceil(len(batches) / count)]:
        found = _found_in(detector, [by_key[key].open() for key in keys], by_key[keys[0]])
        if not all(each.is_close_to(store[key]) for key, each in zip(keys, found, strict=True)):
            return False
    # Two models that find nothing cannot be told apart.
    return any(store[key].scores for key in batches[0])


def _detect(
    detector: Detector, waiting: dict[str, Picture], alteration: Alteration | None, store: Store
) -> Generator[str, None, None]:
    """Yield each key once its detections are stored."""
    batches = _batches(waiting, detector.batch_size)

    def read(keys: list[str]) -> list[Image.Image]:
        return [waiting[key].open() for key in keys]

    with ThreadPoolExecutor(_BATCHES_AHEAD) as readers:
        reading: deque[Future[list[Image.Image]]] = deque(
            readers.submit(read, keys) for keys in batches[:_BATCHES_AHEAD]
        )
        for position, keys in enumerate(batches, start=_BATCHES_AHEAD):
            reading.extend(readers.submit(read, later) for later in batches[position : position + 1])
            images = reading.popleft().result()
            if alteration:
                images = [alteration.apply(image, waiting[key].digest) for key, image in zip(keys, images, strict=True)]
            store.put(dict(zip(keys, _found_in(detector, images, waiting[keys[0]]), strict=True)))
            yield from keys


def _batches(waiting: dict[str, Picture], size: int) -> list[list[str]]:
    """Only images of one size share a batch: padding an image to fit another changes what a network finds in it."""
    by_size = defaultdict(list)
    for key, picture in waiting.items():
        by_size[picture.frame.size].append(key)
    return [keys[start : start + size] for keys in by_size.values() for start in range(0, len(keys), size)]


def _found_in(detector: Detector, images: list[Image.Image], first: Picture) -> list[Found]:
    where = f"{detector.name} failed on {'' if len(images) == 1 else 'the batch that starts at '}{first.frame.path}"
    try:
        found = detector.detect(images)
        for each in found:
            check_found(each, first.frame.size, detector.is_function)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise InputError(f"{where}: the device is out of memory. Lower --batch-size, or pass --device cpu.") from None
    return found


def _of_people(name: str, found: Iterator[Found], people: set[str]) -> Detections:
    boxes, scores = [], []
    for each in found:
        chosen = np.array([label in people for label in each.labels] or [True] * len(each.scores), bool)
        boxes.append(np.array(each.boxes, np.float64).reshape(-1, 4)[chosen])
        scores.append(np.array(each.scores, np.float64)[chosen])
    corners = np.concatenate(boxes)
    sizes = (corners[:, 2:] - corners[:, :2]).clip(0)
    image = np.repeat(np.arange(len(scores), dtype=np.int64), list(map(len, scores)))
    return Detections(name, image, np.hstack([corners[:, :2], sizes]), np.concatenate(scores))
