"""The weighted one-stage heads and RPN. Each only finds out which person its stock head assigned each row to."""

from types import SimpleNamespace
from typing import Any, cast

import torch
from mmdet.models.dense_heads import DETRHead, FCOSHead, RetinaHead, RPNHead, RTMDetSepBNHead
from mmdet.models.task_modules import AssignResult
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from pi_mmdet.plugins.heads.batch import NOBODY
from pi_mmdet.plugins.heads.dense_loss import DenseWeighting
from pi_mmdet.plugins.heads.precision import keep_outputs_exact
from pi_mmdet.plugins.heads.weights import GroupWeights, WeightSetting


class AnchorWeighting(DenseWeighting):
    """For the heads that sample anchors image by image, and take their losses level by level."""

    num_classes: int
    #: Where the labels are among the results of `_get_targets_single` and `get_targets`.
    _labels_at = 0

    def _get_targets_single(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        targets = super()._get_targets_single(*args, **kwargs)  # type: ignore[misc]
        if self._step:
            is_positive, sampled = targets[self._labels_at] < self.num_classes, targets[-1]
            # `pos_inds` indexes the anchors inside the image, and the labels all anchors. Only the order is shared.
            in_order = sampled.pos_assigned_gt_inds[sampled.pos_inds.argsort()]
            after_nobody = torch.cat([in_order.new_full((1,), NOBODY), in_order])
            self._step.assigned.append(after_nobody[is_positive.cumsum(0) * is_positive])
            self._positives += len(in_order)
        return targets

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        self._positives = 0
        targets = super().get_targets(*args, **kwargs)  # type: ignore[misc]
        if self._step:
            sizes = [labels.size(1) for labels in targets[self._labels_at]]
            for level in torch.stack(self._step.take_owners()).split(sizes, 1):
                self._step.expect(level.flatten(), self._positives)
        return targets


@MODELS.register_module()
class GroupWeightedRPNHead(AnchorWeighting, RPNHead):
    """Replaces `RPNHead`. With no `group_weights` it is the stock RPN, as in the paper."""

    _log_prefix = "rpn."

    @property
    def _is_weighted(self) -> bool:
        return not self.group_weights.is_stock


@MODELS.register_module()
class GroupWeightedRetinaHead(AnchorWeighting, RetinaHead):
    """Replaces `RetinaHead`."""


@MODELS.register_module()
class GroupWeightedRTMDetHead(AnchorWeighting, RTMDetSepBNHead):
    """Replaces `RTMDetSepBNHead`."""

    _labels_at = 1


@MODELS.register_module()
class GroupWeightedFCOSHead(DenseWeighting, FCOSHead):
    """Replaces `FCOSHead`, and weights the centre-ness loss too."""

    def _get_targets_single(self, gt_instances: InstanceData, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self._step:
            return super()._get_targets_single(gt_instances, *args, **kwargs)
        # FCOS returns only each point's label, and assigns without looking at labels. So each box gets its own.
        classes, background = gt_instances.labels, cast(int, self.num_classes)
        own_labels = background + 1 + torch.arange(len(classes), device=classes.device)
        numbered = InstanceData(bboxes=gt_instances.bboxes, labels=own_labels)
        numbers, box_targets = super()._get_targets_single(numbered, *args, **kwargs)
        assigned = numbers - background - 1
        self._step.assigned.append(assigned)
        return torch.cat([classes, classes.new_full((1,), background)])[assigned], box_targets

    def get_targets(self, points: list[Tensor], *args: Any, **kwargs: Any) -> tuple[list[Tensor], list[Tensor]]:
        targets = super().get_targets(points, *args, **kwargs)
        if self._step:
            levels = torch.stack(self._step.take_owners()).split([len(level) for level in points], 1)
            self._step.expect(torch.cat([level.flatten() for level in levels]))
        return targets


@MODELS.register_module()
class GroupWeightedDETRHead(DenseWeighting, DETRHead):
    """Replaces `DETRHead`, and weights every decoder layer's losses. The matching is not weighted."""

    def __init__(self, *args: Any, group_weights: WeightSetting = None, **kwargs: Any) -> None:
        # DETRHead sets up the background's class weight only if `self.__class__ is DETRHead`.
        own_class, self.__class__ = self.__class__, DETRHead
        DETRHead.__init__(self, *args, **kwargs)
        self.__class__ = own_class
        self.group_weights = GroupWeights(group_weights)
        keep_outputs_exact(self)

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not (step := self._step):
            return super().get_targets(*args, **kwargs)
        assigner: Any = self.assigner

        def assign(*args: Any, **kwargs: Any) -> AssignResult:
            result = assigner.assign(*args, **kwargs)
            step.assigned.append(result.gt_inds - 1)
            return result

        # DETR's targets do not say which box a query was matched to.
        self.assigner: Any = SimpleNamespace(assign=assign)
        try:
            targets = super().get_targets(*args, **kwargs)
        finally:
            self.assigner = assigner
        step.expect(torch.cat(step.take_owners()))
        return targets
