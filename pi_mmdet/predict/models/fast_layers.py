"""Faster `forward`s for the layers of any detector in inference: folded BatchNorm, and 16-bit hidden layers.

A backbone and a neck work in 16 bits throughout. Elsewhere each hidden layer multiplies in 16 bits and returns float32,
and the layers that give boxes and scores are float32. So no anchor, box or score is rounded to 16 bits, as it would
be under one `autocast` around the model, where a bfloat16 coordinate over 1,024 is a multiple of 8 pixels.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.utils._pytree import tree_map_only

_RESNETS = ("mmdet.models.backbones.resnet", "timm.models.resnet", "torchvision.models.resnet")
_HUGGING_FACE_RESNETS = (
    "transformers.models.resnet.modeling_resnet",
    "transformers.models.rt_detr.modeling_rt_detr_resnet",
)
#: These run a ResNet's own layers in order.
_RESNET_WRAPPERS = ("IntermediateLayerGetter", "FeatureListNet")
#: The names that the libraries give to the layers, or small stacks of layers, that predict.
_PREDICTOR = re.compile(
    r"(cls|class\w*|reg|score|bbox)_(branches|embed|head|pred\w*|logits|score|ffn|classifier)\.(?!.*(conv|fc))"
    r"|_(cls|reg|logits|offsets?|pred|convs|heatmap_head)(\.\d+)*\.$"
)
#: Attention and a transformer's decoder take little time, and in 16 bits move boxes as much as the backbone does.
_SENSITIVE = re.compile(r"decoder|attn|attention")
#: Hidden widths are multiples of this, while the numbers of classes and of coordinates seldom are.
_WIDTH_STEP = 32


def fast_forwards(model: nn.Module, dtype: torch.dtype, fold: bool = True) -> dict[nn.Module, Callable[..., Any]]:
    """What should replace the `forward` of some of the model's parts. The weights themselves are not changed."""
    norms = _foldable_norms(model) if fold else {}
    forwards: dict[nn.Module, Callable[..., Any]] = dict.fromkeys(norms.values(), lambda features: features)
    forwards |= {conv: _Layer(conv, norm, conv.weight.dtype, conv.weight.dtype) for conv, norm in norms.items()}
    if dtype == torch.float32:
        return forwards
    parts, device = dict(model.named_modules()), next(model.parameters()).device.type
    extractors: list[str] = []
    for path, part in parts.items():
        is_inside = path.startswith(tuple(extractors))
        if not is_inside and path.rpartition(".")[2] in ("backbone", "neck"):
            extractors.append(f"{path}.")
            feeds_neck = path.endswith("backbone") and f"{path.removesuffix('backbone')}neck" in parts
            forwards[part] = partial(_in_16_bits, part.forward, device, dtype, feeds_neck)
        elif type(part).forward in (nn.Conv2d.forward, nn.Linear.forward) and "forward" not in vars(part):
            if is_inside and getattr(part, "in_channels", 0) == 3:
                # Rounding the pixels themselves costs more accuracy than it saves time.
                first = _Layer(part, norms.get(part), torch.float32, dtype)
                forwards[part] = torch.autocast(device, enabled=False)(first.__call__)
            elif is_inside or _is_hidden(path, part):
                forwards[part] = _Layer(part, norms.get(part), dtype, dtype if is_inside else torch.float32)
        elif type(part) is nn.MultiheadAttention and type(parts[path.rpartition(".")[0]]).__module__[:5] == "mmcv.":
            # mmcv drops the attention weights, and without them PyTorch uses its fused kernel.
            forwards[part] = partial(part.forward, need_weights=False)
    return forwards


def is_resnet(part: nn.Module) -> bool:
    return any(type(each).__module__ in (*_RESNETS, *_HUGGING_FACE_RESNETS) for each in part.modules())


def _in_16_bits(
    forward: Callable[..., Any], device: str, dtype: torch.dtype, feeds_neck: bool, *args: Any, **kwargs: Any
) -> Any:
    with torch.autocast(device, dtype):
        features = forward(*args, **kwargs)
    if feeds_neck:
        return features
    return tree_map_only(Tensor, lambda each: each.float() if each.dtype == dtype else each, features)


def _is_hidden(path: str, layer: Any) -> bool:
    widths = layer.weight.shape[0], layer.weight.shape[1] * getattr(layer, "groups", 1)
    return not (
        any(width % _WIDTH_STEP for width in widths) or _PREDICTOR.search(f"{path}.") or _SENSITIVE.search(path)
    )


def _foldable_norms(model: nn.Module) -> dict[Any, Any]:
    """The BatchNorm that follows each convolution."""
    # RTMDet's head shares each convolution among several BatchNorms.
    uses = Counter(part for _, part in model.named_modules(remove_duplicate=False))
    pairs = (pair for part in model.modules() for pair in _adjacent_layers(part))
    return {
        conv: norm
        for conv, norm in pairs
        if type(conv) is nn.Conv2d and _is_plain_batch_norm(norm) and uses[conv] == uses[norm] == 1
    }


def _is_plain_batch_norm(norm: Any) -> bool:
    if isinstance(norm, nn.modules.batchnorm._BatchNorm):
        return norm.track_running_stats and type(norm).forward in (nn.BatchNorm2d.forward, nn.SyncBatchNorm.forward)
    kind = type(norm)
    return kind.__name__.endswith("FrozenBatchNorm2d") and kind.__module__.startswith(("torchvision.", "transformers."))


def _adjacent_layers(part: Any) -> list[tuple[Any, Any]]:
    """Pairs in which the second layer, and nothing else, takes the first one's output."""
    forward = type(part).forward
    if forward is nn.Sequential.forward:
        return list(pairwise(part))
    if forward.__module__ == "mmcv.cnn.bricks.conv_module":
        return [(part.conv, part.norm)] if part.order[:2] == ("conv", "norm") and not part.with_spectral_norm else []
    names = []
    if forward.__module__ in _RESNETS or type(part).__name__ in _RESNET_WRAPPERS:
        names = [(f"conv{number}", f"bn{number}") for number in (1, 2, 3)]
    elif forward.__module__ in _HUGGING_FACE_RESNETS:
        names = [("convolution", "normalization")]
    return [(getattr(part, conv, None), getattr(part, norm, None)) for conv, norm in names]


class _Layer:
    """A convolution, with any BatchNorm folded in, or a linear layer."""

    def __init__(self, layer: Any, norm: Any, dtype: torch.dtype, returns: torch.dtype) -> None:
        self._layer, self._norm, self._dtype, self._returns = layer, norm, dtype, returns
        self._weight_and_bias: tuple[Tensor, Tensor | None] | None = None

    def _prepared(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """Computed at the first image, because a hook such as EMA may swap the weights until then."""
        weight, bias, norm = self._layer.weight, self._layer.bias, self._norm
        with torch.no_grad():
            if norm is not None:
                statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
                weight, bias = fuse_conv_bn_weights(weight, bias, *statistics, norm.weight, norm.bias)
        # PyTorch would otherwise copy the weights into the features' format at every call.
        if weight.ndim == features.ndim == 4 and features.stride(1) == 1 < features.shape[1]:
            weight = weight.contiguous(memory_format=torch.channels_last)
        return weight.detach().to(self._dtype), None if bias is None else bias.detach().to(self._dtype)

    def __call__(self, features: Tensor) -> Tensor:
        layer, features = self._layer, features.to(self._dtype)
        self._weight_and_bias = self._weight_and_bias or self._prepared(features)
        if isinstance(layer, nn.Linear):
            result = nn.functional.linear(features, *self._weight_and_bias)
        # With one thread, as on each CPU rank, PyTorch would leave oneDNN for a 1 x 1 kernel and take twice as long.
        elif layer.kernel_size == (1, 1) and layer.padding == (0, 0) and _suits_onednn(features):
            settings = (0, 0), layer.stride, layer.dilation, layer.groups
            result = torch.mkldnn_convolution(features, *self._weight_and_bias, *settings)
        else:
            result = layer._conv_forward(features, *self._weight_and_bias)
        # Under a caller's own autocast, a folded layer returns what the convolution would have.
        return result if self._returns == self._dtype else result.to(self._returns)


def _suits_onednn(features: Tensor) -> bool:
    is_plain = features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(
        is_plain and features.numel() and has_onednn and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )
