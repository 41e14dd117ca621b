"""The ops, devices and ranks that a run uses."""

import gc
import os
from collections.abc import Iterator

import torch
from mmcv.ops import RoIAlign, nms
from mmengine.device import get_device
from mmengine.device import utils as device_state

from pi_mmdet.core.errors import InputError
from pi_mmdet.gpu_check import refuse_unusable_gpu
from pi_mmdet.plugins.compat.mmcv_ops import has_compiled_ops

_DETECTED = get_device()


def use_device(choice: str) -> None:
    """Make "cpu", "cuda" or "auto" the device of the runners that follow."""
    if choice not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device is {choice!r}. Choose auto, cpu or cuda; CUDA_VISIBLE_DEVICES picks the GPU.")
    if choice != "cpu":
        refuse_unusable_gpu()
    if choice == "cuda" and _DETECTED != "cuda":
        raise InputError("--device cuda was given, but PyTorch sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    device_state.DEVICE = "cpu" if choice == "cpu" else _DETECTED


def device_name() -> str:
    """The device of this rank, for the log."""
    device = get_device()
    if device == "cuda":
        return f"GPU ({_described(torch.cuda.current_device())})"
    return {"cpu": "CPU", "mps": "Apple GPU (mps)"}.get(device, device)


def _described(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    return f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"


def try_ops() -> str:
    """Run NMS and RoIAlign on the device in use, and name their library. An op built for another device raises."""
    device = get_device()
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 7, 7]], device=device)
    _, kept = nms(boxes, boxes.new_tensor([0.9, 0.8, 0.7]), 0.5)
    pooled = RoIAlign(2)(torch.ones(1, 1, 8, 8, device=device), boxes.new_tensor([[0, 1, 1, 5, 5]]))
    if kept.tolist() != [0, 2] or not torch.allclose(pooled, torch.ones_like(pooled)):
        raise RuntimeError(f"NMS or RoIAlign gives a wrong answer on {device}")
    if has_compiled_ops():
        return f"mmcv's compiled ops are in use; NMS and RoIAlign run on {device}"
    return f"torchvision's ops are in use (NMS, RoIAlign, focal loss); NMS and RoIAlign run on {device}"


def disconnect_ranks() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        # A finished runner still holds the process group, whose threads can abort Python if they outlive it.
        gc.collect()
        torch.distributed.destroy_process_group()


def describe_devices() -> Iterator[str]:
    for index in range(torch.cuda.device_count()):
        yield f"GPU {index}: {_described(index)}"
    cores = f"{os.cpu_count()} CPU cores"
    yield (
        f"{cores}; distributed runs use NCCL"
        if torch.cuda.is_available()
        else f"{cores} and no GPU; distributed runs use gloo"
    )
