"""An RPN that weights each positive anchor by the group of the person it was assigned to."""

from collections.abc import Mapping
from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from pi_mmdet.plugins.heads.weights import GroupWeights


@MODELS.register_module()
class GroupWeightedRPNHead(RPNHead):
    """Replaces `RPNHead`. With no `group_weights` it is the stock RPN, as in the paper."""

    def __init__(self, *args: Any, group_weights: Mapping[str, float] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.group_weights = GroupWeights(group_weights)

    def _get_targets_single(
        self,
        flat_anchors: Tensor,
        valid_flags: Tensor,
        gt_instances: InstanceData,
        img_meta: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        targets = super()._get_targets_single(flat_anchors, valid_flags, gt_instances, img_meta, *args, **kwargs)
        if self.group_weights.is_stock:
            return targets
        labels, label_weights, _, bbox_weights, _, _, sampled = targets
        names = img_meta.get("group_names", ())
        groups = self.group_weights.groups_of(gt_instances, names)[sampled.pos_assigned_gt_inds]
        # `pos_inds` indexes the anchors inside the image, and the targets index all anchors. Only the order is shared.
        factors = self.group_weights.factors(groups[sampled.pos_inds.argsort()], names)
        positives = torch.nonzero(labels < self.num_classes).squeeze(1)
        label_weights[positives] *= factors
        bbox_weights[positives] *= factors[:, None]
        return targets
