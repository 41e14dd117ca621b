"""Who may vote, what each is offered next, and their votes, kept in SQLite."""

import hashlib
import random
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from pi_mmdet.annotate.choices import MOST_VOTES_PER_ITEM, VOTES_PER_ITEM
from pi_mmdet.annotate.server.backlog import Backlog
from pi_mmdet.annotate.tasks.scheme import Scheme
from pi_mmdet.annotate.votes.readers.store import LAYOUT, check_layout
from pi_mmdet.core.errors import InputError
from pi_mmdet.io.limits import check_name

#: A labeller holds the item on screen and the next two, which the page preloads.
_HELD = 3
#: Each labeller draws at random from the next few items of one shuffled order. So labellers see different
#: orders, but work that stops early still leaves finished items, and not one vote on each item.
_WINDOW = 40
_UNDO_DEPTH = 50
_NOT_MINE = "missing > 0 AND NOT EXISTS (SELECT 1 FROM votes WHERE votes.item = items.item AND voter = :voter)"
#: A lease that has run out stays, with `expires` at 0. It holds no place, but remembers what was on screen.
_HAS_ROOM = "missing > (SELECT count(*) FROM leases WHERE leases.item = items.item AND expires > 0)"

Outcome = Literal["saved", "already_voted", "taken", "nothing_to_undo"]


@dataclass(frozen=True)
class Rules:
    """How many people vote on an item, how many do if they disagree, and how long an idle labeller keeps it."""

    votes: int = VOTES_PER_ITEM
    split_votes: int | None = None
    lease_seconds: float = 300

    def __post_init__(self) -> None:
        if self.votes < 1 or not self.lease_seconds > 0:
            raise InputError("--votes and --lease-minutes must be above 0.")
        if self.split_votes is not None and self.split_votes <= self.votes:
            raise InputError(f"--split-votes is the total for a split item, so it must be above {self.votes}.")
        if (self.split_votes or self.votes) > MOST_VOTES_PER_ITEM:
            raise InputError(f"--votes and --split-votes must be at most {MOST_VOTES_PER_ITEM:,}.")

    def changed(self, votes: int | None, split_votes: int | None, lease_seconds: float | None) -> "Rules":
        """These rules with the values that are given. A `split_votes` of 0 asks for no more votes on a split."""
        votes = self.votes if votes is None else votes
        if split_votes is None and (self.split_votes or 0) > votes:
            split_votes = self.split_votes
        return Rules(votes, split_votes or None, self.lease_seconds if lease_seconds is None else lease_seconds)


@dataclass(frozen=True)
class Turn:
    """A labeller's next items, their recent items (oldest first), and how many they have done and have left."""

    queue: list[str]
    history: list[str]
    done: int
    left: int


class VoteStore:
    """A vote store, safe to share among threads and processes. A method's changes are on disk when it returns.

    Without `rules`, it follows those under which its items were last offered.
    """

    def __init__(
        self, path: Path, scheme: Scheme, rules: Rules | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._path = path
        self._group_of = scheme.group_of
        self._clock = clock
        self._lock = threading.RLock()
        self._backlogs: dict[str, Backlog] = {}
        self._data_version = 0
        with self._reporting():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            # No write-ahead log: with one, a copy of this file alone would lack the latest votes.
            self._db.execute("PRAGMA synchronous = EXTRA")
        with self.transaction():
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in LAYOUT:
                    self._db.execute(statement)
            check_layout(self._db, path)
            self.record(scheme=scheme.name)
            self.rules = rules or self._stored_rules()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Calls inside this block reach the disk together as it ends, or not at all."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            try:
                with self._reporting(), self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    # This number changes when another process has written to the file.
                    if (version := self._db.execute("PRAGMA data_version").fetchone()[0]) != self._data_version:
                        self._backlogs.clear()
                        self._data_version = version
                    yield
            except BaseException:
                self._backlogs.clear()
                raise

    def setting(self, name: str) -> str | None:
        """What the latest server recorded under this name, such as the `address` at which labellers reach it."""
        with self._lock, self._reporting():
            return next(iter(self._column("SELECT value FROM settings WHERE name = ?", name)), None) or None

    def record(self, **settings: str | float | None) -> None:
        with self.transaction():
            rows = [(name, "" if value is None else str(value)) for name, value in settings.items()]
            self._db.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    def invite(self, name: str) -> str:
        """Return a new token for a labeller. Their earlier one stops working, and their votes stay."""
        check_name(name, "A labeller")
        if not name or name != name.strip() or not name.isprintable():
            raise InputError(f"{name!r} cannot be a labeller's name: use printable characters.")
        token = secrets.token_urlsafe(24)
        with self.transaction():
            self._db.execute(
                "INSERT INTO labellers VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET link = excluded.link",
                (self._known_as(name) or name, _digest(token)),
            )
        return token

    def revoke(self, name: str) -> None:
        """End a labeller's link, and free what they hold. Their votes stay."""
        with self.transaction():
            if (known := self._known_as(name)) is None:
                raise InputError(f"{self._path} has no labeller {name!r}.")
            self._db.execute("UPDATE labellers SET link = NULL WHERE name = ?", (known,))
            self._db.execute("DELETE FROM leases WHERE voter = ?", (known,))

    def labellers(self) -> list[str]:
        """Everyone with a working link."""
        with self._lock, self._reporting():
            return self._column("SELECT name FROM labellers WHERE link IS NOT NULL ORDER BY rowid")

    def labeller(self, token: str) -> str | None:
        """Whose token this is."""
        with self._lock, self._reporting():
            return next(iter(self._column("SELECT name FROM labellers WHERE link = ?", _digest(token))), None)

    def offer(self, items: Sequence[str]) -> int:
        """Put these items, and no others, on offer. Return how many of them have all their votes."""
        with self.transaction():
            self.record(**asdict(self.rules))
            self._backlogs.clear()
            self._db.execute("DELETE FROM items")
            self._db.executemany(
                "INSERT INTO items (item, missing) VALUES (?, ?)",
                [(item, self._missing(item)) for item in sorted(items, key=_digest)],
            )
            self._db.execute("DELETE FROM leases WHERE item NOT IN (SELECT item FROM items WHERE missing > 0)")
            return int(self._db.execute("SELECT count(*) FROM items WHERE missing = 0").fetchone()[0])

    def turn(self, voter: str, skip: Collection[str] = ()) -> Turn:
        """Renew a labeller's leases and lease more items to them, except those in `skip`."""
        with self.transaction():
            self._expire()
            self._db.executemany("DELETE FROM leases WHERE item = ? AND voter = ?", [(item, voter) for item in skip])
            self._db.execute(
                "DELETE FROM leases WHERE voter = ? AND expires = 0 AND NOT EXISTS"
                f" (SELECT 1 FROM items WHERE items.item = leases.item AND {_HAS_ROOM})",
                (voter,),
            )
            self._db.execute("UPDATE leases SET expires = ? WHERE voter = ?", (self._expiry(), voter))
            held = self._column("SELECT item FROM leases WHERE voter = ? ORDER BY rowid", voter)
            backlog = self._backlog(voter)
            free = (
                item
                for position in backlog
                for item in self._column(f"SELECT item FROM items WHERE position = ? AND {_HAS_ROOM}", position)
                if item not in held and item not in skip
            )
            window = list(islice(free, _WINDOW))
            drawn = random.sample(window, min(len(window), max(_HELD - len(held), 0)))
            self._db.executemany("INSERT INTO leases VALUES (?, ?, ?)", [(i, voter, self._expiry()) for i in drawn])
            history = self._column(
                "SELECT item FROM votes CROSS JOIN items USING (item) WHERE voter = ?"
                " ORDER BY votes.rowid DESC LIMIT ?",
                voter,
                _UNDO_DEPTH,
            )
            return Turn(held + drawn, history[::-1], backlog.done, max(backlog.left, len(held + drawn)))

    def vote(self, voter: str, item: str, answer: str) -> Outcome:
        """Record a vote. Sending the same one again is harmless, so a page may retry when it hears nothing back.

        Someone whose lease has run out may still vote, unless their place has been `taken`.
        """
        with self.transaction():
            self._expire()
            if earlier := self._column("SELECT answer FROM votes WHERE item = ? AND voter = ?", item, voter):
                return "saved" if earlier == [answer] else "already_voted"
            leased = self._column("SELECT item FROM leases WHERE item = ? AND voter = ? AND expires > 0", item, voter)
            self._db.execute("DELETE FROM leases WHERE item = ? AND voter = ?", (item, voter))
            if not leased and not self._column(f"SELECT item FROM items WHERE item = ? AND {_HAS_ROOM}", item):
                return "taken"
            first_round = self._column("SELECT voter FROM votes WHERE item = ? AND NOT follow_up", item)
            self._db.execute(
                "INSERT INTO votes VALUES (?, ?, ?, ?, ?)",
                (item, voter, answer, self._clock(), len(first_round) >= self.rules.votes),
            )
            self._recount(item, voter, +1)
            return "saved"

    def undo(self, voter: str, item: str) -> Outcome:
        """Take back a labeller's vote, and put the item first in their queue. Asking again is harmless."""
        with self.transaction():
            if self._db.execute("DELETE FROM votes WHERE item = ? AND voter = ?", (item, voter)).rowcount:
                self._recount(item, voter, -1)
                self._db.execute(
                    "INSERT OR REPLACE INTO leases (rowid, item, voter, expires)"
                    " VALUES ((SELECT min(rowid) - 1 FROM leases), ?, ?, ?)",
                    (item, voter, self._expiry()),
                )
            held = self._column("SELECT item FROM leases WHERE item = ? AND voter = ?", item, voter)
            return "saved" if held else "nothing_to_undo"

    def _stored_rules(self) -> Rules:
        try:
            if lease_seconds := self.setting("lease_seconds"):
                votes, split_votes = (int(self.setting(name) or 0) for name in ("votes", "split_votes"))
                return Rules(votes, split_votes or None, float(lease_seconds))
            # A store that did not record its rules shows them in the total that each item was to get.
            rows = self._db.execute(
                "SELECT count(voter) + missing, missing > 0 OR total(follow_up) > 0, sum(NOT follow_up), max(follow_up)"
                " FROM items LEFT JOIN votes USING (item) GROUP BY item"
            ).fetchall()
            first_rounds = [first if followed_up else total for total, _, first, followed_up in rows]
            votes = int(self.setting("votes") or min(first_rounds, default=VOTES_PER_ITEM))
            most = max((total for total, is_telling, _, _ in rows if is_telling), default=0)
            return Rules(votes, most if most > votes else None)
        except (TypeError, ValueError) as error:
            raise sqlite3.DatabaseError(f"its settings are damaged ({error})") from error

    def _missing(self, item: str) -> int:
        answers = self._column("SELECT answer FROM votes WHERE item = ?", item)
        split = len(answers) >= self.rules.votes and len({self._group_of.get(answer) for answer in answers}) > 1
        wanted = self.rules.split_votes if split and self.rules.split_votes else self.rules.votes
        return max(wanted - len(answers), 0)

    def _backlog(self, voter: str) -> Backlog:
        if voter not in self._backlogs:
            rows = self._db.execute(f"SELECT position FROM items WHERE {_NOT_MINE}", {"voter": voter})
            (last,) = self._db.execute("SELECT coalesce(max(position), 0) FROM items").fetchone()
            (done,) = self._db.execute("SELECT count(*) FROM votes WHERE voter = ?", (voter,)).fetchone()
            self._backlogs[voter] = Backlog([position for (position,) in rows], last, done)
        return self._backlogs[voter]

    def _recount(self, item: str, voter: str, change: int) -> None:
        """Bring the counts up to date after this labeller's vote was added (+1) or taken back (-1)."""
        missing, voters = self._missing(item), self._column("SELECT voter FROM votes WHERE item = ?", item)
        self._db.execute("UPDATE items SET missing = ? WHERE item = ?", (missing, item))
        if voter in self._backlogs:
            self._backlogs[voter].done += change
        for (position,) in self._db.execute("SELECT position FROM items WHERE item = ?", (item,)).fetchall():
            for name, backlog in self._backlogs.items():
                backlog.mark(position, is_open=missing > 0 and name not in voters)

    def _expiry(self) -> float:
        return self._clock() + self.rules.lease_seconds

    def _expire(self) -> None:
        # A lease that ends too far ahead comes from a longer setting, or from a clock that has since been put back.
        self._db.execute(
            "UPDATE leases SET expires = 0 WHERE expires > 0 AND (expires <= ? OR expires > ?)",
            (self._clock(), self._expiry()),
        )

    def _known_as(self, name: str) -> str | None:
        # Votes are merged without regard to the case of a name, so two labellers must differ by more.
        names = self._column("SELECT name FROM labellers")
        return next((known for known in names if known.casefold() == name.casefold()), None)

    def _column(self, query: str, *parameters: str | int) -> list[str]:
        return [value for (value,) in self._db.execute(query, parameters).fetchall()]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use {self._path}: {error}. It must be a vote store, on a local disk with free space."
            ) from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
