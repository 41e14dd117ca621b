"""File access that remembers what it saw, so that a cache can tell whether any of it has changed."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import xxhash

from pi_mmdet.io.raw_file import PathLike, decode_text, files_below, is_clutter, read_bytes, unpack

#: The kind of look, the absolute path, and a short form of the answer.
Observation = tuple[str, str, str]


class WatchedFiles:
    """Reads files and folders. A result that rests only on these calls holds for as long as `unchanged` says."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], str] = {}
        self._digests: dict[str, bytes] = {}

    @property
    def observations(self) -> list[Observation]:
        return [(kind, path, answer) for (kind, path), answer in self._seen.items()]

    def sha256(self, first: bytes = b"") -> str:
        """One hash of `first`, and of the names and content of the files that were read. With none, that of `first`."""
        return hashlib.sha256(first + b"".join(self._digests.values()) if self._digests else first).hexdigest()

    def read(self, path: PathLike, *, hashed: bool = True) -> bytes:
        """A file's bytes. With `hashed=False` they are watched, but are no part of `sha256`."""
        data = read_bytes(path)
        self._note("content", Path(path), xxhash.xxh3_128_hexdigest(data))
        if hashed:
            self._digests[str(path)] = os.fsencode(Path(path).name) + hashlib.sha256(data).digest()
        return data

    def text(self, path: Path) -> str:
        return decode_text(unpack(self.read(path), str(path)), str(path))

    def is_file(self, path: Path) -> bool:
        return self._note("kind", path, _kind(path)) == "file"

    def is_folder(self, path: Path) -> bool:
        return self._note("kind", path, _kind(path)) == "folder"

    def names_in(self, folder: Path, suffixes: str | tuple[str, ...] = "") -> list[str]:
        """A folder's visible entries that end so, in any letter case. There are none if it is not a folder."""
        names = _names_in(folder)
        self._note("names", folder, _hash(names))
        return [name for name in names if name.lower().endswith(suffixes)]

    def files_below(self, folder: Path, suffixes: str | tuple[str, ...]) -> list[str]:
        """As `names_in`, for the relative paths of the files at any depth."""
        names = files_below(folder)
        self._note("tree", folder, _hash(names))
        return [name for name in names if name.lower().endswith(suffixes)]

    def watch(self, path: Path) -> None:
        """Watch a file by its size and time stamps, because it is too costly to read again."""
        self._note("stamp", path, _stamp(path))

    def _note(self, kind: str, path: Path, answer: str) -> str:
        # If the answer changes between two looks, the first one makes `unchanged` false.
        self._seen.setdefault((kind, os.path.join(os.getcwd(), path)), answer)
        return answer


def unchanged(observations: Iterable[Observation]) -> bool:
    """Whether every look gives the same answer now."""
    return all(_LOOKS[kind](Path(path)) == answer for kind, path, answer in observations)


def _kind(path: Path) -> str:
    return "folder" if os.path.isdir(path) else "file" if os.path.isfile(path) else ""


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not is_clutter(name))
    except (OSError, ValueError):
        return []


def _stamp(path: Path) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return ""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _hash(names: list[str]) -> str:
    return xxhash.xxh3_128_hexdigest(os.fsencode("\0".join(names)))


_LOOKS: dict[str, Callable[[Path], str]] = {
    "content": lambda path: xxhash.xxh3_128_hexdigest(read_bytes(path)) if os.path.isfile(path) else "",
    "kind": _kind,
    "names": lambda folder: _hash(_names_in(folder)),
    "tree": lambda folder: _hash(files_below(folder)),
    "stamp": _stamp,
}
