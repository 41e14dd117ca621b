"""What submitit runs: a chain of jobs, in turn. One that fails is recorded, and the rest go on."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from submitit.helpers import DelayedSubmission

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.study.execution.locks import die_when_released, holding
from pi_mmdet.study.jobs import Job

_LONGEST_REASON = 600


@dataclass(frozen=True)
class Chain:
    """A training and the passes over its checkpoints, or one pass over a checkpoint that was given.

    Attributes:
        environment: set before torch is loaded, to choose the GPUs.
        lifeline: a file that the study holds locked. The chain dies when the study does.
    """

    jobs: tuple[Job, ...]
    devices: int
    environment: Mapping[str, str] = field(default_factory=dict)
    lifeline: Path | None = None

    def __call__(self) -> None:
        os.environ.update(self.environment)
        if self.lifeline:
            die_when_released(self.lifeline)
        for job in self.jobs:
            if job.training and not job.training.done:
                continue
            with holding(job.folder / "lock") as lock:
                if not job.done:
                    self._run(job, lock)

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls this when Slurm's time runs out. The chain is queued again, and the training resumes."""
        return DelayedSubmission(self)

    def _run(self, job: Job, lock: int) -> None:
        job.forget_failure()
        job.forget_results()
        # A kill leaves these behind, and half a checkpoint is large.
        for scratch in job.folder.glob(".*.partial*"):
            scratch.unlink()
        started = time.monotonic()
        with _output_to(job.log):
            error = _changed_input(job) or (
                attempt(job) if self.devices == 1 else _attempt_on_ranks(job, self.devices, lock)
            )
        job.finish(time.monotonic() - started, error)
        job.progress_file.unlink(missing_ok=True)


def _changed_input(job: Job) -> str | None:
    """A job may start days after its key was made. It must not store the results of new files under that key."""
    for path, digest in job.inputs.items():
        if not path.is_file() or sha256_of(path) != digest:
            return f"{path} has changed since the study started. Run the study again"
    return None


def attempt(job: Job) -> str | None:
    """Do a job in this process. Return why it failed, if it did."""
    try:
        from pi_mmdet.study.execution.steps import perform

        perform(job)
    except Exception as error:  # Whatever a model or its data raises must end up in its cell.
        traceback.print_exc()
        text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return " ".join(text.split())[:_LONGEST_REASON]
    return None


def _attempt_on_ranks(job: Job, devices: int, lock: int) -> str | None:
    with tempfile.TemporaryDirectory(prefix="pi-mmdet-ranks-") as folder:
        Path(folder, "job.pkl").write_bytes(pickle.dumps(job))
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={devices}"]
        # torchrun keeps the job locked until its ranks have stopped, even if this process is killed first.
        status = subprocess.run([*launcher, "-m", __name__, folder], pass_fds=[lock], check=False).returncode
        reasons = sorted(Path(folder).glob("*.error"), key=lambda path: path.stat().st_mtime_ns)
        if status:
            return reasons[0].read_text(encoding="utf-8") if reasons else f"torchrun ended with status {status}"
    return None


def rank_main(folder: Path) -> None:
    if error := attempt(pickle.loads((folder / "job.pkl").read_bytes())):
        # Written atomically, because torchrun kills this rank as soon as another has failed.
        write_files({folder / f"{os.getpid()}.error": error})
        sys.exit(1)


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """By descriptor, so that compiled code and child processes write there too."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with log.open("ab") as file:
        for stream in saved:
            os.dup2(file.fileno(), stream)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


if __name__ == "__main__":
    rank_main(Path(sys.argv[1]))
