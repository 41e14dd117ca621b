"""Gives a model its faster layers for as long as it is being validated or tested."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.running.overriding import overridden
from pi_mmdet.predict.models.fast_layers import fast_forwards
from pi_mmdet.predict.models.precision import choose_precision, precision_name


class FastLayersHook(Hook):
    """The runner closes `cleanup` when its run ends, so that an error does not leave the model changed."""

    def __init__(self, cleanup: ExitStack, fold: bool, amp: bool) -> None:
        self._cleanup, self._fold = cleanup, fold
        self._dtype, notes = choose_precision(torch.device(get_device()), amp)
        self._changes = ExitStack()
        log_notes(notes)

    def before_val(self, runner: Runner) -> None:
        runner.message_hub.update_info("precision", precision_name(self._dtype), resumed=False)
        self._changes = self._cleanup.enter_context(ExitStack())
        self._changes.enter_context(fast_layers(runner.model, self._dtype, self._fold))

    def after_val(self, runner: Runner) -> None:
        self._changes.close()

    before_test, after_test = before_val, after_val


@contextmanager
def fast_layers(model: nn.Module, dtype: torch.dtype = torch.float32, fold: bool = True) -> Iterator[None]:
    """Only the layers' `forward` is replaced. The weights are untouched, so a checkpoint saved meanwhile is whole."""
    with ExitStack() as stack:
        for part, forward in fast_forwards(model, dtype, fold).items():
            stack.enter_context(overridden(part, "forward", forward))
        yield
