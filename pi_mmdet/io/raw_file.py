"""Reading a file's bytes, unpacking gzip and zip, and decoding text."""

import gzip
import hashlib
import io
import math
import os
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from pi_mmdet.core.errors import InputError
from pi_mmdet.io import limits

PathLike = str | os.PathLike[str]

ZIP_MAGIC = b"PK\x03\x04"
#: With any other compression method, zipfile cannot limit how much one read unpacks.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK = 4 * limits.MEGABYTE
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
#: Bytes that no Western text has: three accents or signs in a row, a cell of nothing else, or a sign that nobody types.
_NOT_WESTERN = re.compile(
    rb'[\x80-\x9f\xa1-\xff]{3}|(?<![^,;|"\t\r\n])([\x80-\xff]{2}|[\xc0-\xff])(?![^,;|"\t\r\n])|[\xa4\xa6\xa8]'
)
_BROKEN_ARCHIVE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile)


def read_bytes(path: PathLike, limit: int = limits.MAX_FILE_BYTES) -> bytes:
    """The bytes of a file or a pipe, as stored."""
    file = Path(path)
    try:
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            data = None if size > limit else stream.read() if size else _read_up_to(stream, limit)
    except MemoryError:
        raise InputError(f"{path} does not fit in the memory that is free. Split it, or check the path.") from None
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder, and a file is needed here.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if data is None:
        raise InputError(f"{path} is over the limit of {limit // limits.MEGABYTE:,} MB. Split it, or check the path.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def first_bytes(path: PathLike, count: int) -> bytes | None:
    """A file's start, or None for a pipe, which can be read only once, and for what `read_bytes` will refuse."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as stream:
                return stream.read(count)
    return None


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def unpack(data: bytes, where: str, limit: int = limits.MAX_FILE_BYTES) -> bytes:
    """The content of a gzip file, or of a zip of one file; anything else as it is. Nothing is written to disk."""
    if not data.startswith((_GZIP_MAGIC, ZIP_MAGIC)):
        return data
    limit = min(limit, limits.max_unpacked_bytes(len(data)))
    try:
        with gzip.open(io.BytesIO(data)) if data.startswith(_GZIP_MAGIC) else _only_member(data, where) as stream:
            content = _read_up_to(stream, limit)
    except InputError:
        raise
    except _BROKEN_ARCHIVE as error:
        raise InputError(f"{where} is a damaged or encrypted archive ({error}). Unpack it, or copy it again.") from None
    if content is None:
        raise InputError(
            f"{where} unpacks to over {limit // limits.MEGABYTE:,} MB, the limit for an archive of its size. "
            "If you trust it, unpack it first."
        )
    return content


def is_clutter(name: str) -> bool:
    """Whether a relative path is one of the hidden files that systems leave in folders and archives."""
    return any(part.startswith(".") or part == "__MACOSX" for part in Path(name).parts)


def files_in(folder: Path, pattern: str) -> list[Path]:
    """A folder's visible files that match a glob, in a fixed order."""
    found = folder.glob(pattern)
    return sorted(path for path in found if not is_clutter(str(path.relative_to(folder))) and path.is_file())


def files_below(root: Path) -> list[str]:
    """The visible files in and below a folder, by their paths from it."""
    found, seen = [], set()
    # Data sets are often put together from links, which may form a loop.
    for parent, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not is_clutter(name))
        if real not in seen:
            prefix = f"{Path(parent).relative_to(root).as_posix()}/".removeprefix("./")
            found += [prefix + name for name in sorted(files) if not name.startswith(".")]
        seen.add(real)
    return found


def decode_text(data: bytes, where: str) -> str:
    """Decode UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte order mark. Any other encoding is refused."""
    from charset_normalizer import from_bytes

    # These settings take the first encoding that is valid. Left to judge how natural a short table looks, the library
    # misreads even valid UTF-8, such as a group named `≥65`.
    match = from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    # DOS ended files with Ctrl-Z, and a file that is saved twice can gain a second byte order mark.
    text = "" if match is None else str(match).lstrip("\ufeff").rstrip("\x1a\0")
    if match is None or "\0" in text or (match.encoding == "cp1252" and _NOT_WESTERN.search(data)):
        raise InputError(
            f"{where} is not text, or its encoding is neither Unicode nor Western, as with Shift-JIS, GBK or "
            'Windows-1251. Check the path, or save it as UTF-8 (in Excel, "CSV UTF-8").'
        )
    return text


def _read_up_to(stream: IO[bytes] | gzip.GzipFile, limit: int) -> bytes | None:
    content = io.BytesIO()
    while block := stream.read(_BLOCK):
        content.write(block)
        if content.tell() > limit:
            return None
    return content.getvalue()


def _only_member(data: bytes, where: str) -> IO[bytes]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = [member for member in archive.infolist() if not member.is_dir() and not is_clutter(member.filename)]
    if any(member.filename.endswith("/data.pkl") for member in members):
        raise InputError(f"{where} is a PyTorch checkpoint. Run `pi-mmdet test` on it to get detections.")
    if len(members) != 1:
        raise InputError(f"{where} is an archive of {len(members)} files. Unpack it, and name a file or the folder.")
    if members[0].compress_type not in ZIP_METHODS:
        raise InputError(f"{where} uses a compression method that is not read. Unpack it first.")
    return archive.open(members[0])
