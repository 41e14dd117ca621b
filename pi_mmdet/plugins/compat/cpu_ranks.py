"""Runs distributed training and testing on CPUs, with the gloo backend.

mmengine selects a CUDA device whatever the backend, and hands its number to DistributedDataParallel.
The device is read at each call, because `--device cpu` chooses it after the import.
Applies to mmengine 0.10.
"""

import os
import subprocess
from datetime import timedelta
from typing import Any

import torch.distributed
from mmengine.device import get_device
from mmengine.device import utils as device_state
from mmengine.model import MMDistributedDataParallel
from mmengine.runner import runner

_RANK_VARIABLES = {
    "slurm": {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS", "LOCAL_RANK": "SLURM_LOCALID"},
    "mpi": {
        "RANK": "OMPI_COMM_WORLD_RANK",
        "WORLD_SIZE": "OMPI_COMM_WORLD_SIZE",
        "LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_RANK",
    },
}


def _start_gloo(launcher: str, port: int | None = None, timeout: float = 1800, **gpu_options: Any) -> None:
    for name, source in _RANK_VARIABLES.get(launcher, {}).items():
        os.environ[name] = os.environ[source]
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        nodes = subprocess.check_output(["scontrol", "show", "hostnames", os.environ["SLURM_NODELIST"]], text=True)
        os.environ["MASTER_ADDR"] = nodes.split()[0]
    os.environ.setdefault("MASTER_PORT", str(port or 29500))
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=timeout))


def apply() -> None:
    stock_start, stock_init = runner.init_dist, MMDistributedDataParallel.__init__

    def start(launcher: str, **options: Any) -> None:
        # Apple's GPU has no distributed backend.
        if get_device() == "mps":
            device_state.DEVICE = "cpu"
        (_start_gloo if get_device() == "cpu" else stock_start)(launcher, **options)

    def init(self: Any, module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        stock_init(self, module, *args, **({**kwargs, "device_ids": None} if get_device() == "cpu" else kwargs))

    runner.init_dist = start
    MMDistributedDataParallel.__init__ = init
