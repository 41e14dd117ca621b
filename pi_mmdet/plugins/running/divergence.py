"""Stops a training run that has diverged, which would otherwise end in a report with an AP of 0 for everyone."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError

_INTERVAL = 50
#: The loss scale starts at 2**16, and halves at each skipped step. A usable gradient never needs it this low.
_LOWEST_SCALE = 2**-10


class DivergenceHook(Hook):
    """Checks the weights, not the loss: they are the same on all ranks, and mixed precision may skip a bad step."""

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.every_n_train_iters(runner, _INTERVAL) or self.is_last_train_iter(runner):
            self._check(runner)

    def before_val(self, runner: Runner) -> None:
        self._check(runner)

    @staticmethod
    def _check(runner: Runner) -> None:
        if not torch.stack([weights.isfinite().all() for weights in runner.model.parameters()]).all():
            raise InputError(
                "Training diverged: the model's weights are NaN or infinite. Lower optim_wrapper.optimizer.lr or the "
                "group weights, or set optim_wrapper.clip_grad.max_norm."
            )
        # Where every step overflows, mixed precision skips them all, and the weights stay finite but learn no more.
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        if scaler is not None and scaler.get_scale() < _LOWEST_SCALE:
            raise InputError(
                "Training diverged: under mixed precision every step overflows and is skipped. Lower "
                "optim_wrapper.optimizer.lr or the group weights, or leave out --amp."
            )
