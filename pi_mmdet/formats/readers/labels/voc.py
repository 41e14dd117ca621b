"""Pascal VOC's XML files, one per image, as labelImg, CVAT and Roboflow also write them."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import XYXY, XYXY_INCLUSIVE, enclosing_boxes, to_xywh
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, examples, path_parts
from pi_mmdet.formats.readers.labels.box_rows import BoxRows
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.readers.shared.unread_labels import refusal
from pi_mmdet.io.progress import track
from pi_mmdet.io.watched_files import WatchedFiles
from pi_mmdet.io.xml_file import XmlDocument, read_xml, text_of

FORMAT = "voc"
ROOT = "annotation"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_ATTRIBUTES = {"folder", "segmented", "size", "source", "owner", "object", "bndbox", "part", "point", "polygon"}


def read_folder(folder: Path, names: list[str], where: str, files: WatchedFiles) -> LabelParts:
    """The files of these names below the folder."""
    paths = ((name, folder / name) for name in track(names, "Reading files"))
    return read_documents(((name, read_xml(files.read(path), str(path))) for name, path in paths), where)


def read_documents(documents: Iterable[tuple[str, XmlDocument]], where: str) -> LabelParts:
    """Each document comes with its file's name, which names its image, as in VOC's own tools."""
    rows, renamed = BoxRows(where), []
    for file_name, document in documents:
        if document.tag != ROOT:
            raise InputError(f"{document.where} is not a Pascal VOC file. Move it out, or name a file, not its folder.")
        root = Element(ROOT)
        root.extend(list(document.children))
        stem, stated = posixpath.splitext(file_name)[0], text_of(root, "filename")
        suffix = posixpath.splitext(stated)[1] if stated.lower().endswith(IMAGE_SUFFIXES) else ".jpg"
        if stated and path_parts(stated)[-1] != path_parts(stem)[-1]:
            renamed.append(f"{file_name} says {stated}")
        size = text_of(root, "size/width"), text_of(root, "size/height")
        image = rows.add_image(stem + suffix, *size, dict(_attributes(root)))
        # `part` boxes, such as a head or a hand, lie one level deeper, and are not people.
        for number, item in enumerate(root.iterfind("object"), start=1):
            _add_object(rows, image, number, item, document.where)
    if renamed:
        message = (
            f"{where}: in {len(renamed):,} files, `filename` is not the file's own name ({examples(renamed, 1)}). "
            "Each image is named after its XML file."
        )
        rows.notes.append(Note(message))
    numbers = rows.numbers(5)
    # VOC's first pixel is number 1, and both corners are inside the box. Boxes at the edge show a tool that differs.
    boxes = to_xywh(numbers[:, :4] - 1, XYXY_INCLUSIVE)
    at_zero, at_one = ((numbers[:, :2] == first).any(axis=1).sum() for first in (0, 1))
    if at_zero > at_one:
        boxes = to_xywh(numbers[:, :4], XYXY)
        message = f"{where}: {at_zero:,} boxes start at 0, so these files count pixels from 0, and not from 1 as VOC's."
        rows.notes.append(Note(message))
    return rows.parts(FORMAT, enclosing_boxes(boxes, numbers[:, 4]))


def _add_object(rows: BoxRows, image: int, number: int, item: Element, where: str) -> None:
    box, name = item.find("bndbox"), text_of(item, "name")
    if box is None and item.find("polygon/pt") is not None:
        raise refusal(where, "a LabelMe XML file")
    if box is None or not name:
        raise InputError(
            f"{where}, object {number} has no `{'bndbox' if name else 'name'}`. Add it, or remove the object."
        )
    attributes = dict(_attributes(item))
    rotation = attributes.pop("rotation", "") or "0"
    rows.add_box(image, str(number), name, [*(text_of(box, corner) for corner in _CORNERS), rotation], attributes)


def _attributes(element: Element) -> Iterator[tuple[str, str]]:
    for child in element:
        if child.tag in ("attributes", "actions"):
            yield from _attributes(child)
        elif child.tag == "attribute":
            yield child.get("name") or text_of(child, "name"), text_of(child, "value") or text_of(child)
        elif child.tag not in _NOT_ATTRIBUTES and not len(child) and text_of(child).lower() != "unspecified":
            yield child.tag, text_of(child)
