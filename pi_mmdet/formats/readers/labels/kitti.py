"""KITTI's labels: a text file per image or, in its tracking benchmark, per video, with an object on each line."""

import re
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import VIDEO
from pi_mmdet.formats.boxes import XYXY, to_xywh
from pi_mmdet.formats.image_names import as_number
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.readers.shared.unread_labels import SWAPPED
from pi_mmdet.io import limits
from pi_mmdet.io.number_lines import are_numbers, number_lines
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "kitti"
#: How a file starts.
START = re.compile(r"([0-9]+[ \t]+-?[0-9]+[ \t]+)?[A-Za-z_][\w-]*([ \t]+-?[0-9][-+.,0-9eE]*){14}")

_COLUMNS = 15
_LAYOUT = "Each line is `class truncated occluded alpha left top right bottom`, and seven numbers of the 3D box."
_OCCLUSIONS: dict[float, str] = {0: "visible", 1: "partly occluded", 2: "largely occluded"}


def read_folder(folder: Path, names: list[str], where: str, files: WatchedFiles) -> LabelParts:
    """The files of these names below the folder. An image is named after its file, or as `VIDEO/000012.png`."""
    rows, scores = BoxRows(where), set()
    for name in track(names, "Reading files"):
        stem, lines = name.rpartition(".")[0], list(number_lines(files.text(folder / name)))
        is_video = bool(lines) and lines[0][1][0].isdigit()
        frames = [as_number(cells[0]) if is_video else 0 for _, cells in lines]
        count = 1 + max(filter(None, frames), default=0)
        if count > limits.MAX_FRAMES:
            raise InputError(f"{folder / name} has over {limits.MAX_FRAMES:,} frames, the limit. {_LAYOUT}")
        first = len(rows.names)
        for number in range(count if is_video else 0):
            rows.add_image(f"{stem}/{number:06d}.png", attributes={VIDEO: stem}, frame=number)
        if not is_video:
            rows.add_image(f"{stem}.png")
        for frame, (line, cells) in zip(frames, lines, strict=True):
            own = cells[2:] if is_video else cells
            if frame is None or len(own) not in (_COLUMNS, _COLUMNS + 1) or not are_numbers(own[1:]):
                raise InputError(f"{folder / name}, line {line}: {' '.join(cells)!r:.80} is not a label. {_LAYOUT}")
            scores.update(own[_COLUMNS:])
            attributes = {
                "truncation": None if own[1].startswith("-") else own[1],
                "occlusion": _OCCLUSIONS.get(float(own[2])),
                "track_id": cells[1] if is_video and cells[1] != "-1" else None,
            }
            # The tracking benchmark's name for `Person_sitting`.
            category = "person_sitting" if is_video and own[0] == "Person" else own[0]
            rows.add_box(first + frame, attributes["track_id"] or str(line), category, own[4:8], attributes)
    if len(scores) > 1:
        raise InputError(f"{where} holds detections: its lines end in a score. {SWAPPED}")
    return rows.parts(FORMAT, to_xywh(rows.numbers(4), XYXY))
