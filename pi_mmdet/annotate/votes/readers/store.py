"""The labelling server's SQLite file: its layout, and its votes."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from pi_mmdet.annotate.choices import MOST_VOTES_PER_ITEM, VOTES_PER_ITEM
from pi_mmdet.annotate.votes.readers.records import Vote, VoteFile, cell_text
from pi_mmdet.core.errors import InputError

STORE_NAME = "votes.sqlite"
STORE_FORMAT = "vote store"
SQLITE_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"PImm")
_VERSION = 1
_TABLES = {"settings", "labellers", "votes", "items"}
LAYOUT = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
    # `scheme`, and from the latest server, if it recorded them, its `Rules`, `address`, `port` and `url`.
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # `link` is the SHA-256 of the token, so a copy of this file lets nobody in.
    "CREATE TABLE labellers (name TEXT PRIMARY KEY COLLATE NOCASE, link TEXT UNIQUE)",
    "CREATE TABLE votes (item TEXT NOT NULL, voter TEXT NOT NULL, answer TEXT NOT NULL, time REAL NOT NULL,"
    " follow_up INTEGER NOT NULL, UNIQUE (item, voter))",
    "CREATE INDEX votes_by_voter ON votes (voter)",
    "CREATE TABLE leases (item TEXT NOT NULL, voter TEXT NOT NULL, expires REAL NOT NULL, UNIQUE (item, voter))",
    # The items on offer, in their shuffled order, with the number of votes that each still needs.
    "CREATE TABLE items (position INTEGER PRIMARY KEY, item TEXT NOT NULL UNIQUE, missing INTEGER NOT NULL)",
    "CREATE INDEX unfinished ON items (position) WHERE missing > 0",
)


def check_layout(connection: sqlite3.Connection, path: Path) -> None:
    """Refuse a database that is not a vote store of a version that we read."""
    # Accept only real tables: a view of the same name could run a query that never ends.
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID or _TABLES - tables:
        raise InputError(
            f"{path} is a database, but not the {STORE_NAME} of `pi-mmdet annotate serve`. "
            "From Label Studio, export the project as JSON."
        )
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != _VERSION:
        raise InputError(f"{path} is a version {version} vote store, and this is version {_VERSION}. Upgrade pi_mmdet.")


def read_store(path: Path) -> VoteFile:
    """The votes in a store and those that it still wants, also while it is being served."""
    file = VoteFile(path, STORE_FORMAT)
    try:
        # Not read-only: after a kill, SQLite must roll back the write that was under way.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=30)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            # One transaction, so that a vote cast meanwhile is in every table or in none.
            connection.execute("BEGIN")
            check_layout(connection, path)
            settings = dict(connection.execute("SELECT name, value FROM settings"))
            links = connection.execute("SELECT name, link IS NOT NULL FROM labellers ORDER BY rowid").fetchall()
            offered = connection.execute("SELECT item, missing FROM items ORDER BY position").fetchall()
            rows = connection.execute(
                "SELECT item, voter, answer, time, follow_up FROM votes ORDER BY rowid"
            ).fetchall()
        for number, (item, voter, answer, time, follow_up) in enumerate(rows, 1):
            item, voter, answer = map(cell_text, (item, voter, answer))
            file.add(Vote(item, voter, answer, f"vote {number}", float(time), bool(follow_up)))
        cast = Counter(vote.item for vote in file.votes)
        file.totals = {cell_text(item): cast[cell_text(item)] + _count(missing) for item, missing in offered}
        file.votes_per_item = _count(settings.get("votes", VOTES_PER_ITEM))
    except InputError:
        raise
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {path}: {error}. Copy it again while the server is stopped.") from error
    file.links = {cell_text(name): bool(works) for name, works in links}
    if "scheme" in settings:
        file.schemes.add(cell_text(settings["scheme"]))
    return file


def _count(value: int | str) -> int:
    if not 0 <= int(value) <= MOST_VOTES_PER_ITEM:
        raise ValueError(f"an item cannot want {value} votes")
    return int(value)
