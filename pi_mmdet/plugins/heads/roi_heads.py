"""RoI heads that weight each positive RoI by the group of the person it was assigned to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models.roi_heads import BaseRoIHead, BBoxHead, CascadeRoIHead, StandardRoIHead
from mmdet.models.task_modules import SamplingResult
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmdet.utils import ConfigType, InstanceList
from mmengine.logging import print_log
from torch import Tensor, nn

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.assigner import assign_without_loops
from pi_mmdet.plugins.heads.batch import NOBODY, WeightedBatch
from pi_mmdet.plugins.heads.box_loss import weighted_box_loss
from pi_mmdet.plugins.heads.precision import keep_outputs_exact, keep_rois_exact
from pi_mmdet.plugins.heads.weights import GroupWeights, WeightSetting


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
        for head in self.bbox_head if isinstance(self.bbox_head, nn.ModuleList) else [self.bbox_head]:
            if any(getattr(type(head), step) is not getattr(BBoxHead, step) for step in ("loss", "loss_and_target")):
                raise InputError(f"{type(head).__name__} has a loss of its own, which cannot be weighted by group.")
            keep_outputs_exact(head)

    @property
    def with_mask(self) -> bool:
        return getattr(self, "uses_masks", True) and super().with_mask

    def loss(self, x: tuple[Tensor], rpn_results_list: InstanceList, batch_data_samples: SampleList) -> dict[str, Any]:
        # Kept for `bbox_loss`, to which MMDetection passes only the sampled boxes.
        instances, _, metas = unpack_gt_instances(batch_data_samples)
        self._batch = WeightedBatch(self.group_weights, instances, metas)
        has_masks = all("masks" in sample.gt_instances for sample in batch_data_samples)
        with self._masks(has_masks):
            losses = super().loss(x, rpn_results_list, batch_data_samples)
        self._batch.finish(self.training)
        if super().with_mask and not has_masks:
            if not self._said_no_masks:
                print_log("The training samples have no masks, so only the box branch is trained.", "current")
                self._said_no_masks = True
            # DistributedDataParallel waits for a gradient from every parameter.
            losses["loss_mask"] = 0 * sum(weights.flatten()[0] for weights in self.mask_head.parameters())
        return losses

    @contextmanager
    def _masks(self, used: bool) -> Iterator[None]:
        before, self.uses_masks = self.uses_masks, used
        try:
            yield
        finally:
            self.uses_masks = before

    def _weighted_results(
        self,
        head: BBoxHead,
        outputs: dict[str, Tensor],
        rois: Tensor,
        sampled: Sequence[SamplingResult],
        train_cfg: ConfigType,
        log_prefix: str = "",
        log_scale: float = 1.0,
    ) -> dict[str, Any]:
        # Each image's RoIs are its positives and then its negatives.
        assigned = [torch.cat([each.pos_assigned_gt_inds, torch.full_like(each.neg_inds, NOBODY)]) for each in sampled]
        owners = torch.cat(self._batch.owners(assigned))
        targets = head.get_targets(sampled, train_cfg)
        losses, shares, unweighted = weighted_box_loss(
            head, outputs["cls_score"], outputs["bbox_pred"], rois, targets, self._batch.factors(owners)
        )
        self._batch.record(owners, shares * log_scale, unweighted * log_scale, log_prefix)
        return {**outputs, "rois": rois, "bbox_targets": targets, "loss_bbox": losses}


@MODELS.register_module()
class GroupWeightedRoIHead(GroupWeighting, StandardRoIHead):
    """Replaces `StandardRoIHead` in Faster and Mask R-CNN, FPN or C4."""

    def bbox_loss(self, x: tuple[Tensor], sampling_results: list[SamplingResult]) -> dict[str, Any]:
        rois = bbox2roi([result.priors for result in sampling_results])
        outputs = self._bbox_forward(x, rois)
        return self._weighted_results(self.bbox_head, outputs, rois, sampling_results, self.train_cfg)


@MODELS.register_module()
class GroupWeightedCascadeRoIHead(GroupWeighting, CascadeRoIHead):
    """Replaces `CascadeRoIHead`, and weights every stage."""

    def bbox_loss(self, stage: int, x: tuple[Tensor], sampling_results: list[SamplingResult]) -> dict[str, Any]:
        rois = bbox2roi([result.priors for result in sampling_results])
        return self._weighted_results(
            self.bbox_head[stage],
            self._bbox_forward(stage, x, rois),
            rois,
            sampling_results,
            self.train_cfg[stage],
            log_prefix=f"s{stage}.",
            log_scale=self.stage_loss_weights[stage],
        )
