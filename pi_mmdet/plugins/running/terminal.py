"""Decides what a run shows on the terminal."""

import logging
import re
from functools import partial
from typing import Any

from mmengine.hooks import LoggerHook
from mmengine.runner import Runner

from pi_mmdet.plugins.running.overriding import overridden

_BOOKKEEPING = re.compile(
    r"Config:\n"
    r"|\n-+\nSystem environment:"
    r"|Hooks will be executed"
    r"|Distributed training is not used"
    r"|paramwise_options --"
    r"|\S+ is skipped since its requires_grad=False"
    r'|"(FileClient|HardDiskBackend)" '
)


def quieten_terminal(logger: logging.Logger) -> None:
    """Keep mmengine's bookkeeping in the log file. On the terminal it would bury the counts and warnings."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler) and handler.level > logging.DEBUG:
            handler.addFilter(lambda record: not _BOOKKEEPING.match(record.getMessage()))


def log_every_step_of_a_trial(runner: Runner, steps: int) -> None:
    """A run of a few steps would otherwise end before its first line of losses. Validation keeps its interval."""
    for hook in runner.hooks:
        if isinstance(hook, LoggerHook) and 0 < steps < hook.interval:
            hook.after_train_iter = partial(_log_this_step, hook)


def _log_this_step(hook: LoggerHook, *args: Any, **kwargs: Any) -> None:
    with overridden(hook, "interval", 1):
        type(hook).after_train_iter(hook, *args, **kwargs)
