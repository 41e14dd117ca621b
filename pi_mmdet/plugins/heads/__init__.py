"""Heads that weight each person's loss by their group."""

from pi_mmdet.plugins.heads.roi_heads import GroupWeightedCascadeRoIHead, GroupWeightedRoIHead
from pi_mmdet.plugins.heads.rpn_head import GroupWeightedRPNHead
from pi_mmdet.plugins.heads.weights import GroupWeights

__all__ = ["GroupWeightedCascadeRoIHead", "GroupWeightedRPNHead", "GroupWeightedRoIHead", "GroupWeights"]
