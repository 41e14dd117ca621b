"""Doubt the labels where confident detections of people are false positives only because of how they are read."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats
from pi_mmdet.core.doubts import CLASSES_ARE_RIGHT, CROWDS_ARE_CROWDS, Doubt
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.formats.boxes import Boxes, Rows, paired_intersection, paired_iou
from pi_mmdet.formats.detections.fit_sample import FitSample

_FEWEST = 3
#: The share of a class's boxes, and of the confident detections, from which there is a doubt.
_SHARE_OF_CLASS, _SHARE_OF_DETECTIONS = 1 / 3, 0.05


def is_ridden(name: str) -> bool:
    """Whether a box of this class can be much the same as its rider's."""
    return bool(re.fullmatch(r"(.*(bike|cycle|scooter|moped|wheelchair|horse)|motor)s?", name))


def unmatched_notes(
    sample: FitSample, boxes: Boxes, scores: Floats, of_people: Flags, classes: Sequence[str], where: str
) -> list[Note]:
    """`boxes`, `scores` and `of_people` describe the sample's detections."""
    on_person, on_other = (hit & of_people for hit in sample.hits(boxes))
    if not on_person.any():
        return []
    low, median = np.quantile(scores[on_person], [0.1, 0.5])
    confident = of_people & (scores >= median)
    texts = _other_class_texts(sample, boxes, on_other & (scores >= low))
    # Somebody who names the classes has chosen to leave the others out.
    is_chosen = tuple(classes) != PERSON_CLASSES
    notes = [Note(f"{where}: {text}") if is_chosen else Doubt(f"{where}: {text}", CLASSES_ARE_RIGHT) for text in texts]
    inside = _count_inside_ignored(sample, boxes, confident & ~on_person)
    if inside >= max(_FEWEST, _SHARE_OF_DETECTIONS * confident.sum()):
        message = (
            f"{where}: {inside:,} of {confident.sum():,} sampled confident detections lie inside a box marked "
            "`ignore`, and are false positives, because that box is read as one person. If such boxes are regions, as "
            "in CityPersons, give them `iscrowd` 1."
        )
        notes.append(Doubt(message, CROWDS_ARE_CROWDS))
    return notes


def _other_class_texts(sample: FitSample, boxes: Boxes, chosen: Flags) -> list[str]:
    found, true = _pairs(sample, chosen, ~sample.true_is_person)
    matched = np.unique(true[paired_iou(boxes[found], sample.true_boxes[true]) >= 0.5])
    totals = Counter(sample.true_classes)
    return [
        f"its detections of people match {count:,} of {totals[name]:,} sampled boxes of the class `{name:.40}`, which "
        "is left out, so they are false positives. If those are people, add the class to --classes. If the model "
        "finds that class too, its file must say each box's class."
        for name, count in Counter(sample.true_classes[matched]).most_common(3)
        if count >= max(_FEWEST, _SHARE_OF_CLASS * totals[name]) and name not in PERSON_CLASSES and not is_ridden(name)
    ]


def _count_inside_ignored(sample: FitSample, boxes: Boxes, chosen: Flags) -> int:
    found, true = _pairs(sample, chosen, sample.true_is_person & sample.true_is_ignored)
    inside = paired_intersection(boxes[found], sample.true_boxes[true]) > boxes[found, 2] * boxes[found, 3] / 2
    return len(np.unique(found[inside]))


def _pairs(sample: FitSample, detections: Flags, truth: Flags) -> tuple[Rows, Rows]:
    found, true = sample.pairs
    wanted = detections[found] & truth[true]
    return found[wanted], true[wanted]
