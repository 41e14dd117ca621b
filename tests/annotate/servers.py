"""Labelling servers on loopback, for the tests to vote on."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    #: The link of each labeller who was new to it.
    links: dict[str, str]

    def kill(self):
        """Kill it without warning, and return what it wrote to stderr."""
        self.process.kill()
        return self.process.communicate()[1]


@contextmanager
def serving(folder, labellers, *options, port=0):
    """Run `pi-mmdet annotate serve` in a process of its own."""
    command = ["annotate", "serve", str(folder), "--labellers", ",".join(labellers), *options]
    command += [] if port is None else ["--port", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "pi_mmdet", *command], **pipes) as process:
        try:
            links = {}
            for line in process.stdout:
                if ready := re.match(r"Serving .* at http://127\.0\.0\.1:(\d+)/", line):
                    yield Server(process, int(ready[1]), links)
                    return
                if link := re.fullmatch(r"(.+): (http\S+)\n", line):
                    links[link[1]] = link[2]
            raise AssertionError(process.stderr.read())
        finally:
            process.kill()
