"""Our own JSON files, each of which names its format and its version."""

from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.json_file import read_json
from pi_mmdet.io.raw_file import PathLike


def read_versioned(path: PathLike, format_name: str, newest: int, what: str) -> dict[str, Any]:
    """A document of any version up to `newest`. `what` completes the sentence "This file is not ..."."""
    document = read_json(path)
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{path} is not {what}")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: its version is {version!r:.20}. Restore it, or make it again.")
    if version > newest:
        raise InputError(f"{path} has version {version}, and this release reads up to {newest}. Upgrade pi_mmdet.")
    return document
