"""What the PyTorch models share: the device, the batch size and the hash of their weights."""

import torch
import xxhash

from pi_mmdet.core.errors import InputError
from pi_mmdet.gpu_check import refuse_unusable_gpu

_GPU_BATCH_SIZE = 8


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


def batch_size_on(device: torch.device) -> int:
    """A batch is no faster on a CPU, and a killed run loses the batch that it was working on."""
    return 1 if device.type == "cpu" else _GPU_BATCH_SIZE


def network_hash(network: torch.nn.Module, device: torch.device) -> str:
    """Of its weights, and of what runs it."""
    digest = xxhash.xxh3_128(f"{torch.__version__} {device.type}".encode())
    for name, value in network.state_dict().items():
        digest.update(name.encode())
        if isinstance(value, torch.Tensor):
            plain = value.dequantize() if value.is_quantized else value
            digest.update(plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
