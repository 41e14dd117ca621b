"""The ops, devices and ranks that a run uses."""

import gc
import os
from collections.abc import Iterator

import torch
from mmcv.ops import RoIAlign, nms
from mmengine.device import get_device

from pi_mmdet.plugins.compat.mmcv_ops import has_compiled_ops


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
        gpu = torch.cuda.get_device_properties(index)
        yield f"GPU {index}: {gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"
    cores = f"{os.cpu_count()} CPU cores"
    yield (
        f"{cores}; distributed runs use NCCL"
        if torch.cuda.is_available()
        else f"{cores} and no GPU; distributed runs use gloo"
    )
