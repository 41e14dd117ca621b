"""Caches each image's detections as soon as they exist, so that a rerun or a killed run need not do it again."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.cache import cache_folder
from pi_mmdet.io.raw_file import PathLike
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
        (row,) = self._database.execute("SELECT found FROM images WHERE key = ?", (key,))
        return msgspec.msgpack.decode(row[0], type=Found)

    def put(self, found: Mapping[str, Found]) -> None:
        rows = [(key, msgspec.msgpack.encode(each)) for key, each in found.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO images VALUES (?, ?)", rows)

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM images")


@contextmanager
def open_store(fingerprint: str | None) -> Iterator[Store]:
    """The store of the model with this fingerprint. Without one, or while another run has it, a temporary store."""
    path = fingerprint and cache_folder() / f"detections-v{VERSION}" / f"{fingerprint}.sqlite"
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        database = _locked(path or "")
    except (OSError, sqlite3.Error) as error:
        raise _unusable(path, error) from None
    try:
        with closing(database):
            yield Store(database)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise _unusable(path, error) from None


def _locked(path: PathLike) -> sqlite3.Connection:
    """Two runs at once may be of two models that look alike, so they never share a store."""
    database = sqlite3.connect(path, timeout=0)
    try:
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = FULL; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS images (key TEXT PRIMARY KEY, found BLOB); COMMIT"
        )
    except sqlite3.Error as error:
        database.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return _locked("")
    return database


def _unusable(path: object, error: Exception) -> InputError:
    return InputError(
        f"Cannot cache detections in {path}: {error}. Delete that file, or set PI_MMDET_CACHE to another folder."
    )
