"""What every kind of model is turned into, and which of its classes are people."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import xxhash
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.version import __version__
from pi_mmdet.core.vocabulary import CLASS_SYNONYMS
from pi_mmdet.formats.image_names import examples, id_text
from pi_mmdet.formats.readers.shared.label_parts import class_name


class Found(msgspec.Struct, array_like=True, gc=False):
    """One image's detections of every class.

    Attributes:
        boxes: `x1, y1, x2, y2` in the pixels of the image that the model was given.
        labels: each box's class, as a name or as a number in text. Empty for a model that finds only people.
    """

    boxes: list[tuple[float, float, float, float]]
    scores: list[float]
    labels: list[str]

    @classmethod
    def of(cls, boxes: Any, scores: Any, labels: Any = ()) -> "Found":
        """From lists, arrays or tensors on any device."""
        boxes, scores, labels = (each.tolist() if hasattr(each, "tolist") else each for each in (boxes, scores, labels))
        corners = np.array(boxes, np.float64) if len(boxes) else np.empty((0, 4))
        if corners.shape != (len(scores), 4) or np.ndim(scores) != 1 or len(labels) not in (0, len(scores)):
            raise ValueError(f"boxes of shape {corners.shape}, {len(scores)} scores and {len(labels)} labels")
        plain = [label.item() if hasattr(label, "item") else label for label in labels]
        names = {label: class_name(id_text(label)) for label in set(plain)}
        return cls(corners.tolist(), list(map(float, scores)), [names[label] for label in plain])

    def is_close_to(self, other: "Found") -> bool:
        """The same detections, but for the rounding of float32."""
        return (
            (self.labels, len(self.scores)) == (other.labels, len(other.scores))
            and np.allclose(self.scores, other.scores, rtol=0, atol=1e-5)
            and np.allclose(self.boxes, other.boxes, rtol=0, atol=1e-2)
        )


@dataclass(frozen=True)
class Detector:
    """A loaded model. To wrap one, `dataclasses.replace` its `detect`, and add the change to its `fingerprint`.

    Attributes:
        detect: takes RGB images that all have one size, so that none is padded to fit another.
        fingerprint: a hash of all that we can see of the model. With None, nothing is cached.
        is_identified: the fingerprint covers the whole model, which is never so where it runs the user's own code.
            Otherwise its cached detections serve only to resume a run that did not finish.
        classes: the name of each class number, if the model says. A model with one class and no name for it has "".
        batch_size: how many images it takes at once, unless the user says otherwise.
        is_function: the user's function, so its boxes are checked for a wrong convention.
        precision: the number format that its heavy layers run in, where we know it.
        weights: a hash of its weights alone, the same on any machine, where we can see them.
        at_resolution: for a model that scales its own input. Inside it, `detect` scales to that multiple of the size.
        canvas: for a model whose images are padded, the height and width of an image with its padding.
    """

    name: str
    detect: Callable[[Sequence[Image.Image]], list[Found]]
    fingerprint: str | None
    classes: Mapping[int, str] = field(default_factory=dict)
    batch_size: int = 1
    is_function: bool = False
    notes: tuple[Note, ...] = ()
    is_identified: bool = False
    precision: str | None = None
    weights: str | None = None
    at_resolution: Callable[[float], AbstractContextManager[object]] | None = None
    canvas: Callable[[Image.Image], tuple[float, float]] | None = None


def fingerprint_of(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr((__version__, parts)).encode(errors="backslashreplace"))


def stated_classes(person_ids: Any) -> set[str]:
    listed = person_ids.split(",") if isinstance(person_ids, str) else np.ravel(np.array(person_ids, object))
    return {class_name(id_text(value)) for value in listed} - {""}


def person_labels(detector: Detector, seen: Collection[str], classes: Sequence[str], person_ids: Any) -> set[str]:
    """The values of `Found.labels` that are people, among the model's own classes, or else among those `seen`."""
    names = {str(number): class_name(name) for number, name in detector.classes.items()}
    names = names or {label: label for label in sorted(seen)}
    if person_ids is not None:
        wanted = stated_classes(person_ids)
        # A misspelt class beside a right one would leave its people out.
        if detector.classes and (unknown := wanted - {*names, *names.values()}):
            wanted = unknown
    else:
        wanted = {class_name(name) for name in classes}
        wanted |= {CLASS_SYNONYMS[name] for name in wanted - set(names.values()) if name in CLASS_SYNONYMS}
        if list(names.values()) == [""]:
            return set(names)
    chosen = {label for label, name in names.items() if name in wanted or label in wanted}
    if names and not chosen:
        shown = (label if name in ("", label) else f"{label} {name}" for label, name in names.items())
        raise InputError(
            f"{detector.name} has no class {' or '.join(sorted(wanted))}: "
            f"{'its classes are' if detector.classes else 'it returned the classes'} {examples(shown, 12)}. "
            "Pass --person-ids with the names or numbers of those that are people."
        )
    return chosen
