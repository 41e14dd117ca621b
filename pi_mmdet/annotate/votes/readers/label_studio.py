"""Votes in Label Studio's JSON export. Predictions and drafts are not votes."""

from collections import Counter
from pathlib import Path
from typing import Any

from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.votes.readers.item_names import name_items, plain_fields
from pi_mmdet.annotate.votes.readers.records import Vote, VoteFile, cell_text, timestamp
from pi_mmdet.annotate.votes.readers.table import record_votes
from pi_mmdet.core.doubts import LAST_VOTE_COUNTS, Doubt
from pi_mmdet.core.errors import InputError

#: Label Studio before 1.0 had no users.
ANONYMOUS = "anonymous"


def label_studio_votes(path: Path, document: Any) -> VoteFile:
    """The votes in a list of tasks or a single task, or in the flat records of a JSON-MIN export."""
    tasks = [document] if isinstance(document, dict) and "data" in document else document
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise InputError(
            f"{path} holds no votes: it is not a list of Label Studio tasks. Export the project as JSON. A task set "
            "goes after --tasks."
        )
    if tasks and not any(isinstance(task.get("data"), dict) for task in tasks):
        return record_votes(path, tasks)
    file = VoteFile(path, "Label Studio")
    inputs = [plain_fields(task["data"]) if isinstance(task.get("data"), dict) else {} for task in tasks]
    for number, (task, data, name) in enumerate(zip(tasks, inputs, name_items(file, inputs), strict=True), 1):
        record = f"task {cell_text(task.get('id')) or number}"
        item = name or cell_text(task.get("id"))
        file.carry(item, data)
        annotations = task.get("annotations") or task.get("completions") or []
        if not isinstance(annotations, list) or not all(isinstance(annotation, dict) for annotation in annotations):
            raise InputError(f"{path}, {record}: its annotations are not a list of objects. Export the project again.")
        if not annotations and item not in file.carried:
            file.leave_out("no annotations", record)
        for annotation in annotations:
            _add_annotation(file, item, annotation, record)
    unnamed = Counter(vote.item for vote in file.votes if vote.voter == ANONYMOUS)
    if repeated := [item for item, votes in unnamed.items() if votes > 1]:
        text = f"several annotations of {listing(repeated)} have no `completed_by`. Add it."
        file.doubts.append(Doubt(text, LAST_VOTE_COUNTS))
    return file


def _add_annotation(file: VoteFile, item: str, annotation: dict[str, Any], record: str) -> None:
    user = annotation.get("completed_by")
    # One export gives a user's id and another the whole user, so the id is what both share.
    if isinstance(user, dict):
        user = user["id"] if user.get("id") is not None else user.get("email")
    voter = cell_text(user) or ANONYMOUS
    record = f"{record} by {voter}"
    choices = _choices(annotation.get("result"))
    if any(cell_text(annotation.get(flag)).lower() in ("true", "1") for flag in ("was_cancelled", "skipped")):
        file.leave_out("skipped", record)
    elif len(choices) > 1:
        file.cannot_read("several choices", record)
    else:
        time = timestamp(annotation.get("updated_at") or annotation.get("created_at"))
        file.add(Vote(item, voter, choices[0] if choices else "", record, time))


def _choices(results: Any) -> list[str]:
    """What was chosen in the control named `label`, else in every control."""
    by_control: dict[str, list[str]] = {}
    for result in results if isinstance(results, list) else []:
        if isinstance(result, dict) and isinstance(result.get("value"), dict) and "choices" in result["value"]:
            choices = result["value"]["choices"]
            chosen = map(cell_text, choices if isinstance(choices, list) else [choices])
            by_control.setdefault(cell_text(result.get("from_name")), []).extend(chosen)
    return by_control.get("label", [choice for choices in by_control.values() for choice in choices])
