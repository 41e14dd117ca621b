"""A job's key is a hash of all that its result depends on. File locations, logging and device counts are left out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_mmdet.study.planning.digests import FileDigests, key_of

#: Raise this when the same config would give other weights or detections, so that old jobs are not reused.
KEY_VERSION = 1

_NOT_TRAINING = (
    *("work_dir", "resume", "launcher", "env_cfg", "experiment_name"),
    *("log_level", "log_processor", "visualizer", "vis_backends"),
    *("val_cfg", "val_dataloader", "val_evaluator", "test_cfg", "test_dataloader", "test_evaluator"),
)
#: What MMDetection's runner reads. Any other name in a config is a variable, which counts only where it is used.
RUNNER_KEYS = (
    *_NOT_TRAINING,
    *("model", "train_cfg", "train_dataloader", "optim_wrapper", "param_scheduler", "auto_scale_lr", "load_from"),
    *("default_hooks", "custom_hooks", "custom_imports", "default_scope", "randomness", "data_preprocessor"),
    *("compile", "runner_type", "model_wrapper_cfg", "sync_bn", "activation_checkpointing"),
    *("efficient_conv_bn_eval", "find_unused_parameters", "group_weights", "stock_model"),
)
_LOADER_SPEED = ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor")
_DATA_LOCATIONS = ("data_root", "ann_file", "data_prefix", "groups", "split", "cache")
_SCORING = ("attribute", "tone_scale", "skip_uncounted", "indices")
_WEIGHT_FILES = ("checkpoint", "pretrained", "load_from")


def training_key(config: Mapping[str, Any], data_key: str, total_batch: int, digests: FileDigests) -> str:
    """`data_key` stands for the content of the training set."""
    kept = {key: config[key] for key in RUNNER_KEYS if key not in _NOT_TRAINING and config.get(key) is not None}
    kept["model"] = _without(kept["model"], "test_cfg")
    kept["train_cfg"] = _without(kept["train_cfg"], "val_interval", "val_begin", "dynamic_intervals")
    kept["default_hooks"] = _without(kept.get("default_hooks", {}), "logger", "timer", "visualization")
    kept["train_dataloader"] = _loader(kept["train_dataloader"]) | {"batch_size": total_batch}
    return key_of(KEY_VERSION, _by_content(kept, digests), data_key)


def inference_key(config: Mapping[str, Any], checkpoint: str, images_key: str) -> str:
    """The labels are no part of it: they decide only which images are run."""
    loader = _loader(config["test_dataloader"])
    loader["dataset"] = _without(loader["dataset"], *_SCORING)
    model = _without_starting_weights(_without(config["model"], "train_cfg"))
    others = [config.get(key) for key in ("test_cfg", "test_evaluator", "custom_hooks", "data_preprocessor")]
    return key_of(KEY_VERSION, model, loader, others, checkpoint, images_key)


def checkpoint_key(address: str, digests: FileDigests) -> str:
    """A file or a folder is keyed by its content. A URL is keyed by its text, so that planning downloads nothing."""
    path = Path(address).expanduser()
    if "://" in address or not path.exists():
        return key_of(address)
    files = sorted(each for each in path.iterdir() if each.is_file()) if path.is_dir() else [path]
    return key_of([digests.of(file) for file in files])


def _loader(loader: Mapping[str, Any]) -> dict[str, Any]:
    return _without(loader, *_LOADER_SPEED) | {"dataset": _dataset(loader["dataset"])}


def _dataset(dataset: Mapping[str, Any]) -> dict[str, Any]:
    kept = _without(dataset, *_DATA_LOCATIONS)
    if "dataset" in kept:
        kept["dataset"] = _dataset(kept["dataset"])
    if "datasets" in kept:
        kept["datasets"] = [_dataset(part) for part in kept["datasets"]]
    return kept


def _by_content(value: Any, digests: FileDigests) -> Any:
    if isinstance(value, list | tuple):
        return [_by_content(item, digests) for item in value]
    if not isinstance(value, Mapping):
        return value
    return {
        key: checkpoint_key(item, digests)
        if key in _WEIGHT_FILES and isinstance(item, str)
        else _by_content(item, digests)
        for key, item in value.items()
    }


def _without_starting_weights(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_starting_weights(item) for key, item in _without(value, "init_cfg", "pretrained").items()}


def _without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
