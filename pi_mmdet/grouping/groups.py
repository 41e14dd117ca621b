"""The groups that an attribute makes."""

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import ALL, LS, SKIN_TONE
from pi_mmdet.grouping.factors import Factor, read_asked_factor, read_factor
from pi_mmdet.grouping.people import People

MOST_GROUPS = 60


def group_factor(labels: Labels, people: People, attribute: str | None) -> Factor | None:
    """The attribute asked for, else skin tone where somebody has one, else None."""
    if attribute is not None:
        return read_asked_factor(attribute, labels, people, people.countable)
    if SKIN_TONE not in labels.attribute_names:
        return None
    factor = read_factor(SKIN_TONE, labels, people, people.countable)
    return factor if split_into_groups(factor, people) else None


def split_into_groups(factor: Factor, people: People, reference: str | None = None) -> dict[str, Flags]:
    """Each group's counted people: the reference, by default the largest, and then the rest in natural order."""
    sizes = dict(zip(factor.levels, factor.sizes(people.countable), strict=True))
    names = [level for level, size in sizes.items() if size and level not in factor.no_group]
    if not names:
        return {}
    if len(names) > MOST_GROUPS:
        raise InputError(
            f"{factor.name!r} has {len(names)} values ({', '.join(names[:3])}, ...), and at most {MOST_GROUPS} groups "
            "can be compared. Choose another --attribute, or merge its values in a group table."
        )
    # Among equals LS leads, so that the gap has the paper's sign.
    first = max(names, key=lambda name: (sizes[name], name == LS))
    if reference is not None:
        alike = [name for name in names if name.casefold() == reference.casefold()]
        if not alike:
            raise InputError(
                f"--reference {reference!r} is no group of {factor.name}. Name one of: {', '.join(names)}."
            )
        first = reference if reference in alike else alike[0]
    ordered = [first, *(name for name in names if name != first)]
    return {name: people.countable & (factor.codes == factor.levels.index(name)) for name in ordered}


def never_mixed(groups: dict[str, Flags], people: People) -> bool:
    """Whether each group keeps to its own images, in more images of several people than chance would explain."""
    counts = np.array([np.bincount(people.image[members], minlength=people.image_count) for members in groups.values()])
    return len(groups) > 1 and np.count_nonzero(counts, axis=0).max() == 1 and (counts > 1).sum(axis=1).min() >= 5


def check_groups(
    labels: Labels, settings: Settings, factor: Factor | None, groups: dict[str, Flags], notes: list[Note]
) -> None:
    """Refuse groups that cannot serve the settings, and note where there is no gap to measure."""
    if factor is None:
        others = f" The attributes here are: {', '.join(labels.attribute_names)}." if labels.attribute_names else ""
        lack = (
            f"Nobody has a {SKIN_TONE} group, so only 'all' is scored. To compare groups, add a group table with "
            f"--groups (`pi-mmdet annotate` makes one), or choose an attribute with --attribute.{others}"
        )
    elif not groups:
        raise InputError(
            f"No person in {labels.origin} has a value of {factor.name!r} that makes a group. "
            "Choose another --attribute, or add a group table with --groups."
        )
    elif ALL in groups:
        raise InputError(f"{factor.name!r} has the value {ALL!r}, which results keep for everyone. Rename that value.")
    elif len(groups) == 1:
        lack = f"Everyone with a {factor.name} is {next(iter(groups))}, so there is no gap to measure."
    else:
        return
    needs_gaps = {"--max-gap": settings.max_gap is not None, "--adjust": bool(settings.adjust)}
    needs_gaps["--discover"] = settings.discover
    needs_gaps["--reference"] = factor is None and settings.reference is not None
    for flag, given in needs_gaps.items():
        if given:
            raise InputError(f"{flag} needs two groups in {labels.origin}. {lack}")
    notes.append(Note(lack, "warning"))
