"""Who is in which group, slice and cluster: all that an audit fixes before it looks at a detection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.names import Level, Names, gap_name
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.settings import FEWEST_RESAMPLES, Settings
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.clusters import number_clusters
from pi_mmdet.grouping.distinct import Appearances
from pi_mmdet.grouping.factors import MISSING, Factor, read_asked_factor
from pi_mmdet.grouping.groups import check_groups, group_factor, never_mixed, split_into_groups
from pi_mmdet.grouping.left_out import left_out_notes, require_people, scored_images
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.setups import people_in_setup
from pi_mmdet.grouping.timelines import Timelines, read_timelines
from pi_mmdet.io.limits import check_name

FEWEST_PEOPLE = 20
FEWEST_CLUSTERS = 10
MOST_LEVELS = 100


@dataclass(frozen=True)
class Slice:
    """Which people a slice admits, and which images the group `all` is scored on. The whole set has no `level`."""

    level: Level | None
    people: Flags
    images: Flags

    @cached_property
    def name(self) -> str:
        return ALL if self.level is None else self.level.slice_name


@dataclass(frozen=True)
class Support:
    """The counts behind a cell.

    Attributes:
        effective_clusters: Kish's count, which is lower where a few clusters hold most of the people.
        distinct_people: Kish's count of different people, which in video is far lower than `people`, the boxes.
    """

    people: int
    images: int
    clusters: int
    effective_clusters: float
    distinct_people: float

    @property
    def too_few(self) -> bool:
        return self.people < FEWEST_PEOPLE or self.clusters < FEWEST_CLUSTERS


@dataclass(frozen=True)
class EvaluationPlan:
    """An audit's options, resolved against the ground truth.

    Attributes:
        settings: the options, with those that depend on the data filled in.
        groups: each group's counted people, the reference first.
        grouped: the counted people of all groups.
        factor: the attribute that makes the groups; None where there are none.
        cluster: each image's cluster.
        in_setup: the people whom the log-average miss rate counts.
        timelines: the people's tracks; None where the labels have none.
    """

    settings: Settings
    people: People
    groups: dict[str, Flags]
    grouped: Flags
    factor: Factor | None
    slices: tuple[Slice, ...]
    names: Names
    adjust: tuple[Factor, ...]
    cluster: Ints
    resampled: Resampled
    appearances: Appearances
    in_setup: Flags
    timelines: Timelines | None
    notes: tuple[Note, ...]

    @property
    def gaps(self) -> dict[str, tuple[str, str]]:
        return gaps_from_reference(list(self.groups))

    @property
    def unit(self) -> str:
        return self.resampled.unit

    def images_of_group(self, group: str) -> Flags | None:
        """Where the attribute is a whole image's, all of a group's images, with or without people."""
        if self.factor is None or self.factor.image_codes is None:
            return None
        return self.slices[0].images & (self.factor.image_codes == self.factor.levels.index(group))

    def support(self, counted: Flags, weight: Floats | None = None) -> Support:
        image = self.people.image[counted]
        sizes = np.bincount(self.cluster[image], None if weight is None else weight[counted])
        images, clusters = int(np.count_nonzero(np.bincount(image))), int(np.count_nonzero(sizes))
        return Support(len(image), images, clusters, effective_count(sizes), self.appearances.distinct(counted, weight))


def effective_count(sizes: NDArray[Any]) -> float:
    """Kish's effective number of clusters of these sizes."""
    return float(sizes.sum() ** 2 / np.square(sizes, dtype=np.float64).sum()) if sizes.any() else 0.0


def gaps_from_reference(groups: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The reference, which comes first, and the other group of each gap, by the gap's name."""
    return {gap_name(groups[0], other): (groups[0], other) for other in groups[1:]}


def make_plan(labels: Labels, settings: Settings) -> EvaluationPlan:
    """Resolve the settings against the labels, or say why they do not fit."""
    require_people(labels, settings.classes)
    people = People.of(labels, settings.classes)
    settings = replace(settings, partial_labels=settings.partial_labels or labels.is_partial)
    if settings.partial_labels and settings.setup:
        raise InputError(
            f"--setup is for the log-average miss rate, which needs false positives, and {labels.origin} boxes only "
            "some people. Leave --setup out."
        )
    if settings.partial_labels and settings.max_fppi is not None:
        raise InputError(
            f"--max-fppi counts false positives, and {labels.origin} boxes only some people. Leave --max-fppi out."
        )
    notes = _setting_notes(labels, settings) + left_out_notes(labels, settings.classes, settings.attribute)
    factor = group_factor(labels, people, settings.attribute)
    groups = split_into_groups(factor, people, settings.reference) if factor else {}
    check_groups(labels, settings, factor, groups, notes)
    grouped = np.logical_or.reduce(list(groups.values())) if groups else np.zeros(len(people.image), bool)
    if factor is not None and factor.image_codes is None and never_mixed(groups, people):
        notes.append(
            Note(
                f"No image mixes the groups of {factor.name}. If it describes whole images, give it for each image "
                "and not for each box: the audit then also compares the groups' background false positives."
            )
        )
    among = grouped if groups else people.countable

    by = _other_factors("--by", settings.by, labels, people, among, factor)
    adjust = _other_factors("--adjust", settings.adjust, labels, people, among, factor)
    for each in filter(None, (factor, *by, *adjust)):
        check_name(each.name, f"An attribute in {labels.origin}")
        check_name(max(each.levels, key=len), f"A value of {each.name} in {labels.origin} or its group table")
    clusters = number_clusters(labels, people, settings.cluster, notes)
    slices = _slices(by, people, among, scored_images(labels, people), notes)
    timelines = read_timelines(labels, people, groups, settings.cluster, notes)
    if timelines is None and (settings.fps or settings.within != Settings.within):
        notes.append(Note(f"{labels.origin} has no tracks, so --within and --fps have no effect.", "warning"))
    levels = dict(zip(factor.levels, factor.values, strict=True)) if factor else {}
    return EvaluationPlan(
        settings=replace(
            settings,
            attribute=factor.name if factor else None,
            reference=next(iter(groups), None),
            cluster=clusters.name,
        ),
        people=people,
        groups=groups,
        grouped=grouped,
        factor=factor,
        slices=slices,
        names=Names({group: levels[group] for group in groups}).with_slices(one.level for one in slices if one.level),
        adjust=adjust,
        cluster=clusters.of_image,
        resampled=clusters.resampled,
        appearances=clusters.appearances,
        in_setup=people_in_setup(labels, people, settings.setup, notes),
        timelines=timelines,
        notes=tuple(notes),
    )


def _setting_notes(labels: Labels, settings: Settings) -> list[Note]:
    texts = []
    if 0 < settings.resamples < FEWEST_RESAMPLES:
        texts.append(f"{settings.resamples} resamples give intervals and verdicts that are too noisy to rely on.")
    return [Note(text, "warning") for text in texts]


def _other_factors(
    flag: str, specs: Sequence[str], labels: Labels, people: People, among: Flags, groups: Factor | None
) -> tuple[Factor, ...]:
    factors: dict[str, Factor] = {}
    for spec in specs:
        factor = read_asked_factor(spec, labels, people, among)
        present = np.count_nonzero(factor.sizes(among))
        if groups is not None and factor.name == groups.name:
            raise InputError(f"{flag} {spec!r} is the attribute that makes the groups. Leave it out of {flag}.")
        if not present:
            raise InputError(f"{flag} {spec!r}: no counted person in {labels.origin} has a value. Leave it out.")
        if present > MOST_LEVELS:
            raise InputError(f"{flag} {spec!r} has {present} values; the limit is {MOST_LEVELS}. Merge some of them.")
        if factors.setdefault(factor.name, factor).levels != factor.levels:
            raise InputError(f"{flag} bins {factor.name!r} in two ways. Keep one.")
    return tuple(factors.values())


def _slices(
    factors: Sequence[Factor], people: People, among: Flags, every_image: Flags, notes: list[Note]
) -> tuple[Slice, ...]:
    slices = [Slice(None, people.countable, every_image)]
    for factor in factors:
        for code in np.flatnonzero(factor.sizes(among)):
            images = every_image if factor.image_codes is None else every_image & (factor.image_codes == code)
            admitted = people.countable & (factor.codes == code)
            slices.append(Slice(factor.values[code], admitted, images))
        if lacking := np.count_nonzero(among & (factor.codes == MISSING)):
            notes.append(Note(f"{lacking:,} counted people have no {factor.name}, and are in none of its slices."))
    return tuple(slices)
