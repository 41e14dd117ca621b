"""Who is lost and who is gained from one run to another, and each build against the one before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.metrics import COMPARED_METRICS, TRACK_METRICS
from pi_mmdet.core.result import Turnover
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.comparison import paired_rows
from pi_mmdet.measures.scoring.rows import Row


@dataclass(frozen=True)
class Changed:
    """Among `People`: those whom only `baseline` finds, and those whom only `run` does."""

    run: str
    baseline: str
    lost: Flags
    gained: Flags

    @classmethod
    def between(cls, baseline: str, before: Flags, run: str, after: Flags) -> "Changed":
        return cls(run, baseline, before & ~after, after & ~before)

    def counts(self, plan: EvaluationPlan, seen: Flags) -> Iterator[Turnover]:
        """For each group, and then for everyone in the `seen` images."""
        for group, members in (plan.groups | {ALL: plan.people.countable & seen[plan.people.image]}).items():
            people, lost, gained = (np.count_nonzero(members & each) for each in (members, self.lost, self.gained))
            yield Turnover(self.run, self.baseline, group, int(people), int(lost), int(gained))


def successive_rows(previous: Sequence[Row], later: Sequence[Row]) -> list[Row]:
    """The main metrics of one build minus those of the build before."""
    compared = {*COMPARED_METRICS, *TRACK_METRICS}
    return paired_rows(*([row for row in rows if row.metric in compared] for rows in (previous, later)))
