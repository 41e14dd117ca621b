"""Hashes of settings and of files' content, from which jobs are keyed."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.study.jobs import read_versioned

DIGESTS_VERSION = 1


def key_of(*parts: Any) -> str:
    """The same for settings that mean the same: 5 and 5.0, a list and a tuple, a dict in any order."""
    return hashlib.sha256(json.dumps(_plain(parts), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return f"{value.__module__}.{value.__qualname__}" if hasattr(value, "__qualname__") else repr(value)


class FileDigests:
    """SHA-256 of files. One is read again whenever its size, inode or either of its times has changed."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known: dict[str, list[Any]] = (read_versioned(store, DIGESTS_VERSION) or {}).get("files", {})
        self._changed = False

    def of(self, path: Path) -> str:
        status = path.stat()
        stamp = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
        name = str(path.absolute())
        if self._known.get(name, [None])[:-1] != stamp:
            self._known[name] = [*stamp, sha256_of(path)]
            self._changed = True
        return str(self._known[name][-1])

    def of_all(self, paths: Iterable[Path]) -> str:
        return key_of([self.of(path) for path in track(list(paths), "Hashing images")])

    def by_path(self, names: Iterable[str]) -> dict[Path, str]:
        """Of those names that are files."""
        paths = (Path(name).expanduser().absolute() for name in names)
        return {path: self.of(path) for path in paths if path.is_file()}

    def save(self) -> None:
        if self._changed:
            write_files({self._store: json.dumps({"version": DIGESTS_VERSION, "files": self._known})})
