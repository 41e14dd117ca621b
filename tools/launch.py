#!/usr/bin/env python3
"""Usage: launch.py DEVICES SCRIPT [ARGUMENTS...]

Starts a tool under torchrun, and exits with the failed rank's status instead of printing torchrun's own traceback.
Several nodes are set as for MMDetection: NNODES, NODE_RANK, MASTER_ADDR and PORT.
"""

import argparse
import os
import sys

from project_python import CRASHED, use_project_python


def rendezvous() -> list[str]:
    nodes = os.environ.get("NNODES", "1")
    if nodes == "1" and "PORT" not in os.environ:
        # A free port, so that two runs on one machine do not collide.
        return ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [
        f"--nnodes={nodes}",
        f"--node-rank={os.environ.get('NODE_RANK', '0')}",
        f"--master-addr={os.environ.get('MASTER_ADDR', '127.0.0.1')}",
        f"--master-port={os.environ.get('PORT', '29500')}",
    ]


def main(devices: str, script: str, *arguments: str) -> int:
    if not devices.isdecimal() or int(devices) < 1:
        print(f"error: the number of devices must be 1 or more, and is {devices!r}.", file=sys.stderr)
        return 2
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--device", nargs="?")
    if options.parse_known_args(arguments)[0].device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    import torch
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if 0 < torch.cuda.device_count() < int(devices):
        print(f"error: {devices} GPUs were asked for, and PyTorch sees {torch.cuda.device_count()}.", file=sys.stderr)
        return 2
    try:
        run.run(
            run.parse_args([*rendezvous(), f"--nproc-per-node={devices}", script, *arguments, "--launcher=pytorch"])
        )
    except ChildFailedError as error:
        # Ranks that torchrun stopped have a negative status, and are not the cause.
        statuses = {failure.exitcode for failure in error.failures.values()}
        # A rank also crashes when it loses the one that stopped on bad input.
        status = 2 if statuses >= {2, CRASHED} else max(statuses)
        return status if status > 0 else 128 - status
    except SignalException as error:
        return 128 + error.sigval
    return 0


if __name__ == "__main__":
    use_project_python()
    sys.exit(main(*sys.argv[1:]))
