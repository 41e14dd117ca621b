"""One job, done by the code behind `pi-mmdet train` and `pi-mmdet test`."""

import gc
import os
import time
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.config import Config
from mmengine.dist import infer_launcher, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins import running
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.own_code import record_code


def perform(job: Job) -> None:
    # The last job's model may still hold the GPU, through the cycles between a runner and its loops.
    gc.collect()
    config = Config(job.config, filename="config.py", cfg_text=job.name, format_python_code=False)
    import_modules_from_strings(**config.get("custom_imports") or {"imports": []})
    if int(os.environ.get("RANK", 0)) == 0:
        record_code(job)
    config.work_dir = str(job.folder)
    config.launcher = "pytorch" if infer_launcher() == "pytorch" else "none"
    # mmengine shares its logger and its message hub among runners of one name.
    config.experiment_name = f"{job.folder.parent.parent.name}_{job.folder.name}"
    config.custom_hooks = [
        *(config.get("custom_hooks") or []),
        {"type": "JobProgressHook", "file": str(job.progress_file)},
    ]
    if job.kind == "training":
        running.train(config, resume=True, validate=False)
    else:
        if job.training and not Path(job.checkpoints[0]).is_file():
            raise InputError(f"{job.checkpoints[0]} is gone. Restore it, or delete its whole folder to train again.")
        config.test_evaluator.out_dir = str(job.folder)
        running.test(config, job.checkpoints[0])
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@HOOKS.register_module()
class JobProgressHook(Hook):
    """Tells the study how far a job is, through a file, at most once a second."""

    def __init__(self, file: str) -> None:
        self._file, self._told_at = Path(file), -float("inf")

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._tell((runner.iter + 1) / runner.max_iters)

    def after_test_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._tell((batch_idx + 1) / len(runner.test_dataloader))

    def _tell(self, share: float) -> None:
        if is_main_process() and time.monotonic() - self._told_at >= 1:
            self._told_at = time.monotonic()
            self._file.write_text(f"{share:.4f}")
