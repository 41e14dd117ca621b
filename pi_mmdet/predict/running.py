"""Runs a detector on the images that it has not seen, and gathers its detections of people."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats.images import open_image
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.predict.checks import check_fit, check_found
from pi_mmdet.predict.detector import Detector, Found, person_labels
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.predict.pictures import Picture, find_pictures
from pi_mmdet.predict.store import Store, open_store

_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class ModelOptions:
    """The flags that every command which runs a model shares. docs/predict.md describes them."""

    model: Any
    checkpoint: PathLike | None = None
    device: str | None = None
    batch_size: int | None = None
    person_ids: Any = None
    ignore_exif: bool = False
    fresh: bool = False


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
) -> list[Detections]:
    """The model's detections of people in the labels' images as they are, and then under each alteration."""
    if options.batch_size is not None and (not isinstance(options.batch_size, Integral) or options.batch_size < 1):
        raise InputError(f"--batch-size {options.batch_size!r} is out of range. Give a whole number, 1 or more.")
    pictures, notes = find_pictures(labels, folder, options.ignore_exif)
    detector = load_detector(options.model, options.checkpoint, options.device)
    detector = replace(detector, batch_size=options.batch_size or detector.batch_size)
    # Where the model names its classes, a wrong name is reported before the run and not after it.
    people = person_labels(detector, (), classes, options.person_ids)
    runs: list[Detections] = []
    reused = 0
    with open_store(detector.fingerprint, fresh=options.fresh) as store:
        for alteration in (None, *alterations):
            keys = [f"{each.digest} {each.follows_tag} {alteration.key if alteration else ''}" for each in pictures]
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
            runs.append(_of_people(name, (store[key] for key in keys), people))
    notes += [*detector.notes, *_reuse_notes(detector, reused, len(pictures) * len(runs))]
    if not len(runs[0].scores):
        notes.append(Note(f"{detector.name} found no person in any image, so AP is 0.", "warning"))
    elif detector.is_function and len(labels.boxes):
        notes += check_fit(runs[0], labels, classes)
    return [replace(runs[0], notes=tuple(notes)), *runs[1:]]


def _detect(
    detector: Detector, waiting: dict[str, Picture], alteration: Alteration | None, store: Store
) -> Generator[str, None, None]:
    """Yield each key once its detections are stored."""
    batches = _batches(waiting, detector.batch_size)

    def read(keys: list[str]) -> list[Image.Image]:
        return [open_image(waiting[key].path, follow_tag=waiting[key].follows_tag) for key in keys]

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
        by_size[picture.size].append(key)
    return [keys[start : start + size] for keys in by_size.values() for start in range(0, len(keys), size)]


def _found_in(detector: Detector, images: list[Image.Image], first: Picture) -> list[Found]:
    where = f"{detector.name} failed on {first.path if len(images) == 1 else f'the batch that starts at {first.path}'}"
    try:
        found = detector.detect(images)
        for each in found:
            check_found(each, first.size, detector.is_function)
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


def _reuse_notes(detector: Detector, reused: int, total: int) -> list[Note]:
    if not reused:
        return []
    text = f"The detections of {reused:,} of {total:,} images were kept from an earlier run of {detector.name}."
    advice = " If the function has changed in a way that its source and weight files do not show, pass --fresh."
    return [Note(text + advice * detector.is_function)]
