"""Keeps each image's detections as soon as they exist, so that a rerun or a killed run does no image twice."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.cache import cache_folder
from pi_mmdet.predict.detector import Found

#: Raise this whenever the same model and image would give another entry. Each version has its own folder.
VERSION = 1


class Store:
    """One model's detections, by a key that stands for the pixels that it was given."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM images WHERE key = ?", (key,)).fetchone())

    def __getitem__(self, key: str) -> Found:
        row = self._database.execute("SELECT found FROM images WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise InputError("Another run of this model with --fresh has removed its detections. Run it again.")
        return msgspec.msgpack.decode(row[0], type=Found)

    def put(self, found: Mapping[str, Found]) -> None:
        rows = [(key, msgspec.msgpack.encode(each)) for key, each in found.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO images VALUES (?, ?)", rows)


@contextmanager
def open_store(fingerprint: str | None, *, fresh: bool = False) -> Iterator[Store]:
    """The store of the model with this fingerprint, emptied if `fresh`. Without a fingerprint it is in memory."""
    path = fingerprint and cache_folder() / f"detections-v{VERSION}" / f"{fingerprint}.sqlite"
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path or ":memory:", timeout=60)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot keep detections in {path}: {error}. Set PI_MMDET_CACHE to another folder.") from None
    try:
        with closing(database):
            with database:
                database.execute("CREATE TABLE IF NOT EXISTS images (key TEXT PRIMARY KEY, found BLOB)")
                if fresh:
                    database.execute("DELETE FROM images")
            yield Store(database)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(
            f"Cannot keep detections in {path}: {error}. Delete that file, or set PI_MMDET_CACHE to another folder."
        ) from None
