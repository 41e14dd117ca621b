"""Match each detection to an image of the labels, and recognise detections that are from another split."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note, Source
from pi_mmdet.formats.boxes import Rows
from pi_mmdet.formats.detections.doubts import WeakDoubt
from pi_mmdet.formats.detections.fit_sample import MIN_GAIN, Fit
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, as_number, examples, id_text
from pi_mmdet.formats.readers.labels import coco
from pi_mmdet.formats.readers.shared import image_dicts
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document

_NUMBERED_BY = "pass --image-ids with the COCO file that numbered them"
#: The `FitSample.fit` of twenty people. With fewer, a comparison with chance is unreliable.
_MIN_FIT_TO_COMPARE = 40
#: How many times better the boxes must fit their neighbours' labels, for that alone to cast doubt on the numbers.
_SHIFT_GAIN = 1.25
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})(\.[A-Za-z]+)?")

LookUp = Callable[[Sequence[str]], Rows]


class Numbering:
    """The COCO file given as `--image-ids`."""

    def __init__(self, source: Any) -> None:
        stored, where = json_bytes(source)
        (images, self.categories), sha256 = read_document(stored, where, self._read)
        self.index = ImageIndex(images.names, images.ids)
        self.source = Source("image_ids", where, coco.FORMAT, sha256)

    @staticmethod
    def _read(document: JsonDocument) -> tuple[coco.CocoImages, dict[int | str, str]]:
        if not coco.is_coco(document):
            raise InputError(
                f"{document.where} has no `images`. --image-ids takes the COCO file that the model ran on."
            )
        return coco.read_images(document), coco.read_categories(document)


def image_rows(
    parts: DetectionParts, labels: Labels, numbering: Numbering | None, fit: Callable[[Rows], Fit], where: str
) -> tuple[Rows, bool, list[Note]]:
    """The labels' row for each of `parts.images`, or `NO_ROW`; whether they were matched by id alone; and notes.

    Args:
        fit: how well the boxes agree with the labels under a choice of rows.
    """
    if parts.by_position:
        return _rows_by_position(len(parts.images), labels, where), False, []
    index = ImageIndex(labels.images["name"], labels.images["id"])
    keys = [id_text(key) for key in parts.images]
    look_up: LookUp = partial(index.rows_by_name, where=where)
    if numbering is not None and not parts.named:
        rows, by_id = _rows_via_numbering(numbering, keys, index, where), False
    elif parts.named:
        rows, by_id = look_up(keys), False
        # If the labels have no file names, match by id.
        if (rows == NO_ROW).all() and parts.fallback_ids and index.names == list(map(id_text, labels.images["id"])):
            keys, by_id = list(map(id_text, parts.fallback_ids)), True
            rows = index.rows_by_id(keys)
        elif (rows == NO_ROW).all() and parts.are_frames:
            look_up = _by_frame_number(index.names)
            rows = look_up(keys)
    else:
        rows, by_id = _by_id_or_stem(keys, index, fit, where)
    notes: list[Note] = []
    # Names that all match are not counted by anyone, so they cannot be counted wrongly.
    is_counted = by_id or parts.are_frames or (rows == NO_ROW).any()
    if is_counted and not parts.trusted and (numbering is None or parts.named):
        rows, notes = _recounted(keys, rows, index.rows_by_id if by_id else look_up, fit, parts.are_frames, where)
    if len(rows) and (rows == NO_ROW).all():
        if not parts.named and numbering is None and all(as_number(key) is not None for key in keys):
            lack = "has none of those ids" if index.has_ids else "has no ids"
            raise InputError(
                f"{where} names images by number ({examples(keys)}), and the label file {lack}. "
                f"Check that both are from the same split, or {_NUMBERED_BY}."
            )
        raise InputError(
            f"{where}: none of its images ({examples(keys)}) is in the labels ({examples(index.names)}). "
            "Check that both are from the same split."
        )
    return rows, by_id, notes


def chance_notes(fit: int, by_chance: int, best_fit: int, *, foreign_ids: bool, by_id: bool, where: str) -> list[Note]:
    """Report detections that fit their own image's labels no better than another image's."""
    if best_fit < _MIN_FIT_TO_COMPARE:
        message = f"{where}: no box overlaps a labelled one at IoU 0.5. Unless the detector is that poor, check"
        return [WeakDoubt(f"{message} --box-format and --box-scale.")] if best_fit and not fit else []
    if fit > min(1.5 * by_chance + best_fit / 50, best_fit / 3):
        return []
    message = f"{where}: its boxes fit their own images' labels no better than other images'."
    if foreign_ids:
        raise InputError(
            f"{message} It also has image ids that the labels lack, so it is from another split or numbering. "
            f"Use the labels of its split, or {_NUMBERED_BY}."
        )
    causes = "another split's image ids (--image-ids), " if by_id else ""
    advice = (
        f"Unless the detector is that poor, look for {causes}padded or resized images (--box-scale), or --box-format."
    )
    return [WeakDoubt(f"{message} {advice}")]


def _recounted(
    keys: list[str], rows: Rows, look_up: LookUp, fit: Callable[[Rows], Fit], are_frames: bool, where: str
) -> tuple[Rows, list[Note]]:
    """The rows, where one file counts its images from 0 and the other from 1.

    Neighbouring frames of a video are alike, so such a run still gets a plausible AP.
    """
    numbered = [match for key in keys if (match := _LAST_NUMBER.fullmatch(key))]
    if not keys or len(numbered) < len(keys):
        return rows, []
    own = fit(rows)
    for step, relation in ((-1, "higher"), (1, "lower")):
        moved = [f"{each[1]}{int(each[2]) + step:0{len(each[2])}}{each[3] or ''}" for each in numbered]
        try:
            other_rows = look_up(moved)
        except InputError:
            continue
        other = fit(other_rows)
        text = f"{where}: its image numbers are off by one: each is one {relation} than the labels'"
        # A run may find nothing in the last frame, but MOT's frames are known to count from 1.
        from_one = are_frames and step < 0 and "0" not in keys and look_up(["0"])[0] != NO_ROW
        mends_range = (other_rows != NO_ROW).all() and (from_one or (rows == NO_ROW).any())
        if mends_range and other.matches and other.share >= own.share:
            return other_rows, [Note(f"{text}, so {keys[0]} is read as {moved[0]}.")]
        if other.share > max(_SHIFT_GAIN * own.share, 0.25) and other.matches >= own.matches + MIN_GAIN:
            fix = f"Renumber them, or {_NUMBERED_BY}."
            return rows, [Doubt(f"{text}, to judge by how its boxes fit. {fix}", "image-numbers-are-right")]
    return rows, []


def _by_frame_number(names: Sequence[str]) -> LookUp:
    """Frames by the number that ends their names, as in `frame_000012`, if the labels are of one video."""
    matches = [match for name in names if (match := _LAST_NUMBER.fullmatch(name))]
    is_one_video = len(matches) == len(names) and len({match[1] for match in matches}) == 1
    return ImageIndex(names, [int(match[2]) for match in matches] if is_one_video else ()).rows_by_id


def _rows_by_position(count: int, labels: Labels, where: str) -> Rows:
    if not labels.sources or labels.sources[0].format != image_dicts.FORMAT:
        raise InputError(
            f"{where} does not name its images, and a data loader's order may differ from that of {labels.origin}. "
            "Give each dict an `image_id` or a `file_name`."
        )
    if count != len(labels.images):
        raise InputError(
            f"{where} has {count:,} images, and {labels.origin} has {len(labels.images):,}. Give both a dict for "
            "every image, in one order, or give each dict an `image_id`."
        )
    return np.arange(count)


def _rows_via_numbering(numbering: Numbering, keys: list[str], index: ImageIndex, where: str) -> Rows:
    numbered = numbering.index.rows_by_id(keys)
    unnumbered = [key for key, row in zip(keys, numbered, strict=True) if row == NO_ROW]
    if any(as_number(key) is not None for key in unnumbered):
        raise InputError(
            f"{where} has {len(unnumbered):,} image ids that {numbering.source.path} lacks ({examples(unnumbered)}). "
            "--image-ids takes the COCO file that the model ran on."
        )
    names = [key if row == NO_ROW else numbering.index.names[row] for key, row in zip(keys, numbered, strict=True)]
    return index.rows_by_name(names, where)


def _by_id_or_stem(keys: list[str], index: ImageIndex, fit: Callable[[Rows], Fit], where: str) -> tuple[Rows, bool]:
    """Ultralytics writes the file's stem as the id, and a stem can be a number that is another image's id."""
    by_id = index.rows_by_id(keys)
    try:
        by_stem = index.rows_by_name(keys, where)
    except InputError:
        if (by_id == NO_ROW).all():
            raise
        return by_id, True
    if (by_stem == NO_ROW).all() or (by_stem == by_id).all():
        return by_id, True
    if (by_id == NO_ROW).all():
        return by_stem, False
    return (by_stem, False) if fit(by_stem).matches > 2 * fit(by_id).matches else (by_id, True)
