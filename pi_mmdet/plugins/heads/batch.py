"""The people of one training step: the weight of each one's positives, and the loss that each one causes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from mmdet.utils import InstanceList
from mmengine.logging import MessageHub
from torch import Tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.weights import UNGROUPED, GroupWeights

#: The owner of background. As an index it picks a table's last entry.
NOBODY = -1


def is_empty_loss(terms: Tensor, source: object) -> bool:
    """Whether a loss that was asked for its terms had none, and gave a zero that keeps its layer in the graph."""
    if terms.dim() == 0 and terms.abs() > 0:
        raise InputError(
            f"{type(source).__name__} gives one number for reduction_override='none', so it cannot be weighted by "
            "group. Use another loss, or the stock head with train_dataloader.sampler.type=GroupBalancedSampler."
        )
    return terms.dim() == 0


class WeightedBatch:
    """What every weighted head works with. A head only has to say who owns each row of its losses.

    A row is a RoI, an anchor, a point or a query. Its *owner* is the ground-truth box that it was assigned to, as an
    index into all the boxes of the batch, or `NOBODY`.
    """

    def __init__(self, weights: GroupWeights, instances: InstanceList, metas: Sequence[Mapping[str, Any]]) -> None:
        self._weights = weights
        self.image_count = len(instances)
        own_names = [list(meta.get("group_names", ())) for meta in metas]
        self._names = list(dict.fromkeys(name for names in own_names for name in names))
        parts = []
        for boxes, names in zip(instances, own_names, strict=True):
            groups = weights.groups_of(boxes, self._names)
            if names != self._names:
                groups = groups.new_tensor([*map(self._names.index, names), UNGROUPED])[groups]
            parts.append(groups)
        self._starts = [0, *accumulate(map(len, parts))][:-1]
        self._groups = torch.cat([*parts, parts[0].new_full((1,), UNGROUPED)])
        # For each log prefix and owner: the number of positives, their weighted share, and their unweighted loss.
        self._totals: dict[str, Tensor] = defaultdict(self._zeros)

    def _zeros(self) -> Tensor:
        return self._groups.new_zeros((len(self._groups), 3), dtype=torch.float32)

    def owners(self, assigned: Sequence[Tensor]) -> list[Tensor]:
        """Owners from each image's indices into its own boxes, where a negative index is background."""
        return [torch.where(own < 0, NOBODY, own + start) for own, start in zip(assigned, self._starts, strict=True)]

    def factors(self, owners: Tensor) -> Tensor:
        """What to multiply each row's loss by."""
        return self._weights.factors(self._groups[owners], self._names)

    def record(self, owners: Tensor, shares: Tensor, losses: Tensor, prefix: str = "", counted: bool = True) -> None:
        """Note what rows add to the step's loss, and their `losses` before any group weight or normaliser.

        Rows that are recorded again, for another loss term, are not `counted` again.
        """
        columns = [torch.full_like(shares, counted), shares, losses]
        self._totals[prefix].index_add_(0, owners % len(self._groups), torch.stack(columns, 1).detach().float())

    def finish(self, training: bool) -> None:
        """Log `<group>/rois` and `<group>/loss`, and move automatic weights, with one read from the device.

        They go straight to the log: mmengine would add a returned value with "loss" in its name to the total again.
        """
        running = self._weights.running if training else None
        values = [self._by_group(totals[:, :2]).flatten() for totals in self._totals.values()]
        if running:
            positives, _, losses = sum(self._totals.values(), self._zeros()).unbind(1)
            # A person counts once, with the mean loss of their positives: a large person has many more of them.
            people = torch.stack([losses / positives.clamp(min=1), positives.clamp(max=1)], 1)
            values.append(running.pooled(self._names, self._by_group(people)))
        read = iter(torch.cat(values).tolist())
        log = MessageHub.get_current_instance()
        for prefix in self._totals:
            for name in self._names:
                log.update_scalar(f"train/{prefix}{name}/rois", next(read))
                log.update_scalar(f"train/{prefix}{name}/loss", next(read))
        if running:
            running.update(list(read))

    def _by_group(self, by_owner: Tensor) -> Tensor:
        members = self._groups == torch.arange(len(self._names), device=by_owner.device)[:, None]
        return torch.where(members[..., None], by_owner, 0).sum(1)
