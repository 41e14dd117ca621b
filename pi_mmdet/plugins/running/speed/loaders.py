"""Data loaders that keep up with a GPU."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.dist import get_world_size

from pi_mmdet.core.threads import usable_cores

#: MMDetection's default, and that of our configs. Any other number was chosen by the user, and is kept.
_DEFAULT_WORKERS = 2


def for_gpu(loader: Mapping[str, Any], env_cfg: Mapping[str, Any]) -> ConfigDict:
    """A copy of a loader's config with pinned memory, and with as many workers as this rank has cores for."""
    fitted = ConfigDict(loader)
    if env_cfg.get("pin_memory"):
        fitted.setdefault("pin_memory", True)
    # Each worker has its own random flips, so a deterministic run must not depend on the machine's cores.
    if fitted.get("num_workers") == _DEFAULT_WORKERS and not torch.are_deterministic_algorithms_enabled():
        fitted.num_workers = max(_DEFAULT_WORKERS, min(env_cfg.get("gpu_workers") or 0, _cores_per_rank() - 1))
    return fitted


def _cores_per_rank() -> int:
    cores = usable_cores()
    if "LOCAL_WORLD_SIZE" in os.environ:
        return cores // int(os.environ["LOCAL_WORLD_SIZE"])
    if "SLURM_CPUS_PER_TASK" in os.environ:
        return int(os.environ["SLURM_CPUS_PER_TASK"])
    return cores // get_world_size()
