"""`load_labels` reads ground truth in any format, and joins group tables to it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.core.doubts import CROWDS_ARE_CROWDS, CROWDS_ARE_PEOPLE, Doubt, answered, checked_assumptions
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import DS, LS, PERSON_CLASSES, SKIN_TONE
from pi_mmdet.formats.attributes import fold_skin_tone
from pi_mmdet.formats.groups.joining import join_groups
from pi_mmdet.formats.labels.cache import cached_labels
from pi_mmdet.formats.labels.repeats import overlap_notes, without_repeats
from pi_mmdet.formats.readers.labels.label_files import read_label_source
from pi_mmdet.formats.readers.shared import in_memory
from pi_mmdet.formats.readers.shared.label_parts import attribute_tables
from pi_mmdet.formats.tones import TONE_SCALES, check_tone_scale

_KITTI_SITTING = "person_sitting"


def load_labels(
    source: Any,
    groups: Any = (),
    *,
    tone_scale: str | None = None,
    masks: bool = False,
    cache: bool = False,
    classes: Sequence[str] = PERSON_CLASSES,
    images: str | os.PathLike[str] | None = None,
    box_format: str | None = None,
    assume: str | Sequence[str] = (),
) -> Labels:
    """Read ground truth in any of the formats in docs/formats.md.

    Args:
        source: a file, a folder of per-image files, loaded JSON, a dict of arrays per image, a DataFrame, or `Labels`.
        groups: group tables (paths or DataFrames), or the label files or folder of the paper's release.
        tone_scale: `fitzpatrick` or `monk`, for skin tones given as numbers. None is Fitzpatrick, with a warning.
        masks: keep COCO's `segmentation`, where it is real.
        cache: keep the parsed labels in the user's cache folder, for as long as their files do not change.
        classes: the categories that are people, which the rows of a group table should describe.
        images: the folder of images. YOLO and Open Images need their sizes, and it chooses among YOLO's splits.
        box_format: that of a dict of arrays per image, if its boxes cannot be corners.
        assume: values of `--assume`. A doubt that they leave open is a warning here, and stops an audit or training.

    Raises:
        InputError: naming the file, the record and the fix.
    """
    check_tone_scale(tone_scale)
    assumed = checked_assumptions(assume)
    if isinstance(source, Labels):
        labels = source
    elif in_memory.is_in_memory(source):
        labels = _with_folded_tones(in_memory.read_labels(source, classes, box_format), tone_scale)
    else:
        # A pipe can be read only once.
        is_stored = isinstance(source, str | os.PathLike) and (os.path.isfile(source) or os.path.isdir(source))
        read = cached_labels if cache and is_stored else read_label_source
        labels = read(source, masks=masks, images=None if images is None else Path(images))
        labels = _with_folded_tones(labels, tone_scale)
    labels = _with_crowds_of(replace(labels, assumed=labels.assumed | assumed), classes)
    labels = _with_flagged_people(_with_sitting_people_ignored(labels, classes), classes)
    if tables := _each_table(groups):
        # A repeat with an id of its own stays for now, since a table may name either copy.
        labels = join_groups(without_repeats(labels, classes, same_id=True), tables, tone_scale, classes)
    labels = without_repeats(labels, classes)
    notes = [*labels.notes, *([] if isinstance(source, Labels) else overlap_notes(labels, classes))]
    return replace(labels, notes=tuple(answered(notes, labels.assumed)))


def _each_table(groups: Any) -> list[Any]:
    if isinstance(groups, str | os.PathLike | pd.DataFrame | dict | Labels):
        return [groups]
    tables = list(groups or ())
    # The paper's release, once loaded, is itself a list.
    is_one_file = bool(tables) and isinstance(tables[0], dict) and "name" in tables[0]
    return [tables] if is_one_file else tables


def _with_crowds_of(labels: Labels, classes: Sequence[str]) -> Labels:
    """`other person` is a crowd of `person`, which must still count when people are scored as `pedestrian`."""
    names = [name.lower() for name in classes]
    scored = next((name for name in names if name != "rider" and looks_like_people(name)), None)
    if "person" in names or scored is None:
        return labels
    category = labels.boxes["category"]
    renamed = category.astype(str).mask((category == "person") & labels.boxes["crowd"], scored).astype("category")
    return replace(labels, boxes=labels.boxes.assign(category=renamed))


def _with_sitting_people_ignored(labels: Labels, classes: Sequence[str]) -> Labels:
    """KITTI's evaluation neither rewards nor penalises a pedestrian detector for a `Person_sitting`."""
    category = labels.boxes["category"]
    sitting = category == _KITTI_SITTING
    if not sitting.any() or not (category == "pedestrian").any() or _KITTI_SITTING in map(str.lower, classes):
        return labels
    boxes = labels.boxes.assign(category=category.mask(sitting, "pedestrian"), ignore=labels.boxes["ignore"] | sitting)
    message = f"{labels.origin}: {sitting.sum():,} boxes of `{_KITTI_SITTING}` are ignored people, as in KITTI."
    return replace(labels, boxes=boxes, notes=(*labels.notes, Note(message)))


def _with_flagged_people(labels: Labels, classes: Sequence[str]) -> Labels:
    """Clear `iscrowd` on people, if the user says that it only marks their masks."""
    if CROWDS_ARE_PEOPLE not in labels.assumed or "iscrowd" not in labels.boxes:
        return labels
    people = labels.boxes["iscrowd"] & labels.is_person(classes)
    if not people.any():
        return labels
    boxes = labels.boxes.assign(**{flag: labels.boxes[flag] & ~people for flag in ("crowd", "iscrowd")})
    notes = [note for note in labels.notes if not (isinstance(note, Doubt) and note.assumption == CROWDS_ARE_CROWDS)]
    message = f"{labels.origin}: {people.sum():,} boxes with `iscrowd` 1 are each one person, as --assume says."
    return replace(labels, boxes=boxes, notes=(*notes, Note(message)))


def _with_folded_tones(labels: Labels, tone_scale: str | None) -> Labels:
    where = labels.sources[0].path
    if {SKIN_TONE, *TONE_SCALES}.isdisjoint(labels.attribute_names):
        return labels
    by_image, image_notes = fold_skin_tone(dict(labels.image_attributes.items()), tone_scale, where)
    by_box, box_notes = fold_skin_tone(dict(labels.box_attributes.items()), tone_scale, where)
    images, boxes = attribute_tables(by_image, by_box, labels.boxes["image"].to_numpy(), len(labels.images), where)
    notes = (*labels.notes, *image_notes, *box_notes, *_ignored_group_notes(labels.boxes["ignore"], boxes, where))
    return replace(labels, image_attributes=images, box_attributes=boxes, notes=notes)


def _ignored_group_notes(ignore: pd.Series, box_attributes: pd.DataFrame, where: str) -> list[Note]:
    """The paper's `_ls_` and `_ds_` COCO files each ignore the other group."""
    if SKIN_TONE not in box_attributes:
        return []
    return [
        Note(
            f"{where} marks all {len(flags):,} {group} people `ignore`, so that group is not scored. "
            "To compare groups, use a file that ignores neither, such as the release's bdd100k.json."
        )
        for group in (LS, DS)
        if len(flags := ignore[box_attributes[SKIN_TONE] == group]) and flags.all()
    ]
