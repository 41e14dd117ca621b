"""The worker's name in release 0.1.0. Jobs that it queued on Slurm are pickled with this name, and may start later."""

import sys
from pathlib import Path

from pi_mmdet.study.execution.worker import Chain, rank_main

__all__ = ["Chain"]

if __name__ == "__main__":
    rank_main(Path(sys.argv[1]))
