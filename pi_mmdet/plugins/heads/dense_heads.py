"""How each kind of dense head lays out its rows, and which person its stock assigner gave each row to.

The weights, the log and `"auto"` follow from that alone. `catalogue.py` joins these to the stock heads.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.logging import MessageHub
from mmengine.structures import InstanceData
from torch import Tensor

from pi_mmdet.plugins.heads.batch import NOBODY
from pi_mmdet.plugins.heads.dense_loss import DenseLoss, DenseWeighting
from pi_mmdet.plugins.heads.precision import keep_outputs_exact


@contextmanager
def _results_of(owner: Any, method: str) -> Iterator[list[Any]]:
    """Collect what an assigner or a sampler returns. The heads' targets do not say which box a row was given to."""
    stock, results = getattr(owner, method), []

    def collecting(*args: Any, **kwargs: Any) -> Any:
        results.append(stock(*args, **kwargs))
        return results[-1]

    setattr(owner, method, collecting)
    try:
        yield results
    finally:
        delattr(owner, method)


class AnchorWeighting(DenseWeighting):
    """For the heads that sample anchors image by image, and take their losses level by level."""

    num_classes: int
    #: Where the labels of each level are among the results of `get_targets`.
    _labels_at = 0

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        stock = super().get_targets  # type: ignore[misc]
        if not self._step:
            return stock(*args, **kwargs)
        with _results_of(self.sampler, "sample") as sampled:
            targets = stock(*args, **kwargs)
        levels = [labels.view(len(sampled), -1) for labels in targets[self._labels_at]]
        for image, is_positive in zip(sampled, torch.cat(levels, 1) < self.num_classes, strict=True):
            # `pos_inds` indexes the anchors inside the image, and the labels all anchors. Only the order is shared.
            in_order = image.pos_assigned_gt_inds[image.pos_inds.argsort()]
            after_nobody = torch.cat([in_order.new_full((1,), NOBODY), in_order])
            self._step.assigned.append(after_nobody[is_positive.cumsum(0) * is_positive])
        self._positives = sum(len(image.pos_inds) for image in sampled)
        self._take_levels(self._step, _by_level(self._step, [labels.size(1) for labels in levels]))
        return targets

    def _take_levels(self, step: DenseLoss, levels: list[Tensor]) -> None:
        self._levels = levels

    def loss_by_feat_single(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        if self._step:
            self._step.take_rows(self._levels.pop(0), self._positives)
        return super().loss_by_feat_single(*args, **kwargs)  # type: ignore[misc]


def _by_level(step: DenseLoss, sizes: Sequence[int]) -> list[Tensor]:
    return [level.flatten() for level in torch.stack(step.take_owners()).split(list(sizes), 1)]


class ProposalWeighting(AnchorWeighting):
    """With no `group_weights` it is the stock RPN, as in the paper."""

    _log_prefix = "rpn."

    @property
    def _is_weighted(self) -> bool:
        return not self.group_weights.is_stock


class ATSSWeighting(AnchorWeighting):
    """ATSS and the heads that descend from it return their anchors before their labels."""

    _labels_at = 1


class TOODWeighting(ATSSWeighting):
    """TOOD assigns as ATSS does until `train_cfg.initial_epoch`, and a loop that counts steps never leaves epoch 0.

    With `train_cfg.out_of_epochs`, such a loop's steps count as that many epochs.
    """

    train_cfg: Any

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        run = MessageHub.get_current_instance()
        if (epochs := self.train_cfg.get("out_of_epochs")) and run.get_info("max_epochs") == 1:
            epoch = run.get_info("iter") * epochs / run.get_info("max_iters")
            self.initial_epoch = int(epoch < self.train_cfg["initial_epoch"])
        return super().get_targets(*args, **kwargs)


class VFNetWeighting(AnchorWeighting):
    """VFNet takes each loss over all levels at once."""

    def _take_levels(self, step: DenseLoss, levels: list[Tensor]) -> None:
        step.take_rows(torch.cat(levels), self._positives)


class PointWeighting(DenseWeighting):
    """FCOS has no assigner, and returns only each point's label. It assigns without reading the labels."""

    num_classes: int

    def _get_targets_single(self, gt_instances: InstanceData, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        stock = super()._get_targets_single  # type: ignore[misc]
        if not self._step:
            return stock(gt_instances, *args, **kwargs)
        classes, background = gt_instances.labels, self.num_classes
        own_labels = background + 1 + torch.arange(len(classes), device=classes.device)
        numbers, box_targets = stock(InstanceData(bboxes=gt_instances.bboxes, labels=own_labels), *args, **kwargs)
        assigned = numbers - background - 1
        self._step.assigned.append(assigned)
        return torch.cat([classes, classes.new_full((1,), background)])[assigned], box_targets

    def get_targets(self, points: list[Tensor], *args: Any, **kwargs: Any) -> tuple[list[Tensor], list[Tensor]]:
        targets = super().get_targets(points, *args, **kwargs)  # type: ignore[misc]
        if self._step:
            self._step.take_rows(torch.cat(_by_level(self._step, [len(level) for level in points])))
        return targets


class YOLOXWeighting(DenseWeighting):
    """YOLOX lists its points image by image."""

    def _get_targets_single(self, priors: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        stock = super()._get_targets_single  # type: ignore[misc]
        if not (step := self._step):
            return stock(priors, *args, **kwargs)
        with _results_of(self.assigner, "assign") as results:
            targets = stock(priors, *args, **kwargs)
        # The assigner is not asked about an image without boxes.
        nobody = priors.new_full((len(priors),), NOBODY, dtype=torch.long)
        step.assigned.append(results[0].gt_inds - 1 if results else nobody)
        if len(step.assigned) == step.batch.image_count:
            step.take_rows(torch.cat(step.take_owners()))
        return targets


class QueryWeighting(DenseWeighting):
    """The DETRs match their queries anew for each decoder layer, and for the encoder. The matching is not weighted."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The detector calls these layers itself, for its reference boxes, which 16 bits would round by pixels.
        for branch in (*getattr(self, "reg_branches", ()), *getattr(self, "cls_branches", ())):
            keep_outputs_exact(branch)

    def _build_stock_head(self, *args: Any, **kwargs: Any) -> None:
        own_class = type(self)
        stock: Any = next(each for each in own_class.__mro__ if each.__module__.startswith("mmdet."))
        # DETRHead sets up the background's class weight only if `self.__class__ is DETRHead`.
        self.__class__ = stock
        stock.__init__(self, *args, **kwargs)
        self.__class__ = own_class

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        stock = super().get_targets  # type: ignore[misc]
        if not (step := self._step):
            return stock(*args, **kwargs)
        with _results_of(self.assigner, "assign") as results:
            targets = stock(*args, **kwargs)
        step.take_rows(torch.cat(step.batch.owners([result.gt_inds - 1 for result in results])))
        return targets


class DenoisingWeighting(QueryWeighting):
    """DINO's positive denoising queries belong to the box that they copy. Its negative ones are background."""

    def _get_dn_targets_single(self, gt_instances: InstanceData, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        targets = super()._get_dn_targets_single(gt_instances, *args, **kwargs)  # type: ignore[misc]
        if self._step:
            labels, positives = targets[0], targets[4]
            # Each set of copies lists the image's boxes in order.
            boxes = torch.arange(len(positives), device=labels.device) % max(len(gt_instances), 1)
            self._step.assigned.append(torch.full_like(labels, NOBODY).index_copy_(0, positives, boxes))
        return targets

    def get_dn_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        targets = super().get_dn_targets(*args, **kwargs)  # type: ignore[misc]
        if self._step:
            self._step.take_rows(torch.cat(self._step.take_owners()))
        return targets
