"""The votes that count, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.annotate.tasks.items import Item
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import NO_GROUP


@dataclass(frozen=True)
class Poll:
    """At most one vote per item and voter, with each answer mapped to a label.

    Attributes:
        labels: the groups, then `unknown` and `not_person`.
        items: every item, also those with no vote.
        item, voter, label: shape (votes,), indices into `items`, `voters` and `labels`.
        follow_up: shape (votes,), true for a vote that was asked for because the earlier ones were split.
        boxes: where each item is, as far as that is known.
        sources: the `path`, `format` and `sha256` of each vote file, as a report shows them.
        paths: where those files are.
        wanted: shape (items,), the votes that each item still waits for. None where no file says.
        links: everyone who was given a link to the labelling page, and whether it still works.
        assumed: the values of `--assume`, which also settle the doubts of the merge.
    """

    attribute: str
    labels: tuple[str, ...]
    items: tuple[str, ...]
    voters: tuple[str, ...]
    item: NDArray[np.int64]
    voter: NDArray[np.int64]
    label: NDArray[np.int64]
    follow_up: NDArray[np.bool_]
    boxes: Mapping[str, Item] = field(default_factory=dict)
    sources: tuple[Mapping[str, str], ...] = ()
    paths: tuple[Path, ...] = ()
    notes: tuple[Note, ...] = ()
    synthetic: bool = False
    wanted: NDArray[np.int64] | None = None
    links: Mapping[str, bool] = field(default_factory=dict)
    assumed: frozenset[str] = frozenset()

    @property
    def groups(self) -> list[str]:
        return [label for label in self.labels if label not in NO_GROUP]

    def counts(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.int64]:
        """The number of the `chosen` votes for each item and label."""
        shape = len(self.items), len(self.labels)
        cells = self.item[chosen] * shape[1] + self.label[chosen]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
