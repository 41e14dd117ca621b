"""RoI heads that weight each positive RoI by the group of the person it was assigned to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmdet.models.roi_heads import BaseRoIHead, BBoxHead
from mmdet.models.task_modules import SamplingResult
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures import SampleList
from mmdet.utils import ConfigType, InstanceList
from mmengine.logging import print_log
from torch import Tensor, nn

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.assigner import assign_without_loops
from pi_mmdet.plugins.heads.batch import NOBODY, WeightedBatch
from pi_mmdet.plugins.heads.box_loss import weighted_box_loss
from pi_mmdet.plugins.heads.precision import keep_outputs_exact, keep_rois_exact
from pi_mmdet.plugins.heads.weights import GroupWeights, WeightSetting


def has_own_loss(box_head: type) -> bool:
    return any(getattr(box_head, step, None) is not getattr(BBoxHead, step) for step in ("loss", "loss_and_target"))


class GroupWeighting(BaseRoIHead):
    """What the weighted RoI heads share. It adds no parameters, so it loads and saves the stock heads' checkpoints.

    Args:
        group_weights: α by group name, such as `dict(DS=5)`, or `"auto"`.
        equation: 6 or 2; see `GroupWeights`.
        other_weight: α_O of Eq. 2.
    """

    def __init__(
        self,
        *args: Any,
        group_weights: WeightSetting = None,
        equation: int = 6,
        other_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.group_weights = GroupWeights(group_weights, equation, other_weight)
        keep_rois_exact(self)
        assign_without_loops(self)
        #: Set to False to predict boxes alone.
        self.uses_masks = True
        self._said_no_masks = False
        for head in self._stages:
            if has_own_loss(type(head)):
                raise InputError(f"{type(head).__name__} has a loss of its own, which cannot be weighted by group.")
            keep_outputs_exact(head)

    @property
    def _stages(self) -> list[Any]:
        return list(self.bbox_head) if isinstance(self.bbox_head, nn.ModuleList) else [self.bbox_head]

    @property
    def with_mask(self) -> bool:
        return getattr(self, "uses_masks", True) and super().with_mask

    def loss(self, x: tuple[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList) -> dict[str, Any]:
        instances, _, metas = unpack_gt_instances(batch_data_samples)
        batch = WeightedBatch(self.group_weights, instances, metas)
        has_masks = all("masks" in sample.gt_instances for sample in batch_data_samples)
        with self._weighting(batch, has_masks):
            losses = super().loss(x, rpn_results_list, batch_data_samples)
        batch.finish(self.training)
        if super().with_mask and not has_masks:
            if not self._said_no_masks:
                print_log("The training samples have no masks, so only the box branch is trained.", "current")
                self._said_no_masks = True
            # DistributedDataParallel waits for a gradient from every parameter.
            unused = (weights for name, weights in self.named_parameters() if name.startswith(("mask_", "point_")))
            losses["loss_mask"] = 0 * sum(weights.flatten()[0] for weights in unused)
        return losses

    @contextmanager
    def _weighting(self, batch: WeightedBatch, has_masks: bool) -> Iterator[None]:
        before, self.uses_masks = self.uses_masks, has_masks
        scales = getattr(self, "stage_loss_weights", None)
        for stage, head in enumerate(self._stages):
            logged_as = (f"s{stage}.", scales[stage]) if scales else ("", 1.0)
            head.loss_and_target = partial(_weighted_loss_and_target, head, batch, *logged_as)
        try:
            yield
        finally:
            self.uses_masks = before
            for head in self._stages:
                del head.loss_and_target


def _weighted_loss_and_target(
    head: BBoxHead,
    batch: WeightedBatch,
    log_prefix: str,
    log_scale: float,
    cls_score: Tensor,
    bbox_pred: Tensor,
    rois: Tensor,
    sampling_results: Sequence[SamplingResult],
    rcnn_train_cfg: ConfigType,
) -> dict[str, Any]:
    # Each image's RoIs are its positives and then its negatives.
    assigned = [
        torch.cat([each.pos_assigned_gt_inds, torch.full_like(each.neg_inds, NOBODY)]) for each in sampling_results
    ]
    owners = torch.cat(batch.owners(assigned))
    targets = head.get_targets(sampling_results, rcnn_train_cfg)
    losses, shares, unweighted = weighted_box_loss(head, cls_score, bbox_pred, rois, targets, batch.factors(owners))
    batch.record(owners, shares * log_scale, unweighted * log_scale, log_prefix)
    return {"loss_bbox": losses, "bbox_targets": targets}
