"""Compiled kernels and templates, kept beside Python's own bytecode, or in the user's cache where that is read-only.

These files are run, so they never go to `$PI_MMDET_CACHE`, which several people may share.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def kept(name: str, origin: str) -> bytes | None:
    """The code that was kept under the same name and `origin`, which spells out all that it was made from."""
    for path in _paths(name, origin):
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == hashlib.sha256(code := stored[_CHECKSUM_BYTES:]).digest():
                return code
    return None


def keep(name: str, origin: str, code: bytes) -> None:
    """Where no folder is writable, each process compiles for itself."""
    for path in _paths(name, origin):
        scratch = path.with_suffix(f".{secrets.token_hex(6)}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(hashlib.sha256(code).digest() + code)
            scratch.replace(path)
            return
        except OSError:
            with suppress(OSError):
                scratch.unlink()


def folders() -> list[Path]:
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pi_mmdet", "compiled")
    return [Path(__file__).with_name("__pycache__"), *([users] if users.is_absolute() else [])]


def _paths(name: str, origin: str) -> list[Path]:
    digest = hashlib.sha256(origin.encode(errors="backslashreplace")).hexdigest()[:32]
    return [folder / f"{name}-{digest}.code" for folder in folders()]
