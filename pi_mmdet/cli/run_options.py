"""The arguments that `train` and `test` share with MMDetection's tools."""

import argparse
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pi_mmdet.cli.cfg_options import add_cfg_options, read_cfg_options
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.shipped import find_config


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    parser.add_argument("--work-dir", help="where logs and results go (default: work_dirs/<config name>)")
    add_cfg_options(parser, 'override settings of the config; a list is written key="[a,b]"')
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="the launcher of a distributed run",
    )
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="cpu ignores any GPU, and cuda stops without one (default: a GPU if there is one)",
    )
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help=argparse.SUPPRESS)
    add_overwrite(parser)


@contextmanager
def configured(args: argparse.Namespace) -> Iterator[Any]:
    """Yield the config that the arguments describe, and close the ranks' connections afterwards."""
    path = find_config(args.config)
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    if args.device == "cpu":
        # mmengine would otherwise still start CUDA, to log its version and its memory.
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # PyTorch's switch for huge pages. Without it a CPU spends a fifth of its time on page faults for feature maps.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # These are about mmengine's own calls, and a user can do nothing about them.
    warnings.filterwarnings("ignore", "Setting (MKL|OMP)_NUM_THREADS|`broadcast_buffers` is deprecated")
    options = read_cfg_options(args)

    from pi_mmdet.plugins.running.configuration import load_config
    from pi_mmdet.plugins.running.devices import disconnect_ranks

    cfg = load_config(path, options, args.work_dir)
    cfg.launcher = args.launcher
    yield cfg
    disconnect_ranks()
