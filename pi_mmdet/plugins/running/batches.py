"""Splits a total batch size among any number of devices."""

import logging

from mmdet.datasets import AspectRatioBatchSampler
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_world_size
from mmengine.logging import print_log
from torch.utils.data import Sampler


def device_share(total: int, devices: int) -> int:
    """The batch size per device whose sum is nearest to `total`."""
    return max(1, round(total / devices))


@DATA_SAMPLERS.register_module()
class TotalBatchSampler(AspectRatioBatchSampler):
    """Takes `total` images per step over all devices. A `batch_size` overrides it, and is per device as usual."""

    def __init__(self, sampler: Sampler[int], total: int, batch_size: int | None = None) -> None:
        devices = get_world_size()
        share = device_share(total, devices) if batch_size is None else batch_size
        super().__init__(sampler, share)
        message = f"Batch: {share} per device x {devices} = {share * devices} images per step."
        if share * devices == total:
            print_log(message, "current")
        else:
            advice = f"The schedule is made for {total}. The learning rate changes only with --auto-scale-lr."
            print_log(f"{message} {advice}", "current", logging.WARNING)
