"""Cache parsed labels as plain arrays.

One file is found by the hash of its content. Labels that rest on several files are found by their path, and are used
only if every file and folder that the reader looked at is unchanged.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import xxhash

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import BOX_COLUMNS, Labels, Note, Source
from pi_mmdet.core.version import __version__
from pi_mmdet.formats.column_types import categorical
from pi_mmdet.formats.readers.labels import crowdhuman, kitti, voc, wider_person
from pi_mmdet.formats.readers.labels.label_files import read_label_source
from pi_mmdet.formats.readers.shared.label_parts import FLAGS, box_table, image_table
from pi_mmdet.io import limits
from pi_mmdet.io.atomic import replacing
from pi_mmdet.io.json_file import within_limits
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.io.watched_files import Observation, WatchedFiles, unchanged

#: Raise this whenever an entry's layout or meaning changes.
VERSION = 3
FOLDER_VARIABLE = "PI_MMDET_CACHE"

#: These name an image after its label file or, in CrowdHuman's case, take its size from `images`.
_NEED_MORE_THAN_CONTENT = (voc.FORMAT, kitti.FORMAT, wider_person.FORMAT, crowdhuman.FORMAT)
_UNUSED_SECONDS = 30 * 24 * 3600
_ATTRIBUTE_TABLES = ("image_attributes", "box_attributes")


def cached_labels(path: PathLike, *, masks: bool, images: Path | None = None) -> Labels:
    """A file's or folder's labels, through the cache. A cache that cannot be read or written only costs time."""
    for look_up in (lambda: _stored_labels(path, masks), lambda: _watched_labels(path, masks, images)):
        with suppress(Exception):
            if (labels := look_up()) is not None:
                return labels
    # The entry is tied to the exact bytes that are parsed, in case a file changes meanwhile.
    files = WatchedFiles()
    labels = read_label_source(path, masks=masks, images=images, files=files)
    with suppress(InputError, OSError, RuntimeError, ValueError):
        seen = files.observations
        if len(seen) == 1 and labels.sources[0].format not in _NEED_MORE_THAN_CONTENT:
            write_entry(_entry(os.path.getsize(path), seen[0][2], masks), labels)
        else:
            write_entry(_watched_entry(path, masks, images), labels, seen)
        _drop_unused_entries()
    return labels


def cache_folder() -> Path:
    """`$PI_MMDET_CACHE`, else `pi_mmdet` in `$XDG_CACHE_HOME` or `~/.cache`."""
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pi_mmdet"


def write_entry(entry: Path, labels: Labels, observations: Sequence[Observation] = ()) -> None:
    """Store one file's labels as an npz archive, whose checksums reveal damage."""
    source = labels.sources[0]
    category, category_names = pd.factorize(labels.boxes["category"])
    arrays: dict[str, Any] = {name: labels.boxes[name].to_numpy() for name in ("image", *FLAGS)}
    arrays |= {"category": category.astype(np.int32), "boxes": labels.boxes[BOX_COLUMNS].to_numpy()}
    arrays["sizes"] = labels.images[["width", "height"]].to_numpy()
    arrays["frames"] = labels.images["frame"].to_numpy()
    header: dict[str, Any] = {
        "version": VERSION,
        "source": [source.path, source.format, source.sha256],
        "names": labels.images["name"].tolist(),
        "ids": labels.images["id"].tolist(),
        "label_ids": labels.boxes["label_id"].tolist(),
        "category_names": list(category_names),
        "categories": list(labels.categories.items()),
        "masks": labels.masks,
        "is_partial": labels.is_partial,
        "notes": [[note.text, note.assumption if isinstance(note, Doubt) else note.level] for note in labels.notes],
    }
    for table in _ATTRIBUTE_TABLES:
        header[table] = []
        for position, (name, column) in enumerate(getattr(labels, table).items()):
            numeric = column.dtype == np.float64
            header[table].append([name, None if numeric else list(column.cat.categories)])
            arrays[f"{table}_{position}"] = (column if numeric else column.cat.codes).to_numpy()
    if observations:
        arrays["observations"] = np.frombuffer(msgspec.json.encode(observations), np.uint8)
    with replacing(entry) as scratch:
        np.savez(scratch, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays)


def read_entry(entry: Path, where: str) -> Labels:
    """The stored labels, as if read from `where`. An older version still opens, but is never looked up."""
    with np.load(entry, allow_pickle=False) as arrays, within_limits(str(entry)):
        header = msgspec.json.decode(arrays["header"].data)
        if header["version"] > VERSION:
            raise InputError(f"{entry} is a cache of version {header['version']}, which needs a newer pi_mmdet.")
        images = image_table(header["names"], header["ids"], arrays["sizes"], arrays.get("frames"))
        category = categorical(header["category_names"], arrays["category"])
        flags = {name: arrays.get(name, np.zeros(len(category), bool)) for name in FLAGS}
        boxes = box_table(arrays["image"], header["label_ids"], category, arrays["boxes"], flags)
        tables = []
        for table, rows in zip(_ATTRIBUTE_TABLES, (images, boxes), strict=True):
            columns = {}
            for position, (name, values) in enumerate(header[table]):
                stored = arrays[f"{table}_{position}"]
                columns[name] = stored if values is None else categorical(values, stored)
            tables.append(pd.DataFrame(columns, rows.index))
    first_read_from, file_format, sha256 = header["source"]
    texts = [(text.replace(first_read_from, where, 1), kind) for text, kind in header["notes"]]
    notes = tuple(Note(text, kind) if kind in ("info", "warning") else Doubt(text, kind) for text, kind in texts)
    source = Source("labels", where, file_format, sha256)
    categories, is_partial = dict(header["categories"]), header.get("is_partial", False)
    return Labels(images, boxes, tables[0], tables[1], categories, header["masks"], (source,), notes, is_partial)


def _stored_labels(path: PathLike, masks: bool) -> Labels | None:
    size = os.path.getsize(path)
    if not any(cache_folder().glob(_entry(size, "*", masks).name)):
        return None
    # Size and time stamps can stay the same when a file changes, so its whole content is hashed every time.
    # With SHA-256 that would take longer than reading the entry.
    digest, block = xxhash.xxh3_128(), memoryview(bytearray(limits.MEGABYTE))
    with open(path, "rb") as stream:
        while count := stream.readinto(block):
            digest.update(block[:count])
    return _used(_entry(size, digest.hexdigest(), masks), path)


def _watched_labels(path: PathLike, masks: bool, images: Path | None) -> Labels | None:
    entry = _watched_entry(path, masks, images)
    with np.load(entry, allow_pickle=False) as arrays:
        observations = msgspec.json.decode(arrays["observations"].data, type=list[Observation])
    return _used(entry, path) if unchanged(observations) else None


def _watched_entry(path: PathLike, masks: bool, images: Path | None) -> Path:
    # A YOLO data set's `path` may start at the working folder.
    key = f"{os.getcwd()}\0{os.path.abspath(path)}\0{images and os.path.realpath(images)}"
    return _entry("watched", xxhash.xxh3_128_hexdigest(os.fsencode(key)), masks)


def _used(entry: Path, path: PathLike) -> Labels:
    labels = read_entry(entry, str(path))
    with suppress(OSError):
        os.utime(entry)
    return labels


def _entry(size: int | str, digest: str, masks: bool) -> Path:
    # The size in the name avoids hashing a new file twice.
    kind = "masks" if masks else "boxes"
    return cache_folder() / f"labels-v{VERSION}-{__version__}-{_readers_hash()}-{kind}-{size}-{digest}.npz"


@cache
def _readers_hash() -> str:
    """A hash of the code that reads labels, whose rules can change in a checkout while the version stays the same."""
    package = Path(__file__).parents[2]
    paths = sorted(path for part in ("core", "io", "formats") for path in (package / part).rglob("*.py"))
    return xxhash.xxh32_hexdigest(b"".join(path.read_bytes() for path in paths))


def _drop_unused_entries() -> None:
    """Older versions are never looked up, so they go this way too, once no other installation uses them."""
    for entry in cache_folder().glob(f"labels-v*-{'[0-9a-f]' * 32}.npz"):
        if time.time() - entry.stat().st_mtime > _UNUSED_SECONDS:
            entry.unlink(missing_ok=True)
