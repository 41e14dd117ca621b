"""MOTChallenge's `gt.txt`: a row per box of `frame, id, x, y, w, h, flag, class, visibility`."""

import os
import re
from array import array
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.doubts import REPEATS_ARE_REAL, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import VIDEO
from pi_mmdet.formats.column_types import categorical, column_of
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, as_number
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED, refusal
from pi_mmdet.formats.records import Codes
from pi_mmdet.io import limits
from pi_mmdet.io.number_lines import number_lines
from pi_mmdet.io.numbers import refuse_unclear_points
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "mot"

_LAYOUT = "Each line is `frame, id, x, y, w, h, flag, class, visibility`."
_CLASSES = (
    *("person", "person on vehicle", "car", "bicycle", "motorbike", "non-motorised vehicle", "static person"),
    *("distractor", "occluder", "occluder on the ground", "full occluder", "reflection", "crowd"),
)
#: The benchmark neither rewards nor penalises a detection of these.
_DISTRACTORS = ("person on vehicle", "static person", "distractor", "reflection")
#: MOT17 has each video three times, once for each of its public detectors.
_COPY = re.compile(r"-(DPM|FRCNN|SDP)$")
_FRAME, _ID, _FLAG, _CLASS, _VISIBILITY = 0, 1, 6, 7, 8


@dataclass(frozen=True)
class _Sequence:
    name: str
    frames: list[str]
    image_folder: str
    size: tuple[float, float]
    rows: NDArray[np.float64]
    classes: list[str]


def ground_truth_files(folder: Path, files: WatchedFiles) -> list[Path]:
    """The `gt.txt` of the sequence that this folder is, or of each sequence in it or in its one labelled split."""
    for path in (folder / "gt.txt", folder / "gt" / "gt.txt"):
        if files.is_file(path):
            return [path]
    inner = (
        folder / name / "gt" / "gt.txt"
        for name in files.names_in(folder)
        if not name.lower().endswith((".txt", ".xml", ".json", *IMAGE_SUFFIXES))
    )
    found = [path for path in inner if files.is_file(path)]
    splits = [] if found else [folder / name for name in ("val", "train") if files.is_folder(folder / name)]
    return ground_truth_files(splits[0], files) if len(splits) == 1 else found


def read_labels(texts: dict[Path, str], where: str, files: WatchedFiles) -> LabelParts:
    """One sequence, whose images are named as `000001.jpg`, or several, whose images also have their folders."""
    sequences = [_sequence(path, text, files) for path, text in texts.items()]
    lengths = [len(each.frames) for each in sequences]
    rows = np.concatenate([each.rows for each in sequences])
    first_image = np.repeat(np.cumsum(lengths) - lengths, [len(each.rows) for each in sequences])
    kinds = np.array([name for each in sequences for name in each.classes], object)
    is_distractor, is_crowd = np.isin(kinds, _DISTRACTORS), kinds == "crowd"
    is_unscored = (rows[:, _FLAG] == 0) & ~is_distractor & ~is_crowd
    track_ids = [str(int(number)) if number >= 0 else "" for number in rows[:, _ID].tolist()]
    attributes = {
        "ignore": pd.Series((is_distractor | is_unscored).astype(float)),
        "crowd": pd.Series(is_crowd.astype(float)),
        "track_id": column_of("track_id", track_ids, where),
        "vis_ratio": pd.Series(np.where(rows[:, _VISIBILITY] >= 0, rows[:, _VISIBILITY], np.nan)),
    }
    notes: list[Note] = []
    if (flagged := np.count_nonzero(is_unscored & (kinds == "person"))) or is_distractor.any():
        message = (
            f"{where}: {flagged:,} people with a flag of 0 and {is_distractor.sum():,} distractors, such as static "
            "people and reflections, are ignored. A detection of one is neither right nor wrong."
        )
        notes.append(Note(message))
    names, by_image = sequences[0].frames, {}
    if len(sequences) > 1:
        names = [f"{each.name}/{each.image_folder}/{frame}" for each in sequences for frame in each.frames]
        videos = [_COPY.sub("", each.name) for each in sequences]
        by_image[VIDEO] = categorical(videos, np.repeat(np.arange(len(videos)), lengths))
        if len(set(videos)) < len(videos):
            message = (
                f"{where}: its {len(videos)} sequences are copies of {len(set(videos))} videos, so each person counts "
                "more than once. Keep one copy of each, such as those that end in -FRCNN."
            )
            notes.append(Doubt(message, REPEATS_ARE_REAL))
    return LabelParts(
        format=FORMAT,
        names=names,
        sizes=np.repeat([each.size for each in sequences], lengths, axis=0),
        image_attributes=by_image,
        image=first_image + rows[:, _FRAME].astype(np.int64) - 1,
        label_ids=track_ids,
        category=Codes.of(np.where(is_distractor | is_crowd, "person", kinds).tolist()),
        boxes=rows[:, 2:6].copy(),
        box_attributes={name: column for name, column in attributes.items() if column.notna().any()},
        notes=notes,
        frames=np.concatenate([np.arange(1.0, length + 1) for length in lengths]),
    )


def _sequence(path: Path, text: str, files: WatchedFiles) -> _Sequence:
    rows = _rows(text, str(path))
    if not files.is_file(path.with_name("labels.txt")):
        # The benchmark's first pixel is (1, 1). CVAT, which writes that list of classes, counts from 0.
        rows[:, 2:4] -= 1
    parent = Path(os.path.abspath(path)).parent
    folder = parent.parent if parent.name == "gt" else parent
    info = {}
    if files.is_file(folder / "seqinfo.ini"):
        lines = (line.partition("=") for line in files.text(folder / "seqinfo.ini").splitlines())
        info = {key.strip().lower(): value.strip() for key, _, value in lines}
    width, height, length = (as_number(info.get(key, "")) or 0 for key in ("imwidth", "imheight", "seqlength"))
    # A file of another name, such as `gt_val_half.txt`, holds only a part of the sequence.
    length = max(length if path.name == "gt.txt" else 0, int(rows[:, _FRAME].max(initial=0)))
    if length > limits.MAX_FRAMES:
        raise InputError(f"{path} has over {limits.MAX_FRAMES:,} frames, the limit. {_LAYOUT}")
    image_folder = info.get("imdir", "img1")
    present = {as_number(Path(name).stem): name for name in files.names_in(folder / image_folder, IMAGE_SUFFIXES)}
    frames = [present.get(number, f"{number:06d}{info.get('imext', '.jpg')}") for number in range(1, length + 1)]
    return _Sequence(folder.name, frames, image_folder, (width, height), rows, _classes(rows, path, folder.name, files))


def _classes(rows: NDArray[np.float64], path: Path, sequence: str, files: WatchedFiles) -> list[str]:
    names: list[str] = list(_CLASSES)
    # CVAT numbers its own classes, and lists them beside the file.
    if files.is_file(listed := path.with_name("labels.txt")):
        own = [line.strip().lower().replace("_", " ") for line in files.text(listed).splitlines() if line.strip()]
        names = ["person" if name == "pedestrian" else name for name in own] or names
    elif sequence.startswith("MOT20"):
        names[_CLASSES.index("non-motorised vehicle")] = "distractor"
    numbers = np.where(rows[:, _CLASS] == -1, 1, rows[:, _CLASS])
    if len(odd := numbers[~np.isin(numbers, np.arange(1, len(names) + 1))]):
        raise InputError(
            f"{path}: the class {odd[0]:g} is not one of 1 to {len(names)}, where 1 is {names[0]!r}. Fix it, or list "
            f"your own classes in {listed}, one per line."
        )
    return [names[number - 1] for number in numbers.astype(int).tolist()]


def _rows(text: str, where: str) -> NDArray[np.float64]:
    """Nine columns, with defaults for those that the file lacks."""
    numbers, lines, width = array("d"), array("q"), 0
    for line, cells in number_lines(text):
        if not width and not any(map(as_number, cells)) and not cells[0][-1].isdigit():
            continue  # A title or a header.
        width = width or min(max(len(cells), 6), 10)
        try:
            if len(cells) != width:
                raise ValueError
            numbers.extend(map(float, cells))
        except ValueError:
            raise InputError(
                f"{where}, line {line}: {','.join(cells)!r:.80} is not {width} numbers. {_LAYOUT}"
            ) from None
        lines.append(line)
    if ";" in text or "\t" in text:
        # A spreadsheet that separates cells so may write 1089 as `1.089`.
        for column in islice(
            zip(*(cells for _, cells in number_lines(text) if len(cells) == width), strict=True), 2, 6
        ):
            refuse_unclear_points(set(column), where)
    table = np.array(numbers).reshape(-1, width or 9)
    if width == 8 or (width == 10 and table[:, _CLASS].max() > 1 and np.isin(table[:, 8:], (0, 1, 2)).all()):
        raise refusal(where, "a file of VisDrone's labels, or another one that is not in MOT's layout")
    rows = np.tile([0.0, 0, 0, 0, 0, 0, 1, 1, -1], (len(table), 1))
    # The last three of MOT15's ten columns are a position in the world.
    kept = 7 if width == 10 else table.shape[1]
    rows[:, :kept] = table[:, :kept]
    keys = rows[:, [_FRAME, _ID]]
    if len(
        odd := np.flatnonzero(
            ~(np.abs(keys) < 2**53).all(axis=1) | (keys != keys.round()).any(axis=1) | (keys[:, 0] < 1)
        )
    ):
        raise InputError(
            f"{where}, line {lines[odd[0]]}: the frame and id must be whole numbers, and frames count from 1. {_LAYOUT}"
        )
    if len(odd := np.flatnonzero(~np.isin(rows[:, _FLAG], (-1, 0, 1)))):
        raise InputError(
            f"{where} holds detections: line {lines[odd[0]]} has a score of {rows[odd[0], _FLAG]:g} where ground truth "
            f"has a flag of 0 or 1. {SWAPPED}"
        )
    return rows
