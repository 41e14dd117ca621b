"""Lists the files that we exported, so that a new audit can remove them and leave the user's own files alone."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.json_file import read_json

_LIST = "contents.json"
_FORMAT = {"format": "pi_mmdet.export", "version": 1}


def with_list(files: Mapping[Path, str | bytes], folder: Path, audit: str | bytes) -> dict[Path, str | bytes]:
    """`files` and their list, which keeps what was exported earlier from the same audit text."""
    earlier_audit, hashes = _read_list(folder)
    hashes = hashes if earlier_audit == _sha256(audit) else {}
    hashes |= {path.name: _sha256(content) for path, content in files.items()}
    listing = _FORMAT | {"audit_sha256": _sha256(audit), "files": dict(sorted(hashes.items()))}
    return {**files, folder / _LIST: json.dumps(listing, indent=1) + "\n"}


def stale_files(folder: Path, audit: str | bytes) -> list[Path]:
    """What we exported from another audit text, and its list. A file that was edited since is the user's."""
    earlier_audit, hashes = _read_list(folder)
    if earlier_audit in (None, _sha256(audit)):
        return []
    listed = [path for path in folder.iterdir() if path.name in hashes and path.is_file()]
    return [*(path for path in listed if _sha256(path.read_bytes()) == hashes[path.name]), folder / _LIST]


def _read_list(folder: Path) -> tuple[str | None, dict[str, str]]:
    try:
        listing = read_json(folder / _LIST) if (folder / _LIST).is_file() else None
    except InputError:
        listing = None
    match listing:
        case {"format": "pi_mmdet.export", "version": 1, "audit_sha256": str(audit), "files": dict(hashes)}:
            return audit, hashes
    return None, {}


def _sha256(content: str | bytes) -> str:
    return hashlib.sha256(
        content.encode(errors="backslashreplace") if isinstance(content, str) else content
    ).hexdigest()
