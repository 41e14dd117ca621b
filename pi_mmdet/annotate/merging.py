"""From vote files to a consensus, a group table and a report on their quality."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pi_mmdet.annotate.choices import MAJORITY
from pi_mmdet.annotate.votes.consensus import find_consensus, group_table
from pi_mmdet.annotate.votes.poll import Poll
from pi_mmdet.annotate.votes.quality.assessment import Quality, assess
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.spreadsheet import csv_text

CONSENSUS_NAME = "consensus.csv"
GROUPS_NAME = "groups.csv"
_AGREEMENT_NAME = "agreement.json"
#: The files that every merge writes.
_ALWAYS = (_AGREEMENT_NAME, CONSENSUS_NAME, "quality.html", "figure3.pdf", "table1.csv", "table1.md", "table1.tex")


@dataclass(frozen=True, eq=False)
class Merged:
    """`groups` is the group table, or None where no labelled item's box is known."""

    consensus: pd.DataFrame
    groups: pd.DataFrame | None
    quality: Quality
    inputs: tuple[Path, ...] = ()

    def save(self, out: Path) -> list[Note]:
        """Write every file, or none. Return what the user should know about the group table."""
        from pi_mmdet.annotate.votes.quality.page import quality_files

        files: dict[Path, str | bytes] = {} if self.groups is None else {out / GROUPS_NAME: csv_text(self.groups)}
        files |= {out / CONSENSUS_NAME: csv_text(self.consensus), out / _AGREEMENT_NAME: self.quality.to_json()}
        # An earlier group table may be all that is left of its votes, and an audit would take it for this merge's.
        if self.groups is None and (out / GROUPS_NAME).exists():
            raise InputError(
                f"{out / GROUPS_NAME} does not come from these votes, which make no group table: "
                f"{self._why_no_groups}. Move it away, or choose another --out."
            )
        _folder(out, self.inputs).write(files | quality_files(self.quality, out))
        return [Note(f"No group table was written: {self._why_no_groups}.")] if self.groups is None else []

    @property
    def _why_no_groups(self) -> str:
        return "no item has a label yet" if "image" in self.consensus else "give --tasks to say where the items are"


def check_folder(out: Path, inputs: Collection[Path]) -> None:
    """Refuse a folder before the votes are merged, for the files that every merge writes."""
    _folder(out, inputs).check(_ALWAYS)


def _folder(out: Path, inputs: Collection[Path | str]) -> OutputFolder:
    return OutputFolder(out, "votes merge", inputs)


def merge_votes(
    poll: Poll, *, rule: str = MAJORITY, min_votes: int = 2, resamples: int = 2000, seed: int = 0
) -> Merged:
    """Choose each item's label by a consensus rule (see `find_consensus`), and measure the labels' quality."""
    consensus = find_consensus(poll, rule, min_votes)
    quality = assess(poll, consensus, rule=rule, min_votes=min_votes, resamples=resamples, seed=seed)
    return Merged(consensus, group_table(consensus, poll.attribute), quality, poll.paths)
