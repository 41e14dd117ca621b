"""Reads the one or several runs that an audit compares, and gives each its own name."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.formats import read_detections
from pi_mmdet.io.limits import check_name


def read_runs(given: Any, labels: Labels, **options: Any) -> list[Detections]:
    sources: list[tuple[str | None, Any]] = [(None, given)]
    if isinstance(given, Mapping) and {"boxes", "scores"} <= set(given):
        raise InputError("The detections are one image's dict. Give a list with a dict for each image.")
    if isinstance(given, Mapping) and not _is_whole_file(given):
        sources = [(str(name), source) for name, source in given.items()]
    elif isinstance(given, list | tuple) and given and not _is_record(given[0]):
        sources = [(None, source) for source in given]
    if not sources:
        raise InputError("No detections were given. Pass a path, loaded JSON, or a list or dict of those.")

    runs = [read_detections(source, labels, name=name, **options) for name, source in sources]
    names = _distinct_names([run.name for run in runs], [source for _, source in sources])
    for name in names:
        check_name(name, "A run")
    return [replace(run, name=name) for run, name in zip(runs, names, strict=True)]


def _is_record(item: Any) -> bool:
    """Whether this is one entry of loaded detections, and not a whole run."""
    return isinstance(item, Mapping) and not _is_whole_file(item)


def _is_whole_file(loaded: Mapping[Any, Any]) -> bool:
    """Whether this is the content of a Scalabel file, a COCO file or our own `detections.json`."""
    return "frames" in loaded or "annotations" in loaded or {"format", "version"} <= set(loaded)


def _distinct_names(names: Sequence[str], sources: Sequence[Any]) -> list[str]:
    """Runs saved under one file name are told apart by the folders in which their paths differ, else by number."""
    distinct = list(names)
    for name in [name for name, count in Counter(names).items() if count > 1]:
        twins = [index for index, each in enumerate(names) if each == name]
        folders = [
            Path(sources[index]).absolute().parent.parts if isinstance(sources[index], str | os.PathLike) else ()
            for index in twins
        ]
        common = set.intersection(*map(set, folders))
        telling = ["/".join(part for part in parts if part not in common) for parts in folders]
        for place, (index, folder) in enumerate(zip(twins, telling, strict=True), start=1):
            distinct[index] = f"{folder}/{name}" if folder and telling.count(folder) == 1 else f"{name} ({place})"
    return distinct
