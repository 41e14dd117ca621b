"""Hands each of a runner's loops, and so the runner, to the samplers and metrics of ours that it uses.

mmengine builds both without a reference to the runner. A hook or a runner of our own would need a line in every config,
and would get there after the training loop has started to draw samples. Other samplers and metrics are not touched.
Applies to mmengine 0.10.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mmengine.runner import BaseLoop, TestLoop, ValLoop


class UsesLoop:
    """A sampler or a metric whose `loop` is the training, validation or test loop that uses it.

    It is set as soon as the loop takes the data loader or the evaluator, and stays None outside a runner.
    """

    loop: BaseLoop | None = None


def _hand_over(loop: BaseLoop) -> None:
    loader, evaluator = getattr(loop, "dataloader", None), getattr(loop, "evaluator", None)
    samplers = [getattr(owner, "sampler", None) for owner in (loader, getattr(loader, "batch_sampler", None))]
    for part in (*samplers, *getattr(evaluator, "metrics", ())):
        if isinstance(part, UsesLoop):
            part.loop = loop


def _set_attribute(loop: BaseLoop, name: str, value: Any) -> None:
    object.__setattr__(loop, name, value)
    if name in ("dataloader", "evaluator"):
        _hand_over(loop)


def _handing_over_first(stock_run: Callable[[BaseLoop], Any]) -> Callable[[BaseLoop], Any]:
    @wraps(stock_run)
    def run(loop: BaseLoop) -> Any:
        _hand_over(loop)
        return stock_run(loop)

    return run


def apply() -> None:
    BaseLoop.__setattr__ = _set_attribute
    # Again before each evaluation: two loops can share a metric, and a script can add one to a loop that is built.
    for kind in (ValLoop, TestLoop):
        kind.run = _handing_over_first(kind.run)
