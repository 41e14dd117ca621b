"""CVAT's XML, for images (`image` elements) and for video (`track` elements)."""

import re
from collections import Counter
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.core.doubts import NOBODY_IS_MISSING, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import VIDEO
from pi_mmdet.formats.boxes import XYXY, enclosing_boxes, to_xywh
from pi_mmdet.formats.image_names import as_number, examples
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts, class_name
from pi_mmdet.io import limits
from pi_mmdet.io.xml_file import XmlDocument, text_of

FORMAT = "cvat"
ROOT = "annotations"

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


@dataclass
class _Task:
    """What `meta` says of one video, and the rows of its frames once a track needs them."""

    name: str = ""
    size: tuple[str, str] = ("", "")
    frames: range = range(0)
    rows: dict[int, int] = field(default_factory=dict)


def read_labels(document: XmlDocument) -> LabelParts:
    """The boxes. Shapes of other kinds are counted and left out."""
    where = document.where
    rows = BoxRows(where)
    tasks: dict[str, _Task] = {}
    others: Counter[tuple[str, str]] = Counter()
    for element in document.children:
        if element.tag == "meta":
            tasks = _tasks(element, where)
        elif element.tag == "image":
            _add_image(rows, element, others)
        elif element.tag == "track":
            _add_track(rows, element, tasks, others)
    numbers = rows.numbers(5)
    if others:
        kinds = examples(dict.fromkeys(kind for kind, _ in others), 5)
        if not len(numbers):
            raise InputError(
                f"{where} has no boxes, only shapes of other kinds ({kinds}). Export it as COCO, which gives each "
                "polygon and mask a box."
            )
        people = sum(count for (_, label), count in others.items() if looks_like_people(class_name(label)))
        message = f"{where}: {others.total():,} shapes are not boxes, and are left out ({kinds})."
        advice = f"{people:,} are people. CVAT's COCO export gives each polygon and mask a box."
        rows.notes.append(Doubt(f"{message} {advice}", NOBODY_IS_MISSING) if people else Note(message))
    return rows.parts(FORMAT, enclosing_boxes(to_xywh(numbers[:, :4], XYXY), numbers[:, 4]))


def _tasks(meta: Element, where: str) -> dict[str, _Task]:
    tasks = {}
    for task in (*meta.iterfind(".//task"), *meta.iterfind("job")):
        start, stop = (as_number(text_of(task, f"{end}_frame")) for end in ("start", "stop"))
        step = re.search(r"step=([1-9][0-9]{0,8})", text_of(task, "frame_filter"))
        frames = range(0) if start is None or stop is None else range(start, stop + 1, int(step[1]) if step else 1)
        size = task.find("original_size") if task.find("original_size") is not None else meta.find("original_size")
        tasks[text_of(task, "id")] = _Task(
            text_of(task, "name"), (text_of(size, "width"), text_of(size, "height")), frames
        )
    if sum(len(task.frames[: limits.MAX_FRAMES + 1]) for task in tasks.values()) > limits.MAX_FRAMES:
        raise InputError(f"{where} has over {limits.MAX_FRAMES:,} frames, the limit. Split it.")
    return tasks


def _add_image(rows: BoxRows, image: Element, others: Counter[tuple[str, str]]) -> None:
    if not (name := image.get("name")):
        raise InputError(f"{rows.where}, image {len(rows.names) + 1:,} has no `name`. Add it.")
    attributes = {"subset": image.get("subset", "")}
    for tag in image.iterfind("tag"):
        attributes |= _attributes(tag) or {tag.get("label", ""): "true"}
    row = rows.add_image(name, image.get("width", ""), image.get("height", ""), attributes)
    for number, shape in enumerate((shape for shape in image if shape.tag != "tag"), start=1):
        _add_shape(rows, row, str(number), shape.get("label", ""), shape, {}, others)


def _add_track(rows: BoxRows, track: Element, tasks: dict[str, _Task], others: Counter[tuple[str, str]]) -> None:
    task_id, track_id = track.get("task_id", next(iter(tasks), "")), track.get("id", "")
    task = tasks.setdefault(task_id, _Task())
    # A project's videos all have the same frame names.
    video = f"{task.name or 'task'}-{task_id}" if len(tasks) > 1 else ""

    def row_of(frame: int) -> int:
        if frame not in task.rows:
            name = f"{video}/frame_{frame:06d}".lstrip("/")
            task.rows[frame] = rows.add_image(name, *task.size, {VIDEO: video}, frame)
        return task.rows[frame]

    if not task.rows and not video:
        # A frame with no box is an image too, on which a detection is a false positive. A project's tracks may
        # number their frames across its videos, so there only the frames with a shape are known.
        for frame in task.frames:
            row_of(frame)
    shared = {"track_id": track_id, **_attributes(track)}
    for shape in track:
        if shape.tag == "attribute" or (shape.tag != "box" and "frame" not in shape.attrib):
            continue  # A skeleton's points may be tracks of their own.
        if (number := as_number(shape.get("frame", ""))) is None:
            raise InputError(f"{rows.where}, track {track_id:.40}: a shape has no `frame` number. Add it.")
        _add_shape(rows, row_of(number), track_id, track.get("label", ""), shape, shared, others)


def _add_shape(
    rows: BoxRows,
    image: int,
    label_id: str,
    label: str,
    shape: Element,
    shared: dict[str, str],
    others: Counter[tuple[str, str]],
) -> None:
    if shape.get("outside", "").lower() in ("1", "true"):
        return
    if shape.tag != "box":
        others[shape.tag, label] += 1
        return
    if not label:
        raise InputError(f"{rows.where}, image {rows.names[image]!r:.80}: a box has no `label`. Give it one.")
    numbers = [*(shape.get(corner, "") for corner in _CORNERS), shape.get("rotation") or "0"]
    rows.add_box(image, label_id, label, numbers, {"occluded": shape.get("occluded"), **shared, **_attributes(shape)})


def _attributes(element: Element) -> dict[str, str]:
    # CVAT writes `__undefined__` where nobody chose a value.
    found = {item.get("name", ""): text_of(item) for item in element.iterfind("attribute")}
    return {name: "undefined" if value == "__undefined__" else value for name, value in found.items()}
