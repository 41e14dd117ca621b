"""Validates on several ranks with the BatchNorm statistics that the checkpoint gets."""

from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn


class SharedStatisticsHook(Hook):
    """Each rank keeps running statistics of its own, and only the first rank's are saved.

    Training does not read them, so it is not changed. This runs after an EMA hook has swapped in its own.
    """

    priority = "VERY_LOW"

    def before_val_epoch(self, runner: Runner) -> None:
        for layer in runner.model.modules():
            if isinstance(layer, nn.modules.batchnorm._NormBase):
                for statistic in layer.buffers(recurse=False):
                    broadcast(statistic)
