"""Takes a config's top-level `group_weights` to whichever head its model has."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.auto import AutoRule
from pi_mmdet.plugins.heads.catalogue import FAMILIES, class_of, make_weighted, name_of, obstacle_in
from pi_mmdet.plugins.heads.weights import GroupWeights

KEY = "group_weights"


def main_head(model: Mapping[str, Any]) -> str | None:
    """The key of the head that makes a model's detections."""
    return next((name for name in ("roi_head", "bbox_head") if isinstance(model.get(name), dict)), None)


def place_group_weights(cfg: Any) -> None:
    """Move the top-level weights into the model's head, in place, and make each head with weights a weighted one.

    Checkpoints and studies then record one form of a run's weights, however they were given.
    """
    model = cfg.get("model")
    if not isinstance(model, Mapping):
        return
    model = model.get("module", model)
    heads = {name: model[name] for name in ("roi_head", "bbox_head", "rpn_head") if isinstance(model.get(name), dict)}
    for name, head in heads.items():
        if KEY in head and "type" not in head:
            raise InputError(
                f"The config sets model.{name}.{KEY}, but {name_of(model)} has no {name}. "
                f"Write {KEY} = dict(...) at the top level of the config, which reaches any supported head."
            )
    if cfg.get(KEY) is not None:
        _place(cfg.pop(KEY), model)
    for head in heads.values():
        if head.get(KEY) is not None:
            _use_weights(head)


def _place(weights: Any, model: Mapping[str, Any]) -> None:
    if (name := main_head(model)) is None:
        raise _unsupported(name_of(model))
    head = model[name]
    if (own := head.get(KEY)) is not None:
        if own != weights:
            raise InputError(
                f"{KEY} is {weights}, but model.{name}.{KEY} is {own}, and only one can be used. Change the latter, "
                "or inherit a config that does not set it, as the `_alpha` ones do."
            )
        return
    if (model.get("rpn_head") or {}).get(KEY) == weights:
        raise InputError(
            f"{KEY} equals model.rpn_head.{KEY}, so it may be only a variable for the RPN's weights. To weight the RPN "
            f"alone, rename it. To weight both heads, set model.{name}.{KEY} too."
        )
    if obstacle := obstacle_in(head):
        raise _unsupported(obstacle)
    head[KEY] = weights


def _use_weights(head: MutableMapping[str, Any]) -> None:
    if obstacle := obstacle_in(head):
        if getattr(class_of(head), "__module__", "").startswith(("mmdet.", "pi_mmdet.")):
            raise _unsupported(obstacle)
        return  # A user's own head may have an argument of this name.
    make_weighted(head)
    GroupWeights(head[KEY])
    if rule := AutoRule.from_setting(head[KEY]):
        # With the defaults written out, a change to one of them is a change to the run.
        head[KEY] = rule.as_setting()


def _unsupported(obstacle: str) -> InputError:
    return InputError(
        f"{KEY} cannot weight the loss of {obstacle}. The supported heads are those of {FAMILIES}. For any other "
        f"model, remove {KEY} and balance the groups with train_dataloader.sampler.type=GroupBalancedSampler."
    )
