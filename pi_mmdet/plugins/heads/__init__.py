"""Heads that weight each person's loss by their group."""

from pi_mmdet.plugins.heads.dense_heads import GroupWeightedRPNHead
from pi_mmdet.plugins.heads.placement import place_group_weights, place_in_every_runner
from pi_mmdet.plugins.heads.roi_heads import GroupWeightedCascadeRoIHead, GroupWeightedRoIHead
from pi_mmdet.plugins.heads.weights import GroupWeights

__all__ = [
    "GroupWeightedCascadeRoIHead",
    "GroupWeightedRPNHead",
    "GroupWeightedRoIHead",
    "GroupWeights",
    "place_group_weights",
]

place_in_every_runner()
