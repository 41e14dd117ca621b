"""Folds each BatchNorm into the convolution before it, for as long as a model is being validated or tested."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from pi_mmdet.plugins.running.overriding import overridden


class FoldingHook(Hook):
    """The runner closes `cleanup` when its run ends, so that an error does not leave the model folded."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._folding = ExitStack()

    def before_val(self, runner: Runner) -> None:
        self._folding = self._cleanup.enter_context(ExitStack())
        self._folding.enter_context(folded_batch_norm(runner.model))

    def after_val(self, runner: Runner) -> None:
        self._folding.close()

    before_test, after_test = before_val, after_val


@contextmanager
def folded_batch_norm(model: nn.Module) -> Iterator[None]:
    """Only the layers' `forward` is replaced. The weights are untouched, so a checkpoint saved meanwhile is whole."""
    # RTMDet's head shares each convolution among several BatchNorms.
    uses = Counter(part for _, part in model.named_modules(remove_duplicate=False))
    with ExitStack() as stack:
        for conv, norm in (pair for part in model.modules() for pair in _adjacent_layers(part)):
            is_batch_norm = isinstance(norm, nn.modules.batchnorm._BatchNorm) and _is_plain(norm)
            if type(conv) is nn.Conv2d and is_batch_norm and uses[conv] == uses[norm] == 1:
                stack.enter_context(overridden(conv, "forward", _FoldedConvolution(conv, norm)))
                stack.enter_context(overridden(norm, "forward", lambda features: features))
        yield


def _is_plain(norm: Any) -> bool:
    return norm.track_running_stats and type(norm).forward in (nn.BatchNorm2d.forward, nn.SyncBatchNorm.forward)


def _adjacent_layers(part: Any) -> list[tuple[Any, Any]]:
    """Pairs in which the second layer, and nothing else, takes the first one's output."""
    forward = type(part).forward
    if forward is nn.Sequential.forward:
        return list(pairwise(part))
    if forward is ConvModule.forward and part.order[:2] == ("conv", "norm") and not part.with_spectral_norm:
        return [(part.conv, part.norm)]
    if forward is ResNet.forward and not part.deep_stem:
        return [(part.conv1, part.norm1)]
    depth = {BasicBlock.forward: 2, Bottleneck.forward: 3}.get(forward, 0)
    return [(getattr(part, f"conv{number}"), getattr(part, f"norm{number}")) for number in range(1, depth + 1)]


class _FoldedConvolution:
    def __init__(self, conv: nn.Conv2d, norm: Any) -> None:
        self._conv, self._norm = conv, norm

    @cached_property
    def _weight_and_bias(self) -> tuple[Tensor, Tensor]:
        """Computed at the first image, because a hook such as EMA may swap the weights until then."""
        conv, norm = self._conv, self._norm
        with torch.no_grad():
            weight, bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
        return weight.detach(), bias.detach()

    def __call__(self, features: Tensor) -> Tensor:
        conv = self._conv
        # With one thread, as on each CPU rank, PyTorch would leave oneDNN for a 1 x 1 kernel and take twice as long.
        if conv.kernel_size == (1, 1) and conv.padding == (0, 0) and _suits_onednn(features):
            return torch.mkldnn_convolution(
                features, *self._weight_and_bias, (0, 0), conv.stride, conv.dilation, conv.groups
            )
        return conv._conv_forward(features, *self._weight_and_bias)


def _suits_onednn(features: Tensor) -> bool:
    is_plain = features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(
        is_plain and features.numel() and has_onednn and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )
