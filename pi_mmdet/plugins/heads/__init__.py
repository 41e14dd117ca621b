"""Heads that weight each person's loss by their group."""

from pi_mmdet.plugins.heads.placement import place_group_weights
from pi_mmdet.plugins.heads.weights import GroupWeights

__all__ = ["GroupWeights", "place_group_weights"]
