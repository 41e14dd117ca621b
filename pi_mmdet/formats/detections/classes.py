"""Decide which of a detector's classes are people, and detect class ids that differ from the labels'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.class_names import DUMMY_PARENT, looks_like_people, with_source_classes
from pi_mmdet.core.doubts import CLASSES_ARE_RIGHT, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import CLASS_SYNONYMS
from pi_mmdet.formats.boxes import Boxes
from pi_mmdet.formats.detections.doubts import WeakDoubt
from pi_mmdet.formats.detections.fit_sample import FitSample
from pi_mmdet.formats.detections.unmatched import is_ridden
from pi_mmdet.formats.image_names import as_number, examples, id_text
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.label_parts import class_name

Mask = NDArray[np.bool_]

_NUMBERING_HINT = "A COCO model's person is id 1, BDD100K's 2018 person is id 5, and a class index starts at 0."
_RIDER_HINT = "A bicycle's or motorcycle's box can lie on its rider: leave those classes out."
_MIN_HITS = 3


@dataclass(frozen=True)
class _Evidence:
    """For each class: how often its detections lie on people and on other objects, weighted by confidence."""

    person_hits: NDArray[np.int64]
    other_hits: NDArray[np.int64]
    person_rate: NDArray[np.float64]
    other_rate: NDArray[np.float64]

    @property
    def finds_people(self) -> Mask:
        """The classes whose detections clearly lie on people."""
        likely = (self.person_hits >= _MIN_HITS) & (self.person_rate > np.maximum(3 * self.other_rate, 0.15))
        return likely & (self.person_rate >= 0.4 * self.person_rate[likely].max(initial=0))

    @property
    def may_find_people(self) -> Mask:
        return (self.person_hits >= _MIN_HITS) & (self.person_rate > np.maximum(self.other_rate, 0.1))


def person_classes(
    parts: DetectionParts,
    sample: FitSample,
    sample_boxes: Boxes,
    categories: Mapping[int | str, str],
    classes: Sequence[str],
    person_ids: Any,
    where: str,
) -> tuple[Mask, list[Note]]:
    """Which of `parts.classes` are people."""
    keys = [class_name(id_text(value)) for value in parts.classes]
    if keys in ([], [""]):
        return np.ones(len(keys), bool), []
    if "" in keys:
        row = int((parts.category == keys.index("")).argmax())
        raise InputError(f"{where}, detection {row + 1:,} has a blank class. Fix or remove it.")
    evidence = _count_hits(parts, sample, sample_boxes)
    people = {class_name(name) for name in with_source_classes(classes, [*categories.values(), *keys])}
    numbered = all(as_number(key.removeprefix("-")) is not None for key in keys)
    named = set(categories.values()) if numbered else set(keys)
    people |= {CLASS_SYNONYMS[name] for name in people - named if name in CLASS_SYNONYMS}

    def fit(numbering: dict[str, str]) -> tuple[int, bool]:
        """Its hits on people. A tie goes to one that has a real class for each of the detector's."""
        names = [numbering.get(key, DUMMY_PARENT) for key in keys]
        hits = sum(hits for name, hits in zip(names, evidence.person_hits, strict=True) if name in people)
        return hits, DUMMY_PARENT not in names

    numbering = max(_numberings(categories, parts.indexed), key=fit)
    notes: list[Note] = []
    # Ultralytics' predictions.json has counted a model's classes from 0 in some releases, and from 1 in others.
    for first in (0, 1) if numbered and not parts.indexed else ():
        places = {str(int(place) + first): name for place, name in _numberings(categories, True)[-1].items()}
        if places.keys() >= set(keys) and fit(places) > fit(numbering):
            gained = np.array([places[key] in people and numbering.get(key) not in people for key in keys])
            # A COCO model's bicycles lie on their riders too, but less often than its people do.
            if (evidence.person_rate[gained] > evidence.person_rate.max() / 2).all():
                numbering = places
                notes = [Note(f"{where}: its class numbers are read as places in the labels' classes, from {first}.")]
    expected = {key for key, name in numbering.items() if name in people}
    stated = set() if person_ids is None else _parse_person_ids(person_ids)
    # Numeric ids may be meant for another file of the same audit, so a file with class names ignores them.
    if stated and (numbered or not stated.isdisjoint(keys) or not all(map(str.isdecimal, stated))):
        return _from_person_ids(keys, stated, evidence, where)
    if numbered and not expected:
        return _from_overlaps(keys, evidence, where)

    wanted = expected if numbered else people | expected
    chosen = np.array([key in wanted for key in keys])
    index = "index " if numbered and parts.indexed else ""
    basis = f"the labels' person classes ({index}{_joined(sorted(expected if numbered else people))})"
    if _is_mismatch(chosen, evidence):
        raise InputError(
            f"{where}: people are found by its class {_keys(keys, evidence.finds_people)}, and not by {basis}. "
            f"{_NUMBERING_HINT} Pass --person-ids {_keys(keys, evidence.finds_people)}."
            + (f" {_RIDER_HINT}" if evidence.finds_people.sum() > 1 else "")
        )
    if not chosen.any():
        message = f"{where}: its classes ({examples(sorted(keys), 10)}) do not include {basis}, so AP is 0."
        return chosen, [WeakDoubt(f"{message} If one of them is people, pass --person-ids. {_NUMBERING_HINT}")]
    if numbered:
        return chosen, notes + _check_numbering(keys, chosen, set(numbering), evidence, where)
    # Whether a class of the labels counts is for --classes to say.
    own = ~chosen & np.array([key not in sample.true_classes and not is_ridden(key) for key in keys])
    alike = np.array([looks_like_people(key) or any(name in key for name in people) for key in keys])
    on_people = evidence.finds_people | (alike & (evidence.person_hits > 0) & (evidence.person_rate > 0.5))
    return chosen, _left_out_doubts(keys, chosen, own & (on_people | (alike & evidence.may_find_people)), where)


def class_names(
    parts: DetectionParts, chosen: Mask, categories: Mapping[int | str, str], classes: Sequence[str]
) -> list[str]:
    """What to call each of `parts.classes`. A number takes the labels' name only where their numbering plainly fits."""
    keys = [class_name(id_text(value)) for value in parts.classes]
    if any(as_number(key.removeprefix("-")) is None for key in keys):
        return keys
    people = {class_name(name) for name in with_source_classes(classes, list(categories.values()))}
    people |= {CLASS_SYNONYMS[name] for name in people - set(categories.values()) if name in CLASS_SYNONYMS}
    fitting = {
        tuple(numbering[key] for key in keys)
        for numbering in _numberings(categories, parts.indexed)
        if numbering.keys() >= set(keys) and [numbering[key] in people for key in keys] == chosen.tolist()
    }
    return list(fitting.pop()) if len(fitting) == 1 else [f"class {key}" for key in keys]


def _parse_person_ids(person_ids: Any) -> set[str]:
    if isinstance(person_ids, str):
        person_ids = person_ids.split(",")
    return {class_name(id_text(value)) for value in np.ravel(np.array(person_ids, dtype=object))} - {""}


def _numberings(categories: Mapping[int | str, str], indexed: bool) -> list[dict[str, str]]:
    """The class name of each number, in each way that a detector may have numbered them. The likeliest is first."""
    by_id = sorted(categories, key=lambda number: as_number(str(number)) or 0)
    # MMDetection indexes categories in the file's order, and Ultralytics in the order of their ids.
    orders = [list(categories), by_id] if indexed else []
    if DUMMY_PARENT in categories.values():
        # Roboflow's YOLO export has no dummy parent.
        orders.insert(0, by_id[1:])
    by_index = [{str(index): categories[number] for index, number in enumerate(order)} for order in orders]
    return by_index if indexed else [{class_name(number): name for number, name in categories.items()}, *by_index]


def _count_hits(parts: DetectionParts, sample: FitSample, boxes: Boxes) -> _Evidence:
    category, scores = parts.category[sample.detections], parts.scores[sample.detections]
    low = min(0.0, scores.min(initial=0))
    weights = ((scores - low) / max(scores.max(initial=0) - low, 1e-9)) ** 2 + 1e-3
    count = len(parts.classes)
    total = np.bincount(category, weights, count).clip(1e-9)
    hits = sample.hits(boxes)
    person_hits, other_hits = (np.bincount(category[hit], minlength=count) for hit in hits)
    person_rate, other_rate = (np.bincount(category[hit], weights[hit], count) / total for hit in hits)
    return _Evidence(person_hits, other_hits, person_rate, other_rate)


def _is_mismatch(chosen: Mask, evidence: _Evidence) -> bool:
    """Whether another class finds people, while the chosen classes find almost none."""
    others = evidence.finds_people & ~chosen
    if not others.any():
        return False
    own_hits, others_hits = evidence.person_hits[chosen].sum(), evidence.person_hits[others].sum()
    if not (evidence.finds_people & chosen).any():
        return bool(others_hits > 3 * own_hits)
    # When every id is one too low, the riders land on a chosen id and the pedestrians do not.
    as_sure = evidence.person_rate[others].max() > 0.75 * evidence.person_rate[chosen].max()
    return bool(as_sure and others_hits > max(own_hits, 10))


def _from_person_ids(keys: list[str], stated: set[str], evidence: _Evidence, where: str) -> tuple[Mask, list[Note]]:
    chosen = np.array([key in stated for key in keys])
    if not chosen.any():
        message = (
            f"{where} has no detection of --person-ids {_joined(sorted(stated))}, so AP is 0: its classes are "
            f"{examples(sorted(keys), 10)}. {_NUMBERING_HINT}"
        )
        if evidence.finds_people.any():
            raise InputError(f"{message} Pass --person-ids {_keys(keys, evidence.finds_people)}.")
        return chosen, [WeakDoubt(message)]
    if not _is_mismatch(chosen, evidence):
        return chosen, []
    message = f"{where}: class {_keys(keys, evidence.finds_people)} finds people far better than --person-ids does."
    return chosen, [WeakDoubt(f"{message} {_NUMBERING_HINT}")]


def _from_overlaps(keys: list[str], evidence: _Evidence, where: str) -> tuple[Mask, list[Note]]:
    """Choose by overlap with the labelled people, for labels that have no class ids, such as BDD100K's."""
    message = f"{where} numbers its classes, and the labels do not say which number is people."
    if len(keys) == 1 and evidence.other_hits[0] < _MIN_HITS + 3 * evidence.person_hits[0]:
        return np.ones(1, bool), [Note(f"{message} Its only class, {keys[0]}, was taken as people.")]
    chosen = evidence.finds_people
    if chosen.any() and evidence.may_find_people.sum() == 1:
        # A class that is too rare to show what it finds may be riders.
        unclear = ~chosen & (evidence.person_hits > 1) & (evidence.person_rate > 0.5)
        taken = Note(f"{message} Class {_keys(keys, chosen)} lies on the labelled people, and was taken as people.")
        return chosen, [taken, *_left_out_doubts(keys, chosen, unclear, where)]
    if evidence.may_find_people.any():
        hint = f"Boxes of class {_keys(keys, evidence.may_find_people)} lie on labelled people. {_RIDER_HINT}"
    else:
        hint = f"Its classes are {examples(sorted(keys), 10)}."
    raise InputError(f"{message} Pass --person-ids, from the model's class list. {hint} {_NUMBERING_HINT}")


def _check_numbering(keys: list[str], chosen: Mask, known: set[str], evidence: _Evidence, where: str) -> list[Note]:
    """Two numberings can agree on `person` and differ on the rest: COCO's bicycle has the id of det_20's rider."""
    if (left_out := evidence.finds_people & ~chosen & (evidence.person_hits >= 10)).any():
        return _left_out_doubts(keys, chosen, left_out, where)
    on_others = evidence.other_hits >= np.maximum(10, 3 * evidence.person_hits)
    doubtful = chosen & ~evidence.may_find_people
    right = chosen & ~doubtful
    if not right.any() or not doubtful.any():
        return []
    message = (
        f"{where}: class {_keys(keys, doubtful)} is people in the labels' numbering, but its detections do not lie on "
        f"people. If the model has its own numbering, pass --person-ids {_keys(keys, evidence.finds_people | right)}"
    )
    foreign = sorted(set(keys) - known)
    if foreign or (doubtful & on_others & (evidence.other_rate > 0.4)).any():
        hint = f" (it also has the classes {examples(foreign)}, which the labels lack)" if foreign else ""
        raise InputError(f"{message}{hint}; if not, --person-ids {_keys(keys, chosen)}.")
    return [WeakDoubt(f"{message}.")] if (doubtful & on_others).any() else []


def _left_out_doubts(keys: list[str], chosen: Mask, left_out: Mask, where: str) -> list[Note]:
    message = (
        f"{where}: class {_keys(keys, left_out)} also lies on people, and is left out. If it is people, pass "
        f"--person-ids {_keys(keys, chosen | left_out)}. {_RIDER_HINT}"
    )
    return [Doubt(message, CLASSES_ARE_RIGHT)] if left_out.any() else []


def _keys(keys: list[str], chosen: Mask) -> str:
    return _joined(
        sorted((key for key, take in zip(keys, chosen, strict=True) if take), key=lambda key: (len(key), key))
    )


def _joined(keys: Sequence[str]) -> str:
    return ",".join(key[:40] for key in keys[:20])
