"""Runs a function in copies of this process, which saves each of them the seconds that importing MMDetection takes."""

import multiprocessing
import os
import socket
import sys

import pytest
import torch


def in_forked_ranks(count, function, *arguments):
    """Each copy gets the variables that torchrun gives a rank. Returns their exit statuses."""
    if sys.platform != "linux" or torch.cuda.is_available():
        pytest.skip("PyTorch can be forked only on Linux, without a GPU")

    def rank(number, port):
        os.environ.update(RANK=str(number), LOCAL_RANK=str(number), WORLD_SIZE=str(count))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        function(*arguments)

    with socket.socket() as reserved:
        # Bound but not listening: the ranks can take this port, and the kernel gives it to nobody else meanwhile.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        fork, port = multiprocessing.get_context("fork"), reserved.getsockname()[1]
        ranks = [fork.Process(target=rank, args=(number, port)) for number in range(count)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join(600)
            each.kill()
    return [each.exitcode for each in ranks]
