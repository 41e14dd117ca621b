"""The data of a study's jobs: each set is opened once, checked, and identified by a hash of its content."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Labels
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.formats.detections.coverage import ALL_RAN
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.grouping.factors import find_attribute
from pi_mmdet.grouping.plan import EvaluationPlan, make_plan
from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.data.wrappers import nested_datasets
from pi_mmdet.plugins.evaluation.subset import only_images
from pi_mmdet.plugins.running.configuration import blaming_config
from pi_mmdet.study.planning.digests import FileDigests, key_of


@dataclass(frozen=True)
class TrainingSet:
    """`key` covers the labels, the groups and the images."""

    key: str
    size: int
    label_files: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DataSet:
    """The images that a pass of inference runs on, and the labels that it is scored against.

    Attributes:
        labels: of those images only.
        images_key: their names and content, which is all that the detections depend on.
        labels_key: the content of the label and group files, and which images are taken from them.
        skips_uncounted: images with nobody in a group are left out, so the group `all` cannot be scored.
    """

    labels: Labels
    source: LabelSource
    audit_options: dict[str, Any]
    images_key: str
    labels_key: str
    skips_uncounted: bool
    _layouts: dict[tuple[str, ...], EvaluationPlan] = field(default_factory=dict)

    @property
    def sample_key(self) -> str:
        """The same for two data sets whose audits draw the same resamples of the same people."""
        return key_of(self.labels_key, self.audit_options)

    @property
    def attribute(self) -> str | None:
        return self.layout().settings.attribute

    @property
    def is_partial(self) -> bool:
        """Only some people are boxed, as the audit's options or the labels' format say."""
        return self.layout().settings.partial_labels

    def layout(self, within: str = ALL) -> EvaluationPlan:
        by = slice_attributes(within)
        if by not in self._layouts:
            self._layouts[by] = make_plan(self.labels, Settings(**self.audit_options, by=by).checked())
        return self._layouts[by]

    def people(self, group: str) -> int:
        layout = self.layout()
        members = {**layout.groups, ALL: layout.people.countable}
        return int(members[group].sum()) if group in members else 0

    def lacks(self, within: str) -> str:
        """Why a slice cannot be scored; empty if it can."""
        try:
            slices = [each.name for each in self.layout(within).slices]
        except InputError as error:
            attribute = slice_attributes(within)[0]
            if find_attribute(attribute, self.labels):
                return f"the slice {within} cannot be scored: {error}"
            return (
                f"{self.source.labels.name} gives no counted person a value of '{attribute}', which the slice "
                f"{within} needs. Add that column to a group table, or use labels that have it. These have "
                f"{', '.join(self.labels.attribute_names) or 'no attribute'}"
            )
        if within in slices:
            return ""
        return f"no counted person of {self.source.labels.name} is in {within}; there are {', '.join(slices[1:])}"

    def too_few(self, within: str) -> list[str]:
        """The groups that are too small in a slice for a verdict, with their sizes."""
        layout = self.layout(within)
        admitted = next(each.people for each in layout.slices if each.name == within)
        supports = {group: layout.support(members & admitted) for group, members in layout.groups.items()}
        return [
            f"{group} ({support.people:,} people in {support.clusters:,} {layout.unit})"
            for group, support in supports.items()
            if support.too_few
        ]

    @property
    def warnings(self) -> list[str]:
        return [note.text for note in (*self.labels.notes, *self.layout().notes) if note.level == "warning"]


def slice_attributes(within: str) -> tuple[str, ...]:
    """The audit's `by` that gives a slice."""
    return () if within == ALL else (within.split("=")[0],)


class DataSetCache:
    """Opens each data set once, however many models use it. One that cannot be opened raises `InputError` each time."""

    def __init__(self, digests: FileDigests) -> None:
        self._digests = digests
        self._training: dict[str, TrainingSet] = {}
        self._scored: dict[str, DataSet] = {}

    def training_set(self, config: Mapping[str, Any]) -> TrainingSet:
        if (key := key_of(config)) not in self._training:
            dataset = build_dataset(config)
            leaves = leaves_of(dataset)
            files = tuple(file for leaf in leaves for file in _label_files(leaf))
            self._training[key] = TrainingSet(key_of([self._content(leaf) for leaf in leaves]), len(dataset), files)
        return self._training[key]

    def data_set(self, config: Mapping[str, Any], audit_options: Mapping[str, Any]) -> DataSet:
        if (key := key_of(config, audit_options)) not in self._scored:
            self._scored[key] = self._open(config, audit_options)
        return self._scored[key]

    def _open(self, config: Mapping[str, Any], audit_options: Mapping[str, Any]) -> DataSet:
        dataset = build_dataset(config)
        if not isinstance(dataset, GroupedDataset):
            raise InputError(
                f"A study scores a GroupedDataset, and test_dataloader has a {type(dataset).__name__}. "
                "docs/own-data.md shows how to change it."
            )
        source = LabelSource.from_dataset_config(config)
        files = {info["image_row"]: Path(info["img_path"]) for info in image_entries(dataset)}
        rows = sorted(files)
        labels = only_images(dataset.labels, np.array(rows, np.int64))
        # These are the images that the study runs each model on.
        labels = replace(labels, assumed=labels.assumed | {ALL_RAN})
        names = labels.images["name"].tolist()
        data = DataSet(
            labels=labels,
            source=source,
            audit_options={**audit_options, "attribute": source.attribute, "classes": source.person_classes},
            images_key=key_of(names, self._digests.of_all(files[row] for row in rows)),
            labels_key=key_of(names, [each.sha256 for each in labels.sources], source.tone_scale),
            skips_uncounted=dataset.skip_uncounted,
        )
        data.layout()
        return data

    def _content(self, dataset: Any) -> list[Any]:
        if isinstance(dataset, GroupedDataset):
            labels = [source.sha256 for source in dataset.labels.sources]
        else:
            labels = [self._digests.of(Path(dataset.ann_file))]
        return [labels, self._digests.of_all(Path(info["img_path"]) for info in image_entries(dataset))]


def build_dataset(config: Mapping[str, Any]) -> Any:
    with _quiet(), DefaultScope.overwrite_default_scope("mmdet"):
        try:
            with blaming_config("The dataset cannot be built"):
                return DATASETS.build(dict(config))
        except OSError as error:
            raise InputError(f"The dataset cannot be built: {error}") from error


def leaves_of(dataset: Any) -> list[Any]:
    """The datasets that hold images, under any wrappers."""
    return [each for each in nested_datasets(dataset) if hasattr(each, "data_list") and each.data_prefix]


def _label_files(dataset: Any) -> list[str]:
    if isinstance(dataset, GroupedDataset):
        return [source.path for source in dataset.labels.sources]
    return [dataset.ann_file]


def image_entries(dataset: Any) -> list[dict[str, Any]]:
    # `get_data_info` would open every image for its size. Only a serialised list has to be read through it.
    return dataset.data_list or [dataset.get_data_info(index) for index in range(len(dataset))]


@contextmanager
def _quiet() -> Iterator[None]:
    """A dataset describes itself as it opens, which belongs in its job's log. Its warnings reach the page."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
