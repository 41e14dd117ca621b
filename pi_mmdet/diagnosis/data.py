"""Checks that a dataset's labels, groups and images are where a run will look for them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pi_mmdet.core.doubts import Doubt
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Labels
from pi_mmdet.diagnosis.check_result import CheckResult
from pi_mmdet.formats.bdd100k_layout import DEFAULT_ROOT, ROOT_VARIABLE, default_root
from pi_mmdet.formats.image_orientation import applies_orientation, check_orientation
from pi_mmdet.formats.images import locate_images
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.grouping.counts import group_counts
from pi_mmdet.grouping.left_out import left_out_notes, require_people
from pi_mmdet.shipped import find_config

Datasets = dict[str, Mapping[str, Any]]


def check_data(target: str | None, attribute: str | None = None, **keys: Any) -> Iterator[CheckResult]:
    """`target` is a config, or a folder in BDD100K's layout, which is read with these keys of a `GroupedDataset`."""
    if target is None and default_root() == Path(DEFAULT_ROOT) and not default_root().exists():
        yield CheckResult("note", f"No data was checked. Name a folder or a config, or set {ROOT_VARIABLE}.")
        return
    try:
        datasets = _datasets_of(target, {"attribute": attribute, **keys})
    except InputError as error:
        yield CheckResult("problem", str(error))
        return
    if not datasets:
        yield CheckResult("note", f"{target} has no GroupedDataset, which is the only kind checked.")
    option = "person_classes" if target and _is_config(target) else "--classes"
    for name, dataset in datasets.items():
        try:
            yield from (CheckResult(level, f"{name}: {text}") for level, text in _check_dataset(dataset, option))
        except (InputError, OSError) as error:
            yield CheckResult("problem", f"{name}: {error}")


def _datasets_of(target: str | None, keys: Mapping[str, Any]) -> Datasets:
    if target is None or Path(target).is_dir() or not _is_config(target):
        return {split: {"split": split, "data_root": target, **keys} for split in ("train", "val")}
    if any(keys.values()):
        raise InputError(
            f"{target} is a config: set {next(filter(keys.get, keys))} in its dataset, as training reads it."
        )
    from pi_mmdet.plugins.running import load_config

    cfg = load_config(target)
    found: Datasets = {}
    for stage in ("train", "val", "test"):
        for number, dataset in enumerate(_grouped_datasets(cfg.get(f"{stage}_dataloader") or {})):
            if dataset not in found.values():
                found[f"{stage} {number + 1}" if number else stage] = dataset
    return found


def _is_config(target: str) -> bool:
    try:
        find_config(target)
    except InputError:
        return target.endswith(".py")
    return True


def _grouped_datasets(node: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if node.get("type") == "GroupedDataset":
        yield node
    for inner in [node["dataset"]] if "dataset" in node else node.get("datasets", ()):
        yield from _grouped_datasets(inner)


def _check_dataset(dataset: Mapping[str, Any], classes_option: str) -> Iterator[CheckResult]:
    source = LabelSource.from_dataset_config({**dataset, "cache": False})
    labels = source.load()
    yield CheckResult("ok", f"{len(labels.images):,} images and {len(labels.boxes):,} boxes in {source.labels}")
    notes = [note for note in labels.notes if not isinstance(note, Doubt)]
    try:
        notes += left_out_notes(labels, source.person_classes, source.attribute, classes_option)
        require_people(labels, source.person_classes)
    except InputError as error:
        yield CheckResult("problem", f"training or an audit would stop. {error}")
    yield from (CheckResult("warning" if note.level == "warning" else "note", note.text) for note in notes)

    if source.images is None or not source.images.is_dir():
        yield CheckResult("problem", f"the folder of images, {source.images}, does not exist.")
    else:
        yield from _check_images(labels, source.images, dataset)

    table = group_counts(labels, source.attribute, source.person_classes)
    counts = ", ".join(f"{who} {people:,}" for who, _, people, _ in table.itertuples(index=False))
    has_groups = any(counted and who != "all" for who, counted, _, _ in table.itertuples(index=False))
    if has_groups:
        yield CheckResult(
            "ok", f"people by group, from {', '.join(map(str, source.groups or [source.labels]))}: {counts}"
        )
    else:
        yield CheckResult(
            "warning", "nobody is in a group. Add a group table (docs/own-data.md), or name the attribute."
        )


def _check_images(labels: Labels, folder: Path, dataset: Mapping[str, Any]) -> Iterator[CheckResult]:
    names = labels.images["name"].tolist()
    paths = locate_images(names, folder)
    if missing := [name for name, path in zip(names, paths, strict=True) if not path]:
        yield CheckResult("problem", f"{len(missing):,} of the images are not in {folder}, such as {missing[0]}.")
        return
    yield CheckResult("ok", f"every image is in {folder}")
    if applies_orientation(step.get("color_type") for step in dataset.get("pipeline", ())):
        files = [path for path in paths if path]
        notes = check_orientation(labels, range(len(files)), files)
        yield from (CheckResult("ok", note.text) for note in notes)
