"""Notices when a user's own modules have changed under a job that has run.

They are no part of its key, because an edit to a comment would then repeat days of training. Only the user can tell
whether an edit matters, so the study stops and asks.
"""

import json
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.study.jobs import Job, read_versioned

CODE_VERSION = 1
_FILE = "code.json"
_RELEASED = {"pi_mmdet", "mmdet", "mmcv", "mmengine"}


def record_code(job: Job) -> None:
    """Hash each loaded module that is under one of the config's `custom_imports`."""
    named = (job.config.get("custom_imports") or {}).get("imports") or ()
    own = tuple(
        f"{name}." for name in ([named] if isinstance(named, str) else named) if name.split(".")[0] not in _RELEASED
    )
    digests = {name: digest for name in list(sys.modules) if f"{name}.".startswith(own) and (digest := _digest(name))}
    if digests:
        write_files({job.folder / _FILE: json.dumps({"version": CODE_VERSION, "modules": digests})})


def refuse_changed_code(jobs: Iterable[Job]) -> None:
    """A job that failed is run again, and the edit may be what mends it."""
    for job in (job for job in jobs if job.error is None):
        for name, digest in (read_versioned(job.folder / _FILE, CODE_VERSION) or {}).get("modules", {}).items():
            if _digest(name) != digest:
                raise InputError(
                    f"The module {name} has changed since the job '{job.name}' ran. To run it again, delete "
                    f"{job.folder}. If the edit cannot change a result, delete each {_FILE} in the study's folder."
                )


def _digest(module: str) -> str | None:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return None
    return sha256_of(Path(spec.origin)) if spec and spec.origin and spec.has_location else None
