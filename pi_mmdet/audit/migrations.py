"""Upgrades the `audit.json` and `people.csv` of an earlier version. No other code knows of those versions.

They stored names alone, so this is the one place where a name is taken apart.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import msgspec
import pandas as pd

from pi_mmdet.core.listed import CAUSE, CAUSES, MISSED, free_names, outcome_of
from pi_mmdet.core.names import Bin, Level, Names, Trait
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.result import Caveat
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.clusters import unit_of

Document = dict[str, Any]

_FIRST_DEFINITION = Caveat(
    "earlier definition of balanced AP",
    "These results are by the earlier definition of balanced AP, after Hoiem, Chodpathumwan and Dai (2012), which "
    "charged every false positive to every group. It can show a gap that is not there, or hide one that is. That audit "
    "made no findings on miss rates, and its gate judged only balanced AP. Run it again before you rely on them.",
)
_FIRST_INTERVALS = Caveat(
    "earlier method for intervals and gates",
    "Release 0.1 made these confidence intervals, verdicts and gates. Its intervals were too wide where images come in "
    "clusters, it did not look for frames of video, and its gates checked less. Run the audit again to bring them up "
    "to date.",
)
_BIN = re.compile(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")
#: This number stood beside what the data could hide, and the two read as a contradiction. `detectable` still holds it.
_DETECTABLE = re.compile(
    r" The smallest gap that this sample would reliably show (in every one of them )?is \S+ points\."
)


class _Settings(TypedDict):
    attribute: str | None
    cluster: str | None
    resamples: int


class _Stored(TypedDict):
    """What the upgrades rely on. The whole file is checked after them."""

    settings: _Settings
    groups: list[str]
    slices: list[str]
    headline: str
    results: list[Document]
    verdicts: list[Document]
    confounders: list[Document]
    gates: list[Document]
    comparisons: list[Document]
    examples: list[Document]


class _Version2(_Stored):
    definition: int
    findings: list[Document]


def upgraded(document: Document, version: int) -> Document:
    """The document in the present version. One that is too damaged for that raises `msgspec.ValidationError`."""
    for upgrade in _UPGRADES[version - 1 :]:
        document = document | upgrade(document)
    return document


def upgraded_list(table: pd.DataFrame) -> pd.DataFrame:
    """`people.csv` or `false_positives.csv`. Before version 3, `outcome` held the cause of a miss."""
    has_causes = "outcome" in table and CAUSE in table and table[CAUSE].isin(CAUSES).equals(table["outcome"] == MISSED)
    if has_causes:
        return table
    table = table.rename(columns={CAUSE: free_names([CAUSE], {CAUSE, *table.columns})[CAUSE]})
    if "outcome" not in table:
        return table
    kinds = table["outcome"].map(_kind)
    return table.assign(**{"outcome": kinds.map(outcome_of), CAUSE: kinds.where(kinds.isin(CAUSES))})


def _from_version_1(document: Document) -> Document:
    """The same numbers, marked as those of the first definition, with nothing in what version 2 added."""
    rows = msgspec.convert(document, _Stored)["confounders"]
    confounders = [row | {"miss_rate_cost": None, "miss_rate_explained": None} for row in rows]
    return {"definition": 1, "findings": [], "thresholds": [], "pairs": [], "confounders": confounders}


def _from_version_2(document: Document) -> Document:
    old = msgspec.convert(document, _Version2)
    settings, outcomes = old["settings"], {"real_gap": "failed", "too_little_data": "inconclusive"}
    caveats = [_FIRST_DEFINITION] if old["definition"] == 1 else [_FIRST_INTERVALS] if settings["resamples"] else []
    everyone = next((row for row in old["results"] if row.get("slice") == row.get("group") == ALL), {})
    resampled = Resampled(
        unit_of(settings["cluster"]), everyone.get("clusters", 0), "named" if settings["cluster"] else "default"
    )
    return {
        **{name: document.get(name, absent) for name, absent in (("date", None), ("about", {}), ("arguments", []))},
        **msgspec.to_builtins({"names": _names(old), "resampled": resampled, "caveats": caveats}),
        "has_image_sizes": False,
        "pixel_range": None,
        "ignore_exif": False,
        "precisions": {},
        **{name: [] for name in ("successive", "turnover", "found_as", "unlabelled_counts", "strips")},
        "results": [_changed(row, "metric", _kind) for row in old["results"]],
        "comparisons": [_changed(row, "metric", _kind) for row in old["comparisons"]],
        "examples": [_changed(one, "kind", _kind) for one in old["examples"]],
        "confounders": [row | {"spec": row.get("attribute")} for row in old["confounders"]],
        "headline": _DETECTABLE.sub("", old["headline"]),
        "verdicts": [_changed(one, "sentence", lambda text: _DETECTABLE.sub("", text)) for one in old["verdicts"]],
        "gates": [_changed(one, "outcome", lambda text: outcomes.get(text, text)) for one in old["gates"]],
    }


_UPGRADES = (_from_version_1, _from_version_2)


def _kind(name: str) -> str:
    """`missed` once stood for only those misses that have no detection at all."""
    return "undetected" if name == MISSED else name


def _changed(record: Document, member: str, change: Callable[[str], str]) -> Document:
    return record | {member: change(record[member])} if isinstance(record.get(member), str) else record


def _names(old: _Version2) -> Names:
    def slices(names: Sequence[str]) -> list[Level]:
        return [_level(*name.split("=", 1)) for name in names if "=" in name]

    groups = _ranked([_level(old["settings"]["attribute"] or "", group) for group in old["groups"]])
    # The other bins of a slice that `--discover` found are unknown, so it is named by its range alone.
    found = slices([str(finding.get("slice")) for finding in old["findings"]])
    return Names(dict(zip(old["groups"], groups, strict=True))).with_slices([*found, *_ranked(slices(old["slices"]))])


def _level(attribute: str, name: str) -> Level:
    attributes, values = attribute.split("+"), name.split("+")
    if len(attributes) != len(values):
        attributes, values = [attribute], [name]
    return Level(tuple(Trait(each, _value(value)) for each, value in zip(attributes, values, strict=True)))


def _value(name: str) -> str | Bin:
    edges = _BIN.fullmatch(name)
    found = Bin(float(edges[1]), float(edges[2]), 0, 1) if edges else None
    return found if found and found.name == name else name


def _ranked(levels: Sequence[Level]) -> list[Level]:
    """The levels, with each bin's place among the bins of its attribute."""
    traits = {trait for level in levels for trait in level.traits}

    def placed(trait: Trait) -> Trait:
        if not isinstance(trait.value, Bin):
            return trait
        lows = sorted(
            one.value.low for one in traits if one.attribute == trait.attribute and isinstance(one.value, Bin)
        )
        return replace(trait, value=replace(trait.value, place=lows.index(trait.value.low), count=len(lows)))

    return [Level(tuple(map(placed, level.traits))) for level in levels]
