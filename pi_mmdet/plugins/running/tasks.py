"""Training and testing, as the commands and the studies start them."""

import copy
import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import RUNNERS
from mmdet.utils import setup_cache_size_limit_of_dynamo
from mmengine.config import Config, ConfigDict
from mmengine.device import get_device
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.overwriting import check_file
from pi_mmdet.plugins.checkpoints.resuming import latest_checkpoint
from pi_mmdet.plugins.running.configuration import blaming_config, given_options, refuse_validation_only
from pi_mmdet.plugins.running.devices import use_device
from pi_mmdet.plugins.running.raw_predictions import SIGNATURE, RawPredictions
from pi_mmdet.plugins.running.runner import CheckedRunner
from pi_mmdet.plugins.running.speed.reuse import DetectionReuseHook
from pi_mmdet.plugins.running.terminal import log_every_step_of_a_trial

_LAUNCHERS = {
    "pytorch": ("RANK", "torchrun"),
    "slurm": ("SLURM_PROCID", "srun"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "mpirun"),
}
_runs = itertools.count()


def train(
    cfg: Config,
    *,
    resume: bool | str = False,
    amp: bool = False,
    validate: bool = True,
    auto_scale_lr: bool = False,
    accumulate: int | None = None,
    device: str = "auto",
) -> Runner:
    """Train, and return the runner. `resume` is a checkpoint, or True for the last one in `cfg.work_dir`, if any."""
    cfg = copy.deepcopy(cfg)
    use_device(device)
    if accumulate is not None:
        cfg.merge_from_dict({"env_cfg.accumulate": accumulate})
    if not all(cfg.get(key) for key in ("train_dataloader", "train_cfg", "optim_wrapper")):
        raise InputError(
            f"The config {cfg.filename} has no training data or schedule. A `_coco` config is for `pi-mmdet test`; "
            "train with a `_bdd` one."
        )
    if amp:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if cfg.optim_wrapper.get("type") == "AmpOptimWrapper" and get_device() in ("cpu", "mps"):
        raise InputError("Mixed precision needs a GPU with CUDA, and this run has none. Leave out --amp.")
    if auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise InputError("--auto-scale-lr needs auto_scale_lr = dict(base_batch_size=...) in the config.")
        cfg.auto_scale_lr.enable = True
    if not validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    for key in ("max_iters", *(["val_interval"] if cfg.get("val_cfg") is not None else [])):
        if not isinstance(value := cfg.train_cfg.get(key, 1), int | float) or not value:
            raise InputError(f"train_cfg.{key} is {value!r}. Give a whole number of 1 or more.")
    # With nothing to resume yet, the run starts as it would have without the flag: from `load_from`, if that is set.
    if resume and (checkpoint := latest_checkpoint(cfg.work_dir) if resume is True else resume):
        cfg.resume, cfg.load_from = True, str(checkpoint)
    runner = _build_runner(cfg, ("train", "val"))
    log_every_step_of_a_trial(runner, cfg.train_cfg.get("max_iters", 0))
    if resume and not cfg.get("resume"):
        runner.logger.info(f"There is no checkpoint to resume in {cfg.work_dir}, so training starts from scratch.")
    with _plain_loader_errors(), _plain_memory_errors("Raise --accumulate, or add --amp"), _reusing(runner):
        runner.train()
    return runner


def test(
    cfg: Config,
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    show_dir: str | os.PathLike[str] | None = None,
    tta: bool = False,
    reuse: bool = True,
    device: str = "auto",
    amp: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint, by default `cfg.load_from`, and return the metrics. `out` takes the raw predictions."""
    cfg = copy.deepcopy(cfg)
    use_device(device)
    if not reuse:
        cfg.merge_from_dict({"env_cfg.reuse_detections": False})
    if not all(cfg.get(key) is not None for key in ("test_dataloader", "test_cfg", "test_evaluator")):
        raise InputError(f"The config {cfg.filename} needs test_dataloader, test_cfg and test_evaluator to test with.")
    if amp:
        if cfg.get("runner_type", "CheckedRunner") != "CheckedRunner":
            raise InputError(f"--amp needs our runner, but the config has runner_type={cfg.runner_type}. Remove it.")
        cfg.merge_from_dict({"env_cfg.amp": True})
        cfg.test_cfg.pop("fp16", None)
    if out is not None and Path(out).suffix not in (".pkl", ".pickle"):
        raise InputError(f"--out {out} must end in .pkl. The detections are also saved as JSON, beside the audit.")
    refuse_validation_only(given_options(cfg))
    cfg.resume = False
    if checkpoint is not None:
        cfg.load_from = os.fspath(checkpoint)
    if not cfg.get("load_from"):
        raise InputError(f"The config {cfg.filename} names no checkpoint in load_from. Give one after the config.")
    if out is not None:
        check_file(out, SIGNATURE, [cfg.load_from])
    if show_dir is not None:
        cfg.custom_hooks = [*(cfg.get("custom_hooks") or []), {"type": "SceneDrawingHook", "out_dir": str(show_dir)}]
    if tta:
        _augment(cfg)
    runner = _build_runner(cfg, ("test",))
    if out is not None:
        with blaming_config("The test data or its metric cannot be built"):
            runner.test_evaluator.metrics.append(RawPredictions(out_file_path=str(out)))
    with _plain_loader_errors(), _plain_memory_errors("Lower test_dataloader.batch_size"), _reusing(runner):
        return runner.test()


def _augment(cfg: Config) -> None:
    if "tta_model" not in cfg or "tta_pipeline" not in cfg:
        raise InputError("--tta needs tta_model and tta_pipeline in the config, as in MMDetection's retinanet_tta.py.")
    cfg.model = ConfigDict(**cfg.tta_model, module=cfg.model)
    cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline


def _build_runner(cfg: Config, stages: tuple[str, ...]) -> Runner:
    launcher = cfg.get("launcher", "none")
    if launcher in _LAUNCHERS and _LAUNCHERS[launcher][0] not in os.environ:
        raise InputError(
            f"--launcher {launcher} works only under {_LAUNCHERS[launcher][1]}. Use that, or leave it out."
        )
    if launcher == "none" and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(
            "Several ranks were started, but each would run alone in the same folder. Add --launcher pytorch."
        )
    address = str(cfg.get("load_from") or "")
    if address and "://" not in address and not Path(address).expanduser().is_file():
        raise InputError(f"The checkpoint {address} is not a file. Give a .pth file, a URL or hf://owner/model.")
    for stage in stages:
        loader = cfg.get(f"{stage}_dataloader")
        if isinstance(loader, dict) and loader.get("num_workers") == 0:
            loader["persistent_workers"] = False
        if (cfg.get(f"{stage}_cfg") or {}).get("fp16") and get_device() == "cpu":
            raise InputError(f"{stage}_cfg.fp16 needs a GPU: on a CPU it would round boxes by pixels. Test with --amp.")
    if cfg.get("env_cfg", {}).get("gpu_workers") and any(key.endswith(".num_workers") for key in given_options(cfg)):
        cfg.env_cfg.gpu_workers = 0
    if cfg.get("env_cfg", {}).get("accumulate", 1) != 1 and cfg.get("runner_type", "CheckedRunner") != "CheckedRunner":
        raise InputError(f"--accumulate needs our runner, but the config has runner_type={cfg.runner_type}. Remove it.")
    if earlier := next(_runs):
        # mmengine keeps one log and one visualizer for each name, which would still write to an earlier run's folder.
        cfg.experiment_name = f"{cfg.get('experiment_name') or 'run'}_{earlier + 1}"
        if isinstance(cfg.get("visualizer"), dict):
            cfg.visualizer.name = f"visualizer_{earlier + 1}"
    if cfg.get("compile"):
        setup_cache_size_limit_of_dynamo()
    with blaming_config("The model or its runner cannot be built"):
        return RUNNERS.build(cfg) if "runner_type" in cfg else CheckedRunner.from_cfg(cfg)


@contextmanager
def _reusing(runner: Runner) -> Iterator[None]:
    """Only here, where the runner is exactly what its config describes. The caller may change it afterwards."""
    with ExitStack() as cleanup:
        if isinstance(runner, CheckedRunner) and runner.cfg.get("env_cfg", {}).get("reuse_detections"):
            hook = DetectionReuseHook(cleanup)
            runner.register_hook(hook)
            cleanup.callback(runner.hooks.remove, hook)
        yield


@contextmanager
def _plain_memory_errors(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The GPU ran out of memory. {advice}, and check with nvidia-smi that no other job is using it. "
            f"PyTorch says: {str(error).partition(' If reserved')[0]}"
        ) from error


@contextmanager
def _plain_loader_errors() -> Iterator[None]:
    """A loader's worker sends back its whole traceback as the message, and mmcv reports a bad image by asserting."""
    try:
        yield
    except InputError as error:
        _, from_worker, message = str(error).rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
        if not from_worker:
            raise
        raise InputError(message.strip()) from error
    except AssertionError as error:
        _, unreadable, image = str(error).rpartition("failed to load image: ")
        if not unreadable:
            raise
        raise InputError(f"{image.strip()} is damaged or is not an image. Fetch it again, or leave it out.") from error
