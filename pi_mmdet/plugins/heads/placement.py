"""Takes a config's top-level `group_weights` to whichever head its model has."""

import copy
import logging
from collections.abc import Mapping, MutableMapping
from typing import Any

from mmdet.models.dense_heads import DETRHead, FCOSHead, RetinaHead, RPNHead, RTMDetSepBNHead
from mmdet.models.roi_heads import CascadeRoIHead, StandardRoIHead
from mmdet.registry import MODELS
from mmengine.logging import print_log
from mmengine.runner import FlexibleRunner, Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads import dense_heads, roi_heads
from pi_mmdet.plugins.heads.auto import AutoRule
from pi_mmdet.plugins.heads.weights import GroupWeights

KEY = "group_weights"
# A subclass of a stock head is not here: it has a loss or a forward pass of its own, which ours would replace.
_WEIGHTED = {
    StandardRoIHead: roi_heads.GroupWeightedRoIHead,
    CascadeRoIHead: roi_heads.GroupWeightedCascadeRoIHead,
    RPNHead: dense_heads.GroupWeightedRPNHead,
    RetinaHead: dense_heads.GroupWeightedRetinaHead,
    FCOSHead: dense_heads.GroupWeightedFCOSHead,
    RTMDetSepBNHead: dense_heads.GroupWeightedRTMDetHead,
    DETRHead: dense_heads.GroupWeightedDETRHead,
}


def place_group_weights(cfg: Any) -> str | None:
    """Move the top-level weights into the model's head, in place, and make each head with weights a weighted one.

    Checkpoints and studies then record one form of a run's weights, however they were given.

    Returns:
        The key that won over the top-level weights, if one did and they would have made a difference.
    """
    model = cfg.get("model")
    if not isinstance(model, Mapping):
        return None
    model = model.get("module", model)
    heads = {name: model[name] for name in ("roi_head", "bbox_head", "rpn_head") if isinstance(model.get(name), dict)}
    for name, head in heads.items():
        if KEY in head and "type" not in head:
            raise InputError(
                f"The config sets model.{name}.{KEY}, but {_name(model)} has no {name}. "
                f"Write {KEY} = dict(...) at the top level of the config, which reaches any supported head."
            )
    winner = None if cfg.get(KEY) is None else _place(cfg.pop(KEY), model, heads)
    for head in heads.values():
        if head.get(KEY) is not None:
            _make_weighted(head)
    return winner


def _place(weights: Any, model: Mapping[str, Any], heads: Mapping[str, Any]) -> str | None:
    name = next((name for name in ("roi_head", "bbox_head") if name in heads), None)
    if name is None:
        raise _unsupported(model)
    if (own := heads[name].get(KEY)) is not None:
        return None if own == weights else f"model.{name}.{KEY}"
    if heads.get("rpn_head", {}).get(KEY) == weights:
        # The top-level name is then the config's variable for the RPN's weights, and must not weight a second head.
        return f"model.rpn_head.{KEY}"
    if not _is_supported(_class_of(heads[name])):
        raise _unsupported(heads[name])
    heads[name][KEY] = weights
    return None


def _class_of(head: Mapping[str, Any]) -> Any:
    kind = head.get("type")
    return MODELS.get(kind) if isinstance(kind, str) else kind


def _is_supported(kind: Any) -> bool:
    return kind in _WEIGHTED or (isinstance(kind, type) and issubclass(kind, tuple(_WEIGHTED.values())))


def _make_weighted(head: MutableMapping[str, Any]) -> None:
    kind = _class_of(head)
    if not _is_supported(kind):
        if getattr(kind, "__module__", "").startswith("mmdet."):
            raise _unsupported(head)
        return  # A user's own head may have an argument of this name.
    if kind in _WEIGHTED:
        head["type"] = _WEIGHTED[kind].__name__
    GroupWeights(head[KEY])
    if rule := AutoRule.from_setting(head[KEY]):
        # With the defaults written out, a change to one of them is a change to the run.
        head[KEY] = rule.as_setting()


def _unsupported(part: Mapping[str, Any]) -> InputError:
    return InputError(
        f"{KEY} cannot weight the loss of {_name(part)}. The supported heads are those of Faster, Mask and Cascade "
        f"R-CNN, RetinaNet, FCOS, RTMDet and DETR ({', '.join(head.__name__ for head in _WEIGHTED)}). For any other "
        f"model, remove {KEY} and balance the groups with train_dataloader.sampler.type=GroupBalancedSampler."
    )


def _name(part: Mapping[str, Any]) -> str:
    return str(getattr(part.get("type"), "__name__", part.get("type")))


def place_in_every_runner() -> None:
    """MMDetection's own train.py builds mmengine's runner, which would ignore a top-level key that it does not know."""
    for runner in (Runner, FlexibleRunner):
        runner.from_cfg = classmethod(_placing(runner.from_cfg.__func__))


def _placing(stock: Any) -> Any:
    def from_cfg(cls: type, cfg: Any) -> Any:
        cfg = copy.deepcopy(cfg)
        winner = place_group_weights(cfg)
        runner = stock(cls, cfg)
        if winner:
            print_log(f"The top-level {KEY} is not used, because {winner} is set and wins.", "current", logging.WARNING)
        return runner

    return from_cfg
