"""MMDetection's IoU assignment, without its loop over the ground truth boxes.

That loop reads one value from the GPU for each box, and each read waits for all the work that is queued there.
"""

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from torch import Tensor, nn


class LoopFreeMaxIoUAssigner(MaxIoUAssigner):
    """Gives the assignments of `MaxIoUAssigner`, ties included, and reads nothing from the device."""

    def assign_wrt_overlaps(self, overlaps: Tensor, gt_labels: Tensor) -> AssignResult:
        """`overlaps` is (boxes, priors). A prior gets its box's index plus 1, 0 for background, or -1 if ignored."""
        if not overlaps.numel() or not isinstance(self.neg_iou_thr, float | tuple):
            return super().assign_wrt_overlaps(overlaps, gt_labels)
        iou, nearest_box = overlaps.max(dim=0)
        low, high = self.neg_iou_thr if isinstance(self.neg_iou_thr, tuple) else (0, self.neg_iou_thr)
        is_background = (iou >= low) & (iou < high)
        assigned = torch.where(iou >= self.pos_iou_thr, nearest_box + 1, is_background.long() - 1)
        if self.match_low_quality:
            claimed = self._claims(overlaps)
            assigned = torch.where(claimed > 0, claimed, assigned)
        labels = torch.where(assigned > 0, gt_labels[(assigned - 1).clamp(min=0)], -1)
        return AssignResult(len(overlaps), assigned, iou, labels)

    def _claims(self, overlaps: Tensor) -> Tensor:
        """For each prior, the number of the last box that has it as its best prior, or 0."""
        best_iou, best_prior = overlaps.max(dim=1)
        numbers = torch.arange(1, len(overlaps) + 1, dtype=torch.int32, device=overlaps.device)
        numbers = numbers * (best_iou >= self.min_pos_iou)
        if self.gt_max_assign_all:
            return ((overlaps == best_iou[:, None]) * numbers[:, None]).amax(dim=0)
        return numbers.new_zeros(overlaps.size(1)).scatter_reduce(0, best_prior, numbers, "amax")


def assign_without_loops(head: nn.Module) -> None:
    """Change this head's assigners only. Configs keep naming the stock one, so a study's trainings keep their keys."""
    found = getattr(head, "assigner", None) or getattr(head, "bbox_assigner", None)
    for assigner in found if isinstance(found, list) else [found]:
        if type(assigner) is MaxIoUAssigner:
            assigner.__class__ = LoopFreeMaxIoUAssigner
