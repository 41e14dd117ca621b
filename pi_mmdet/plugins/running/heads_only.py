"""`HeadsOnlyHook`: trains a detector's heads on features that stay as they are."""

from collections.abc import Iterator
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from pi_mmdet.core.errors import InputError


@HOOKS.register_module()
class HeadsOnlyHook(Hook):
    """Freezes all but the parts named `..._head`, such as `rpn_head`, with their BatchNorm statistics.

    On several ranks the config needs `find_unused_parameters = True`, as the model is wrapped before any hook runs.
    """

    def before_train(self, runner: Runner) -> None:
        if runner.distributed and not runner.cfg.get("find_unused_parameters"):
            raise InputError("HeadsOnlyHook needs find_unused_parameters = True in the config, on several ranks.")
        detector = _detector(runner)
        learning = {weight for _, head in _parts(detector, heads=True) for weight in head.parameters()}
        if not learning:
            raise InputError(f"HeadsOnlyHook finds no head to train in {type(detector).__name__}. Remove it.")
        for weight in set(detector.parameters()) - learning:
            weight.requires_grad_(False)
        runner.logger.info(f"Only these are trained: {', '.join(name for name, _ in _parts(detector, heads=True))}.")

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        # At each step, because the loop puts the whole model back in training mode.
        for _, part in _parts(_detector(runner), heads=False):
            part.eval()


def _detector(runner: Runner) -> nn.Module:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def _parts(detector: nn.Module, heads: bool) -> Iterator[tuple[str, nn.Module]]:
    for name, part in detector.named_children():
        if name != "data_preprocessor" and name.endswith("_head") == heads:
            yield name, part
