"""The weighted loss of one box head (Eq. 6 and Eq. 2)."""

from collections.abc import Sequence

import torch
from mmdet.models.losses import weight_reduce_loss
from mmdet.models.roi_heads import BBoxHead
from torch import Tensor

from pi_mmdet.plugins.heads.batch import is_empty_loss


def weighted_box_loss(
    head: BBoxHead, cls_score: Tensor, bbox_pred: Tensor, rois: Tensor, targets: Sequence[Tensor], factors: Tensor
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """The head's own losses, with RoI i's terms multiplied by `factors[i]`.

    The normalisers are the stock ones, whatever the factors: a factor of 0 leaves its RoI counted.

    Args:
        cls_score: (N, classes + 1).
        bbox_pred: (N, 4) or (N, classes * 4).
        rois: (N, 5).
        targets: what `head.get_targets` returned.
        factors: (N,).

    Returns:
        The losses by name, what each RoI adds to their sum, and its loss before any factor or normaliser. The last
        two are (N,) and detached.
    """
    labels, label_weights = targets[:2]
    positives = torch.nonzero((labels >= 0) & (labels < head.num_classes)).squeeze(1)
    losses = head.loss(cls_score, bbox_pred, rois, *targets, reduction_override="none")
    shares, unweighted = torch.zeros_like(factors), torch.zeros_like(factors)
    for name, terms in losses.items():
        if "loss" not in name or is_empty_loss(terms, getattr(head, name, head)):
            continue
        rows = slice(None) if len(terms) == len(labels) else positives
        count = len(labels) if name == "loss_bbox" else (label_weights > 0).sum().clamp(min=1)
        weighted = terms * factors[rows].view(-1, *[1] * (terms.dim() - 1))
        losses[name] = weight_reduce_loss(weighted, avg_factor=count)
        own = terms.detach() if terms.dim() == 1 else terms.detach().sum(1)
        shares[rows] += own * factors[rows] / count
        unweighted[rows] += own
    return losses, shares, unweighted
