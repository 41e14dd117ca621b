"""Which number format `--amp` means on a device."""

import platform

import torch

from pi_mmdet.core.tables import Note


def choose_precision(device: torch.device, amp: bool) -> tuple[torch.dtype, list[Note]]:
    """The format for a network's hidden layers, and what to tell the user."""
    if not amp:
        return torch.float32, []
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0):
        return torch.float16, []
    if device.type == "cpu" and cpu_has_bfloat16():
        return torch.bfloat16, []
    kind = {"cpu": "CPU, which has no bfloat16 instructions", "cuda": "GPU, which has no tensor cores"}
    return torch.float32, [Note(f"--amp gains nothing on this {kind.get(device.type, 'device')}, so float32 is used.")]


def cpu_has_bfloat16() -> bool:
    """oneDNN also accepts bfloat16 on any x86 with AVX-512, where it emulates it, more slowly than float32."""
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    return platform.machine().lower() not in ("x86_64", "amd64") or torch.cpu._is_avx512_bf16_supported()


def precision_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
