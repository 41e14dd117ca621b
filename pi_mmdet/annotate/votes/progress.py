"""How far a labelling has come: the votes that are in, and those that are still wanted."""

import msgspec
import numpy as np

from pi_mmdet.annotate.votes.poll import Poll


class LabellerProgress(msgspec.Struct, frozen=True):
    """One person's share of the work.

    Attributes:
        wanted: the waiting items that they have not voted on.
        link: whether their link to the labelling page works. None if they never had one.
    """

    name: str
    votes: int
    wanted: int
    link: bool | None


class Progress(msgspec.Struct, frozen=True):
    """The votes that count, and those still `wanted`, which is None where nothing says how many an item is to get.

    Attributes:
        waiting: the items that want another vote.
        stranded: those of them that want more votes than the people with a working link can still give.
    """

    items: int
    votes: int
    wanted: int | None
    waiting: int
    stranded: int
    labellers: list[LabellerProgress]


def measure_progress(poll: Poll) -> Progress:
    wanted = np.zeros(len(poll.items), np.int64) if poll.wanted is None else poll.wanted
    waiting = int(np.count_nonzero(wanted))
    links = {name.casefold(): works for name, works in poll.links.items()}
    voters = {name.casefold() for name in poll.voters}
    names = [*poll.voters, *(name for name, works in poll.links.items() if works and name.casefold() not in voters)]
    votes = np.bincount(poll.voter, minlength=len(names))
    votes_on_waiting = np.bincount(poll.voter[wanted[poll.item] > 0], minlength=len(names))
    labellers = []
    for name, cast, on_waiting in zip(names, votes.tolist(), votes_on_waiting.tolist(), strict=True):
        link = links.get(name.casefold())
        labellers.append(LabellerProgress(name, cast, 0 if link is False else waiting - on_waiting, link))

    has_link = np.array([bool(labeller.link) for labeller in labellers], bool)
    could_vote = has_link.sum() - np.bincount(poll.item[has_link[poll.voter]], minlength=len(poll.items))
    return Progress(
        items=len(poll.items),
        votes=len(poll.item),
        wanted=None if poll.wanted is None else int(wanted.sum()),
        waiting=waiting,
        stranded=int(np.count_nonzero(wanted > could_vote)) if links else 0,
        labellers=sorted(labellers, key=lambda labeller: labeller.name.casefold()),
    )
