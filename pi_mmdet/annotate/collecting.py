"""Reads vote files and task folders, and keeps the votes that count."""

import itertools
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, DEFAULT_SCHEME, MOST_VOTES_PER_ITEM, VOTES_PER_ITEM
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.folder import TASKS_NAME, TaskSet, read_tasks
from pi_mmdet.annotate.tasks.items import Item
from pi_mmdet.annotate.tasks.scheme import Scheme, load_scheme
from pi_mmdet.annotate.votes.folding import are_of_fitzpatrick17k, fold_answers
from pi_mmdet.annotate.votes.poll import Poll
from pi_mmdet.annotate.votes.readers.files import read_votes
from pi_mmdet.annotate.votes.readers.label_studio import ANONYMOUS
from pi_mmdet.annotate.votes.readers.records import Vote, VoteFile, whole_number
from pi_mmdet.annotate.votes.readers.store import STORE_FORMAT, STORE_NAME, read_store
from pi_mmdet.core.doubts import (
    ITEMS_ARE_PEOPLE,
    LAST_VOTE_COUNTS,
    SOME_GO_UNLABELLED,
    Doubt,
    checked_assumptions,
    settle,
)
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import NO_GROUP
from pi_mmdet.io.raw_file import sha256_of


class _Ballot(NamedTuple):
    vote: Vote
    label: str
    file: Path


def collect_votes(
    sources: Sequence[Path],
    tasks: Sequence[Path] = (),
    *,
    scheme: str | Path | None = None,
    tone_scale: str | None = None,
    separate_voters: bool = False,
    votes: int | None = None,
    assume: Sequence[str] = (),
) -> Poll:
    """Read votes, map their answers to labels, and keep each voter's latest vote on each item.

    Args:
        tasks: task folders, which say where the items are. A vote store brings its own.
        scheme: what the answers mean, where the files and the task folders do not say, or to map them another way.
        separate_voters: the same name in two files is two people, as with one Label Studio for each labeller.
        votes: how many votes each item is to get. By default, what the labelling page or our export asked for.
        assume: the readings that settle doubts about the votes. Each `InputError` names the one that it needs.
    """
    assumed = checked_assumptions(assume)
    if votes is not None and not 1 <= votes <= MOST_VOTES_PER_ITEM:
        raise InputError(f"--votes must be from 1 to {MOST_VOTES_PER_ITEM:,}.")
    files = list({file.path.resolve(): file for file in map(read_votes, sources)}.values())
    poll = _poll(files, tasks, scheme, tone_scale, separate_voters, votes)
    if not len(poll.item):
        hint = "" if all(not file.votes for file in files) else " If these are not skin tones, pass their --scheme."
        empty = [f"{file.path} holds no votes." for file in files if file.is_empty]
        raise InputError(f"No vote can be counted. {' '.join([*empty, *(note.text for note in poll.notes)])}{hint}")
    return replace(poll, notes=tuple(settle(poll.notes, assumed)), assumed=assumed)


def collect_served_votes(folder: Path) -> Poll:
    """The votes cast on a task folder's page so far, of which there may be none."""
    read_tasks(folder)
    path = (folder if folder.is_dir() else folder.parent) / STORE_NAME
    if path.exists():
        return _poll([read_store(path)], [])
    unserved = VoteFile(path, STORE_FORMAT, votes_per_item=VOTES_PER_ITEM)
    text = f"{folder} has not been served yet. For votes from elsewhere, `pi-mmdet votes merge` prints these counts."
    return replace(_poll([unserved], []), notes=(Note(text),))


def _poll(
    files: list[VoteFile],
    tasks: Sequence[Path],
    scheme: str | Path | None = None,
    tone_scale: str | None = None,
    separate_voters: bool = False,
    votes: int | None = None,
) -> Poll:
    beside = [file.path.parent for file in files if file.format == STORE_FORMAT]
    folders = [*tasks, *(folder for folder in beside if (folder / TASKS_NAME).is_file())]
    task_sets = {folder.resolve(): read_tasks(folder) for folder in folders}
    schemes = [load_scheme(scheme) if scheme else _scheme_of(file, task_sets) for file in files]
    if len(attributes := sorted({scheme.attribute for scheme in schemes})) != 1:
        raise InputError(f"All votes must be on one attribute, but these are on: {', '.join(attributes) or 'none'}.")

    listed = _listed_items(task_sets)
    retired = {item.item for task_set in task_sets.values() for item in task_set.retired} - listed.keys()
    rejected = {assignment for file in files for assignment in file.rejected}
    shown = _shown_names([file.path for file in files])
    notes: list[Note] = []
    ballots: list[_Ballot] = []
    for file, file_scheme in zip(files, schemes, strict=True):
        _match_items(file, listed, retired, rejected)
        scale = tone_scale
        if scale is None and file_scheme.name == DEFAULT_SCHEME and are_of_fitzpatrick17k(file.votes):
            scale = "fitzpatrick"
            notes.append(Note(f"{shown[file.path]} has Fitzpatrick17k's ids and codes, so 1-3 are LS and 4-6 are DS."))
        labels = fold_answers(Counter(vote.answer for vote in file.votes), file_scheme, scale, str(file.path))
        for vote in file.votes:
            if vote.answer not in labels:
                file.cannot_read("unknown answer", f"{vote.answer[:40]!r} for {vote.item} in {vote.record}")
            else:
                named = vote._replace(voter=f"{shown[file.path]}: {vote.voter}") if separate_voters else vote
                ballots.append(_Ballot(named, labels[vote.answer], file.path))
        notes += [*file.notes(shown[file.path]), *_not_offered(file, task_sets.get(file.path.parent.resolve()))]
    if ballots:
        notes += [Note(f"{shown[file.path]} holds no votes.") for file in files if file.is_empty]

    carried = {name: item for file in files for name, item in file.boxes().items() if name not in retired}
    boxes = listed | {name: item for name, item in carried.items() if name not in listed}
    # An item whose every vote was left out still gets its row.
    voted = dict.fromkeys(vote.item for file in files for vote in file.votes)
    if ballots and listed and not listed.keys() & voted.keys():
        raise InputError(f"No vote is for an item of the task set: they are for {listing(list(voted))}. Check --tasks.")
    ballots, repeat_notes = _latest(ballots)
    notes += repeat_notes + _item_notes(list(voted), boxes)

    offered = dict.fromkeys(item for file in files for item in file.totals if item not in retired)
    items = {name: row for row, name in enumerate(boxes | voted | offered)}
    item = np.array([items[ballot.vote.item] for ballot in ballots], np.int64)
    totals = [votes] * len(items) if votes else _totals(files, items, task_sets)
    names = {ballot.vote.voter.casefold(): ballot.vote.voter for ballot in reversed(ballots)}
    voters = {key: row for row, key in enumerate(sorted(names))}
    groups = dict.fromkeys(group for scheme in schemes for group in scheme.group_of.values() if group not in NO_GROUP)
    all_labels = (*groups, *NO_GROUP)
    return Poll(
        attribute=attributes[0],
        labels=all_labels,
        items=tuple(items),
        voters=tuple(names[key] for key in voters),
        item=item,
        voter=np.array([voters[ballot.vote.voter.casefold()] for ballot in ballots], np.int64),
        label=np.array([all_labels.index(ballot.label) for ballot in ballots], np.int64),
        follow_up=np.array([ballot.vote.follow_up for ballot in ballots], bool),
        boxes=boxes,
        sources=tuple(
            {"path": shown[file.path], "format": file.format, "sha256": sha256_of(file.path)}
            for file in files
            if file.path.exists()
        ),
        paths=tuple(shown),
        notes=tuple(notes),
        synthetic=any(file.synthetic for file in files) or any(task_set.synthetic for task_set in task_sets.values()),
        wanted=np.maximum(totals - np.bincount(item, minlength=len(items)), 0) if any(totals) else None,
        links={
            f"{shown[file.path]}: {name}" if separate_voters else name: works
            for file in files
            for name, works in file.links.items()
        },
    )


def _shown_names(paths: list[Path]) -> dict[Path, str]:
    """The report is shared, so an absolute path is cut to as few parts as tell the files apart."""
    for kept in itertools.count(1):
        names = {path: str(Path(*path.parts[-kept:]) if path.is_absolute() else path) for path in paths}
        if len(set(names.values())) == len(names):
            break
    return names


def _not_offered(file: VoteFile, own: TaskSet | None) -> list[Note]:
    """Labellers are told that they are done while these items still count as waiting."""
    if not (file.totals and own):
        return []
    absent = [item.item for item in own.items if item.item not in file.totals]
    text = (
        "The page does not offer these items, because they were prepared after its server started or have no "
        f"pictures: {listing(absent)}. Start `pi-mmdet annotate serve` again."
    )
    return [Note(text, "warning")] if absent else []


def _totals(files: list[VoteFile], items: Iterable[str], task_sets: dict[Path, TaskSet]) -> list[int]:
    """How many votes each item is to get in all, or 0 where no file says."""
    totals: Counter[str] = Counter()
    for file in files:
        if file.votes_per_item is None:
            continue
        # A store speaks for its own folder's items, and an export for those of any task set that it was merged with.
        own = task_sets.get(file.path.parent.resolve()) if file.format == STORE_FORMAT else None
        covered = [item.item for task_set in ([own] if own else task_sets.values()) for item in task_set.items]
        covered += [vote.item for vote in file.votes]
        totals |= Counter(dict.fromkeys(covered, file.votes_per_item) | file.totals)
    return [totals[item] for item in items]


def _listed_items(task_sets: dict[Path, TaskSet]) -> dict[str, Item]:
    """Every task set's items. `train/labels.json` and `val/labels.json` are two subsets, told apart by task folder."""
    holders = defaultdict(list)
    for folder, task_set in task_sets.items():
        for subset in {item.subset for item in task_set.items}:
            holders[subset].append(folder)
    listed = {}
    for folder, task_set in task_sets.items():
        renamed = {
            subset: f"{subset} ({folder.relative_to(os.path.commonpath([each.parent for each in folders])).as_posix()})"
            for subset, folders in holders.items()
            if len(folders) > 1 and folder in folders
        }
        for item in task_set.items:
            listed[item.item] = msgspec.structs.replace(item, subset=renamed.get(item.subset, item.subset))
    return listed


def _scheme_of(file: VoteFile, task_sets: dict[Path, TaskSet]) -> Scheme:
    """The scheme that a file's votes were cast under."""
    if file.format == STORE_FORMAT and (own := task_sets.get(file.path.parent.resolve())):
        return own.scheme
    offered = {task_set.scheme for task_set in task_sets.values()}
    if file.schemes:
        offered = {scheme for scheme in offered if scheme.name in file.schemes}
        offered |= {load_scheme(name) for name in file.schemes - {s.name for s in offered} if name in BUILT_IN_SCHEMES}
        if foreign := sorted(file.schemes - {scheme.name for scheme in offered}):
            raise InputError(
                f"{file.path} was labelled with the scheme {foreign[0]}. Give its --tasks or its --scheme."
            )
    if len({(scheme.attribute, *scheme.group_of.items()) for scheme in offered}) > 1:
        names = ", ".join(sorted(scheme.name for scheme in offered))
        raise InputError(f"{file.path} could follow several schemes ({names}). Pass --scheme, or merge each alone.")
    return min(offered, key=lambda scheme: scheme.name) if offered else load_scheme(DEFAULT_SCHEME)


def _match_items(file: VoteFile, listed: dict[str, Item], retired: set[str], rejected: set[str]) -> None:
    """Put our item ids in lower case, as in the task set, and remove rejected votes and votes on retired items."""
    votes, file.votes = file.votes, []
    for vote in votes:
        if (item := vote.item.lower()) in retired:
            file.leave_out("the item is retired", f"{item} in {vote.record}")
        elif vote.assignment in rejected:
            file.leave_out("rejected in another download", vote.record)
        else:
            file.votes.append(vote._replace(item=item) if item != vote.item and item in listed else vote)


def _latest(ballots: list[_Ballot]) -> tuple[list[_Ballot], list[Note]]:
    """Keep one ballot per item and voter: the latest if all have a timestamp, and otherwise the last one read."""
    cast = defaultdict(list)
    for ballot in ballots:
        cast[ballot.vote.item, ballot.vote.voter.casefold()].append(ballot)
    kept, shared = [], []
    changed: list[str] = []
    unordered: list[str] = []
    for (item, voter), repeats in cast.items():
        if len(repeats) > 1:
            place = f"{repeats[0].vote.voter} on {item}"
            times = {ballot.vote.time for ballot in repeats}
            if is_timed := not any(map(math.isnan, times)):
                repeats.sort(key=lambda ballot: ballot.vote.time)
            last = repeats[-1]
            if rivals := [ballot.vote.time for ballot in repeats if ballot.label != last.label]:
                (changed if is_timed and max(rivals) < last.vote.time else unordered).append(place)
            # Every Label Studio numbers its users from 1. Two downloads of one vote have one time.
            could_be_two = not is_timed or (len(times) > 1 and (voter.isdigit() or voter == ANONYMOUS))
            is_one_assignment = last.vote.assignment and len({ballot.vote.assignment for ballot in repeats}) == 1
            if could_be_two and not is_one_assignment and len({ballot.file for ballot in repeats}) > 1:
                shared.append(place)
        kept.append(repeats[-1])
    notes = []
    if len(kept) < len(ballots):
        latest = f" Where they differ, the latest counts: {listing(changed)}." if changed else ""
        notes.append(Note(f"{len(ballots) - len(kept):,} repeated votes count once.{latest}"))
    if shared:
        text = f"One name votes in several files: {listing(shared)}. If it is two people, pass --separate-voters."
        notes.append(Doubt(text, LAST_VOTE_COUNTS))
    elif unordered:
        text = f"One name gives different answers, and no time says which is later: {listing(unordered)}. Keep one."
        notes.append(Doubt(text, LAST_VOTE_COUNTS))
    return kept, notes


def _item_notes(voted: list[str], boxes: dict[str, Item]) -> list[Doubt]:
    doubts = []
    if boxes and (boxless := [item for item in voted if item not in boxes]):
        text = f"These have no known box, so the group table omits them: {listing(boxless)}. Give their --tasks."
        doubts.append(Doubt(text, SOME_GO_UNLABELLED))
    spellings = Counter(whole_number(item).casefold() for item in voted)
    if similar := [item for item in voted if spellings[whole_number(item).casefold()] > 1]:
        text = f"These items differ only in letter case or a `.0`: {listing(similar)}. Spell each person's one way."
        doubts.append(Doubt(text, ITEMS_ARE_PEOPLE))
    return doubts
