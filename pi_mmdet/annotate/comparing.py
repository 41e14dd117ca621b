"""Whether two sets of labels give a group the same share, as the paper asks in section 4.1.2."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pi_mmdet.annotate.merging import CONSENSUS_NAME
from pi_mmdet.annotate.messages import listing
from pi_mmdet.annotate.tasks.items import CORNERS
from pi_mmdet.annotate.votes.quality.left_out import clusters_of, enough
from pi_mmdet.annotate.votes.quality.shares import Sample, ShareComparison, compare_shares
from pi_mmdet.annotate.votes.readers.table import VOTER_NAMES
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.core.vocabulary import DS, NO_GROUP, SKIN_TONE
from pi_mmdet.formats.image_names import path_parts
from pi_mmdet.formats.tones import fold_tones
from pi_mmdet.io.spreadsheet import plain_key, read_table
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text, wrapped


@dataclass(frozen=True)
class LabelSetComparison:
    """`samples` hold the people who are in any group. As text, it is a table and a verdict."""

    group: str
    names: tuple[str, str]
    samples: tuple[Sample, Sample]
    shares: ShareComparison
    notes: tuple[Note, ...]

    @property
    def verdict(self) -> str:
        _, low, high = self.shares.difference
        if not all(map(enough, self.samples)):
            return "Too few people, or too few independent images, for a verdict."
        if low > 0 or high < 0:
            return f"The {self.group} shares differ. That may be the labellers, or the people in the images."
        hidden = numbers.points(max(-low, high))
        return (
            f"No evidence that the {self.group} shares differ; a difference of up to {hidden} points could be hidden."
        )

    def __str__(self) -> str:
        rows = [
            TableRow(
                [
                    TableCell(name),
                    *map(TableCell, map(numbers.count, (sample.hits.sum(), len(sample.hits)))),
                    value_cell(*share),
                ]
            )
            for name, sample, share in zip(self.names, self.samples, self.shares, strict=False)
        ]
        rows.append(
            TableRow(
                [
                    TableCell("difference"),
                    TableCell(""),
                    TableCell(""),
                    value_cell(*self.shares.difference, signed=True),
                ]
            )
        )
        columns = [Column("Labels", numeric=False), Column(self.group), Column("In a group"), Column("Share (%)")]
        caption = "The 95% confidence intervals allow for people who share an image or a video, if the files say so."
        return f"{wrapped(self.verdict)}\n\n{to_text(Table('shares', caption, columns, rows))}"


def compare_label_sets(
    first: Path, second: Path, attribute: str = SKIN_TONE, group: str = DS, tone_scale: str | None = None
) -> LabelSetComparison:
    """Compare a group's share of the people in any group. Each path is a merged folder or a group table."""
    notes: list[Note] = []
    tables = [_grouped_people(path, attribute, tone_scale, notes) for path in (first, second)]
    labels = sorted({label for table in tables for label in table["label"]})
    if group.casefold() not in map(str.casefold, labels):
        raise InputError(f"Nobody in either set is {group}. Pass one of {listing(labels)} as --group.")
    # If only one set names videos, use them for both sets, so that the same people fall in the same cluster.
    videos: dict[str, str] = {}
    for table in tables:
        if {"image", "video"} <= set(table):
            videos |= {image: video for image, video in zip(table["image"], table["video"], strict=True) if video}
    samples = []
    for path, table in zip((first, second), tables, strict=True):
        clusters = clusters_of(table.assign(video=table["image"].map(lambda image: videos.get(image, ""))))
        clusters = clusters.where(clusters != "", [f"{path} {line}" for line in table.index])
        samples.append(Sample((table["label"].str.casefold() == group.casefold()).to_numpy(), clusters.to_numpy()))
    one, two = samples
    return LabelSetComparison(group, (str(first), str(second)), (one, two), compare_shares(one, two), tuple(notes))


def _grouped_people(source: Path, attribute: str, tone_scale: str | None, notes: list[Note]) -> pd.DataFrame:
    """The rows with a group, under the column `label`, and with an `image` that has no extension and may be blank."""
    path = source / CONSENSUS_NAME if source.is_dir() else source
    table = read_table(path, ("image", "item")).rename(columns=plain_key)
    if "voter" in table or (set(VOTER_NAMES) & set(table) and attribute.lower() not in table):
        raise InputError(f"{path} holds votes. Run `pi-mmdet votes merge` on it, and compare the folder.")
    column = attribute.lower() if attribute.lower() in table else "label"
    if column not in table or table.columns.has_duplicates:
        raise InputError(f"{path} needs one column {attribute}, and has {listing(list(table))}. Set --attribute.")
    labels: list[str | None] = table[column].tolist()
    if attribute.lower() == SKIN_TONE:
        labels = fold_tones(labels, tone_scale, str(path))
    images = ["/".join(path_parts(name)) for name in table["image"]] if "image" in table else ""
    table = table.assign(label=[label or "" for label in labels], image=images)
    table = _each_person_once(table[table["label"] != ""], path, notes)
    grouped = table[~table["label"].str.lower().isin(("", *NO_GROUP))]
    if grouped.empty:
        raise InputError(f"{path} puts nobody in a group, so it has no share to compare.")
    return grouped


def _each_person_once(table: pd.DataFrame, path: Path, notes: list[Note]) -> pd.DataFrame:
    """As in the audit, rows that name one person count once, and must agree."""
    key = [name for name in ("item", "label_id", *CORNERS) if name in table]
    named = (table[key] != "").any(axis=1)
    repeated = named & table.duplicated(["image", *key])
    alike = table.assign(label=table["label"].str.casefold()).duplicated(["image", *key, "label"])
    if (clashing := repeated & ~alike).any():
        raise InputError(
            f"{path}, line {clashing.idxmax()}: an earlier row gives this person another label. Keep one, or if these "
            "are votes, run `pi-mmdet votes merge` and compare the folder."
        )
    if repeated.any():
        notes.append(Note(f"{path}: repeated rows count once: lines {listing(list(map(str, table.index[repeated])))}."))
    return table[~repeated]
