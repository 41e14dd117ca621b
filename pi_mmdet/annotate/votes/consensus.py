"""Chooses one label per item from its votes, and builds the group table from those labels."""

import numpy as np
import pandas as pd

from pi_mmdet.annotate.choices import DAWID_SKENE, MAJORITY, RULES, UNANIMOUS
from pi_mmdet.annotate.tasks.items import CORNERS, Item
from pi_mmdet.annotate.votes.dawid_skene import dawid_skene
from pi_mmdet.annotate.votes.poll import Poll
from pi_mmdet.core.errors import InputError

LABELLED, DISCARDED, UNFINISHED = "labelled", "discarded", "unfinished"
_BOX_FIELDS = [name for name in Item.__struct_fields__ if name != "item"]


def find_consensus(poll: Poll, rule: str = MAJORITY, min_votes: int = 2) -> pd.DataFrame:
    """A row for every item of a poll.

    Args:
        rule: `majority` needs more than half of an item's votes, `unanimous` all of them, and `dawid-skene` a
            probability above a half.
        min_votes: how many votes must be for the label; for `dawid-skene`, how many the item must have. An item
            without a label is `unfinished` if it has fewer in all or still waits for a vote, and otherwise `discarded`.

    Returns:
        `item`, `label`, `status`, `agreement`, `votes`, `support` (the label's share of the votes, or its
        probability), `votes_<label>` for each label, the fields of the items' boxes where any is known, and
        `wanted` (the votes that it still waits for) where that is known.
    """
    if rule not in RULES or min_votes < 1:
        raise InputError(f"--rule must be one of {', '.join(RULES)}, and --min-votes at least 1.")
    counts = poll.counts()
    votes = counts.sum(axis=1)
    if rule == DAWID_SKENE:
        shares = dawid_skene(poll.item, poll.voter, poll.label, (len(poll.items), len(poll.labels)))
    else:
        shares = counts / np.maximum(votes, 1)[:, None]
    leader = shares.argmax(axis=1)
    support, backing = shares.max(axis=1), counts[np.arange(len(counts)), leader]
    # The margin stops rounding error from breaking a tie between two probabilities.
    wins = backing == votes if rule == UNANIMOUS else support > 0.5 + 1e-9
    labelled = wins & ((votes if rule == DAWID_SKENE else backing) >= min_votes)
    agreement = np.select([backing < votes, votes == 1], ["split", "single"], "unanimous")
    waiting = False if poll.wanted is None else poll.wanted > 0
    table = pd.DataFrame(
        {
            "item": poll.items,
            "label": np.where(labelled, np.array(poll.labels)[leader], ""),
            "status": np.select([labelled, waiting | (votes < min_votes)], [LABELLED, UNFINISHED], DISCARDED),
            "agreement": np.where(labelled, agreement, ""),
            "votes": votes,
            "support": np.where(labelled, support, np.nan),
            **{f"votes_{label}": counts[:, column] for column, label in enumerate(poll.labels)},
        }
    )
    if poll.boxes:
        for name in _BOX_FIELDS:
            blank = np.nan if name in CORNERS else ""
            table[name] = [getattr(poll.boxes.get(item), name, blank) for item in poll.items]
    if poll.wanted is not None:
        table["wanted"] = poll.wanted
    return table


def group_table(consensus: pd.DataFrame, attribute: str) -> pd.DataFrame | None:
    """The labelled people whose boxes are known, or None if there are none.

    It joins by the box, which every label format has, and not by an id, which a grown data set may renumber. Any
    further column would become an attribute of the audit, so there is none.
    """
    if "image" not in consensus:
        return None
    rows = consensus[(consensus["status"] == LABELLED) & (consensus["image"] != "")]
    table = rows[["image", *CORNERS, "label", "agreement"]].rename(columns={"label": attribute})
    return table.reset_index(drop=True) if len(table) else None
