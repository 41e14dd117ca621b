"""Lets a model with SyncBatchNorm, such as RTMDet, run on several CPU ranks. Each rank then normalises its own images.

PyTorch has SyncBatchNorm for GPUs only, and mmengine replaces it with BatchNorm only when there is a single process.
Applies to mmengine 0.10.
"""

from typing import Any

from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import nn


def apply() -> None:
    stock_init = MMDistributedDataParallel.__init__

    def init(self: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        if get_device() == "cpu" and any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
            print_log("SyncBN needs GPUs, so each CPU rank normalises its own images.", "current")
            module = revert_sync_batchnorm(module)
        stock_init(self, module, *args, **kwargs)

    MMDistributedDataParallel.__init__ = init
