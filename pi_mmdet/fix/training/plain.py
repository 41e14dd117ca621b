"""The plain fine-tuning that each remedy changes, and is compared with."""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import PathLike
from pi_mmdet.fix.training.options import MOST_STEPS_BY_DEFAULT, TrainingOptions
from pi_mmdet.fix.training.remedy import Settings, Target, datasets_in
from pi_mmdet.plugins.data.wrappers import grouped_datasets
from pi_mmdet.plugins.heads.placement import KEY as WEIGHTS
from pi_mmdet.plugins.heads.placement import main_head, place_group_weights
from pi_mmdet.plugins.running.configuration import load_config
from pi_mmdet.study.planning.data import build_dataset
from pi_mmdet.study.planning.keys import RUNNER_KEYS

_CHECKPOINTS = 5
_PLUGINS = "pi_mmdet.plugins"


def starting_config(name: PathLike, checkpoint: PathLike | None) -> Settings:
    """The user's config, with their checkpoint to start from."""
    cfg = load_config(name)
    if not all(cfg.get(key) for key in ("train_dataloader", "train_cfg", "optim_wrapper")):
        raise InputError(
            f"--train needs a config with training data and a schedule, and {name} has none. "
            "docs/own-data.md shows how to name yours."
        )
    if not (start := str(checkpoint or cfg.get("load_from") or "")):
        raise InputError(f"--train fine-tunes a checkpoint, and {name} names none in load_from. Pass --checkpoint.")
    place_group_weights(cfg)
    config = {key: value for key, value in cfg.to_dict().items() if key in RUNNER_KEYS or key.startswith("tta_")}
    del config["work_dir"]
    imports = (config.get("custom_imports") or {}).get("imports") or []
    imports = [imports] if isinstance(imports, str) else imports
    return config | {
        "load_from": start if "://" in start else str(Path(start).expanduser().resolve()),
        "resume": False,
        "custom_imports": {"imports": list(dict.fromkeys([*imports, _PLUGINS]))},
    }


def regrouped(config: Settings, attribute: str, group: str) -> tuple[Settings, Target]:
    """The config with the audit's groups in its training data. Where that cannot be, the target says why."""
    changed = copy.deepcopy(config)
    settings = changed["train_dataloader"]["dataset"]
    grouped = [each for each in datasets_in(settings) if str(each.get("type")).endswith("GroupedDataset")]
    if not grouped:
        return config, Target(group, "The training set is not a GroupedDataset, so its people have no groups.")
    if config["model"].get(main_head(config["model"]), {}).get(WEIGHTS):
        own = {each.grouping.attribute for each in grouped_datasets(build_dataset(settings))} - {None, attribute}
        if own:
            return config, Target(group, f"The config's group_weights are by {own.pop()}, and not by {attribute}.")
    for each in grouped:
        each["attribute"] = attribute
    try:
        datasets = grouped_datasets(build_dataset(settings))
    except InputError as error:
        return config, Target(group, f"The training labels give no groups by {attribute}. {str(error).splitlines()[0]}")
    present = {
        dataset.grouping.names[index]
        for dataset in datasets
        for image in range(len(dataset))
        for index in dataset.get_group_ids(image)
        if index >= 0
    }
    if group not in present:
        listed = ", ".join(sorted(present)) or "none"
        return config, Target(group, f"Nobody in the training set is in {group}. Its groups are: {listed}.")
    return changed, Target(group)


def fine_tuning(config: Settings, images: int, devices: int, options: TrainingOptions) -> Settings:
    """A short schedule in steps, with a warm-up and a cosine, on the config's own optimiser."""
    config = copy.deepcopy(config)
    loader, optimiser = config["train_dataloader"], config["optim_wrapper"].get("optimizer") or {}
    if "lr" not in optimiser:
        raise InputError("--train sets optim_wrapper.optimizer.lr, and the config has none. Give it one optimiser.")
    steps = options.train_steps or min(MOST_STEPS_BY_DEFAULT, math.ceil(_steps_of(config, images, devices) / 2))
    optimiser["lr"] = options.train_lr or optimiser["lr"] / 2
    config["train_cfg"] = {"type": "IterBasedTrainLoop", "max_iters": steps, "val_interval": steps}
    config["param_scheduler"] = [
        {"type": "LinearLR", "start_factor": 0.05, "by_epoch": False, "end": max(2, steps // 10)},
        {"type": "CosineAnnealingLR", "eta_min_ratio": 0.02, "by_epoch": False},
    ]
    if str((loader.get("sampler") or {}).get("type", "DefaultSampler")).endswith("DefaultSampler"):
        loader["sampler"] = {"type": "InfiniteSampler", "shuffle": True}
    saving = {"type": "CheckpointHook", "by_epoch": False, "interval": math.ceil(steps / _CHECKPOINTS)}
    config["default_hooks"] = {**(config.get("default_hooks") or {}), "checkpoint": saving | {"max_keep_ckpts": 1}}
    config["log_processor"] = {**(config.get("log_processor") or {}), "by_epoch": False}
    return config


def _steps_of(config: Mapping[str, Any], images: int, devices: int) -> float:
    loop, loader = config["train_cfg"], config["train_dataloader"]
    if not loop.get("max_epochs"):
        return float(loop["max_iters"])
    batch = devices * (loader.get("batch_size") or 0) or (loader.get("batch_sampler") or {}).get("total", devices)
    return float(loop["max_epochs"] * images / batch)
