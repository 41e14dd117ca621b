"""From vote files to a consensus, a group table and a report on their quality."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pi_mmdet.annotate.choices import MAJORITY
from pi_mmdet.annotate.votes.consensus import find_consensus, group_table
from pi_mmdet.annotate.votes.poll import Poll
from pi_mmdet.annotate.votes.quality.assessment import Quality, assess
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.spreadsheet import csv_text

CONSENSUS_NAME = "consensus.csv"
GROUPS_NAME = "groups.csv"


@dataclass(frozen=True, eq=False)
class Merged:
    """`groups` is the group table, or None where no labelled item's box is known."""

    consensus: pd.DataFrame
    groups: pd.DataFrame | None
    quality: Quality

    def save(self, out: Path) -> list[Note]:
        """Write every file, or none. Return what the user should know about the group table."""
        from pi_mmdet.annotate.votes.quality.page import quality_files

        files = quality_files(self.quality, out)
        files |= {out / CONSENSUS_NAME: csv_text(self.consensus), out / "agreement.json": self.quality.to_json()}
        if self.groups is not None:
            files[out / GROUPS_NAME] = csv_text(self.groups)
        inputs = {Path(source["path"]).resolve() for source in self.quality.sources}
        if clashes := [path for path in files if path.resolve() in inputs]:
            raise InputError(f"{clashes[0]} holds votes, and would be overwritten. Choose another --out.")
        write_files(files)
        if self.groups is not None:
            return []
        cause = "no item has a label yet" if "image" in self.consensus else "give --tasks to say where the items are"
        notes = [Note(f"No group table was written: {cause}.")]
        if (out / GROUPS_NAME).exists():
            notes.append(Note(f"{out / GROUPS_NAME} is older, and does not come from these votes.", "warning"))
        return notes


def merge_votes(
    poll: Poll, *, rule: str = MAJORITY, min_votes: int = 2, resamples: int = 2000, seed: int = 0
) -> Merged:
    """Choose each item's label by a consensus rule (see `find_consensus`), and measure the labels' quality."""
    consensus = find_consensus(poll, rule, min_votes)
    quality = assess(poll, consensus, rule=rule, min_votes=min_votes, resamples=resamples, seed=seed)
    return Merged(consensus, group_table(consensus, poll.attribute), quality)
