"""Replacements for the two dataset wrappers of MMDetection that would lose track of groups, under the same names.

Without a `GroupedDataset` inside, each behaves as the stock class. `RepeatDataset` and `ClassBalancedDataset` work
without a change.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from mmdet.datasets import dataset_wrappers as stock
from mmdet.registry import DATASETS

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.source import as_names
from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.data.group_codes import decode_groups, decode_samples


def nested_datasets(dataset: Any) -> Iterator[Any]:
    """A dataset and all those that it wraps, at any depth."""
    yield dataset
    for inner in getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else []):
        yield from nested_datasets(inner)


def grouped_datasets(dataset: Any) -> list[GroupedDataset]:
    return [each for each in nested_datasets(dataset) if isinstance(each, GroupedDataset)]


@DATASETS.register_module(force=True)
class MultiImageMixDataset(stock.MultiImageMixDataset):
    """Keeps groups encoded through its own pipeline, where Mosaic, MixUp and CopyPaste run."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._grouped = grouped_datasets(self.dataset)
        self.keeps_groups_encoded = False
        for dataset in nested_datasets(self.dataset):
            if isinstance(dataset, GroupedDataset | MultiImageMixDataset):
                dataset.keeps_groups_encoded = True

    def __getitem__(self, idx: int) -> Any:
        results = super().__getitem__(idx)
        if not self._grouped or self.keeps_groups_encoded:
            return results
        return decode_groups(results, self._grouped[0].grouping.names)


@DATASETS.register_module(force=True)
class ConcatDataset(stock.ConcatDataset):
    """Numbers its datasets' groups in one list. The people of a dataset that knows no groups are unlabelled."""

    def __init__(self, datasets: Sequence[Any], lazy_init: bool = False, ignore_keys: Any = None) -> None:
        parts = [DATASETS.build(part) if isinstance(part, dict) else part for part in datasets]
        self._grouped = [dataset for part in parts for dataset in grouped_datasets(part)]
        if self._grouped:
            _share_groups(parts, self._grouped)
            # The stock class fails on a key that only a later dataset has, such as CocoDataset's palette.
            ignore_keys = ["palette", *([ignore_keys] if isinstance(ignore_keys, str) else ignore_keys or ())]
        # The stock class builds a wrapper from its config, but refuses one that is already built.
        super().__init__([{"type": partial(_as_built, part)} for part in parts], lazy_init, ignore_keys)

    def __getitem__(self, idx: int) -> Any:
        results = super().__getitem__(idx)
        if self._grouped and "data_samples" in results:
            decode_samples(results["data_samples"], self._grouped[0].grouping.names)
        return results


def _as_built(dataset: Any) -> Any:
    return dataset


def _share_groups(parts: Sequence[Any], grouped: Sequence[GroupedDataset]) -> None:
    for dataset in grouped:
        dataset.full_init()
    attributes = {dataset.grouping.attribute for dataset in grouped} - {None}
    if len(attributes) > 1:
        raise InputError(
            f"ConcatDataset joins datasets with different attributes ({', '.join(sorted(map(str, attributes)))}). "
            "Give them all the same `attribute`."
        )
    # The stock class would join them anyway, and one index would then mean two classes.
    if len(classes := {as_names(part.metainfo.get("classes") or ()) for part in parts} - {()}) > 1:
        listed = "; ".join(", ".join(each[:12]) for each in sorted(classes))
        raise InputError(
            f"ConcatDataset joins datasets with different classes ({listed}). Give them all the same "
            "metainfo=dict(classes=...), in one order."
        )
    names = tuple(dict.fromkeys(name for dataset in grouped for name in dataset.grouping.names))
    has_masks = all(dataset.metainfo["has_masks"] for dataset in grouped)
    for dataset in grouped:
        dataset.renumber_groups(names)
    # Each wrapper holds a copy of the metainfo, and the stock class wants them all equal.
    for dataset in (each for part in parts for each in nested_datasets(part)):
        for metainfo in dataset._metainfo if isinstance(dataset._metainfo, list) else [dataset._metainfo]:
            metainfo.update(groups=names, has_masks=has_masks)
