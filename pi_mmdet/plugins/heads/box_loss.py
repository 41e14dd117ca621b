"""The weighted loss of one box head (Eq. 6 and Eq. 2), and each group's share of it."""

from collections.abc import Sequence

import torch
from mmdet.models.losses import weight_reduce_loss
from mmdet.models.roi_heads import BBoxHead
from mmengine.logging import MessageHub
from torch import Tensor


def weighted_box_loss(
    head: BBoxHead, cls_score: Tensor, bbox_pred: Tensor, rois: Tensor, targets: Sequence[Tensor], factors: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """The head's own losses, with RoI i's terms multiplied by `factors[i]`.

    The normalisers are the stock ones, whatever the factors: a factor of 0 leaves its RoI counted.

    Args:
        cls_score: (N, classes + 1).
        bbox_pred: (N, 4) or (N, classes * 4).
        rois: (N, 5).
        targets: what `head.get_targets` returned.
        factors: (N,).

    Returns:
        The losses by name, and what each RoI adds to their sum, (N,), detached.
    """
    labels, label_weights = targets[:2]
    positives = torch.nonzero((labels >= 0) & (labels < head.num_classes)).squeeze(1)
    losses = head.loss(cls_score, bbox_pred, rois, *targets, reduction_override="none")
    shares = torch.zeros_like(factors)
    for name, terms in losses.items():
        # With no positive RoI, the box loss is already a zero that keeps its layer in the graph.
        if "loss" not in name or terms.dim() == 0:
            continue
        rows = slice(None) if len(terms) == len(labels) else positives
        count = len(labels) if name == "loss_bbox" else (label_weights > 0).sum().clamp(min=1)
        weighted = terms * factors[rows].view(-1, *[1] * (terms.dim() - 1))
        losses[name] = weight_reduce_loss(weighted, avg_factor=count)
        shares[rows] += (weighted if weighted.dim() == 1 else weighted.sum(1)).detach() / count
    return losses, shares


def log_groups(groups: Tensor, names: Sequence[str], shares: Tensor, prefix: str = "") -> None:
    """Log `<group>/rois` and `<group>/loss` for every group, including those that are not in the batch.

    They go straight to the log: mmengine would add a returned value with "loss" in its name to the total again.
    """
    members = groups == torch.arange(len(names), device=groups.device)[:, None]
    counts, sums = torch.stack([members.sum(1), (members * shares).sum(1)]).tolist()
    log = MessageHub.get_current_instance()
    for name, count, loss in zip(names, counts, sums, strict=True):
        log.update_scalar(f"train/{prefix}{name}/rois", count)
        log.update_scalar(f"train/{prefix}{name}/loss", loss)
