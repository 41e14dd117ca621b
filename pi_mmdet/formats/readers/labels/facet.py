"""Meta's FACET `annotations.csv`: a row per person, with votes on their skin tone and one-hot attributes."""

import re
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import UNKNOWN
from pi_mmdet.formats.readers.labels.label_tables import LabelTable
from pi_mmdet.formats.readers.shared.label_parts import LabelParts
from pi_mmdet.formats.records import Codes
from pi_mmdet.formats.tones import MONK, TONE_SCALES

FORMAT = "facet"
COLUMNS = {"filename", "bounding_box", "person_id"}

_TONES = [f"skin_tone_{tone}" for tone in range(1, TONE_SCALES[MONK] + 1)]
_ONE_HOT = ("gender_presentation", "age_presentation", "hair_color", "hairtype", "lighting", "visible")
_BOX_KEYS = ("x", "y", "width", "height")
#: Copies of the file have been saved with Python's quotes as well as JSON's.
_BOX_ITEM = re.compile(r"""["'](\w+)["']\s*:\s*["']?([^\s,}"']+)""")


def read_labels(table: LabelTable) -> LabelParts:
    """Every row is a person, whatever their occupation in `class1`."""
    names, label_ids = table.take_codes("filename"), table.take("person_id")
    boxes = table.take_boxes("bounding_box", _box_numbers, "JSON of `x`, `y`, `width` and `height`")
    notes: list[Note] = []
    own = {}
    if not table.columns.keys().isdisjoint(_TONES):
        own[MONK] = _tones(table, notes)
    for name in _ONE_HOT:
        if keys := [key for key in table.columns if key.startswith(f"{name}_")]:
            values = [key.removeprefix(f"{name}_") for key in keys]
            marked = _counts(table, keys) > 0
            own[name] = [
                " and ".join(sorted(set(compress(values, row)) - {"na"})) or UNKNOWN for row in marked.tolist()
            ]
    for key in [key for key in table.columns if key.startswith("has_")]:
        own[key] = [{"1": "true", "0": "false"}.get(text.removesuffix(".0"), text) for text in table.columns.pop(key)]
    return LabelParts(
        format=FORMAT,
        names=names.values,
        image_attributes={},
        image=names.codes,
        label_ids=label_ids,
        category=Codes.of(["person"] * len(boxes)),
        boxes=boxes,
        box_attributes=table.attributes(own, notes),
        notes=notes,
        is_partial=True,
    )


def median_tones(votes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median of each row's votes, where column 0 counts those for tone 1. NaN for a row with none."""
    so_far, total = votes.cumsum(axis=1), votes.sum(axis=1, keepdims=True)
    lower, upper = (2 * so_far >= total).argmax(axis=1), (2 * so_far > total).argmax(axis=1)
    return np.where(total[:, 0] > 0, (lower + upper) / 2 + 1, np.nan)


def _tones(table: LabelTable, notes: list[Note]) -> list[str]:
    table.columns.pop("skin_tone_na", None)
    medians = median_tones(_counts(table, _TONES))
    # Giving these people to either group would bias it. Other halves round to the even tone, and stay in their group.
    is_between, has_no_vote = medians == (len(_TONES) + 1) / 2, np.isnan(medians)
    message = (
        f"{table.where}: each person's skin tone is the median of their votes on the Monk scale (1-5 LS, 6-10 DS). "
        f"It is unknown for {has_no_vote.sum():,} people with no vote, and {is_between.sum():,} whose median is 5.5."
    )
    notes.append(Note(message))
    return [
        UNKNOWN if unknown else f"{tone:.0f}" for tone, unknown in zip(medians, is_between | has_no_vote, strict=True)
    ]


def _counts(table: LabelTable, keys: list[str]) -> NDArray[np.float64]:
    counts = table.take_numbers(*keys, blank="0")
    for row, column in np.argwhere(counts < 0)[:1]:
        raise InputError(f"{table.place(keys[column], row)}: a count of votes cannot be negative. Fix it.")
    return counts


def _box_numbers(cell: str) -> list[str]:
    found = dict(_BOX_ITEM.findall(cell.lower()))
    return [found[key] for key in _BOX_KEYS if key in found]
