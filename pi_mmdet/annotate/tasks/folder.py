"""A task folder: `tasks.json`, the pictures of its items, and the vote store once it has been served."""

import re
from pathlib import Path

import msgspec

from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.items import Item
from pi_mmdet.annotate.tasks.scheme import Scheme
from pi_mmdet.core.doubts import SOME_GO_UNLABELLED, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.io.versioned import read_versioned

TASKS_NAME = "tasks.json"
PICTURES = "pictures"
VIEWS = ("crop", "context")
_FORMAT = "pi_mmdet tasks"
_VERSION = 1


class TaskSet(msgspec.Struct, frozen=True):
    """The people to label.

    Attributes:
        retired: items whose boxes have left the label file. They keep their votes, but are in no group table.
        synthetic: the images are generated, and every output says so.
    """

    scheme: Scheme
    items: tuple[Item, ...]
    retired: tuple[Item, ...] = ()
    synthetic: bool = False

    def __post_init__(self) -> None:
        ids = [item.item for item in self.items + self.retired]
        # An id becomes a file name, and a task folder may come from someone else.
        if invalid := [item for item in ids if not re.fullmatch("p[0-9a-f]{15}", item)]:
            raise ValueError(f"{invalid[0]!r} is not an item id")
        if len(set(ids)) < len(ids):
            raise ValueError("an item is listed twice")

    def to_json(self) -> bytes:
        document = {"format": _FORMAT, "version": _VERSION, **msgspec.to_builtins(self)}
        return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def read_tasks(source: Path) -> TaskSet:
    """Read a task folder, or its `tasks.json`."""
    path = source / TASKS_NAME if source.is_dir() else source
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the folder that `pi-mmdet annotate prepare` wrote.")
    document = read_versioned(
        path, _FORMAT, _VERSION, "a task set. Give the folder that `pi-mmdet annotate prepare` wrote."
    )
    try:
        return msgspec.convert(document, TaskSet)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Move it away and prepare again; the votes stay.") from error


def picture_name(item: str, view: str) -> str:
    """The path of one of an item's `VIEWS`, relative to the task folder."""
    return f"{PICTURES}/{item}-{view}.jpg"


def has_pictures(folder: Path, item: str) -> bool:
    """Whether both views are files in the folder. A link that leads out of it does not count."""
    paths = [folder / picture_name(item, view) for view in VIEWS]
    return all(path.is_file() and not path.is_symlink() for path in paths)


def showable_items(folder: Path, tasks: TaskSet) -> tuple[list[Item], list[Note]]:
    """The items whose pictures are there, and a doubt that names the others."""
    present = {item.item for item in tasks.items if has_pictures(folder, item.item)}
    if not present:
        raise InputError(f"{folder / PICTURES} holds no item's pictures. Run `pi-mmdet annotate prepare` again.")
    lost = [f"{item.item} ({item.image})" for item in tasks.items if item.item not in present]
    text = f"Left out until `pi-mmdet annotate prepare` draws their missing pictures again: {listing(lost)}."
    return [item for item in tasks.items if item.item in present], [Doubt(text, SOME_GO_UNLABELLED)] if lost else []
