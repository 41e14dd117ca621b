"""Loads a checkpoint's weights into a model, and raises an error where mmengine would only warn."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pi_mmdet.core.errors import InputError

# DETR's `bbox_head.fc_reg` gives one box for all classes, unlike that of a RoI head.
_CLASS_LAYER = re.compile(
    r"(^(?!bbox_head\.fc_reg\.)|\.)(bbox_head|mask_head)\.(.*\.)?(fc_cls|fc_reg|conv_logits|\w+_cls|cls_branches)\."
    r"|^dn_query_generator\.label_embedding\."
)
# These extra weights do no harm: an unused mask branch, and the copies that an EMA hook keeps.
_SPARE = re.compile(r"^(roi_head\.mask_head\.|ema_)")
_FEATURES = ("backbone.", "neck.")


@dataclass(frozen=True)
class Mismatch:
    """The names of the tensors that only the model has, that only the checkpoint has, and that differ in shape."""

    missing: list[str]
    unexpected: list[str]
    reshaped: list[str]

    def __bool__(self) -> bool:
        return bool(self.missing or self.unexpected or self.reshaped)

    def __str__(self) -> str:
        kinds = (
            (self.reshaped, "another shape for"),
            (self.missing, "no weights for"),
            (self.unexpected, "weights that the model has no place for:"),
        )
        return "it has " + "; and ".join(f"{what} {layers_of(names)}" for names, what in kinds if names)


def weights_in(checkpoint: Mapping[str, Any], name: str) -> "OrderedDict[str, Tensor]":
    state = checkpoint.get("state_dict", checkpoint)
    items = state.items() if isinstance(state, Mapping) else ()
    weights: Any = OrderedDict(
        (str(key).removeprefix("module."), value) for key, value in items if isinstance(value, Tensor)
    )
    if not weights:
        raise InputError(f"{name} holds no state_dict. Give a checkpoint that MMDetection wrote.")
    if broken := [key for key, value in weights.items() if not torch.isfinite(value).all()]:
        raise InputError(f"{name} has NaN or infinite weights in {layers_of(broken)}. Use an earlier checkpoint.")
    # Layers read their version from this, to rename the keys of older releases.
    weights._metadata = getattr(state, "_metadata", OrderedDict())
    return weights


def load_exactly(model: nn.Module, weights: "OrderedDict[str, Tensor]", name: str) -> None:
    """For testing and resuming: every weight comes from the checkpoint."""
    if mismatch := _load(model, weights):
        raise InputError(
            f"The checkpoint {name} does not fit the model: {mismatch}. Use the config that it was trained with."
        )


def load_for_fine_tuning(
    model: nn.Module, weights: "OrderedDict[str, Tensor]", name: str, new_classes: bool
) -> list[str]:
    """Load what fits, and return the tensors that start from scratch. The backbone and the neck must fit."""
    if new_classes:
        for key in [key for key in weights if _CLASS_LAYER.search(key)]:
            del weights[key]
    mismatch = _load(model, weights)
    if any(key.startswith(_FEATURES) for key in (*mismatch.missing, *mismatch.unexpected, *mismatch.reshaped)):
        raise InputError(
            f"load_from={name} does not fit the model: {mismatch}. Give a detector with the same backbone and neck. "
            "A backbone's own weights go in model.backbone.init_cfg.checkpoint."
        )
    return [*mismatch.reshaped, *mismatch.missing]


def load_pretrained(part: nn.Module, weights: "OrderedDict[str, Tensor]", name: str, where: str) -> None:
    """ImageNet weights for one part. They may hold more than it needs: a classifier, or later stages."""
    layers = dict(part.named_modules())
    found = _load(part, weights)
    # Extra blocks in a stage mean another depth. An extra tensor in a known layer, like Caffe's conv1.bias, does not.
    deeper = [
        key for key in found.unexpected if key.partition(".")[0] in layers and key.rpartition(".")[0] not in layers
    ]
    if mismatch := Mismatch(found.missing, deeper, found.reshaped):
        raise InputError(
            f"The checkpoint {name} does not fit {where}: {mismatch}. "
            f"Set {where}.init_cfg.checkpoint to weights of the same architecture and depth."
        )


def layers_of(names: Iterable[str], limit: int = 4) -> str:
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return ", ".join(layers[:limit]) + (f" and {len(layers) - limit} more layers" if len(layers) > limit else "")


def _load(model: nn.Module, weights: "OrderedDict[str, Tensor]") -> Mismatch:
    own = model.state_dict()
    reshaped = [key for key, value in weights.items() if key in own and own[key].shape != value.shape]
    for key in reshaped:
        del weights[key]
    missing, unexpected = model.load_state_dict(weights, strict=False)
    return Mismatch(
        [key for key in missing if key not in reshaped and not key.endswith("num_batches_tracked")],
        [key for key in unexpected if not _SPARE.match(key)],
        reshaped,
    )
