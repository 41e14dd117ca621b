"""One variant's MMDetection config, and the configs of its jobs."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.registry import DefaultScope

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads import place_group_weights
from pi_mmdet.plugins.running.batches import device_share
from pi_mmdet.plugins.running.configuration import blaming_config, read_config, refuse_validation_only
from pi_mmdet.plugins.stock import take_stock_model
from pi_mmdet.study.planning.design import StudyDesign, Variant
from pi_mmdet.study.planning.keys import RUNNER_KEYS
from pi_mmdet.study.planning.schema import DEFAULT_SPLIT

_TRAINING_ONLY = ("train_cfg", "train_dataloader", "optim_wrapper", "param_scheduler")
_SPLIT_FILES = ("data_root", "ann_file", "split")
#: Epochs or steps between checkpoints, where the config counts those in the other unit than it trains in.
_DEFAULT_INTERVAL = {"epoch": 1, "step": 500}


@dataclass(frozen=True)
class Schedule:
    """The checkpoints that a training leaves. `unit` is `step` or `epoch`."""

    unit: str
    interval: int
    steps: tuple[int, ...]

    @property
    def files(self) -> list[str]:
        return [f"{'epoch' if self.unit == 'epoch' else 'iter'}_{step}.pth" for step in self.steps]


class Recipe:
    """A mistake in the config or its options is an `InputError` here, before any job starts."""

    def __init__(self, design: StudyDesign, variant: Variant, data_root: Path | None) -> None:
        self._design, self._variant = design, variant
        self._key = f"models.{variant.name.split('/')[0]}"
        try:
            with blaming_config("its config cannot be used"):
                self.config = self._resolve(data_root)
                self._weight_bytes = _weight_bytes(self.config["model"])
                self.audit_options = self._audit_options()
                if variant.model.train:
                    self.schedule = _schedule(self.config)
                    self.total_batch = self._total_batch()
                    self.for_training(0)  # Only so that a mistake in it shows here, under the model's name.
        except InputError as error:
            raise InputError(f"{design.path}: {self._key}: {error}") from error

    @property
    def checkpoint(self) -> str:
        """The weights of a model that is not trained here."""
        return self._variant.model.checkpoint or self.config.get("load_from") or ""

    @property
    def lacking_checkpoint(self) -> str:
        if self._variant.model.train or "://" in self.checkpoint or Path(self.checkpoint).expanduser().is_file():
            return ""
        problem = f"'s checkpoint {self.checkpoint} is not a file" if self.checkpoint else " has no checkpoint"
        return f"{self._variant.title}{problem}. {self.how_to_supply}"

    @property
    def how_to_supply(self) -> str:
        return f"Supply a checkpoint with --cfg-options {self._key}.checkpoint=FILE"

    @property
    def checkpoint_bytes(self) -> int:
        """The weights, and the optimiser's state: two numbers for each in Adam, one in SGD."""
        weights, trained = self._weight_bytes
        optimiser = self.config["optim_wrapper"].get("optimizer", {}).get("type")
        return weights + trained * (2 if "Adam" in str(optimiser) else 1)

    def _total_batch(self) -> int:
        """Images a step, over all of a job's devices."""
        loader, devices = self.config["train_dataloader"], self._design.study.executor.devices
        total = (loader.get("batch_sampler") or {}).get("total", devices)
        return int(devices * (loader.get("batch_size") or device_share(total, devices)))

    def _audit_options(self) -> dict[str, Any]:
        asked = msgspec.structs.asdict(self._design.study.audit)
        options = {name: self._metric.get(name) if value is None else value for name, value in asked.items()}
        return {name: value for name, value in options.items() if value is not None}

    def check_split(self, split: str) -> None:
        """MMDetection's `val_dataloader` is not what a study's `val` means, which matters where the two differ."""
        if split != DEFAULT_SPLIT or self._design.splits[split].keys() & _SPLIT_FILES:
            return
        val, test = ((self.config.get(f"{stage}_dataloader") or {}).get("dataset") for stage in ("val", "test"))
        if val and test and any(val.get(key) != test.get(key) for key in _SPLIT_FILES):
            raise InputError(
                f"the split 'val' would be {self._variant.model.config}'s test_dataloader, which has other data than "
                "its val_dataloader. If that is meant, write splits=dict(test={}), and split='test' in each output. "
                "If not, give splits.val the files to score."
            )

    def for_training(self, seed: int) -> dict[str, Any]:
        config = copy.deepcopy(self.config)
        config["randomness"] = {**(config.get("randomness") or {}), "seed": seed}
        hooks = config.setdefault("default_hooks", {})
        hooks["checkpoint"] = {
            "type": "CheckpointHook",
            "by_epoch": self.schedule.unit == "epoch",
            "interval": self.schedule.interval,
            "max_keep_ckpts": (hooks.get("checkpoint") or {}).get("max_keep_ckpts", -1),
        }
        return config

    def for_inference(self, split: str, skip_uncounted: bool = False) -> dict[str, Any]:
        """The config that saves detections. Whatever its metric would have scored them against goes to the dataset."""
        config = {key: copy.deepcopy(value) for key, value in self.config.items() if key not in _TRAINING_ONLY}
        metric, dataset = self._metric, config["test_dataloader"]["dataset"]
        dataset.update({key: metric[key] for key in ("attribute", "tone_scale", "person_classes") if metric.get(key)})
        if metric.get("ann_file") or metric.get("groups"):
            raise InputError(
                f"{self._key}: a study reads the dataset's labels. Move ann_file and groups there from the metric."
            )
        options = self._design.splits[split]
        if options.get("split") and dataset.get("ann_file") and "ann_file" not in options:
            raise InputError(
                f"splits.{split} sets `split`, which the ann_file of {self._variant.model.config} overrides, so "
                f"{dataset['ann_file']} would be scored. Give the split its own ann_file, groups and data_prefix."
            )
        dataset.update(options, **({"skip_uncounted": True} if skip_uncounted else {}))
        config["test_evaluator"] = {"type": "PersonDetections", "model_classes": metric.get("model_classes")}
        return config

    @property
    def _metric(self) -> Mapping[str, Any]:
        evaluator = self.config.get("test_evaluator") or []
        metrics = evaluator if isinstance(evaluator, list | tuple) else [evaluator]
        return next((metric for metric in metrics if metric.get("type") == "GroupedCocoMetric"), {})

    def _resolve(self, data_root: Path | None) -> dict[str, Any]:
        model = self._variant.model
        beside = self._design.path.parent / model.config
        config = read_config(beside if beside.is_file() else model.config)
        options = [each for given in self._variant.options for each in given.items()]
        # `stock_model` replaces the model and the optimiser, so the options that change those come after it.
        for option, value in sorted(options, key=lambda each: each[0] != "stock_model"):
            _set(config, option, value, model.train)
        refuse_validation_only(dict(options))
        take_stock_model(config)
        place_group_weights(config)
        needed = ["model", "test_dataloader", "test_cfg", *(_TRAINING_ONLY[:3] if model.train else ())]
        if lacking := [key for key in needed if config.get(key) is None]:
            hint = " To score it as it is, add train=False." if lacking[0] in _TRAINING_ONLY else ""
            raise InputError(f"{model.config} has no {lacking[0]}.{hint}")
        for loader in (key for key in needed if key.endswith("_dataloader")):
            if not isinstance(config[loader].get("dataset"), Mapping):
                raise InputError(f"{model.config} has no {loader}.dataset.")
        if data_root:
            for loader in ("train_dataloader", "val_dataloader", "test_dataloader"):
                if config.get(loader):
                    config[loader].dataset.data_root = str(data_root)
        return dict(config.to_dict())


def _set(config: Config, option: str, value: Any, trained: bool) -> None:
    root = option.split(".")[0]
    if root not in RUNNER_KEYS:
        raise InputError(
            f"the option '{option}' would change nothing, as MMDetection's runner does not read '{root}'. Start it "
            "with a key such as model, train_cfg, optim_wrapper or train_dataloader."
        )
    if option == "randomness.seed" or (option == "randomness" and "seed" in (value or {})):
        raise InputError("the option 'randomness.seed' would change nothing. List the seeds in the study's `seeds`.")
    if trained or root not in _TRAINING_ONLY:
        config.merge_from_dict({option: copy.deepcopy(value)})


def _schedule(config: Mapping[str, Any]) -> Schedule:
    loop, hook = config["train_cfg"], (config.get("default_hooks") or {}).get("checkpoint") or {}
    unit, last = ("epoch", loop["max_epochs"]) if loop.get("max_epochs") else ("step", loop["max_iters"])
    same_unit = hook.get("by_epoch", True) == (unit == "epoch")
    interval = hook.get("interval", -1) if same_unit else _DEFAULT_INTERVAL[unit]
    steps = [*(range(interval, last, interval) if interval > 0 else ()), last]
    kept = hook.get("max_keep_ckpts", -1)
    return Schedule(unit, interval, tuple(steps[-kept:] if kept > 0 else steps))


def _weight_bytes(model_config: Mapping[str, Any]) -> tuple[int, int]:
    """The size of all of a model's weights, and of those that are trained. On the meta device none is allocated."""

    def build(device: str) -> Any:
        with torch.device(device), DefaultScope.overwrite_default_scope("mmdet"):
            return MODELS.build(Config({"model": copy.deepcopy(model_config)}).model)

    try:
        model = build("meta")
    except RuntimeError:
        # Some models, such as Swin, read a tensor's values as they are built, and a meta tensor has none.
        try:
            model = build("cpu")
        except RuntimeError as error:
            raise InputError(f"its model cannot be built: {error}") from error
    trained = (weight for weight in model.parameters() if weight.requires_grad)
    return sum(weight.nbytes for weight in model.state_dict().values()), sum(weight.nbytes for weight in trained)
