"""Finds the checkpoint that a run resumes from, and checks it against the config."""

import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.checkpoints.provenance import meta_of, settings_in, trained_settings

_WEIGHTING = re.compile(r"model\..*\.(group_weights\..+|other_weight|equation)")
_SCHEDULE = ("optim_wrapper.", "param_scheduler", "auto_scale_lr.", "train_cfg.max_")
#: These change neither what is learnt nor from what. Files may move, and a batch is split anew among other devices.
_HARMLESS = re.compile(
    r"model\.(test_cfg\..*|.*init_cfg(\..*)?|.*with_cp)|.*\._scope_"
    r"|train_dataloader\.(num_workers|persistent_workers|pin_memory|prefetch_factor|batch_size)"
    r"|train_dataloader\..*\.(data_root|data_prefix\..*|cache|backend_args(\..*)?)"
)
_FILE = re.compile(r"train_dataloader\..*\.(ann_file|groups)")


def latest_checkpoint(work_dir: str | Path) -> Path | None:
    """The last complete checkpoint. `last_checkpoint` names it, unless the run was killed while writing that file."""
    folder = Path(work_dir)
    candidates = [*folder.glob("iter_*.pth"), *folder.glob("epoch_*.pth")]
    candidates.sort(key=lambda path: (path.stat().st_mtime_ns, len(path.name), path.name), reverse=True)
    if (pointer := folder / "last_checkpoint").is_file():
        named = Path(pointer.read_text(errors="replace").strip())
        # The pointer is absolute, and the folder may since have been moved or copied.
        candidates[:0] = [folder / named.name, named]
    return next((path for path in candidates if path.is_file() and zipfile.is_zipfile(path)), None)


def prepare_to_resume(checkpoint: dict[str, Any], name: str, work_dir: str | Path) -> None:
    """Refuse a file of weights alone. Forget a best checkpoint outside `work_dir`, which mmengine might delete."""
    if not {"epoch", "iter"} <= meta_of(checkpoint).keys() or not {"message_hub", "optimizer"} <= checkpoint.keys():
        raise InputError(
            f"{name} holds weights but no training state, so it cannot be resumed. "
            f"To start a new run from it, use `--cfg-options load_from={name}` without --resume."
        )
    info = checkpoint["message_hub"].get("runtime_info", {})
    for key in [key for key in info if key.startswith("best_ckpt")]:
        if not Path(str(info[key])).resolve().is_relative_to(Path(work_dir).resolve()):
            del info[key]
    if "keep_ckpt_ids" in info:
        info["keep_ckpt_ids"] = [step for step in info["keep_ckpt_ids"] if isinstance(step, int)]


def follow_config(runner: Runner, checkpoint: dict[str, Any], name: str) -> None:
    """Refuse the checkpoint of another experiment. If the schedule has changed, follow the config's schedule."""
    then = trained_settings(checkpoint)
    now = settings_in(runner.cfg.pretty_text)
    if "model.type" not in then or "model.type" not in now:
        return
    then["randomness.seed"] = meta_of(checkpoint).get("seed")
    _require_same_experiment(then, now, name)
    changed = sorted(key for key in {*then, *now} if then.get(key) != now.get(key))
    for key in (key for key in changed if key.startswith(("model.", "train_dataloader."))):
        is_moved = _FILE.fullmatch(key) and _file_names(then.get(key)) == _file_names(now.get(key))
        if not (is_moved or _HARMLESS.fullmatch(key) or _WEIGHTING.fullmatch(key)):
            raise _another_experiment(name, key, then.get(key), now.get(key))
    if told := [key for key in changed if key.startswith((*_SCHEDULE, "train_dataloader.batch_size"))]:
        listed = ", ".join(f"{key}={then.get(key)} (now {now.get(key)})" for key in told[:8])
        whose = "this config's" if _replay_schedule(runner, checkpoint) else "the checkpoint's"
        runner.logger.warning(
            f"{name} was trained with {listed}{', and more' if len(told) > 8 else ''}. "
            f"The remaining steps follow {whose} learning rates."
        )


def _file_names(paths: Any) -> list[str]:
    return [Path(str(path)).name for path in (paths if isinstance(paths, list) else [paths])]


def _require_same_experiment(then: Mapping[str, Any], now: Mapping[str, Any], name: str) -> None:
    """A run is reported under its weights and its seed, so it must have had them from its first step."""
    weighting = sorted(key for key in {*then, *now} if _WEIGHTING.fullmatch(key))
    fixed: dict[str, Any] = {key: "fixed" for key in weighting if "auto" in (then.get(key), now.get(key))}
    fixed.update({key: 6 if key.endswith(".equation") else 1 for key in weighting if key not in fixed})
    fixed.update({key: now[key] for key in ("randomness.seed", "optim_wrapper.optimizer.type") if key in now})
    for key, default in fixed.items():
        old, new = (default if each.get(key) is None else each[key] for each in (then, now))
        if new is not None and old != new:
            raise _another_experiment(name, key, old, new)


def _another_experiment(name: str, key: str, old: Any, new: Any) -> InputError:
    return InputError(
        f"{name} was trained with {key}={old}, but the config has {new}. To continue that run, give the options that "
        "it was started with. For a new one, use another --work-dir or leave out --resume, and start from it with "
        "load_from if you wish."
    )


def _replay_schedule(runner: Runner, checkpoint: dict[str, Any]) -> bool:
    """Replace the checkpoint's schedule with the config's, advanced to the checkpoint's step.

    mmengine restores a scheduler's whole state, with the `end` that it took from the earlier max_iters. A run that is
    made longer would then keep its last learning rate to the end.
    """
    schedulers = runner.param_schedulers or []
    if isinstance(runner.optim_wrapper, OptimWrapperDict) or any(
        getattr(each, "need_val_args", False) for each in schedulers
    ):
        return False
    steps, epochs = (checkpoint["meta"][key] for key in ("iter", "epoch"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for step in range(1, steps + 1):
            ends_epoch = epochs > 0 and step * epochs // steps > (step - 1) * epochs // steps
            for scheduler in sorted(schedulers, key=lambda each: each.by_epoch):
                if ends_epoch or not scheduler.by_epoch:
                    scheduler.step()
    replayed = runner.optim_wrapper.state_dict()
    if [group["params"] for group in replayed["param_groups"]] != [
        group["params"] for group in checkpoint["optimizer"]["param_groups"]
    ]:
        raise InputError(
            "The checkpoint's optimiser groups the weights in another way than the config's. Resume with the "
            "optim_wrapper that it was trained with, or start a new run from it with load_from."
        )
    checkpoint["optimizer"].update({key: replayed[key] for key in replayed.keys() - {"state", "loss_scaler"}})
    checkpoint["param_schedulers"] = [scheduler.state_dict() for scheduler in schedulers]
    return True
