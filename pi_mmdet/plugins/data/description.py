"""What a dataset says about itself in the log: its files, and its people."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.grouping.counts import count_people
from pi_mmdet.grouping.groups import group_factor
from pi_mmdet.grouping.people import People


def files_note(source: LabelSource, labels: Labels) -> Note:
    lines = [f"  {each.role}: {each.path} ({each.format})" for each in labels.sources]
    title = "Synthetic data:" if labels.is_synthetic else "Data:"
    return Note("\n".join([title, *lines, f"  images: {source.images}"]))


def counts_note(labels: Labels, source: LabelSource, images: Sequence[int] | None) -> Note:
    """The number of people and of images in each group, as in the paper's Table 1, in these images or else in all."""
    people = People.of(labels, source.person_classes)
    # The groups come from all the labels, because the bins of a measurement would move in a subset.
    factor = group_factor(labels, people, source.attribute)
    title = f"People by {factor.name}" if factor else "People (no groups)"
    if images is not None:
        kept = np.isin(people.image, images)
        people = _only(people, kept)
        factor = factor and replace(factor, codes=factor.codes[kept], numbers=None)
        title += f", in the {len(images):,} images that are used"
    table = count_people(people, factor, None)
    width = max([8, *map(len, table["who"])])
    lines = [f"  {'':{width}} {'people':>9} {'images':>8}"]
    for who, counted, count, in_images in table.itertuples(index=False):
        lines.append(f"  {who:{width}} {count:>9,} {in_images:>8,}{'' if counted else '  (in no group)'}")
    return Note("\n".join([f"{title}:", *lines]))


def _only(people: People, kept: Flags) -> People:
    columns = {each.name: getattr(people, each.name)[kept] for each in fields(people) if each.name != "starts"}
    return People(**columns, starts=np.searchsorted(columns["image"], np.arange(len(people.starts))))
