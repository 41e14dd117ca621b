"""Stops a command if the machine has a GPU that PyTorch cannot use. It needs PyTorch, but not MMDetection."""

import os
import re
import shutil
import subprocess
import warnings

import torch

from pi_mmdet.core.errors import InputError

_OR_THE_CPU = "To run on the CPU instead, add --device cpu, or set CUDA_VISIBLE_DEVICES=-1."
#: The oldest NVIDIA driver for each major version of CUDA.
_DRIVERS = {"11": 450, "12": 525, "13": 580}


def refuse_unusable_gpu() -> None:
    """Without this, a run falls back to the CPU and takes days, or fails at its first kernel."""
    if problem := _gpu_problem():
        raise InputError(f"{problem} {_OR_THE_CPU}")


def _gpu_problem() -> str | None:
    built = f"PyTorch {torch.__version__}"
    other_build = "install a PyTorch and torchvision that are built for {} (https://pytorch.org/get-started)."
    if torch.cuda.is_available():
        rank = os.environ.get("SLURM_LOCALID", 0) if "LOCAL_WORLD_SIZE" not in os.environ else os.environ["LOCAL_RANK"]
        with warnings.catch_warnings(action="ignore"):
            gpu = torch.cuda.get_device_properties(int(rank) % torch.cuda.device_count())
        if _has_kernels(gpu.major, gpu.minor):
            return None
        return (
            f"{built} cannot run on the GPU {gpu.name}, which is sm_{gpu.major}{gpu.minor}. It has code only for "
            f"{', '.join(torch.cuda.get_arch_list())}. To use this GPU, {other_build.format('it')}"
        )
    if torch.cuda.device_count():
        driver = _DRIVERS.get(str(torch.version.cuda).partition(".")[0])
        needs = f"It needs NVIDIA driver {driver} or later" if driver else "It needs a driver that supports its CUDA"
        return (
            f"This machine has a GPU, but {built} cannot start CUDA {torch.version.cuda} on it. {needs}, and "
            f"nvidia-smi shows yours. Update the driver, or {other_build.format('an older CUDA')}"
        )
    if not torch.backends.cuda.is_built() and _driver_lists_a_gpu():
        return f"This machine has a GPU, but {built} is built without CUDA. To use it, {other_build.format('CUDA')}"
    return None


def _has_kernels(major: int, minor: int) -> bool:
    """Machine code runs on later GPUs of the same major version, and PTX (`compute_`) on all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )


def _driver_lists_a_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (tool := shutil.which("nvidia-smi")):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, check=False).stdout.startswith(b"GPU ")
