"""A job, its folder, and the record that says how it ended.

A job's folder is named by its key, and lies inside the folder of the job that it follows from. Deleting a
folder therefore repeats that job and every job that depends on it.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.atomic import write_files

RECORD_VERSION = 1
#: The folder of the passes of inference over a training's checkpoints, or over one that was given.
PASSES = "inference"


class JobRecord(msgspec.Struct, frozen=True, kw_only=True):
    """`job.json`. `error` is None for a job that is done."""

    version: int = RECORD_VERSION
    name: str
    seconds: float
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """One training, or one pass of inference.

    Attributes:
        config: the whole resolved MMDetection config.
        checkpoints: for a training, those that it leaves, the last one last; for inference, the one that it runs.
        work: roughly how many images' worth of inference it costs, for the time left.
        training: the job that makes the checkpoint, unless that was given.
        inputs: the SHA-256 that its label files and given weights had when its key was made.
    """

    kind: Literal["training", "inference"]
    name: str
    folder: Path
    config: dict[str, Any]
    checkpoints: tuple[str, ...]
    work: int
    disk_bytes: int
    training: "Job | None" = None
    inputs: Mapping[Path, str] = field(default_factory=dict)

    @property
    def detections(self) -> Path:
        return self.folder / "detections.json"

    @property
    def audits(self) -> Path:
        return self.folder / "audits"

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def progress_file(self) -> Path:
        return self.folder / "progress"

    @property
    def record(self) -> JobRecord | None:
        return read_record(self.folder / "job.json")

    @property
    def done(self) -> bool:
        record = self.record
        if record is None or record.error is not None or (self.training and not self.training.done):
            return False
        return self.kind == "training" or self.detections.exists()

    @property
    def error(self) -> str | None:
        record = self.record
        return record.error if record else None

    @property
    def progress(self) -> float:
        """The fraction of the job that is done, as last reported."""
        if self.done:
            return 1.0
        try:
            return float(self.progress_file.read_text())
        except (OSError, ValueError):
            return 0.0

    def finish(self, seconds: float, error: str | None = None) -> None:
        record = JobRecord(name=self.name, seconds=round(seconds, 1), error=error)
        write_files({self.folder / "job.json": msgspec.json.format(msgspec.json.encode(record))})

    def forget_failure(self) -> None:
        if self.record and not self.done:
            (self.folder / "job.json").unlink(missing_ok=True)

    def forget_results(self) -> None:
        """Delete what was made from an earlier run of this job, so that it is not mistaken for new results."""
        made = self.folder / PASSES if self.kind == "training" else self.audits
        if made.exists():
            shutil.rmtree(made)


def read_record(path: Path) -> JobRecord | None:
    """None where there is no whole record, so that the job is done again."""
    content = read_versioned(path, RECORD_VERSION)
    try:
        return None if content is None else msgspec.convert(content, JobRecord)
    except msgspec.ValidationError:
        return None


def read_versioned(path: Path, version: int) -> dict[str, Any] | None:
    """One of a study's own JSON files; None if it is missing or damaged. One from a later release is refused."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if not isinstance(content, dict) or "version" not in content:
        return None
    if content["version"] != version:
        raise InputError(
            f"{path} has version {content['version']}, and this pi_mmdet reads version {version}. "
            "Upgrade pi_mmdet, or choose another --work-dir."
        )
    return content
