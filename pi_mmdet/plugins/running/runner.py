"""mmengine's runner, made to stop before a run whose result would be wrong."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.device import get_device
from mmengine.dist import get_world_size
from mmengine.logging import MMLogger
from mmengine.model import BaseModule, BaseTTAModel, is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, Runner
from mmengine.runner import runner as stock
from torch import nn

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.overwriting import check_file
from pi_mmdet.plugins.checkpoints import fitting, provenance
from pi_mmdet.plugins.checkpoints.resuming import follow_config, latest_checkpoint, prepare_to_resume
from pi_mmdet.plugins.heads.roi_heads import GroupWeighting
from pi_mmdet.plugins.running import checks
from pi_mmdet.plugins.running.accumulation import accumulating
from pi_mmdet.plugins.running.batches import device_share
from pi_mmdet.plugins.running.configuration import blaming_config
from pi_mmdet.plugins.running.devices import device_name
from pi_mmdet.plugins.running.divergence import DivergenceHook
from pi_mmdet.plugins.running.saving import check_checkpoint_hooks
from pi_mmdet.plugins.running.speed import convolutions, loaders
from pi_mmdet.plugins.running.speed.inference import FastLayersHook
from pi_mmdet.plugins.running.statistics import SharedStatisticsHook
from pi_mmdet.plugins.running.terminal import quieten_terminal

#: mmengine's copy of a config has its bases merged in, and no comments. A kill can leave it empty.
_DUMPED_CONFIG = rb"\Z|(?!(.*\n)?(_base_ =|#)).*\b(model|work_dir)\b"


@RUNNERS.register_module()
class CheckedRunner(Runner):
    """Checks the model against the data, the weights against the groups, and the checkpoint against the model."""

    _is_training = False
    _load_from: str | None
    _train_dataloader: Any

    @wraps(Runner.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        #: Undoes what a run has changed in the model for its own duration.
        self._cleanup = ExitStack()
        self._speed_up()

    @property
    def detector(self) -> nn.Module:
        """The model, without the wrappers for several ranks and for test-time augmentation."""
        model = self.model
        while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
            model = model.module
        return model

    def train(self) -> nn.Module:
        self._is_training = True
        try:
            if self._resume and self._load_from is None:
                self._find_checkpoint_to_resume()
            self._build_training()
            self.register_hook(DivergenceHook())
            if self.world_size > 1:
                self.register_hook(SharedStatisticsHook())
            parts = self._env_cfg.get("accumulate", 1)
            self._cleanup.enter_context(accumulating(self.model, self.detector, self.optim_wrapper, parts))
            return super().train()
        finally:
            self._is_training = False
            self._cleanup.close()

    def val(self) -> dict[str, Any]:
        with self._cleanup:
            return super().val()

    def test(self) -> dict[str, Any]:
        if self._load_from is None and not self._has_loaded and not self._is_trained():
            raise InputError("There is no checkpoint to test: the config has no load_from. Give one after the config.")
        with blaming_config("The test data or its metric cannot be built"):
            loop = self.test_loop
        self._check_scoring(loop)
        with self._cleanup:
            return super().test()

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        self._env_cfg = env_cfg
        super().setup_env(env_cfg)

    def set_randomness(self, seed: int | None, diff_rank_seed: bool = False, deterministic: bool = False) -> None:
        if deterministic:
            # Without this, PyTorch refuses to multiply matrices on a GPU in deterministic mode.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        super().set_randomness(seed, diff_rank_seed, deterministic)

    def _speed_up(self) -> None:
        """Apply the switches in `env_cfg`. A config that has none of them runs as it does in MMDetection."""
        switches, device = self._env_cfg, get_device()
        # These rewrite the layers' `forward` themselves.
        is_rewritten = self.cfg.get("compile") or self.cfg.get("efficient_conv_bn_eval")
        amp = bool(switches.get("amp"))
        fold = bool(switches.get("fold_batch_norm", amp)) and not is_rewritten
        if fold or amp:
            self.register_hook(FastLayersHook(self._cleanup, fold, amp))
        if switches.get("channels_last", amp) and device in ("cpu", "cuda"):
            convolutions.use_channels_last(self.detector)
        if device != "cuda":
            return
        if switches.get("cudnn_benchmark", False) is None and not self.deterministic:
            torch.backends.cudnn.benchmark = convolutions.search_kernels_while_sizes_repeat(self.detector)
        for name in ("_train_dataloader", "_val_dataloader", "_test_dataloader"):
            if isinstance(loader := getattr(self, name), dict):
                setattr(self, name, loaders.for_gpu(loader, switches))
        preprocessor = getattr(self.detector, "data_preprocessor", None)
        if switches.get("pin_memory") and preprocessor is not None:
            preprocessor._non_blocking = True

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        quieten_terminal(logger)
        ranks = f", for each of {self.world_size} ranks" if self.world_size > 1 else ""
        backend = f", over {torch.distributed.get_backend()}" if self.distributed else ""
        logger.info(f"Device: {device_name()}{ranks}{backend}.")
        logger.info(f"The full log, with the config and the environment, is in {self.log_dir}.")
        return logger

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with blaming_config("The learning-rate schedule cannot be built"):
            return super().build_param_scheduler(scheduler)

    def dump_config(self) -> None:
        """Keep a copy of the config in the work folder, unless that would overwrite the config itself."""
        if not self.cfg.filename or Path(self.cfg.filename).resolve().parent != Path(self.work_dir).resolve():
            if self.cfg.filename and self.rank == 0:
                check_file(Path(self.work_dir, Path(self.cfg.filename).name), _DUMPED_CONFIG)
            super().dump_config()

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict[str, Any] | None = None) -> None:
        loader = self._train_dataloader
        if (
            isinstance(loader, dict)
            and loader.get("batch_size") is None
            and "total" in (loader.get("batch_sampler") or {})
        ):
            share = device_share(loader["batch_sampler"]["total"], get_world_size())
            self._train_dataloader = ConfigDict(loader, batch_size=share)
        super().scale_lr(optim_wrapper, auto_scale_lr)

    def resume(
        self,
        filename: str,
        resume_optimizer: bool = True,
        resume_param_scheduler: bool = True,
        map_location: Any = "cpu",
    ) -> None:
        """mmengine would load onto the GPU. AdamW's step counts would stay there, and be read back at every step."""
        super().resume(filename, resume_optimizer, resume_param_scheduler, map_location)

    def load_checkpoint(self, filename: str, map_location: Any = "cpu", **stock_options: Any) -> dict[str, Any]:
        checkpoint = stock._load_checkpoint(filename, map_location=map_location)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        loop = self.train_loop if self._is_training else self.test_loop
        classes = checks.classes_of(loop.dataloader.dataset) if loop else ()
        if self._is_training and not self._resume:
            self._load_to_fine_tune(checkpoint, filename, classes)
        elif self._is_training:
            self._load_exactly(checkpoint, filename, classes)
            prepare_to_resume(checkpoint, filename, self.work_dir)
            follow_config(self, checkpoint, filename)
            if checkpoint["meta"]["iter"] >= self.max_iters:
                self.logger.warning(f"{filename} leaves no step to train. Score it with `pi-mmdet test`.")
        else:
            if loop and not provenance.same_classes(provenance.trained_classes(checkpoint) or (), classes):
                classes = checks.named_model_classes(loop) or classes
            self._load_exactly(checkpoint, filename, classes)
            if provenance.was_trained_without_masks(checkpoint):
                self._predict_boxes_only("The checkpoint was trained without masks")
        self._has_loaded = True
        self.logger.info(f"Load checkpoint from {filename}")
        return checkpoint

    def _load_exactly(self, checkpoint: dict[str, Any], name: str, classes: Sequence[str]) -> None:
        provenance.require_classes(checkpoint, name, classes)
        fitting.load_exactly(self.detector, fitting.weights_in(checkpoint, name), name)
        if mismatch := provenance.input_mismatch(checkpoint, self._model_cfg()):
            raise InputError(f"The checkpoint {name} {mismatch}. Use the config that it was trained with.")
        if not provenance.trained_classes(checkpoint):
            self.logger.info(f"{name} does not name its classes. They are taken to be the config's, in order.")

    def _load_to_fine_tune(self, checkpoint: dict[str, Any], name: str, classes: Sequence[str]) -> None:
        trained = provenance.trained_classes(checkpoint)
        new_classes = bool(trained and not provenance.same_classes(trained, classes))
        if fresh := fitting.load_for_fine_tuning(
            self.detector, fitting.weights_in(checkpoint, name), name, new_classes
        ):
            reason = "has other classes" if new_classes else "does not cover the whole model"
            self.logger.info(f"{name} {reason}, so these layers start from scratch: {fitting.layers_of(fresh, 20)}.")
        if mismatch := provenance.input_mismatch(checkpoint, self._model_cfg(), provenance.BACKBONE_CONVENTION):
            raise InputError(f"load_from={name} {mismatch}, which would lower AP. Set it as the checkpoint has it.")
        if mismatch := provenance.input_mismatch(checkpoint, self._model_cfg()):
            self.logger.info(f"{name} {mismatch}. Training follows the config.")

    def _init_model_weights(self) -> None:
        """Load ImageNet weights strictly, and not at all when a checkpoint is about to replace them."""
        pretrained = list(self._take_pretrained())
        super()._init_model_weights()
        if self._load_from is not None:
            return
        checks.check_backbone_input(self._model_cfg())
        for path, part, address in pretrained:
            weights = fitting.weights_in(stock._load_checkpoint(address, map_location="cpu"), address)
            fitting.load_pretrained(part, weights, address, f"model.{path}")

    def _take_pretrained(self) -> Iterator[tuple[str, nn.Module, str]]:
        """Take over each plain `Pretrained` init_cfg. Backbones that convert their checkpoints keep theirs."""
        for path, part in self.detector.named_modules():
            init_cfg = getattr(part, "init_cfg", None)
            is_plain = path and getattr(type(part), "init_weights", None) is BaseModule.init_weights
            if (
                is_plain
                and isinstance(init_cfg, dict)
                and init_cfg.get("type") == "Pretrained"
                and not init_cfg.get("prefix")
            ):
                part.init_cfg = None
                if init_cfg.get("checkpoint"):
                    yield path, part, init_cfg["checkpoint"]

    def _build_training(self) -> None:
        with blaming_config("The training data cannot be built"):
            dataset = self.train_loop.dataloader.dataset
        checks.check_has_images(dataset)
        checks.check_class_count(self.detector, dataset, checks.classes_of(dataset))
        checks.check_mask_branch(self.detector, dataset)
        checks.check_group_weights(self.detector, dataset)
        checks.describe_stock_model(self.cfg)
        with blaming_config("The optimiser cannot be built"):
            self.optim_wrapper: Any = self.build_optim_wrapper(self.optim_wrapper)
        with blaming_config("The validation data or its metric cannot be built"):
            loop = self.val_loop
        if loop is not None:
            self._check_scoring(loop)
            if not checks.named_model_classes(loop):
                checks.check_validation_classes(checks.classes_of(dataset), checks.classes_of(loop.dataloader.dataset))
        check_checkpoint_hooks(self)

    def _check_scoring(self, loop: BaseLoop) -> None:
        dataset = loop.dataloader.dataset
        checks.check_has_images(dataset)
        checks.check_class_count(self.detector, dataset, checks.named_model_classes(loop) or checks.classes_of(dataset))
        if checks.metainfo_of(dataset).get("has_masks") is False:
            self._predict_boxes_only("The data to score has no masks")

    def _predict_boxes_only(self, reason: str) -> None:
        head = getattr(self.detector, "roi_head", None)
        if isinstance(head, GroupWeighting) and head.with_mask:
            head.uses_masks = False
            self.logger.info(f"{reason}, so only boxes are predicted.")

    def _find_checkpoint_to_resume(self) -> None:
        if latest := latest_checkpoint(self.work_dir):
            self._load_from = str(latest)
        else:
            self._resume = False
            self.logger.info(f"There is no checkpoint to resume in {self.work_dir}, so training starts from scratch.")

    def _is_trained(self) -> bool:
        return isinstance(self._train_loop, BaseLoop) and self.iter > 0

    def _model_cfg(self) -> dict[str, Any]:
        model = self.cfg.get("model", {})
        return model.get("module", model)
