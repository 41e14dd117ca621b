"""Eq. 6 for the heads that have no RoIs, without rewriting their losses.

The stock head assigns, normalises and calls its loss modules as ever. Each module is asked for its unreduced terms,
which are multiplied by their owners' weights and then reduced with the head's own normaliser.
"""

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from mmdet.models.losses import GHMC, GHMR, EQLV2Loss, weight_reduce_loss
from torch import Tensor, nn

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.assigner import assign_without_loops
from pi_mmdet.plugins.heads.batch import NOBODY, WeightedBatch
from pi_mmdet.plugins.heads.precision import keep_outputs_exact
from pi_mmdet.plugins.heads.weights import GroupWeights, WeightSetting


@dataclass(frozen=True)
class _Rows:
    """The rows of one call of `loss_cls`: a feature level, a decoder layer, or all of them."""

    owners: Tensor
    factors: Tensor
    #: The positives' indices in order, and then some of the background's. Finding only the former would wait for a GPU.
    positives_first: Tensor


class DenseLoss:
    """One step's loss. The head lists its rows with `expect`, in the order in which it calls `loss_cls` on them."""

    def __init__(self, batch: WeightedBatch) -> None:
        self.batch = batch
        #: Where the head collects each image's assignment, until it has them all.
        self.assigned: list[Tensor] = []
        self._expected: deque[_Rows] = deque()
        self._calls: dict[str, list[tuple[Tensor, Tensor, Tensor, Tensor]]] = defaultdict(list)

    def take_owners(self) -> list[Tensor]:
        assigned, self.assigned = self.assigned, []
        return self.batch.owners(assigned)

    def expect(self, owners: Tensor, most_positives: int | None = None) -> None:
        positives_first = (owners == NOBODY).byte().argsort(stable=True)[:most_positives]
        self._expected.append(_Rows(owners, self.batch.factors(owners), positives_first))

    @contextmanager
    def weighting(self, head: nn.Module) -> Iterator[None]:
        modules = {name: module for name, module in head.named_children() if name.startswith("loss_")}
        for module in modules.values():
            if isinstance(module, GHMC | GHMR | EQLV2Loss):
                raise InputError(
                    f"{type(module).__name__} has a normaliser of its own, so it cannot be weighted by group. Use "
                    "another loss, or the stock head with train_dataloader.sampler.type=GroupBalancedSampler."
                )
        for name, module in modules.items():
            module.forward = partial(self._weighted, name, module.forward)
        try:
            yield
        finally:
            for module in modules.values():
                del module.forward

    def _weighted(self, name: str, stock: Callable[..., Tensor], *args: Any, avg_factor: Any, **kwargs: Any) -> Tensor:
        if name == "loss_cls":
            self._rows = self._expected.popleft()
        rows = self._rows
        terms = stock(*args, **kwargs, reduction_override="none")
        # With no positive, an IoU loss is already a zero that keeps its layer in the graph.
        if terms.dim() == 0:
            return terms
        terms = terms.float() if terms.dim() == 1 else terms.flatten(1).float().sum(1)
        # A loss is taken either over all rows or over the positives alone.
        has_all = len(terms) == len(rows.owners)
        kept = rows.positives_first[: len(terms)]
        total = weight_reduce_loss(terms, rows.factors if has_all else rows.factors[kept], avg_factor=avg_factor)
        own = (terms[kept] if has_all else terms).detach()
        self._calls[name].append((rows.owners[kept], own * rows.factors[kept] / avg_factor, own, total.detach().sum()))
        return total

    def record(self, losses: Mapping[str, Any], prefix: str) -> None:
        """`losses` is what the head returned. RTMDet normalises only after its calls, so shares are scaled to those."""
        for name, calls in self._calls.items():
            owners, shares, own, totals = zip(*calls, strict=True)
            returned = [value for key, value in losses.items() if key.endswith(name.removeprefix("loss"))]
            final = sum(
                part.detach().sum() for each in returned for part in (each if isinstance(each, list) else [each])
            )
            scale = final / torch.stack(totals).sum().clamp(min=1e-30)
            self.batch.record(torch.cat(owners), torch.cat(shares) * scale, torch.cat(own), prefix, name == "loss_cls")


class DenseWeighting(nn.Module):
    """What the weighted dense heads share. It adds no parameters, so it loads and saves the stock heads' checkpoints.

    Args:
        group_weights: α by group name, such as `dict(DS=5)`, or `"auto"`.
    """

    _log_prefix = ""
    #: Set while a weighted loss is being computed.
    _step: DenseLoss | None = None

    def __init__(self, *args: Any, group_weights: WeightSetting = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.group_weights = GroupWeights(group_weights, log_prefix=self._log_prefix)
        assign_without_loops(self)
        keep_outputs_exact(self)

    @property
    def _is_weighted(self) -> bool:
        return True

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        stock = super().loss_by_feat  # type: ignore[misc]
        if not self._is_weighted:
            return stock(*args, **kwargs)
        given = inspect.signature(stock).bind(*args, **kwargs).arguments
        batch = WeightedBatch(self.group_weights, given["batch_gt_instances"], given["batch_img_metas"])
        self._step = step = DenseLoss(batch)
        try:
            with step.weighting(self):
                losses = stock(*args, **kwargs)
        finally:
            self._step = None
        step.record(losses, self._log_prefix)
        batch.finish(self.training)
        return losses
