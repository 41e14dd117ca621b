"""Match each detection to an image of the labels, and recognise detections that are from another split."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels, Note, Source
from pi_mmdet.formats.boxes import Rows
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex, as_number, examples, id_text
from pi_mmdet.formats.readers.labels import coco
from pi_mmdet.formats.readers.shared import image_dicts
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.io.json_file import JsonDocument, json_bytes, read_document

_NUMBERED_BY = "pass --image-ids with the COCO file that numbered them"
#: The `FitSample.fit` of twenty people. With fewer, a comparison with chance is unreliable.
_MIN_FIT_TO_COMPARE = 40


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
    parts: DetectionParts, labels: Labels, numbering: Numbering | None, fit: Callable[[Rows], int], where: str
) -> tuple[Rows, bool]:
    """The labels' row for each of `parts.images`, or `NO_ROW`, and whether they were matched by id alone.

    Args:
        fit: how well the boxes agree with the labels under a choice of rows.
    """
    if parts.by_position:
        return _rows_by_position(len(parts.images), labels, where), False
    index = ImageIndex(labels.images["name"], labels.images["id"])
    keys = [id_text(key) for key in parts.images]
    if numbering is not None and not parts.named:
        rows, by_id = _rows_via_numbering(numbering, keys, index, where), False
    elif parts.named:
        rows, by_id = index.rows_by_name(keys, where), False
        # If the labels have no file names, match by id.
        if (rows == NO_ROW).all() and parts.fallback_ids and index.names == list(map(id_text, labels.images["id"])):
            rows, by_id = index.rows_by_id(parts.fallback_ids), True
    else:
        rows, by_id = _by_id_or_stem(keys, index, fit, where)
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
    return rows, by_id


def coverage_notes(
    parts: DetectionParts, rows: Rows, labels: Labels, is_person: NDArray[np.bool_], where: str
) -> list[Note]:
    """Report detections in images that the labels lack, and people's images that the detections lack."""
    notes = []
    counts = np.bincount(parts.image, minlength=len(rows))
    unknown = np.flatnonzero((rows == NO_ROW) & (counts > 0)).tolist()
    if len(unknown):
        message = (
            f"{where}: {counts[unknown].sum():,} of {counts.sum():,} detections are left out, because their "
            f"{len(unknown):,} images are not in the labels ({examples(parts.images[row] for row in unknown)})."
        )
        notes.append(Note(message, "warning"))
    with_people = np.unique(labels.boxes["image"].to_numpy()[is_person])
    absent = np.setdiff1d(with_people, rows)
    if len(rows) and len(absent):
        message = (
            f"{where} has nothing for {len(absent):,} of the {len(with_people):,} images with people "
            f"({examples(labels.images['name'].take(absent[:4]))}), who count as missed."
        )
        many = len(absent) > len(with_people) / 4
        notes.append(Note(f"{message} Check that the model ran on them all.", "warning") if many else Note(message))
    return notes


def chance_notes(fit: int, by_chance: int, best_fit: int, *, foreign_ids: bool, by_id: bool, where: str) -> list[Note]:
    """Report detections that fit their own image's labels no better than another image's."""
    if best_fit < _MIN_FIT_TO_COMPARE:
        message = f"{where}: no box overlaps a labelled one at IoU 0.5. Unless the detector is that poor, check"
        return [Note(f"{message} --box-format and --box-scale.", "warning")] if best_fit and not fit else []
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
    return [Note(f"{message} {advice}", "warning")]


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


def _by_id_or_stem(keys: list[str], index: ImageIndex, fit: Callable[[Rows], int], where: str) -> tuple[Rows, bool]:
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
    return (by_stem, False) if fit(by_stem) > 2 * fit(by_id) else (by_id, True)
