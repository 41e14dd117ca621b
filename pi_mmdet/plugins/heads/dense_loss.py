"""Eq. 6 for the heads that have no RoIs, without rewriting their losses.

The stock head assigns, normalises and calls its loss modules as ever. Each module is asked for its unreduced terms,
which are multiplied by their owners' weights and then reduced with the head's own normaliser.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmdet.models.losses import weight_reduce_loss
from torch import Tensor, nn

from pi_mmdet.plugins.heads.assigner import assign_without_loops
from pi_mmdet.plugins.heads.batch import NOBODY, WeightedBatch, is_empty_loss
from pi_mmdet.plugins.heads.precision import keep_outputs_exact
from pi_mmdet.plugins.heads.weights import GroupWeights, WeightSetting

#: The loss modules whose values a head returns under another name: TOOD's and VFNet's.
_RETURNED_AS = {"initial_loss_cls": "loss_cls", "loss_bbox_refine": "loss_bbox_rf"}


class DenseLoss:
    """One step's loss. Before the head calls its loss modules on some rows, it names their owners with `take_rows`."""

    def __init__(self, batch: WeightedBatch) -> None:
        self.batch = batch
        #: Where the head collects each image's assignment, until it has them all.
        self.assigned: list[Tensor] = []
        self._calls: dict[str, list[tuple[Tensor, Tensor, Tensor, Tensor]]] = defaultdict(list)

    def take_owners(self) -> list[Tensor]:
        assigned, self.assigned = self.assigned, []
        return self.batch.owners(assigned)

    def take_rows(self, owners: Tensor, most_positives: int | None = None) -> None:
        """The next losses are over these rows, or over their positives: a level, a decoder layer, or all of them."""
        self._owners, self._factors = owners, self.batch.factors(owners)
        # The positives' indices in order, and then some of the background's. Finding only the former waits for a GPU.
        self._positives_first = (owners == NOBODY).byte().argsort(stable=True)[:most_positives]

    @contextmanager
    def weighting(self, head: nn.Module) -> Iterator[None]:
        modules = {name: module for name, module in head.named_children() if "loss_" in name}
        for name, module in modules.items():
            module.forward = partial(self._weighted, _RETURNED_AS.get(name, name), module, module.forward)
        try:
            yield
        finally:
            for module in modules.values():
                del module.forward

    def _weighted(
        self, name: str, module: Any, stock: Callable[..., Tensor], *args: Any, avg_factor: Any = None, **kwargs: Any
    ) -> Tensor:
        terms = stock(*args, **kwargs, reduction_override="none")
        if is_empty_loss(terms, module):
            return terms
        elements = terms.numel()
        if name == "loss_dfl":
            # GFL lists the four sides of each positive one after the other.
            terms = terms.view(-1, 4)
        terms = terms.float() if terms.dim() == 1 else terms.flatten(1).float().sum(1)
        if avg_factor is None:
            avg_factor = max(elements, 1) if module.reduction == "mean" else 1
        has_all = len(terms) == len(self._owners)
        kept = self._positives_first[: len(terms)]
        factors = self._factors[kept]
        total = weight_reduce_loss(terms, self._factors if has_all else factors, avg_factor=avg_factor)
        own = (terms[kept] if has_all else terms).detach()
        self._calls[name].append((self._owners[kept], own * factors / avg_factor, own, total.detach().sum()))
        return total

    def record(self, losses: Mapping[str, Any], prefix: str) -> None:
        """`losses` is what the head returned. Some normalise only after their calls, so shares are scaled to those."""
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
        self._build_stock_head(*args, **kwargs)
        self.group_weights = GroupWeights(group_weights, log_prefix=self._log_prefix)
        assign_without_loops(self)
        keep_outputs_exact(self)

    def _build_stock_head(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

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
