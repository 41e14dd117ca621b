"""Where chains of jobs run: on this machine or on Slurm, both through submitit."""

import getpass
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import submitit

from pi_mmdet.core.errors import InputError
from pi_mmdet.study.execution.locks import holding
from pi_mmdet.study.execution.worker import Chain
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning.schema import Executor

_A_YEAR_IN_MINUTES = 365 * 24 * 60
_QUEUE_POLL_SECONDS = 5


class _RefusedError(Exception):
    """The cluster has taken others of the study's jobs, and not this one."""


def run_jobs(jobs: Sequence[Job], options: Executor, work_dir: Path, tick: Callable[[], None]) -> None:
    """Run the jobs until each has a record, and call `tick` now and then.

    A training and the passes over its checkpoints are one submission, so no submission waits for another.
    """
    if jobs and sys.platform == "win32":
        raise InputError("A study's jobs are controlled by POSIX signals, which Windows lacks. Run them under WSL 2.")
    chains: dict[Job, list[Job]] = {}
    for job in jobs:
        job.forget_failure()
        chains.setdefault(job.training or job, []).append(job)
    cluster = CLUSTERS[options.cluster](options, work_dir / "submitit")
    with ThreadPoolExecutor(cluster.parallel or len(chains)) as threads, cluster.open():
        waiting = {threads.submit(_run_chain, cluster, chain) for chain in chains.values()}
        while waiting:
            finished, waiting = wait(waiting, timeout=0.5)
            for future in finished:
                future.result()
            tick()


def _run_chain(cluster: "Cluster", jobs: list[Job]) -> None:
    while (left := _runnable(jobs)) and not cluster.closed.is_set():
        try:
            log = cluster.run(Chain(tuple(left), cluster.options.devices))
            reason = f"its process was killed, perhaps because it ran out of memory or time (see {log})"
        except _RefusedError as error:
            reason = str(error)
        _refresh_nfs_cache(left)
        if (left := _runnable(jobs)) and not cluster.closed.is_set():
            left[0].finish(0, reason)


def _refresh_nfs_cache(jobs: list[Job]) -> None:
    """NFS remembers that a file was missing until its folder is opened, and a job that is done would seem killed."""
    for job in jobs:
        for folder in [*reversed(job.folder.parents), job.folder]:
            with suppress(OSError), os.scandir(folder):
                pass


def _runnable(jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if job.record is None and not (job.training and job.training.error)]


class Cluster:
    """`parallel` is how many chains run at once; None leaves that to the cluster."""

    def __init__(self, options: Executor, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.parallel = options.parallel
        self.closed = threading.Event()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Leaving this block stops whatever still runs."""
        try:
            yield
        finally:
            self.closed.set()

    def run(self, chain: Chain) -> Path:
        """Return once the chain's process has ended, with the path of its own log."""
        raise NotImplementedError


class LocalCluster(Cluster):
    def __init__(self, options: Executor, folder: Path) -> None:
        super().__init__(options, folder)
        shares = share_devices(options, _visible_gpus(), os.cpu_count() or 1)
        self.parallel = len(shares)
        self._free: SimpleQueue[dict[str, str]] = SimpleQueue()
        for share in shares:
            self._free.put(share)

    @contextmanager
    def open(self) -> Iterator[None]:
        with tempfile.NamedTemporaryFile(prefix="pi-mmdet-study-") as file:
            self._lifeline = Path(file.name)
            with holding(self._lifeline), super().open():
                yield

    def run(self, chain: Chain) -> Path:
        # The child process inherits this mask, so Ctrl-C gives it no traceback. It stops when the lifeline is released.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        share = self._free.get()
        try:
            executor = submitit.LocalExecutor(self.folder)
            executor.update_parameters(timeout_min=_A_YEAR_IN_MINUTES, stderr_to_stdout=True)
            submission = executor.submit(replace(chain, environment=share, lifeline=self._lifeline))
            while not submission.done():
                time.sleep(0.1)
            return submission.paths.stdout
        finally:
            self._free.put(share)


def share_devices(options: Executor, gpus: Sequence[str], cores: int) -> list[dict[str, str]]:
    """The environment of each job that runs at one time on this machine."""
    if 0 < len(gpus) < options.devices:
        raise InputError(f"executor.devices is {options.devices}, and this machine has {len(gpus)} GPUs. Lower it.")
    sets = [gpus[start : start + options.devices] for start in range(0, len(gpus), options.devices)]
    sets = [chosen for chosen in sets if len(chosen) == options.devices] or [[]]
    parallel = options.parallel or len(sets)
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // (parallel * options.devices)))
    return [
        {"CUDA_VISIBLE_DEVICES": ",".join(sets[index % len(sets)]), "OMP_NUM_THREADS": threads}
        for index in range(parallel)
    ]


def _visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names.split(",")[:count] if names else [str(index) for index in range(count)]


class SlurmCluster(Cluster):
    """A submission is named after its folder, so a study can wait for the submissions that a killed study left.

    submitit learns of a dead job from `sacct`, which needs accounting. `squeue` is on every cluster.
    """

    def __init__(self, options: Executor, folder: Path) -> None:
        super().__init__(options, folder)
        if not shutil.which("sbatch"):
            raise InputError("executor.cluster is 'slurm', and there is no sbatch here. Run this on a login node.")
        self._names: set[str] = set()
        self._took_one = False
        self._submitting, self._asking = threading.Lock(), threading.Lock()
        self._queue: set[str] | None = None
        self._asked_at = -float("inf")

    @contextmanager
    def open(self) -> Iterator[None]:
        try:
            with super().open():
                yield
        finally:
            with self._submitting:
                for name in list(self._names):
                    subprocess.run(["scancel", "--user", getpass.getuser(), "--name", name], check=False)

    def run(self, chain: Chain) -> Path:
        head = chain.jobs[0].training or chain.jobs[0]
        name = "pi-mmdet-" + hashlib.sha256(os.fsencode(head.folder)).hexdigest()[:12]
        log = self.folder
        self._names.add(name)
        self._wait_for(name, since=-float("inf"))
        for job in chain.jobs:
            job.forget_failure()
        with self._submitting:
            if not self.closed.is_set() and not all(job.done for job in chain.jobs):
                log = self._submit(chain, name).paths.stdout
                self._took_one = True
        self._wait_for(name, since=time.monotonic())
        if not self.closed.is_set():
            self._names.discard(name)
        return log

    def _submit(self, chain: Chain, name: str) -> submitit.Job[Any]:
        defaults = {"time": 240, "gpus_per_node": chain.devices, "cpus_per_task": 4 * chain.devices}
        fixed = {"job_name": name, "nodes": 1, "ntasks_per_node": 1, "stderr_to_stdout": True}
        settings = defaults | self.options.slurm | fixed
        settings["gpus_per_node"] = settings["gpus_per_node"] or None
        try:
            executor = submitit.SlurmExecutor(self.folder, max_num_timeout=20)
            executor.update_parameters(**settings)
            return executor.submit(chain)
        except (ValueError, submitit.core.utils.FailedJobError) as error:
            # The queue may only be full, or the controller busy. Stopping the study would cancel its running jobs.
            if self._took_one or self._names & (self._queue or set()):
                self._names.discard(name)
                raise _RefusedError(f"Slurm did not take it: {' '.join(str(error).split())}") from error
            raise InputError(f"Slurm did not take the job. Fix executor.slurm in the study.\n{error}") from error

    def _wait_for(self, name: str, since: float) -> None:
        """Return once a listing of the queue, made after `since`, lacks the name."""
        while not self.closed.is_set():
            with self._asking:
                if time.monotonic() - self._asked_at > _QUEUE_POLL_SECONDS:
                    self._ask()
                if self._asked_at > since and self._queue is not None and name not in self._queue:
                    return
            self.closed.wait(0.5)

    def _ask(self) -> None:
        self._asked_at = time.monotonic()
        command = ["squeue", "--all", "--noheader", "--user", getpass.getuser(), "--format", "%j"]
        listing = subprocess.run(command, capture_output=True, text=True, check=False)
        if listing.returncode == 0:
            self._queue = set(listing.stdout.split())
        elif self._queue is None:
            raise InputError(f"Slurm does not answer: {listing.stderr.strip()}")
        else:
            # A busy controller's silence does not mean that the jobs have ended.
            self._queue = self._queue | self._names


CLUSTERS: dict[str, type[Cluster]] = {"local": LocalCluster, "slurm": SlurmCluster}
