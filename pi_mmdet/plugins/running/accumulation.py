"""Fits a training step into less memory, by taking its images in parts and accumulating their gradients.

mmengine's `accumulative_counts` counts each part as a step, so the schedule, the checkpoints' names and the log would
all change. Here a step stays a step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from mmdet.models import DetectionTransformer, SingleStageDetector, TwoStageDetector
from mmengine.logging import MessageHub, print_log
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.running.overriding import overridden


def accumulating(model: Any, detector: nn.Module, optimiser: Any, parts: object) -> AbstractContextManager[None]:
    """Within this context, each step of `model` runs in `parts` parts. `model` is `detector` or its wrapper."""
    if isinstance(parts, bool) or not isinstance(parts, int) or parts < 1:
        raise InputError(f"--accumulate (env_cfg.accumulate) is {parts!r}. Give a whole number of 1 or more.")
    if parts == 1:
        return nullcontext()
    if getattr(optimiser, "_accumulative_counts", 1) != 1:
        raise InputError("--accumulate and optim_wrapper.accumulative_counts cannot be combined. Remove one of them.")
    if not isinstance(detector, TwoStageDetector | SingleStageDetector | DetectionTransformer):
        raise InputError(f"--accumulate cannot split the step of a {type(detector).__name__}. Lower its batch size.")
    print_log(f"Each device takes its batch in {parts} parts, and accumulates their gradients.", "current")
    _say_what_averages_over_parts(detector)
    if isinstance(detector, TwoStageDetector):
        return overridden(model, "train_step", partial(_step_in_parts, model, detector, parts))
    # These divide their losses by the whole batch's number of positives, so their heads must see the whole batch.
    return overridden(detector, "extract_feat", partial(_features_in_parts, detector.extract_feat, parts))


def _say_what_averages_over_parts(detector: nn.Module) -> None:
    layers = list(detector.train().modules())
    causes = {
        "BatchNorm that is not frozen": any(
            isinstance(each, nn.modules.batchnorm._BatchNorm) and each.training for each in layers
        ),
        "Eq. 2": isinstance(detector, TwoStageDetector)
        and any(getattr(getattr(each, "group_weights", None), "equation", 6) == 2 for each in layers),
    }
    for cause in (cause for cause, applies in causes.items() if applies):
        print_log(f"With --accumulate, {cause} averages over each part, as it would over each device.", "current")


def _step_in_parts(
    model: Any, detector: Any, parts: int, data: dict[str, Any], optim_wrapper: OptimWrapper
) -> dict[str, Tensor]:
    # The whole batch is padded together, as it is without parts.
    data = detector.data_preprocessor(data, True)
    total, done = len(data["inputs"]), 0
    logged: dict[str, Any] = defaultdict(float)
    with _scalars_summed() as collecting, _automatic_weights_held(detector):
        for images in data["inputs"].tensor_split(min(parts, total)):
            samples, share = data["data_samples"][done : done + len(images)], len(images) / total
            done += len(images)
            # The ranks exchange their gradients once, after the last part.
            with model.no_sync() if done < total and hasattr(model, "no_sync") else nullcontext():
                with optim_wrapper.optim_context(model), collecting(share):
                    losses = model(images, samples, mode="loss")
                loss, values = detector.parse_losses(losses)
                optim_wrapper.backward(loss * share)
            for name, value in values.items():
                logged[name] += value.detach() * share
    optim_wrapper.step()
    optim_wrapper.zero_grad()
    return dict(logged)


@contextmanager
def _scalars_summed() -> Iterator[Callable[[float], AbstractContextManager[None]]]:
    """The heads log each group's count and loss as they run. The log must get one value per step, not per part."""
    log = MessageHub.get_current_instance()
    sums: dict[str, float] = defaultdict(float)

    def add(share: float, name: str, value: Any, *args: Any, **kwargs: Any) -> None:
        sums[name] += float(value) * (1 if name.endswith("/rois") else share)

    yield lambda share: overridden(log, "update_scalar", partial(add, share))
    log.update_scalars(dict(sums))


@contextmanager
def _automatic_weights_held(detector: nn.Module) -> Iterator[None]:
    """Automatic group weights move once per step, by the losses of all its parts."""
    heads = (getattr(head, "group_weights", None) for head in detector.modules())
    pooled: dict[Any, list[list[float]]] = {weights.running: [] for weights in heads if weights and weights.running}
    with ExitStack() as stack:
        for running, parts in pooled.items():
            stack.enter_context(overridden(running, "update", parts.append))
        yield
    for running, parts in pooled.items():
        running.update([sum(values) for values in zip_longest(*parts, fillvalue=0.0)])


def _features_in_parts(extract: Callable[[Tensor], Any], parts: int, images: Tensor) -> tuple[Tensor, ...]:
    """The backbone and neck keep no activations. The backward pass computes them again, one part at a time."""
    if not torch.is_grad_enabled():
        return extract(images)
    levels = [checkpoint(extract, part, use_reentrant=False) for part in images.tensor_split(min(parts, len(images)))]
    return tuple(torch.cat(level) for level in zip(*levels, strict=True))
