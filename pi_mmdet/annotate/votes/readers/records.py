"""What every reader of votes returns."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pi_mmdet.annotate.choices import VOTES_PER_ITEM
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.items import CIRCUMSTANCES, CORNERS, Item
from pi_mmdet.core.doubts import UNREAD_VOTES_ARE_VOID, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.boxes import MAX_COORDINATE
from pi_mmdet.io.limits import check_name
from pi_mmdet.io.numbers import is_number, parse_numbers

_CARRIED = ("image", *CORNERS, "subset", *CIRCUMSTANCES)
#: What the column or the question that holds a vote may be called, the best first.
LABEL_NAMES = ("label", "answer", "vote", "choice", "skin_tone")
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d\d+", re.IGNORECASE)


class Vote(NamedTuple):
    """One answer as it was written.

    Attributes:
        record: its position in the file, such as `line 4`.
        time: in seconds since 1970; NaN where the file does not say.
        follow_up: it was asked for only because the earlier votes were split.
        assignment: a crowd platform's id for it, under which another file may reject it.
    """

    item: str
    voter: str
    answer: str
    record: str
    time: float = math.nan
    follow_up: bool = False
    assignment: str = ""


@dataclass
class VoteFile:
    """The votes in one file, with the fields of items and the names of the schemes that it carries."""

    path: Path
    format: str
    votes: list[Vote] = field(default_factory=list)
    carried: dict[str, dict[str, str]] = field(default_factory=dict)
    schemes: set[str] = field(default_factory=set)
    synthetic: bool = False
    #: The records that hold no vote, by the reason.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    #: The records that hold a vote which cannot be read, by the reason.
    unread: dict[str, list[str]] = field(default_factory=dict)
    #: The ids of the assignments that it rejects.
    rejected: set[str] = field(default_factory=set)
    doubts: list[Doubt] = field(default_factory=list)
    #: How many votes an item was to get, where the file says, and the total for each item that a server has on offer.
    votes_per_item: int | None = None
    totals: dict[str, int] = field(default_factory=dict)
    #: Everyone who was given a link to the page, and whether it still works.
    links: dict[str, bool] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (self.votes or self.left_out or self.unread)

    def leave_out(self, reason: str, record: str) -> None:
        self.left_out.setdefault(reason, []).append(record)

    def cannot_read(self, reason: str, record: str) -> None:
        self.unread.setdefault(reason, []).append(record)

    def add(self, vote: Vote) -> None:
        """Keep a vote, unless a part of it is blank."""
        if not vote.answer:
            self.leave_out("no answer", vote.record)
        elif not (vote.item and vote.voter):
            self.cannot_read("no voter" if vote.item else "no item", vote.record)
        else:
            for part in ("item", "voter", "answer"):
                check_name(getattr(vote, part), f"{self.path}, {vote.record}: the {part}")
            self.votes.append(vote._replace(voter=whole_number(vote.voter)) if ".0" in vote.voter else vote)

    def carry(self, item: str, fields: Mapping[str, Any]) -> None:
        """Record an item's box and scheme, if these fields come from one of our exports."""
        if cell_text(fields.get("item")) and (scheme := cell_text(fields.get("scheme"))):
            self.schemes.add(scheme)
            self.votes_per_item = VOTES_PER_ITEM
        self.synthetic |= cell_text(fields.get("synthetic")).lower() == "true"
        if item and item not in self.carried and all(cell_text(fields.get(name)) for name in ("image", *CORNERS)):
            self.carried[item] = {name: cell_text(fields.get(name)) for name in _CARRIED}

    def boxes(self) -> dict[str, Item]:
        """The items whose boxes the file carries."""
        texts = {fields[corner] for fields in self.carried.values() for corner in CORNERS}
        numbers = parse_numbers(texts, str(self.path))
        if numbers is None or any(abs(number) > MAX_COORDINATE for number in numbers.values()):
            raise InputError(
                f"{self.path}: {', '.join(CORNERS)} must be numbers of pixels, all in one notation, and are "
                f"{listing(sorted(texts, key=lambda text: (is_number(text), text)))}. Fix or remove those columns."
            )
        boxes = {}
        for item, fields in self.carried.items():
            x1, y1, x2, y2 = (numbers[fields[corner]] for corner in CORNERS)
            if x2 > x1 and y2 > y1:
                known = {name: fields[name] for name in ("subset", *CIRCUMSTANCES)}
                # Spreadsheets write flags in capitals.
                known["occluded"] = known["occluded"].lower()
                boxes[item] = Item(item, fields["image"], x1, y1, x2, y2, **known)
        return boxes

    def notes(self, name: str) -> list[Note]:
        """What the user is told about this file, under this name."""
        notes = [Note(f"{name}: not votes ({why}): {listing(records)}.") for why, records in self.left_out.items()]
        for why, records in self.unread.items():
            text = f"{name}: these votes cannot be read ({why}): {listing(records)}. Correct them."
            notes.append(Doubt(text, UNREAD_VOTES_ARE_VOID))
        return [*notes, *(Doubt(f"{name}: {doubt.text}", doubt.assumption) for doubt in self.doubts)]


def cell_text(value: Any) -> str:
    """A JSON value or a cell as text; empty for anything that is not one value."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        return ""
    # JSON can spell half of a surrogate pair, which no output could hold.
    return re.sub("[\ud800-\udfff]", "\ufffd", str(value)).strip()


def whole_number(name: str) -> str:
    """An id that is a number, without the `.0` that pandas gives it in a column that has a blank."""
    return name.removesuffix(".0") if name.removesuffix(".0").isdigit() else name


def check_ids(path: Path, record: str, *ids: str) -> None:
    """Refuse an id that a spreadsheet has rounded."""
    for text in ids:
        if _MANGLED_NUMBER.fullmatch(text):
            raise InputError(
                f"{path}, {record}: the id {text} is a long number that a spreadsheet has rounded, so different ids "
                "may now read alike. Import the original file with that column as text."
            )


def timestamp(value: Any) -> float:
    """An ISO 8601 time in seconds since 1970, or NaN."""
    try:
        moment = datetime.fromisoformat(cell_text(value))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan
