"""The columns of the tables that list individuals, such as `people` and `false_positives`."""

from collections.abc import Collection, Sequence

#: The outcome of exactly those people whom the miss rate counts.
MISSED = "missed"
OUTCOMES = ("found", "loose", MISSED)
#: Why a person was missed. It is the last column of `people`, after the attributes.
CAUSE = "cause"
CAUSES = ("undetected", "low_score")
#: The other class as which a missed person was found. `people` has it, before `CAUSE`, where a run has other classes.
FOUND_AS = "found_as"
LOST, GAINED = CHANGES = ("lost", "gained")
FALSE_POSITIVE_KINDS = ("background", "duplicate", "loose")

OWNER_BOX_COLUMNS = ["owner_x", "owner_y", "owner_w", "owner_h"]
#: Each table's columns, by its name in a result. In the first three, more follow, such as the attributes.
LISTED_COLUMNS = {
    "people": [
        *("run", "image", "label_id", "group", "outcome", "iou", "score", "x", "y", "w", "h"),
        *("category", "image_width", "image_height"),
    ],
    "false_positives": [
        *("run", "image", "owner", "group", "kind", "iou", "score", "x", "y", "w", "h"),
        *(*OWNER_BOX_COLUMNS, "image_width", "image_height"),
    ],
    "changed": ["run", "image", "label_id", "group", "change", "baseline_score"],
    "tracks": ["run", "video", "track", "group", "frames", "first_found", "longest_dropout"],
    "unlabelled": ["run", "image", "runs", "score", "x", "y", "w", "h", "image_width", "image_height"],
}
#: The names that an attribute cannot have in `people` or `false_positives`.
FIXED_COLUMNS = frozenset([CAUSE, FOUND_AS, *LISTED_COLUMNS["people"], *LISTED_COLUMNS["false_positives"]])


def outcome_of(kind: str) -> str:
    """The outcome that one of the four kinds of error counts as."""
    return MISSED if kind in CAUSES else kind


def free_names(attributes: Sequence[str], reserved: Collection[str] = FIXED_COLUMNS) -> dict[str, str]:
    """Each attribute's heading: its own name, with `attribute_` before it where that name is reserved."""
    headings: dict[str, str] = {}
    for name in attributes:
        heading = name
        while heading in reserved or heading in headings.values() or (heading != name and heading in attributes):
            heading = f"attribute_{heading}"
        headings[name] = heading
    return headings
