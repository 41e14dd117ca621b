"""What labellers are asked, and the group that each answer stands for."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import NO_GROUP
from pi_mmdet.io.raw_file import decode_text

#: The labelling page keeps this key for undoing.
UNDO_KEY = "z"
#: The other columns of the group table, and those by which group tables are joined.
_RESERVED_ATTRIBUTES = ("image", "label_id", "x1", "y1", "x2", "y2", "agreement")
_MAX_BYTES = 1_000_000

Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x08\x0b\x0c\x0e-\x1f]*\Z")]
Word = Annotated[str, msgspec.Meta(pattern=r"\A[^\s\x00-\x1f]([^\x00-\x1f]*[^\s\x00-\x1f])?\Z")]


class Answer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One button. `value` is what a vote stores, and `group` what it counts as: by default, the value itself."""

    value: Word
    text: Word
    key: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9]\Z")]
    group: Word | None = None
    help: Text = ""
    colours: tuple[Annotated[str, msgspec.Meta(pattern=r"\A#[0-9a-fA-F]{6}\Z")], ...] = ()


class Scheme(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A question and its answers. `attribute` names the column of the group table."""

    attribute: Annotated[str, msgspec.Meta(pattern=r"\A[a-z][a-z0-9_]*\Z")]
    question: Word
    answers: Annotated[tuple[Answer, ...], msgspec.Meta(min_length=2)]
    instructions: tuple[Text, ...] = ()
    name: str = ""
    version: Literal[1] = 1

    def __post_init__(self) -> None:
        if self.attribute in _RESERVED_ATTRIBUTES:
            raise ValueError(f"the group table has its own column {self.attribute!r}: choose another attribute")
        for field in ("value", "text", "key"):
            words = [getattr(answer, field).casefold() for answer in self.answers]
            if repeated := sorted({word for word in words if words.count(word) > 1}):
                raise ValueError(f"two answers have the {field} {repeated[0]!r}")
        if any(answer.key == UNDO_KEY for answer in self.answers):
            raise ValueError(f"the key {UNDO_KEY!r} undoes a vote: choose another")
        if all(group in NO_GROUP for group in self.group_of.values()):
            raise ValueError("no answer puts a person in a group")

    @property
    def group_of(self) -> dict[str, str]:
        """The group of each answer's value, in the order of the answers."""
        return {answer.value: answer.group or answer.value for answer in self.answers}


def load_scheme(source: str | os.PathLike[str]) -> Scheme:
    """A built-in scheme by its name, or one from a TOML file."""
    if str(source) in BUILT_IN_SCHEMES:
        path, name = Path(__file__).parents[1] / "schemes" / f"{source}.toml", str(source)
    else:
        # The suffix keeps a user's `monk` apart from ours in exports, which carry only the name.
        path, name = Path(source), f"{Path(source).stem}.toml"
    if not path.is_file():
        raise InputError(f"There is no scheme {source}. Give a TOML file, or one of {', '.join(BUILT_IN_SCHEMES)}.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large for a scheme, which is a short TOML file.")
    text = decode_text(path.read_bytes(), str(path))
    try:
        return msgspec.convert({**tomllib.loads(text), "name": name}, Scheme)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a usable scheme: {error}. It must be TOML, with every value in quotes; "
            "docs/label.md has an example."
        ) from error
