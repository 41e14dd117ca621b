"""Frames of labels: BDD100K's 2018, per-image and det_20 files, and Scalabel's labels and predictions."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
from msgspec import Raw

from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.core.doubts import BOXES_ARE_RIGHT, NOBODY_IS_MISSING, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import VIDEO
from pi_mmdet.formats.attributes import AttributeCollector
from pi_mmdet.formats.boxes import XYXY_INCLUSIVE, to_xywh
from pi_mmdet.formats.column_types import column_of
from pi_mmdet.formats.image_names import examples, id_text, id_texts
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name, frame_numbers
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED
from pi_mmdet.formats.records import NULL, Codes, Identifier, box_array, decode_chunks, joined, sample_keys
from pi_mmdet.io.json_file import JsonDocument
from pi_mmdet.io.spreadsheet import plain_key

FORMAT = "scalabel"

_KEYS = {"labels", "attributes", "box2d"}
_MISPLACED_ATTRIBUTES = {"ignore", "ignored", "crowd", "iscrowd", "occluded", "skin_tone", "fitz_category"}
_FRAMES_SAMPLED = 50


class _Corners(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Size(msgspec.Struct, gc=False):
    width: float
    height: float


class _Label(msgspec.Struct, gc=False):
    id: Identifier = None
    category: str | int | None = None
    attributes: Raw = NULL
    box2d: _Corners | None = None
    score: float | None = None


class _Moment(msgspec.Struct, gc=False):
    objects: list[_Label] | None = None


class _Frame(msgspec.Struct, gc=False):
    name: str | int
    video: Identifier = msgspec.field(default=None, name="videoName")
    old_video: Identifier = msgspec.field(default=None, name="video_name")
    index: Identifier = msgspec.field(default=None, name="frameIndex")
    old_index: Identifier = msgspec.field(default=None, name="index")
    attributes: Raw = NULL
    size: _Size | None = None
    labels: list[_Label] | None = None
    #: Where the per-image files keep their labels.
    frames: list[_Moment] | None = None


class _Config(msgspec.Struct):
    size: _Size | None = msgspec.field(default=None, name="imageSize")


class _Columns:
    """Every frame and every label that has a box."""

    def __init__(self, records: Sequence[Raw], where: str, *, predictions: bool) -> None:
        self.names: list[str] = []
        self.videos: list[str] = []
        self.indices: list[Identifier] = []
        self.sizes: list[_Size | None] = []
        self.label_ids: list[str] = []
        self.category = Codes()
        self.image_attributes, self.box_attributes = AttributeCollector(where), AttributeCollector(where)
        self.boxless, self._predictions = Codes(), predictions
        counts: list[int] = []
        corners, scores = [], []
        for frames in decode_chunks(records, _Frame, where, "frame"):
            labelled = [_labels_of(frame, where) for frame in frames]
            boxed = [[label for label in labels if label.box2d] for labels in labelled]
            labels = list(chain.from_iterable(boxed))
            counts += map(len, boxed)
            videos = [id_text(frame.old_video if frame.video is None else frame.video) for frame in frames]
            self.names += [str(frame.name) for frame in frames]
            self.videos += videos
            self.category.extend([label.category for label in labels])
            self.boxless.extend([label.category for label in chain.from_iterable(labelled) if not label.box2d])
            corners.append(box_array(list(map(msgspec.structs.astuple, map(attrgetter("box2d"), labels)))))
            if predictions:
                scores.append(np.array([label.score for label in labels], dtype=np.float64))
                continue
            self.indices += [frame.old_index if frame.index is None else frame.index for frame in frames]
            self.sizes += [frame.size for frame in frames]
            self.label_ids += id_texts([label.id for label in labels])
            self.image_attributes.extend([frame.attributes for frame in frames], {VIDEO: videos})
            self.box_attributes.extend([label.attributes for label in labels], {})
            # A few tools write a score of 1 on ground truth; scores that vary come from a model.
            scores.append(np.array([label.score for label in labels[:20]], dtype=np.float64))
        self.image = np.repeat(np.arange(len(counts)), counts)
        self.corners, self.scores = joined(corners, width=4), joined(scores)
        if None in self.category.values:
            row = int((self.category.codes == self.category.values.index(None)).argmax())
            raise InputError(f"{where}, image {self.names[self.image[row]]!r}: a box has no `category`. Give it one.")

    def names_within_videos(self) -> list[str]:
        return [f"{video}/{name}" if video else name for video, name in zip(self.videos, self.names, strict=True)]

    def notes(self, where: str) -> list[Note]:
        counts = dict(zip(self.boxless.values, np.bincount(self.boxless.codes).tolist(), strict=True))
        if not counts:
            return []
        people = sum(count for name, count in counts.items() if looks_like_people(class_name(name)))
        message = f"{where}: {sum(counts.values()):,} labels have no `box2d` and are left out ({examples(counts)})."
        if people and not self._predictions:
            return [Doubt(f"{message} {people:,} are people. Export a box for each.", NOBODY_IS_MISSING)]
        return [Note(message)]


def frames_in(document: JsonDocument) -> list[Raw] | None:
    """The document's frames, or None if it is of another format."""
    top = document.top
    if isinstance(top, dict):
        if "name" in top and ("labels" in top or "frames" in top):
            return [Raw(msgspec.json.encode(top))]
        return document.records("frames") if "frames" in top else None
    keys = {plain_key(key) for key in sample_keys(top, document.where)}
    return top if "name" in keys and not keys & {"bbox", "box2d", "category"} else None


def checked_frames_in(document: JsonDocument) -> list[Raw] | None:
    """`frames_in` for one of many files, so that an error names the file that it is in."""
    frames = frames_in(document) if document.top else []
    for _ in decode_chunks(frames or [], _Frame, document.where, "frame"):
        pass
    return frames


def read_labels(frames: Sequence[Raw], where: str, document: JsonDocument | None = None) -> LabelParts:
    """Ground truth. `document` may hold the size of all images."""
    found = _Columns(frames, where, predictions=False)
    if len(found.scores) and np.isfinite(found.scores).all() and found.scores.std() > 0:
        found_scores: list[Note] = [
            Doubt(f"{where}: the labels have scores, as detections do. {SWAPPED}", BOXES_ARE_RIGHT)
        ]
    else:
        found_scores = []
    usual = document.part("config", _Config, _Config()).size if document else None
    sizes = [(size.width, size.height) if (size := own or usual) else (np.nan, np.nan) for own in found.sizes]
    repeats = len(set(found.names)) < len(found.names)
    notes = found.notes(where) + found_scores + _unread_key_notes(frames, where)
    parts = LabelParts(
        format=FORMAT,
        names=found.names_within_videos() if repeats else found.names,
        sizes=np.array(sizes).reshape(-1, 2),
        image_attributes=found.image_attributes.columns(notes),
        image=found.image,
        label_ids=found.label_ids,
        category=found.category,
        boxes=to_xywh(found.corners, XYXY_INCLUSIVE),
        box_attributes=found.box_attributes.columns(notes),
        notes=notes,
    )
    videos = np.array(found.videos, object)
    if len(set(found.videos) - {""}) < np.count_nonzero(videos != ""):
        # In a video, a label's id is its track. BDD100K's stills name their videos too, but each has its own.
        parts.frames = np.where(videos != "", frame_numbers(found.indices), np.nan)
        tracks = np.where(np.isnan(parts.frames[found.image]), "", np.array(found.label_ids, object))
        if (tracks != "").any():
            parts.box_attributes.setdefault("track_id", column_of("track_id", tracks.tolist(), where))
    return parts


def read_detections(frames: Sequence[Raw], where: str) -> DetectionParts:
    """Predictions: frames whose labels have a `score`."""
    found = _Columns(frames, where, predictions=True)
    if not len(found.scores) and found.boxless.values:
        raise InputError(f"{where}: no label has a `box2d`. Export boxes, as `box2d` of x1, y1, x2 and y2.")
    return DetectionParts(
        format=FORMAT,
        images=found.names_within_videos(),
        image=found.image,
        classes=found.category.values,
        category=found.category.codes,
        numbers=found.corners,
        scores=found.scores,
        box_format=XYXY_INCLUSIVE,
        notes=found.notes(where),
    )


def _unread_key_notes(frames: Sequence[Raw], where: str) -> list[Note]:
    """The decoder skips keys that the format lacks, so the first frames are searched for misplaced ones."""
    keys: set[str] = set()
    for frame in next(decode_chunks(frames[:_FRAMES_SAMPLED], dict[str, Raw], where, "frame"), [])[:_FRAMES_SAMPLED]:
        keys.update(frame, *msgspec.json.decode(frame.get("labels", NULL), type=list[dict[str, Raw]] | None) or ())
    unread = sorted(key for key in keys - _KEYS if plain_key(key) in _KEYS | _MISPLACED_ATTRIBUTES)
    message = (
        f"{where}: the keys {examples(unread, 8)} are not read. Write `labels`, `box2d` and `attributes` in lower "
        "case, and put each attribute or flag inside `attributes`."
    )
    return [Doubt(message, BOXES_ARE_RIGHT)] if unread else []


def _labels_of(frame: _Frame, where: str) -> list[_Label]:
    if not frame.frames:
        return frame.labels or []
    if len(frame.frames) > 1:
        raise InputError(
            f"{where}, image {frame.name!r}: {len(frame.frames)} `frames` share one name. List each as its own image."
        )
    return frame.frames[0].objects or []
