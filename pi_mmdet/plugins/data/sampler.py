"""Group-balanced image sampling: reweighting that does not change the loss."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from mmengine.runner import EpochBasedTrainLoop
from torch.utils.data import Sampler

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.plugins.compat.loop_handover import UsesLoop
from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.data.group_codes import NO_LABEL
from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.data.wrappers import grouped_datasets


@DATA_SAMPLERS.register_module()
class GroupBalancedSampler(Sampler[int], UsesLoop):
    """Draws a group, each equally often, and then one of the images that hold it, with replacement.

    Images with nobody in a group keep their share of the draws. When groups share images, the model still sees more
    people of one than of another, so the log gives each group's share before and after. All ranks take their images
    from the same sequence of draws, so a step has the same images on any number of devices.

    Args:
        dataset: a `GroupedDataset`, or wrappers around some.
        infinite: draw without end, instead of stopping after as many draws as there are images. The default is true,
            unless training is epoch-based.
        shuffle: must be true; it is here because the samplers that this one replaces in a config take it.
    """

    def __init__(
        self, dataset: Any, seed: int | None = None, infinite: bool | None = None, shuffle: bool = True
    ) -> None:
        if not shuffle:
            raise InputError("GroupBalancedSampler draws at random, for training. Remove shuffle=False.")
        self.dataset = dataset
        self.rank, self.world_size = get_dist_info()
        self.seed = sync_random_seed() if seed is None else seed
        self._infinite = infinite
        self.epoch = 0

        people = _people_by_group(dataset)
        if len(people) < 2:
            raise InputError(
                f"GroupBalancedSampler needs two groups to balance, and the training set has {len(people)}. Use a "
                "GroupedDataset whose `attribute` has two values or more, or another sampler."
            )
        counts = np.stack(list(people.values()), axis=1)
        self.probabilities = _balanced_probabilities(counts)
        before, after = (seen / seen.sum() for seen in (counts.sum(axis=0), self.probabilities @ counts))
        shares = (f"{name} {old:.0%} -> {new:.0%}" for name, old, new in zip(people, before, after, strict=True))
        log_notes([Note(f"Balanced sampling changes each group's share of the people seen: {', '.join(shares)}.")])

    @property
    def infinite(self) -> bool:
        return not isinstance(self.loop, EpochBasedTrainLoop) if self._infinite is None else self._infinite

    @infinite.setter
    def infinite(self, infinite: bool) -> None:
        self._infinite = infinite

    def __iter__(self) -> Iterator[int]:
        for epoch in itertools.count(self.epoch) if self.infinite else [self.epoch]:
            yield from self._draws(epoch)

    def __len__(self) -> int:
        return math.ceil(len(self.probabilities) / self.world_size)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def _draws(self, epoch: int) -> list[int]:
        size = len(self.probabilities)
        draws = np.random.default_rng([self.seed, epoch]).choice(
            size, len(self) * self.world_size, p=self.probabilities
        )
        if not self.infinite:
            return draws[self.rank :: self.world_size].tolist()
        # The ranks keep taking turns across epochs, because the epoch's length may not be a multiple of their number.
        return draws[(self.rank - epoch * size) % self.world_size : size : self.world_size].tolist()


def _people_by_group(dataset: Any) -> dict[str, Ints]:
    """For each group that is present, its number of people in each image."""
    grouped = grouped_datasets(dataset)
    if not grouped:
        return {}
    names = grouped[0].grouping.names
    counts = np.zeros((len(dataset), len(names) + 1), np.int64)
    for index in range(len(dataset)):
        if isinstance(dataset, GroupedDataset):
            groups = dataset.get_group_ids(index)
        else:
            instances = dataset.get_data_info(index)["instances"]
            groups = [instance.get("group", NO_LABEL) for instance in instances if not instance["ignore_flag"]]
        np.add.at(counts[index], groups, 1)
    counted = {name for each in grouped for name in each.grouping.counted}
    return {name: counts[:, column] for column, name in enumerate(names) if name in counted and counts[:, column].any()}


def _balanced_probabilities(counts: Ints) -> Floats:
    holds = counts > 0
    grouped = holds.any(axis=1)
    balanced = (holds / holds.sum(axis=0)).mean(axis=1)
    return np.where(grouped, balanced * grouped.mean(), 1 / len(counts))
