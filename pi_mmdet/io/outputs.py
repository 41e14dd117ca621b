"""A command's output folder. A hidden record there holds the SHA-256 of each file that the command wrote.

That is how a rerun tells its own files, which it replaces or removes, from the user's, which it leaves alone.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.atomic import as_bytes, remove_abandoned, swap_files
from pi_mmdet.io.json_file import read_json
from pi_mmdet.io.overwriting import is_among, refuse
from pi_mmdet.io.raw_file import PathLike, sha256_of

FORMAT = "pi_mmdet.outputs"
VERSION = 1


@dataclass
class _Record:
    edition: str | None = None
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OutputFolder:
    """Where `command`, such as `votes merge`, writes its files, given the files that it reads."""

    path: Path
    command: str
    inputs: Collection[PathLike] = ()

    def check(self, names: Iterable[str]) -> None:
        """Raise now, before the long work, the `InputError` that writing these files would raise after it."""
        self._check(names, self._record())

    def write(self, files: Mapping[Path, str | bytes], edition: str | None = None, keep: Collection[str] = ()) -> None:
        """Write the files together, and remove this command's earlier ones, which would be taken for current.

        The first file is the first to go and the last to arrive, so where it is present the rest are too.

        Args:
            edition: what the files were made from. Earlier files of the same edition stay.
            keep: earlier files that stay in any case.
        """
        earlier = self._record()
        contents = {path.relative_to(self.path).as_posix(): as_bytes(content) for path, content in files.items()}
        self._check(contents, earlier)
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        others = {name: digest for name, digest in earlier.files.items() if name not in contents}
        is_same = edition is not None and edition == earlier.edition
        stale = [
            name
            for name, digest in others.items()
            if not (is_same or name in keep)
            and self._holds(name, digest)
            and not is_among(self.path / name, self.inputs)
        ]
        hashes |= {name: digest for name, digest in others.items() if name not in stale}
        record = {"format": FORMAT, "version": VERSION, "edition": edition, "files": dict(sorted(hashes.items()))}
        contents[self._record_name] = (json.dumps(record, indent=1) + "\n").encode()
        for folder in {(self.path / name).parent for name in (*hashes, *stale)}:
            remove_abandoned(folder)
        old = [self.path / name for name in (*list(contents)[:-1], *stale, self._record_name)]
        notice = (
            f"`pi-mmdet {self.command}` was stopped while it replaced its files here, so some may be missing. "
            "Those that are here come from one run. Run the command again.\n"
        )
        new = {self.path / name: content for name, content in reversed(contents.items())}
        swap_files(old, new, (self.path / f"UNFINISHED_{self._slug.upper()}.txt", notice))

    @property
    def _slug(self) -> str:
        return self.command.replace(" ", "_")

    @property
    def _record_name(self) -> str:
        return f".pi_mmdet.{self._slug}.json"

    def _check(self, names: Iterable[str], record: _Record) -> None:
        nearest = next((folder for folder in (self.path, *self.path.parents) if folder.exists()), None)
        if nearest is not None and not nearest.is_dir():
            raise InputError(f"{nearest} is a file. Give a folder for the results.")
        for name in names:
            path = self.path / name
            if path.is_dir():
                raise InputError(f"{path} is a folder, and a file must be written there. Choose another output path.")
            if not os.path.lexists(path):
                continue
            if is_among(path, self.inputs):
                refuse(path, "is an input")
            elif name not in record.files:
                refuse(path, f"was not written by `pi-mmdet {self.command}`")
            elif not self._holds(name, record.files[name]):
                refuse(path, f"has changed since `pi-mmdet {self.command}` wrote it")

    def _holds(self, name: str, digest: str) -> bool:
        return (self.path / name).is_file() and sha256_of(self.path / name) == digest

    def _record(self) -> _Record:
        match _json_or_none(self.path / self._record_name):
            case {"format": "pi_mmdet.outputs", "version": 1, "edition": edition, "files": dict(files)}:
                record = _Record(edition, files)
            case _:
                record = _Record()
        # A folder may come from somebody else, and its record must not lead to a file outside it.
        record.files = {name: digest for name, digest in record.files.items() if _is_below(name)}
        return record


def _json_or_none(path: Path) -> object:
    try:
        return read_json(path) if path.is_file() else None
    except InputError:
        return None


def _is_below(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
