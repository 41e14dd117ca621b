"""Votes from a file of any format that we read, told apart by its content."""

import re
from pathlib import Path

from pi_mmdet.annotate.votes.readers.label_studio import label_studio_votes
from pi_mmdet.annotate.votes.readers.records import VoteFile
from pi_mmdet.annotate.votes.readers.store import SQLITE_MAGIC, STORE_NAME, read_store
from pi_mmdet.annotate.votes.readers.table import table_votes
from pi_mmdet.core.errors import InputError
from pi_mmdet.io.json_file import read_json

# After any byte order mark, and with the zero bytes of UTF-16 and UTF-32 taken out.
_JSON_START = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(\[\s*[\[\]{]|\{\s*["}])')


def read_votes(source: Path) -> VoteFile:
    """Read a task folder or its vote store, a Label Studio export, an MTurk batch, or an item, voter, label table."""
    path = source / STORE_NAME if source.is_dir() else source
    if not path.is_file():
        hint = "Nobody has voted on its page. For votes from elsewhere, give their file, and this folder as --tasks."
        raise InputError(f"There is no file {path}. {hint if source.is_dir() else 'Check the path.'}")
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start.startswith(SQLITE_MAGIC):
        return read_store(path)
    if _JSON_START.match(start.replace(b"\0", b"")) or ".json" in path.suffixes:
        return label_studio_votes(path, read_json(path))
    return table_votes(path)
