"""Find the files of the formats that keep a label file per image, and the splits that those images belong to."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.column_types import categorical
from pi_mmdet.formats.image_names import examples, path_parts
from pi_mmdet.formats.readers.labels import eurocity, kitti, voc, wider_person
from pi_mmdet.formats.readers.labels.yolo_layout import SPLITS, may_be_labels
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.io.file_kinds import ascii_start
from pi_mmdet.io.raw_file import unpack
from pi_mmdet.io.watched_files import WatchedFiles

_KITTI_FOLDERS = ("label_2", "label_02", "training/label_2", "training/label_02")
_LISTS = (*SPLITS, "trainval")
#: An image with no object has an empty file, which shows no format.
_FILES_SAMPLED = 200


@dataclass(frozen=True)
class LabelFolder:
    """The label files below a folder, and their format's reader."""

    folder: Path
    names: list[str]
    reader: Callable[[Path, list[str], str, WatchedFiles], LabelParts]

    def read(self, where: str, files: WatchedFiles) -> LabelParts:
        """All of its images. If they are of several splits, each has the attribute `split`."""
        parts = self.reader(self.folder, self.names, where, files)
        lists = self._split_lists(files)
        listed = {stem: split for split in reversed(lists) for stem in _stems(files.text(lists[split]))}
        # A frame of a video is listed by its folder.
        splits = [
            listed.get("/".join(path))
            or listed.get(path[0])
            or next(filter(SPLITS.__contains__, path[:-1]), "unlisted")
            for path in map(path_parts, parts.names)
        ]
        if len(found := sorted(set(splits))) > 1 and "split" not in parts.image_attributes:
            parts.image_attributes["split"] = categorical(found, np.searchsorted(found, splits))
            example = next(map(os.path.relpath, lists.values()), "its folder")
            message = f"{where}: all splits are read ({', '.join(found)}). For one, give {example} as the labels."
            parts.notes.append(Note(message))
        return parts

    def read_listed(self, path: Path, text: str, files: WatchedFiles) -> LabelParts:
        """The images that a file such as `ImageSets/Main/val.txt` lists."""
        present = {"/".join(path_parts(name.rpartition(".")[0])): name for name in self.names}
        # VOC's lists of one class have a second column, and some of its lists repeat an image per person.
        stems = [stem if stem in present else stem.split()[0] for stem in _stems(text)]
        if missing := [stem for stem in stems if stem not in present]:
            raise InputError(
                f"{path} lists {len(missing):,} images that have no file in {self.folder} ({examples(missing)}). "
                "Add the files, or name a split that has labels."
            )
        return self.reader(self.folder, [present[stem] for stem in dict.fromkeys(stems)], str(path), files)

    def _split_lists(self, files: WatchedFiles) -> dict[str, Path]:
        above = self.folder.absolute().parent
        for folder in (above / "ImageSets" / "Main", above / "ImageSets", above.parent / "ImageSets", above):
            if found := {split: path for split in _LISTS if files.is_file(path := folder / f"{split}.txt")}:
                return found
        return {}


def find_folder(folder: Path, files: WatchedFiles) -> LabelFolder | None:
    """VOC's, KITTI's or WiderPerson's files, in this folder or in their usual place below it."""
    for inner in (folder / "Annotations", folder / "annotations", folder):
        holds_xml = inner != folder or files.names_in(folder, ".xml") or folder.name.lower() == "annotations"
        if holds_xml and (names := files.files_below(inner, ".xml")):
            return LabelFolder(inner, names, voc.read_folder)
    for inner in (*(folder / name for name in (*_KITTI_FOLDERS, "Annotations", "labels")), folder):
        names = list(filter(may_be_labels, files.names_in(inner, ".txt")))
        for module in (kitti, wider_person):
            if _starts_with(module.START, inner, names, files):
                return LabelFolder(inner, names, module.read_folder)
    return None


def find_deep_folder(folder: Path, files: WatchedFiles) -> LabelFolder | None:
    """EuroCity's or VOC's files, at any depth."""
    if _starts_with(eurocity.START, folder, names := files.files_below(folder, ".json"), files):
        return LabelFolder(folder, names, eurocity.read_folder)
    if not files.names_in(folder, ".json") and (names := files.files_below(folder, ".xml")):
        return LabelFolder(folder, names, voc.read_folder)
    return None


def is_image_list(path: Path, first_line: str) -> bool:
    """Whether a text file lists a split's images by their stems."""
    is_in_lists = "ImageSets" in path.absolute().parts[-3:-1]
    return is_in_lists or (path.stem.lower() in _LISTS and bool(re.fullmatch(r"[\w/-]+", first_line)))


def read_image_list(path: Path, text: str, files: WatchedFiles) -> LabelParts:
    for above in path.absolute().parents[:3]:
        if found := find_folder(above, files):
            return found.read_listed(path, text, files)
    raise InputError(f"{path} lists images, and no `Annotations` or `label_2` folder is near it. Name that folder.")


def _stems(text: str) -> list[str]:
    return ["/".join(path_parts(line)) for line in text.splitlines() if line.strip()]


def _starts_with(start: re.Pattern[str], folder: Path, names: list[str], files: WatchedFiles) -> bool:
    paths = filter(files.is_file, (folder / name for name in names[:_FILES_SAMPLED]))
    texts = (ascii_start(unpack(files.read(path, hashed=False), str(path))) for path in paths)
    return bool(start.match(next((text for text in texts if text.strip() not in ("", "0")), "")))
