"""Whether the people who end up in no group differ from those who get one."""

from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.annotate.votes.consensus import DISCARDED, LABELLED
from pi_mmdet.annotate.votes.quality.shares import Sample, compare_shares
from pi_mmdet.core.vocabulary import NO_GROUP, UNKNOWN

#: As in the audit, a side with fewer people or clusters than this gets no verdict.
MIN_PEOPLE, MIN_CLUSTERS = 20, 10
COMPARED = ("size", "occluded", "time_of_day")


class Contrast(msgspec.Struct, frozen=True):
    """How common one trait is among people who were discarded or labelled unknown, and among people in a group.

    Attributes:
        aspect: one of `COMPARED`.
        people, grouped_people: those on each side for whom the aspect is recorded.
        low, high: the 95% confidence interval of `difference`.
        verdict: `differs` only if the interval still excludes 0 when widened for all the contrasts (Bonferroni).
    """

    who: str
    aspect: str
    trait: str
    people: int
    grouped_people: int
    share: float
    grouped_share: float
    difference: float
    low: float
    high: float
    verdict: Literal["differs", "no_evidence", "too_few"]


def clusters_of(people: pd.DataFrame) -> pd.Series:
    """Each person's video, else their image, else their item: the first of those that is not blank."""
    clusters = pd.Series("", index=people.index, dtype=object)
    for column in ("video", "image", "item"):
        if column in people:
            clusters = clusters.where(clusters != "", people[column])
    return clusters


def contrast_left_out(consensus: pd.DataFrame) -> list[Contrast]:
    """Compare the discarded, and the unknown, with the people in a group, on whatever is recorded of their boxes."""
    if "image" not in consensus:
        return []
    people = consensus[consensus["image"] != ""]
    clusters = clusters_of(people).to_numpy()
    grouped = (people["status"] == LABELLED) & ~people["label"].isin(NO_GROUP)
    sides = {DISCARDED: people["status"] == DISCARDED, UNKNOWN: people["label"] == UNKNOWN}

    def sample(chosen: pd.Series, hits: pd.Series) -> Sample:
        return Sample(hits[chosen].to_numpy(bool), clusters[chosen.to_numpy()])

    pairs = [
        (who, aspect, trait, sample(side & recorded, hits), sample(grouped & recorded, hits))
        for who, side in sides.items()
        for aspect, trait, recorded, hits in _traits(people)
        if (side & recorded).any() and (grouped & recorded).any()
    ]
    tested = sum(enough(first) and enough(second) for *_, first, second in pairs)
    return [_contrast(*pair, tests=tested) for pair in pairs]


def enough(sample: Sample) -> bool:
    return len(sample.hits) >= MIN_PEOPLE and len(set(sample.clusters)) >= MIN_CLUSTERS


def _traits(people: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series, pd.Series]]:
    """Yield each trait's aspect, its name, a mask of the people with a record, and a mask of those who have it."""
    area = (people["x2"] - people["x1"]) * (people["y2"] - people["y1"])
    yield "size", f"at most the median size, {area.median():,.0f} px", area.notna(), area <= area.median()
    for aspect in COMPARED[1:]:
        recorded = people[aspect] != ""
        values = sorted(set(people[aspect][recorded]))
        # With two values, testing the second would repeat the test of the first.
        for value in values[1:] if len(values) == 2 else values:
            yield aspect, f"{aspect}={value}", recorded, people[aspect] == value


def _contrast(who: str, aspect: str, trait: str, first: Sample, second: Sample, *, tests: int) -> Contrast:
    one, two, difference = compare_shares(first, second)
    verdict: Literal["differs", "no_evidence", "too_few"] = "too_few"
    if enough(first) and enough(second):
        widened = compare_shares(first, second, 1 - 0.05 / tests).difference
        verdict = "differs" if np.sign(widened.low) == np.sign(widened.high) != 0 else "no_evidence"
    return Contrast(who, aspect, trait, len(first.hits), len(second.hits), one.value, two.value, *difference, verdict)
