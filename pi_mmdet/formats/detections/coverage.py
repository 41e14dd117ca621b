"""Tell the images in which a model found nothing from those that it never ran on.

Most formats write nothing for either. So we ask whether the model, as it behaves on the other images, could have been
silent on these.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import SKIN_TONE, TRACK_IDS, VIDEO, is_id_name
from pi_mmdet.formats.boxes import Rows
from pi_mmdet.formats.detections.doubts import WeakDoubt
from pi_mmdet.formats.detections.scores import is_cut_off
from pi_mmdet.formats.image_names import NO_ROW, examples
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts

ALL_RAN = "all-images-ran"

#: The chance below which a block of absent images is no accident.
_CHANCE = 2e-3
#: Misses come together, as in a dark scene, so a model may be silent this many times as often as they predict.
_ALLOWANCE = 3
#: The share of images on which any model with a high threshold may be silent.
_USUAL_SILENCE = 0.25
#: Silence that its misses do not explain keeps gates from passing from this share up, as lost images dilute a gap.
_HARMLESS_SILENCE = 0.05
_FEWEST_IMAGES, _SPARE_BOXES = 3, 3
#: A run with detections in fewer images than this shows nothing of how its model behaves.
_FEWEST_TO_JUDGE = 5
#: Attributes of an image that can blind a model. Others, such as a site, are likelier to say where it was run.
_CONDITIONS = (SKIN_TONE, "time_of_day", "weather", "lighting")
_MOST_LEVELS = 12


def images_seen(parts: DetectionParts, rows: Rows, labels: Labels) -> int | None:
    """How many images the model ran on, where its file shows that to be fewer than the labels have."""
    seen = parts.images_seen
    if seen is None and parts.lists_every_image and ALL_RAN not in labels.assumed:
        seen = len(np.unique(rows[rows != NO_ROW]))
    return seen if seen is not None and seen < len(labels.images) else None


def coverage_notes(parts: DetectionParts, rows: Rows, labels: Labels, is_person: Flags, where: str) -> list[Note]:
    """Count the detections in images that the labels lack, and doubt a run that lacks images with people."""
    notes = []
    counts = np.bincount(parts.image, minlength=len(rows))
    unknown = np.flatnonzero((rows == NO_ROW) & (counts > 0)).tolist()
    if unknown:
        message = (
            f"{where}: {counts[unknown].sum():,} of {counts.sum():,} detections are left out, because their "
            f"{len(unknown):,} images are not in the labels ({examples(parts.images[row] for row in unknown)})."
        )
        notes.append(Note(message))
    counted = is_person & ~labels.boxes["crowd"].to_numpy() & ~labels.boxes["ignore"].to_numpy()
    people = np.bincount(labels.boxes["image"].to_numpy()[counted], minlength=len(labels.images))
    absent = people > 0
    absent[rows[rows != NO_ROW]] = False
    if seen := images_seen(parts, rows, labels):
        message = f"{where} is a run on {seen:,} of {len(people):,} images, and lacks the false positives of the rest."
        notes.append(Note(f"{message} No gate on false positives passes.", "warning"))
    if not len(rows) or not absent.any():
        return notes

    found = np.bincount(rows + 1, counts, minlength=len(people) + 1)[1:].astype(np.int64)
    message = (
        f"{where} has nothing for {absent.sum():,} of the {np.count_nonzero(people):,} images with people "
        f"({examples(labels.images['name'][absent])})"
    )
    cause: str | None = "It lists the images that the model ran on, and those are not among them."
    if not parts.lists_every_image and counts.all():
        cause = _absent_block(labels, counted, people > 0, absent)
        if cause is None and np.count_nonzero(found[people > 0]) < min(_FEWEST_TO_JUDGE, absent.sum()):
            return [*notes, WeakDoubt(f"{message}, who count as missed. Check that the model ran on them.", ALL_RAN)]
        too_many = partial(_too_many, found=found, keeps_only_sure=is_cut_off(parts.scores), has_unknown=bool(unknown))
        cause = cause or too_many(people)
        for name, blind in _blind_spots(labels, counted, people, found) if cause else ():
            # Where it found something, the model did run, so a block of absent images there is still a sign.
            rest = (people > 0) & (~blind | found[blind].any())
            if not (_absent_block(labels, counted, rest, absent & rest) or too_many(people * ~blind)):
                message += f", above all where {name}. They count as missed. Check that the model ran on them."
                return [*notes, WeakDoubt(message, ALL_RAN)]
        if cause is None and (sign := too_many(people, usual=_HARMLESS_SILENCE)):
            return [*notes, WeakDoubt(f"{message}, who count as missed. {sign}", ALL_RAN)]
    if cause is None:
        return [*notes, Note(f"{message}, who count as missed.")]
    fix = "Run the model on the rest, or give only the labels of the images that it ran on."
    return [*notes, Doubt(f"{message}. {cause} {fix}", ALL_RAN)]


def _blind_spots(labels: Labels, counted: Flags, people: Ints, found: Ints) -> Iterator[tuple[str, Flags]]:
    """Each kind of person or condition in whose images the model is far more often silent, with those images."""
    image, silent = labels.boxes["image"].to_numpy()[counted], found == 0
    for name in labels.attribute_names:
        if name not in _CONDITIONS and (name in labels.image_attributes or is_id_name(name)):
            continue
        codes, levels = pd.factorize(labels.attribute(name)[counted])
        for code, level in enumerate(levels if len(levels) <= _MOST_LEVELS else ()):
            blind = (people > 0) & (np.bincount(image[codes == code], minlength=len(people)) == people)
            rest = (people > 0) & ~blind
            # A model that often has a box to spare elsewhere would have left one here.
            has_run = found[blind].any() or (found > people)[~blind].sum() * blind.sum() < -np.log(_CHANCE) * rest.sum()
            if has_run and blind.any() and rest.any():
                error = np.sqrt(silent[people > 0].var() * (1 / blind.sum() + 1 / rest.sum()))
                if silent[blind].mean() - silent[rest].mean() > 4 * error:
                    yield f"{name} is `{level!s:.80}`", blind


def _absent_block(labels: Labels, counted: Flags, has_people: Flags, absent: Flags) -> str | None:
    """The cause, if a whole block of images is absent, which so many silent images in random places would not be."""
    for block, cause in _blocks(labels, np.flatnonzero(has_people), absent):
        drawn = np.arange(_chances(labels, counted, block))
        if len(block) >= _FEWEST_IMAGES and ((absent.sum() - drawn) / (has_people.sum() - drawn)).prod() < _CHANCE:
            return cause
    return None


def _blocks(labels: Labels, images: Rows, absent: Flags) -> Iterator[tuple[Rows, str]]:
    """Absent images that a run would leave out together, the likeliest to be noticed first."""
    names = labels.images["name"].take(images)
    parts = {
        kind: labels.image_attributes[kind].take(images) for kind in ("split", VIDEO) if kind in labels.image_attributes
    }
    parts["folder"] = names.map(lambda name: name.replace("\\", "/").rpartition("/")[0])
    for kind, values in parts.items():
        codes, found = pd.factorize(values)
        sizes, ran = (np.bincount(each + 1, minlength=len(found) + 1)[1:] for each in (codes, codes[~absent[images]]))
        if len(unrun := np.flatnonzero(ran == 0)):
            largest = unrun[sizes[unrun].argmax()]
            hint = (
                " One split's labels are its folder, or a list such as ImageSets/Main/val.txt."
                if kind == "split"
                else ""
            )
            yield images[codes == largest], f"They include the whole {kind} `{found[largest]!s:.80}`.{hint}"
    for order in (images, images[np.argsort(names.to_numpy(), kind="stable")]):
        # The lengths of the stretches of absent images, of which the first and the last may be 0.
        lengths = np.diff(np.flatnonzero(np.r_[True, ~absent[order], True])) - 1
        longest_inside = lengths[1:-1].max(initial=0)
        if lengths[-1] > 2 * longest_inside:
            yield order[-lengths[-1] :], f"They include the last {lengths[-1]:,}, as if the run had stopped early."
        if lengths[0] > 2 * longest_inside:
            yield order[: lengths[0]], f"They include the first {lengths[0]:,}, as if the run had skipped them."


def _chances(labels: Labels, counted: Flags, block: Rows) -> int:
    """How many chances the model had to find somebody. A person who is missed in a video stays missed."""
    rows = np.flatnonzero(counted & np.isin(labels.boxes["image"].to_numpy(), block))
    ids = [labels.box_attributes[name].take(rows) for name in TRACK_IDS if name in labels.box_attributes]
    if not ids and VIDEO in labels.image_attributes:
        ids = [labels.boxes["label_id"].take(rows).replace("", None)]
    return min([len(block), *(each.nunique() + int(each.isna().sum()) for each in ids)])


def _too_many(
    people: Ints, found: Ints, keeps_only_sure: bool, has_unknown: bool, usual: float = _USUAL_SILENCE
) -> str | None:
    """The cause, if more images are absent than the model's misses in the others explain."""
    people, found = people[people > 0], found[people > 0]
    ran, several = found > 0, (found > 0) & (people > 1)
    lone = np.count_nonzero(found[several] == 1)
    if ran.sum() >= _FEWEST_TO_JUDGE and np.median(found[ran] - people[ran]) >= _SPARE_BOXES:
        # It saves boxes to spare, so an image with none is no commoner than one with one or two.
        limit = float(_ALLOWANCE * np.count_nonzero(ran & (found <= 2)) + 1)
    elif several.sum() < _FEWEST_IMAGES:
        # With one person in each image, the others say nothing of how often it misses.
        limit = len(people) * (2 * _USUAL_SILENCE if keeps_only_sure else _USUAL_SILENCE)
    else:
        # Li and Mantel's estimate of a binomial rate from a sample in which the zeros cannot be seen, at its lowest.
        trials = people[several].sum() - lone
        recall = (np.minimum(found, people)[several].sum() - lone + 1) / (trials + 2)
        recall = max(recall - 3 * np.sqrt(recall * (1 - recall) / trials), 0)
        expected = ((1 - recall) ** people).sum()
        limit = max(min(_ALLOWANCE * expected, (len(people) + expected) / 2), usual * len(people))
    if np.count_nonzero(~ran) <= max(limit, _FEWEST_IMAGES - 1):
        return None
    others = ", or the two files name them differently" if has_unknown else ""
    return f"That is more than its misses in the other images explain, so it may have run on only a part{others}."
