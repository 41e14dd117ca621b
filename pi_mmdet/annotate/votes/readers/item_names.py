"""Identifies the item behind a task from another platform, whose project may name its input fields in any way."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.items import CORNERS
from pi_mmdet.annotate.votes.readers.records import VoteFile, cell_text
from pi_mmdet.core.doubts import ITEMS_ARE_PEOPLE, Doubt
from pi_mmdet.io.spreadsheet import plain_key

ID_FIELDS = ("item", "item_id")
PICTURE_FIELDS = ("image", "image_url")
#: Fields that pick one person out of a picture.
_PERSON_FIELDS = ("label_id", "box_id", "person_id", "bbox", "box", *CORNERS)
_PICTURE_ADDRESS = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp)(\?.*)?\Z", re.IGNORECASE)


def plain_fields(fields: Mapping[str, Any]) -> dict[str, str]:
    """Fields as text, under plain names."""
    return {
        plain_key(name): json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else cell_text(value)
        for name, value in fields.items()
    }


def item_of(fields: Mapping[str, str]) -> str:
    """An item's id, else its pictures' addresses with whatever picks a person out of them, else nothing."""
    if given := _given_id(fields):
        return given
    named = [fields[name] for name in PICTURE_FIELDS if fields.get(name)]
    # A crop may come with its surroundings, which other people share.
    pictures = dict.fromkeys(named + [text for _, text in sorted(fields.items()) if _PICTURE_ADDRESS.search(text)])
    return " ".join([*pictures, *_pairs(fields, _PERSON_FIELDS)]) if pictures else ""


def name_items(file: VoteFile, tasks: Sequence[Mapping[str, str]]) -> list[str]:
    """The item of each task, from its input fields; empty where it has none.

    A platform's own task number will not do: every project starts at 1, and a task that is posted again gets another.
    """
    names = [item_of(fields) or _whole_input(fields) for fields in tasks]
    same_name = defaultdict(list)
    for name, fields in zip(names, tasks, strict=True):
        if not _given_id(fields):
            same_name[name].append(fields)
    differing = {
        name: sorted(key for key in set().union(*alike) if len({fields.get(key, "") for fields in alike}) > 1)
        for name, alike in same_name.items()
    }
    if shared := [name for name, keys in differing.items() if keys]:
        keys = sorted({key for name in shared for key in differing[name]})
        text = (
            f"some tasks share a picture and differ in {listing(keys)}: {listing(shared)}. Where they "
            "show one person, give them the same field `item`."
        )
        file.doubts.append(Doubt(text, ITEMS_ARE_PEOPLE))
    return [
        " ".join([name, *_pairs(fields, differing.get(name, ()))]) for name, fields in zip(names, tasks, strict=True)
    ]


def _given_id(fields: Mapping[str, str]) -> str:
    return next((fields[name] for name in ID_FIELDS if fields.get(name)), "")


def _whole_input(fields: Mapping[str, str]) -> str:
    return " ".join(text for _, text in sorted(fields.items()) if text)


def _pairs(fields: Mapping[str, str], names: Sequence[str]) -> list[str]:
    return [f"{name}={fields[name]}" for name in names if fields.get(name)]
