"""Votes in an MTurk batch's results."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from pi_mmdet.annotate.votes.readers.item_names import name_items
from pi_mmdet.annotate.votes.readers.records import LABEL_NAMES, Vote, VoteFile, cell_text, check_ids, timestamp
from pi_mmdet.io.spreadsheet import plain_key

#: The question that holds the vote, the best first: ours, any classifier's, one named as a vote table's column.
_QUESTIONS = (r"label(\..*)?", r".*\.label", *(rf"{name}(\..*)?" for name in LABEL_NAMES))
_REMARKS = re.compile(r"comments?|feedback|notes?")
_HOURS_FROM_UTC = {"PST": -8, "PDT": -7, "GMT": 0, "UTC": 0}


def mturk_votes(path: Path, rows: Sequence[tuple[str, Mapping[str, str]]]) -> VoteFile:
    """The votes in named records, whose columns are spelt as in the file: an answer may be a part of their names."""
    file = VoteFile(path, "MTurk batch")
    plain = [{plain_key(name): cell for name, cell in row.items()} for _, row in rows]
    inputs = [_under("input.", row) for row in plain]
    for (record, written), row, fields, name in zip(rows, plain, inputs, name_items(file, inputs), strict=True):
        item, voter = name or row.get("hitid", ""), row["workerid"]
        check_ids(path, record, item, voter)
        file.carry(item, fields)
        answers = _answers(_under("answer.", written))
        # Text in the column `Reject` is how a requester rejects work when uploading this file again.
        if row.get("assignmentstatus", "").lower() == "rejected" or row.get("reject"):
            file.leave_out("rejected", record)
            file.rejected.update(filter(None, [row.get("assignmentid")]))
        elif answers is None:
            file.cannot_read("taskAnswers is not JSON", record)
        elif len(answers) > 1:
            file.cannot_read("several answers, and none named label", record)
        else:
            answer, time = answers[0] if answers else "", _submitted(row.get("submittime", ""))
            file.add(Vote(item, voter, answer, record, time, assignment=row.get("assignmentid", "")))
    return file


def _submitted(text: str) -> float:
    """The website writes `Wed Feb 20 12:34:56 PST 2019`, and the API ISO 8601. NaN for anything else."""
    *clock, zone, year = ["", "", *text.split()]
    if zone not in _HOURS_FROM_UTC:
        return timestamp(text)
    try:
        moment = datetime.strptime(" ".join([*clock[-3:], year]), "%b %d %H:%M:%S %Y")
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=timezone(timedelta(hours=_HOURS_FROM_UTC[zone]))).timestamp()


def _under(prefix: str, row: Mapping[str, str]) -> dict[str, str]:
    return {name[len(prefix) :]: cell for name, cell in row.items() if name.lower().startswith(prefix)}


def _answers(cells: Mapping[str, str]) -> list[str] | None:
    """The answers to the question that holds the vote, else all but remarks. None if they cannot be read."""
    fields: dict[str, str] = {}
    for name, cell in cells.items():
        try:
            nested = name.lower() == "taskanswers"
            fields |= _flattened(json.loads(cell.replace("\xa0", " ") or "{}")) if nested else {name: cell}
        except (ValueError, RecursionError):
            return None
    asked = [name for name in fields if not _REMARKS.fullmatch(plain_key(name))]
    matches = ([name for name in asked if re.fullmatch(question, plain_key(name))] for question in _QUESTIONS)
    chosen = {name: fields[name] for name in next(filter(None, matches), asked) if fields[name]}
    # A radio button of Amazon's crowd-form is a flag of its own.
    is_radio = len(chosen) > 1 or any("." in name and not name.lower().endswith(".label") for name in chosen)
    if is_radio and all(cell.lower() in ("true", "false") for cell in chosen.values()):
        return [_button_value(name) for name, cell in chosen.items() if cell.lower() == "true"]
    return list(chosen.values())


def _button_value(flag: str) -> str:
    """A flag is named `question.value`. A button with no value is known by its name: `name.on`, or `name`."""
    name, _, value = flag.partition(".")
    return name if value in ("", "on") else value


def _flattened(value: Any, name: str = "") -> dict[str, str]:
    """Nested answers under the dotted names that MTurk gives them when it flattens them itself."""
    if isinstance(value, list) and (len(value) == 1 or not name):
        parts = [_flattened(part, name) for part in value]
    elif isinstance(value, dict):
        parts = [_flattened(part, f"{name}.{key}" if name else key) for key, part in value.items()]
    else:
        return {name: cell_text(value)}
    fields = {key: cell for part in parts for key, cell in part.items()}
    # A question that is answered twice is about two pictures, and neither answer may stand for both.
    return fields if len(fields) == sum(map(len, parts)) else {name: json.dumps(value)}
