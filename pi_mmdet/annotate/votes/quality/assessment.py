"""How good a labelling is: everything that `agreement.json` holds."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.annotate.choices import DAWID_SKENE, VOTES_PER_ITEM
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.votes.consensus import DISCARDED, LABELLED, UNFINISHED
from pi_mmdet.annotate.votes.poll import Poll
from pi_mmdet.annotate.votes.progress import LabellerProgress, Progress, measure_progress
from pi_mmdet.annotate.votes.quality.agreement import (
    VoteStatistic,
    agreement_with_others,
    fleiss_kappa,
    krippendorff_alpha,
    lean,
)
from pi_mmdet.annotate.votes.quality.left_out import Contrast, contrast_left_out
from pi_mmdet.core.doubts import EARLY_LABELS_WILL_DO, FEW_VOTES_WILL_DO, Doubt, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import MOST_RESAMPLES
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import DS, UNKNOWN
from pi_mmdet.io.versioned import read_versioned

_FORMAT = "pi_mmdet agreement"
_VERSION = 2
#: Dawid-Skene fits a confusion matrix to each voter. With fewer votes than this, it fits noise.
_VOTES_TO_LEARN_FROM = 30

Interval = tuple[float, float] | None


class Labeller(msgspec.Struct, frozen=True):
    """One voter, compared with the others who saw the same items.

    Attributes:
        agreement: the share of the others who gave the same label.
        lean: how much more often they chose `Quality.lean_towards`, counting only votes for a group.
        unknown_lean: how much more often they chose `unknown`.
    """

    name: str
    votes: int
    agreement: float | None
    agreement_interval: Interval
    lean: float | None
    lean_interval: Interval
    unknown_lean: float | None
    unknown_lean_interval: Interval


class Pattern(msgspec.Struct, frozen=True):
    """A bar of the paper's Figure 3: the items that got these votes and this outcome (a label or a status)."""

    votes: dict[str, int]
    outcome: str
    items: int


class Quality(msgspec.Struct, frozen=True):
    """The result of merging votes. Shares are fractions, confidence intervals are 95%, and None means undefined.

    Attributes:
        consensus: the number of items with each label. With `discarded` and `unfinished` they sum to `items`.
        unanimous: the labelled items with two votes or more, all alike.
        subsets: the paper's Table 1: for each label file, the items of each label, and those without one.
        progress: the votes in and still wanted.
    """

    fleiss_kappa: float | None
    fleiss_kappa_interval: Interval
    krippendorff_alpha: float | None
    krippendorff_alpha_interval: Interval
    attribute: str
    rule: str
    min_votes: int
    resamples: int
    seed: int
    items: int
    votes: int
    consensus: dict[str, int]
    discarded: int
    unfinished: int
    unanimous: int
    subsets: dict[str, dict[str, int]]
    histogram: list[Pattern]
    lean_towards: str
    labellers: list[Labeller]
    left_out: list[Contrast]
    sources: list[dict[str, str]]
    notes: list[Note]
    progress: Progress
    synthetic: bool = False

    def to_json(self) -> bytes:
        document = {"format": _FORMAT, "version": _VERSION, **msgspec.to_builtins(self)}
        return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def read_quality(path: Path) -> Quality:
    """Read an `agreement.json`."""
    document = read_versioned(path, _FORMAT, _VERSION, "an agreement.json. Run `pi-mmdet votes merge` again.")
    version = document["version"]
    try:
        return msgspec.convert(_from_version_1(document) if version == 1 else document, Quality)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Run `pi-mmdet votes merge` again.") from error


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It did not know how many votes were wanted, so its `discarded` includes the items that waited for one."""
    labellers = [LabellerProgress(each["name"], each["votes"], 0, None) for each in document["labellers"]]
    progress = Progress(document["items"], document["votes"], None, 0, 0, labellers)
    return {**document, "progress": msgspec.to_builtins(progress)}


def assess(poll: Poll, consensus: pd.DataFrame, *, rule: str, min_votes: int, resamples: int, seed: int) -> Quality:
    """Measure a poll and the consensus that `rule` and `min_votes` made of it."""
    if resamples < 0 or seed < 0:
        raise InputError("--resamples and --seed cannot be negative.")
    if resamples > MOST_RESAMPLES:
        raise InputError(f"--resamples {resamples:,} is out of range. Give at most {MOST_RESAMPLES:,}.")
    notes = settle(_notes(poll, consensus, rule), poll.assumed)
    # Only split items get follow-up votes, which tend to resolve them. Counting those would inflate the agreement.
    first_round = poll.counts(~poll.follow_up)
    outcomes = consensus["label"].where(consensus["status"] == LABELLED, consensus["status"])
    subsets = consensus["subset"] if "subset" in consensus else pd.Series("", index=consensus.index)
    towards = DS if DS in poll.groups else poll.groups[-1]
    return Quality(
        *_stored(fleiss_kappa(first_round, resamples, seed)),
        *_stored(krippendorff_alpha(first_round, resamples, seed)),
        attribute=poll.attribute,
        rule=rule,
        min_votes=min_votes,
        resamples=resamples,
        seed=seed,
        items=len(poll.items),
        votes=len(poll.item),
        consensus={label: int((consensus["label"] == label).sum()) for label in poll.labels},
        discarded=int((consensus["status"] == DISCARDED).sum()),
        unfinished=int((consensus["status"] == UNFINISHED).sum()),
        unanimous=int((consensus["agreement"] == "unanimous").sum()),
        subsets={
            str(name): {outcome: int((found == outcome).sum()) for outcome in (*poll.labels, DISCARDED, UNFINISHED)}
            for name, found in outcomes.groupby(subsets, sort=False)
        },
        histogram=_histogram(poll, outcomes),
        lean_towards=towards,
        labellers=_labellers(poll, towards),
        left_out=contrast_left_out(consensus),
        sources=[dict(source) for source in poll.sources],
        notes=[*poll.notes, *notes],
        synthetic=poll.synthetic,
        progress=measure_progress(poll),
    )


def _stored(estimate: VoteStatistic) -> tuple[float | None, Interval]:
    value, low, high = estimate
    return None if math.isnan(value) else value, None if math.isnan(low) else (low, high)


def _histogram(poll: Poll, outcomes: pd.Series) -> list[Pattern]:
    names = [*poll.labels, DISCARDED, UNFINISHED]
    rows = np.column_stack([pd.Index(names).get_indexer(outcomes), -poll.counts()])
    patterns, items = np.unique(rows, axis=0, return_counts=True)
    return [
        Pattern({label: -n for label, n in zip(poll.labels, votes, strict=True) if n}, names[outcome], count)
        for (outcome, *votes), count in zip(patterns.tolist(), items.tolist(), strict=True)
    ]


def _labellers(poll: Poll, towards: str) -> list[Labeller]:
    for_group = poll.label < len(poll.groups)
    counts, group_counts = poll.counts(), poll.counts(for_group)
    labellers = []
    for voter, own in sorted(pd.Series(poll.voter).groupby(poll.voter).indices.items()):
        decided = own[for_group[own]]
        labellers.append(
            Labeller(
                poll.voters[voter],
                len(own),
                *_stored(agreement_with_others(counts, poll.item[own], poll.label[own])),
                *_stored(lean(group_counts, poll.item[decided], poll.label[decided], poll.labels.index(towards))),
                *_stored(lean(counts, poll.item[own], poll.label[own], poll.labels.index(UNKNOWN))),
            )
        )
    return labellers


def _notes(poll: Poll, consensus: pd.DataFrame, rule: str) -> list[Note]:
    def named(chosen: pd.Series) -> str:
        return f"{chosen.sum():,} of {len(chosen):,} items ({listing(consensus['item'][chosen].tolist())})"

    notes: list[Note] = []
    waiting = consensus.get("wanted", pd.Series(0, consensus.index)) > 0
    unfinished = consensus["status"] == UNFINISHED
    is_single = consensus["votes"].max() == 1 and unfinished.any()
    hint = " If each item has one labeller by design, pass --min-votes 1." if is_single else ""
    # Items are offered in a shuffled order, so those that nobody has seen yet are a random sample.
    if (begun := waiting & (consensus["votes"] > 0)).any():
        text = f"Still waiting for a vote: {named(begun)}."
        ending = f"If no more votes will come, pass --votes 1 to decide each item on the votes that it has.{hint}"
        if (consensus["status"] == LABELLED).any():
            text += " Until they have it, the labels favour the people who are easy to agree on."
            notes.append(Doubt(f"{text} {ending}", EARLY_LABELS_WILL_DO))
        else:
            notes.append(Note(f"{text} {ending}"))
    if (unfinished := unfinished & ~waiting).any():
        notes.append(Note(f"Too few votes for a label: {named(unfinished)}.{hint}"))
    if (thin := ~waiting & (consensus["status"] != UNFINISHED) & (consensus["votes"] < VOTES_PER_ITEM)).any():
        hint = f" If more votes are to come, pass --votes {VOTES_PER_ITEM}." if poll.wanted is None else ""
        notes.append(Note(f"Decided on fewer than the paper's {VOTES_PER_ITEM} votes: {named(thin)}.{hint}"))
    if rule == DAWID_SKENE:
        if few := [poll.voters[voter] for voter in np.flatnonzero(np.bincount(poll.voter) < _VOTES_TO_LEARN_FROM)]:
            text = f"Dawid-Skene cannot learn how a voter errs from under {_VOTES_TO_LEARN_FROM} votes: {listing(few)}."
            notes.append(Doubt(f"{text} Pass --rule majority.", FEW_VOTES_WILL_DO))
        counts, given = poll.counts(), pd.Index(poll.labels).get_indexer(consensus["label"])
        outvoted = 2 * (counts.max(axis=1) * (counts.argmax(axis=1) != given)) > consensus["votes"]
        unbacked = counts[np.arange(len(counts)), given] == 0
        if (overruled := (consensus["status"] == LABELLED) & (outvoted | unbacked)).any():
            notes.append(Note(f"Dawid-Skene overrules a majority, or every voter: {named(overruled)}."))
    if poll.follow_up.any():
        notes.append(Note(f"Kappa and alpha leave out {poll.follow_up.sum():,} follow-up votes on split items."))
    return notes
