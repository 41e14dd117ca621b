"""What the PyTorch models share: the device, the batch size, their speed and the hash of their weights."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
import xxhash

from pi_mmdet.core.errors import InputError
from pi_mmdet.gpu_check import refuse_unusable_gpu
from pi_mmdet.predict.detector import Detector
from pi_mmdet.predict.models.fast_layers import fast_forwards, is_resnet
from pi_mmdet.predict.models.precision import choose_precision, precision_name

_GPU_BATCH_SIZE = 8
_LARGEST_STRIDE = 32


def choose_device(name: str | None) -> torch.device:
    """The device that was asked for, or else a GPU where there is one."""
    if name is None:
        refuse_unusable_gpu()
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(f"cuda:{name}" if str(name).isdecimal() else name)
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"--device {name} cannot be used: {reason:.200}. Leave it out, or give cpu.") from None
    return device


def made_ready(detector: Detector, network: torch.nn.Module, device: torch.device, amp: bool) -> Detector:
    """Put the detector's network on the device, with its faster layers."""
    dtype, notes = choose_precision(device, amp)
    detector = replace(detector, weights=weights_hash(network))
    network.to(device).eval()
    for part, forward in fast_forwards(network, dtype).items():
        part.forward = forward
    # A batch is no faster on a CPU, and a killed run loses the batch that it was working on.
    batch_size = 1 if device.type == "cpu" else _GPU_BATCH_SIZE
    return replace(detector, batch_size=batch_size, precision=precision_name(dtype), notes=(*detector.notes, *notes))


@contextmanager
def sizes_scaled(owners: Sequence[tuple[Any, str]], zoom: float) -> Iterator[None]:
    """For `Detector.at_resolution`: multiply each of these attributes that is set, be it a size or several."""

    def scaled(size: Any) -> Any:
        if isinstance(size, list | tuple):
            return tuple(map(scaled, size))
        if isinstance(size, int | float):
            # A side that suited the network's strides must go on suiting them.
            step = 1 if size % _LARGEST_STRIDE else _LARGEST_STRIDE
            return step * round(size * zoom / step)
        return type(size)(**{name: scaled(each) for name, each in dict(size).items() if each})

    with ExitStack() as undo:
        for owner, name in owners:
            if size := getattr(owner, name, None):
                undo.callback(setattr, owner, name, size)
                setattr(owner, name, scaled(size))
        yield


def use_channels_last(network: torch.nn.Module, device: torch.device) -> None:
    """Convert the images for a ResNet, whose convolutions then keep the format. Other backbones may call `view`."""
    if device.type in ("cpu", "cuda") and is_resnet(network):
        first = next(part for part in network.modules() if isinstance(part, torch.nn.Conv2d) and part.in_channels <= 3)
        first.register_forward_pre_hook(to_channels_last)


def to_channels_last(part: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0].contiguous(memory_format=torch.channels_last), *inputs[1:]


def network_hash(network: torch.nn.Module, device: torch.device) -> str:
    """Of its weights, and of what runs it."""
    return f"{weights_hash(network)} {torch.__version__} {device.type}"


def weights_hash(network: torch.nn.Module) -> str:
    digest = xxhash.xxh3_128()
    for name, value in network.state_dict().items():
        digest.update(name.encode())
        if isinstance(value, torch.Tensor):
            plain = value.dequantize() if value.is_quantized else value
            digest.update(plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
