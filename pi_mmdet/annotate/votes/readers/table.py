"""Votes in rows: a plain table, an MTurk batch, or Label Studio's CSV and JSON-MIN."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.votes.readers.item_names import ID_FIELDS, PICTURE_FIELDS, item_of, plain_fields
from pi_mmdet.annotate.votes.readers.mturk import mturk_votes
from pi_mmdet.annotate.votes.readers.records import LABEL_NAMES, Vote, VoteFile, check_ids, timestamp
from pi_mmdet.core.doubts import LAST_VOTE_COUNTS, Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.io.spreadsheet import plain_key, read_table

VOTER_NAMES = ("voter", "voter_id", "worker", "worker_id", "workerid", "annotator", "labeller", "labeler", "rater")
#: The names that a column may have, the best first. `task` and `worker` are Crowd-Kit's, `annotator` Label Studio's.
_NAMES = {
    "item": (*ID_FIELDS, "task", "task_id", *PICTURE_FIELDS, "id"),
    "voter": VOTER_NAMES,
    "label": LABEL_NAMES,
}
_TIMES = ("updated_at", "created_at", "timestamp", "time")


def table_votes(path: Path) -> VoteFile:
    """The votes in a CSV, TSV or xlsx file."""
    table = read_table(path, VOTER_NAMES)
    columns = [plain_key(name) for name in table.columns]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
    is_batch = "workerid" in columns and any(name.startswith("answer.") for name in columns)
    rows = [
        (f"line {line}", dict(zip(table.columns if is_batch else columns, cells, strict=True)))
        for line, cells in zip(table.index, table.to_numpy().tolist(), strict=True)
    ]
    return mturk_votes(path, rows) if is_batch else _plain_votes(path, columns, rows)


def record_votes(path: Path, records: list[dict[str, Any]]) -> VoteFile:
    """The votes in flat JSON objects."""
    rows = [(f"record {n}", plain_fields(row)) for n, row in enumerate(records, 1)]
    columns = list(dict.fromkeys(name for _, row in rows for name in row))
    controls = {name for _, row in rows for name in _controls(list(row))}
    if len(controls) == 1 and set(columns).isdisjoint(LABEL_NAMES):
        (control,) = controls
        columns, rows = [*columns, "label"], [(record, row | {"label": row.get(control, "")}) for record, row in rows]
    return _plain_votes(path, columns, rows)


def _controls(keys: list[str]) -> list[str]:
    """JSON-MIN lists a task's input, its `id`, the answer of each control, then `annotator` and `annotation_id`."""
    if not {"id", "annotator", "annotation_id"} <= set(keys):
        return []
    return keys[keys.index("id") + 1 : keys.index("annotator")]


def _plain_votes(path: Path, columns: list[str], rows: Iterable[tuple[str, Mapping[str, str]]]) -> VoteFile:
    chosen = {role: next((name for name in names if name in columns), "") for role, names in _NAMES.items()}
    if missing := [role for role, name in chosen.items() if not name]:
        raise InputError(
            f"{path} has no column {' or '.join(missing)}; its columns are {listing(columns) or 'none'}. A vote table "
            "has a row for each vote, with the columns item, voter and label. From Label Studio, export JSON."
        )
    file = VoteFile(path, "table")
    for record, row in rows:
        item, voter, answer = (row.get(name, "").strip() for name in chosen.values())
        # A picture may hold several people. Label Studio's `id` numbers the tasks of one project only.
        if chosen["item"] in PICTURE_FIELDS or (chosen["item"] == "id" and "annotation_id" in columns):
            item = item_of(row) or item
        check_ids(path, record, item, voter)
        file.carry(item, row)
        time = next((row[name] for name in _TIMES if row.get(name)), "")
        file.add(Vote(item, voter, answer, record, timestamp(time)))
    cast = Counter((vote.item, vote.voter) for vote in file.votes)
    if chosen["item"] in PICTURE_FIELDS and (again := sorted({item for (item, _), n in cast.items() if n > 1})):
        text = (
            f"each picture is taken as one person, and someone voted more than once on {listing(again)}. If "
            "those votes are for different people, add a column `item` that names each."
        )
        file.doubts.append(Doubt(text, LAST_VOTE_COUNTS))
    return file
