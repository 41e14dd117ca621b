"""Find a YOLO data set's class names, and the images and label files of one split."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.image_names import IMAGE_SUFFIXES, NO_ROW, ImageIndex, as_number, examples, path_parts
from pi_mmdet.io import limits
from pi_mmdet.io.watched_files import WatchedFiles

#: In the order in which one is chosen for an audit.
SPLITS = ("val", "valid", "validation", "test", "train")
SETTINGS_SUFFIXES = (".yaml", ".yml", ".data")

_NOT_LABELS = ("classes", "labels", "readme", "license", "notes", *SPLITS)
_LEVELS_SEARCHED = 4
_CLASS_KEY = re.compile(rb"(?:^|[\r\n\xbf\xfe\xff])(?:names|nc) *[:=]", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    """What `data.yaml`, or Darknet's `obj.data`, says. Each split has folders, lists of images, or images."""

    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[Path]] = field(default_factory=dict)
    has_keypoints: bool = False
    #: The file, if it was searched for and not named by the user.
    found_in: Path | None = None


@dataclass(frozen=True)
class Sample:
    """An image and its label file. One of the two may be missing."""

    name: str
    image: Path | None
    labels: Path | None


def read_settings(path: Path, text: str, files: WatchedFiles) -> Settings:
    if path.suffix == ".data":
        found: Any = {
            key.strip(): value.strip() for key, _, value in (line.partition("=") for line in text.splitlines())
        }
    else:
        try:
            # The base loader builds only strings, lists and dicts, so a class named `no` or `007` stays as written.
            found = yaml.load(text.expandtabs(2), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split()):.300}. Fix it there.") from None
    found = {key.lower(): value for key, value in found.items()} if isinstance(found, dict) else {}
    home = Path(os.path.abspath(path)).parent
    roots = [*_roots(root, path, files), home] if isinstance(root := found.get("path"), str) else [home]
    names = found.get("names") or []
    if isinstance(names, str):
        names = _lines(_resolve(names, roots, files), files)
    numbered = {
        as_number(str(key)): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
    splits = {
        split: found[split] if isinstance(found[split], list) else [found[split]]
        for split in SPLITS
        if found.get(split)
    }
    values = [*numbered.values(), *(entry for entries in splits.values() for entry in entries)]
    if None in numbered or not all(isinstance(value, str) for value in values):
        raise InputError(
            f"{path}: `names` must give a name for each class number, and each split must be a path. Fix it."
        )
    return Settings(
        {number: name for number, name in numbered.items() if number is not None},
        {
            split: [_resolve(entry, roots, files) for entry in entries]
            for split, entries in splits.items()
            if entries not in (["null"], ["~"], ["None"])
        },
        "kpt_shape" in found,
    )


def _roots(written: str, path: Path, files: WatchedFiles) -> list[Path]:
    """Where `path:` may lead. Ultralytics starts at the working folder, and then at its folder of data sets."""
    home, here = Path(os.path.abspath(path)).parent, Path.cwd()
    starts = (home, here, here / "datasets", here.parent / "datasets", home.parent)
    roots = [Path(os.path.abspath(start / written.replace("\\", "/"))) for start in starts]
    if not written.strip("./\\"):
        return roots[:2]  # Such a path names no data set, and the file's own comes first.
    if roots[0].resolve() != roots[1].resolve() and all(files.is_folder(root / "labels") for root in roots[:2]):
        raise InputError(f"{path}: its `path` could be {roots[0]} or {roots[1]}. Write the whole path there.")
    return roots


def settings_files(folder: Path, files: WatchedFiles) -> list[Path]:
    """The files in this folder that name a data set's classes."""
    paths = [folder / name for name in files.names_in(folder, SETTINGS_SUFFIXES)]
    # A model's weights may end in `.data` too.
    small = [path for path in paths if files.is_file(path) and path.stat().st_size < limits.MEGABYTE]
    return [path for path in small if is_settings(files.read(path, hashed=False))]


def is_settings(start: bytes) -> bool:
    return bool(_CLASS_KEY.search(start.replace(b"\0", b"")))


def settings_near(start: Path, files: WatchedFiles) -> Settings:
    """The settings, or else the list of classes, in this folder or the nearest one above it."""
    start = Path(os.path.abspath(start))
    for folder in [start, *start.parents][:_LEVELS_SEARCHED]:
        found = {path: read_settings(path, files.text(path), files) for path in settings_files(folder, files)}
        names = files.names_in(folder, ("classes.txt", ".names"))
        found = found or {folder / name: Settings(dict(enumerate(_lines(folder / name, files)))) for name in names}
        for path, settings in found.items():
            if any(other.names != settings.names for other in found.values()):
                raise InputError(f"{folder} has several files that name the classes differently. Name the one to read.")
            return replace(settings, found_in=path)
    return Settings()


def splits_in(folder: Path, files: WatchedFiles) -> dict[str, list[Path]]:
    """The splits in a folder with no settings, as `labels/val` or `val/labels`; else the folder, under no name."""
    folder = Path(os.path.abspath(folder))
    base = folder / "labels" if files.is_folder(folder / "labels") else folder
    named = {
        split: base / name
        for split in SPLITS
        for name in files.names_in(base)
        if name.lower().rstrip("0123456789") == split
    }
    folders = {
        split: path / "labels" if files.is_folder(path / "labels") else path
        for split, path in named.items()
        if files.is_folder(path)
    }
    return {split: [_image_folder(path)] for split, path in (folders or {"": base}).items()}


def choose_split(splits: dict[str, list[Path]], images: Path | None, where: str, notes: list[Note]) -> list[Path]:
    """The split whose images are in the given folder, and otherwise the validation split."""
    if not splits:
        raise InputError(f"{where} names no split. Add `val: images/val`, or name the folder of label files.")
    given = images and images.resolve()
    inside = [
        split
        for split, entries in splits.items()
        if given and all(path.resolve().is_relative_to(given) for path in entries)
    ]
    if len({tuple(splits[split]) for split in inside}) > 1:
        raise InputError(
            f"{images} holds several splits of {where} ({', '.join(inside)}). Name one split's folder of images, or "
            f"give its own labels, such as {_twin(splits[inside[0]][0], 'images', 'labels')}."
        )
    chosen = next(iter(inside or splits))
    if others := [split for split in splits if splits[split] != splits[chosen]]:
        example = os.path.relpath(_twin(splits[others[0]][0], "images", "labels"))
        notes.append(Note(f"{where}: the split `{chosen}` is read. For `{others[0]}`, give {example} as the labels."))
    return splits[chosen]


def samples_of(entries: list[Path], images: Path | None, where: str, files: WatchedFiles) -> list[Sample]:
    """The split's images and label files. `images` is searched if the images are not in their usual place."""
    pairs = dict(pair for entry in entries for pair in _pairs(entry, files))
    if not pairs:
        raise InputError(f"{where}: found no images or label files in {examples(entries)}. Check the split's path.")
    root = os.path.commonpath([os.path.dirname(path) for path in pairs])
    samples = [
        Sample(path[len(root) :].lstrip(os.sep).replace(os.sep, "/"), Path(path) if exists else None, labels)
        for path, (exists, labels) in pairs.items()
    ]
    if images is None or any(sample.image for sample in samples):
        return samples
    present = files.files_below(images, IMAGE_SUFFIXES)
    rows = ImageIndex(present).rows_by_name([sample.name for sample in samples], str(images)).tolist()
    moved = [
        sample if row == NO_ROW else Sample(present[row], images / present[row], sample.labels)
        for sample, row in zip(samples, rows, strict=True)
    ]
    if any(entry.suffix.lower() in (".txt", *IMAGE_SUFFIXES) for entry in entries):
        return moved
    # Only a folder that holds labelled images belongs to this split.
    matched = {sample.name for sample in moved if sample.image}
    folders = set(map(posixpath.dirname, matched))
    unlabelled = [name for name in present if name not in matched and posixpath.dirname(name) in folders]
    return sorted([*moved, *(Sample(name, images / name, None) for name in unlabelled)], key=lambda each: each.name)


def has_label_files(splits: dict[str, list[Path]], files: WatchedFiles) -> bool:
    """Whether one of the folders that `splits_in` found has text files at its top, or is named `labels`."""
    folders = {folder for (entry,) in splits.values() for folder in (_twin(entry, "images", "labels"), entry)}
    return any(
        any(map(may_be_labels, files.files_below(folder, ".txt")))
        for folder in folders
        if "labels" in folder.parts[-2:] or files.names_in(folder, ".txt")
    )


def may_be_labels(name: str) -> bool:
    """Tools keep lists and notes among the label files."""
    return posixpath.basename(name).lower().partition(".")[0] not in _NOT_LABELS


def _pairs(entry: Path, files: WatchedFiles) -> Iterator[tuple[str, tuple[bool, Path | None]]]:
    """Each image's path, whether it is there, and its label file."""
    if entry.suffix.lower() in (".txt", *IMAGE_SUFFIXES):
        listed = (
            [entry]
            if entry.suffix.lower() != ".txt"
            else [_resolve(line, [entry.parent], files) for line in _lines(entry, files)]
        )
        for image in listed:
            places = [_twin(image.parent, "images", "labels") / f"{image.stem}.txt", image.with_suffix(".txt")]
            places += [place.with_name(quote(place.name, errors="surrogateescape")) for place in places]
            yield str(image), (files.is_file(image), next(filter(files.is_file, places), None))
        return
    label_folder = _twin(entry, "images", "labels")
    if not files.is_folder(label_folder):
        label_folder = entry
    image_folder, found = entry, files.files_below(entry, IMAGE_SUFFIXES)
    if not found and (beside := files.files_below(label_folder, IMAGE_SUFFIXES)):
        image_folder, found = label_folder, beside
    labels = {name[: -len(".txt")]: label_folder / name for name in files.files_below(label_folder, ".txt")}
    stems = [posixpath.splitext(name)[0] for name in found]
    # An export may spell a label file's name in another way than its image's, as `a%20b.txt` for `a b.jpg`.
    spare = {path_parts(f"{stem}.jpg"): stem for stem in labels.keys() - set(stems)}
    for name, stem in zip(found, stems, strict=True):
        if spare and stem not in labels and path_parts(name) in spare:
            labels[stem] = labels.pop(spare.pop(path_parts(name)))
    for name, stem in zip(found, stems, strict=True):
        yield os.path.join(image_folder, name), (True, labels.get(stem))
    for stem in filter(may_be_labels, sorted(labels.keys() - set(stems))):
        yield os.path.join(image_folder, stem), (False, labels[stem])


def _image_folder(labels: Path) -> Path:
    twin = _twin(labels, "labels", "images")
    return twin if _twin(twin, "images", "labels") == labels else labels


def _twin(path: Path, old: str, new: str) -> Path:
    """The path with its last folder named `old` renamed, which is how YOLO pairs images with labels."""
    parts = list(path.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _resolve(written: str, roots: list[Path], files: WatchedFiles) -> Path:
    """A path as written, or without the leading folders that it had on another machine, as Roboflow's `../`."""
    parts = Path(written.replace("\\", "/")).parts
    tried = [
        Path(os.path.abspath(root.joinpath(*parts[start:]))) for start in range(max(1, len(parts))) for root in roots
    ]
    # Dropping `images` would turn `images/val` into any folder that is named `val`.
    if "images" in parts:
        tried = [path for path in tried if "images" in path.parts[-len(parts) :]]
    for path in tried:
        labels = _twin(path, "images", "labels")
        if (
            files.is_file(path)
            or files.is_folder(path)
            or files.is_folder(labels)
            or (path.suffix and files.is_file(labels.with_suffix(".txt")))
        ):
            return path
    return tried[0]


def _lines(path: Path, files: WatchedFiles) -> list[str]:
    return [line.strip() for line in files.text(path).splitlines() if line.strip()]
