"""The dataset that knows each person's group, its wrappers, and group-balanced sampling."""

from pi_mmdet.plugins.data.dataset import GroupedDataset
from pi_mmdet.plugins.data.group_codes import CLASS_LIMIT
from pi_mmdet.plugins.data.mixing import MosaicAndMixUp
from pi_mmdet.plugins.data.pasting import PasteGroup
from pi_mmdet.plugins.data.sampler import GroupBalancedSampler
from pi_mmdet.plugins.data.wrappers import ConcatDataset, MultiImageMixDataset

__all__ = [
    "CLASS_LIMIT",
    "ConcatDataset",
    "GroupBalancedSampler",
    "GroupedDataset",
    "MosaicAndMixUp",
    "MultiImageMixDataset",
    "PasteGroup",
]
