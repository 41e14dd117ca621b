"""WiderPerson's labels: `NAME.jpg.txt` has a count, and then `class x1 y1 x2 y2` in pixels on each line."""

import re
from pathlib import Path

from pi_mmdet.core.class_names import IGNORE_REGION
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import XYXY, to_xywh
from pi_mmdet.formats.image_names import as_number
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.io.number_lines import number_lines
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles

FORMAT = "wider-person"
#: How a file starts.
START = re.compile(r"[0-9]+[ \t]*[\r\n]\s*[1-5]([ \t]+-?[0-9]+(\.0*)?){4}(\s|$)")

_CLASSES = {"1": "pedestrian", "2": "rider", "3": "pedestrian", "4": IGNORE_REGION, "5": "crowd"}
_PARTLY_VISIBLE = "3"
_LAYOUT = "A file has the count of its boxes, and then `class x1 y1 x2 y2` for each, with a class from 1 to 5."


def read_folder(folder: Path, names: list[str], where: str, files: WatchedFiles) -> LabelParts:
    """The files of these names below the folder. A box's id is its position in its file, from 1."""
    rows = BoxRows(where)
    for name in track(names, "Reading files"):
        lines = list(number_lines(files.text(folder / name)))
        if not lines or as_number(" ".join(lines[0][1])) != len(lines) - 1:
            raise InputError(f"{folder / name}: its first line is not the count of the lines that follow. {_LAYOUT}")
        image = rows.add_image(name.rpartition(".")[0])
        for number, (line, cells) in enumerate(lines[1:], start=1):
            if len(cells) != 5 or cells[0] not in _CLASSES:
                raise InputError(f"{folder / name}, line {line}: {' '.join(cells)!r:.80} is not a label. {_LAYOUT}")
            attributes = {"partly_visible": cells[0] == _PARTLY_VISIBLE}
            rows.add_box(image, str(number), _CLASSES[cells[0]], cells[1:], attributes)
    message = f"{where} is in WiderPerson's layout. Its partly visible people are pedestrians, with `partly_visible`."
    rows.notes.append(Note(message))
    return rows.parts(FORMAT, to_xywh(rows.numbers(4), XYXY))
