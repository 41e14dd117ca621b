"""An MMDetection config with its checkpoint, under the checks of `pi-mmdet test`. It needs no data set."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mmdet
import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.evaluation import get_classes
from mmdet.registry import DATASETS, MODELS
from mmdet.utils import get_test_pipeline_cfg
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.tables import Note
from pi_mmdet.plugins.checkpoints import fitting, provenance
from pi_mmdet.plugins.running.checks import check_class_count
from pi_mmdet.plugins.running.configuration import blaming_config, load_config
from pi_mmdet.plugins.running.speed.convolutions import use_channels_last
from pi_mmdet.plugins.running.speed.reuse import runs_only_versioned_code
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.models.networks import choose_device, made_ready, network_hash, sizes_scaled


def load(config: Path, options: ModelOptions) -> Detector:
    cfg, device = load_config(config), choose_device(options.device)
    if not (address := os.fspath(options.checkpoint or cfg.get("load_from") or "")):
        raise InputError(f"The config {config} names no checkpoint in load_from. Pass --checkpoint.")
    with DefaultScope.overwrite_default_scope("mmdet"), blaming_config("The model or its pipeline cannot be built"):
        network, steps = revert_sync_batchnorm(MODELS.build(cfg.model)), _steps_after_loading(cfg)
        pipeline = Compose(copy.deepcopy(steps))
    stored = CheckpointLoader.load_checkpoint(address, "cpu", logger="silent")
    fitting.load_exactly(network, fitting.weights_in(stored, address), address)
    if mismatch := provenance.input_mismatch(stored, cfg.model):
        raise InputError(f"The checkpoint {address} {mismatch}. Use the config that it was trained with.")
    classes, notes = provenance.trained_classes(stored), []
    if not classes:
        classes = tuple(_classes_in_config(cfg))
        check_class_count(network, None, classes)
        notes.append(Note(f"{address} does not name its classes. They are taken to be the config's, in order."))
    fingerprint = fingerprint_of(network_hash(network, device), cfg.model, steps, mmdet.__version__)
    is_identified = runs_only_versioned_code(cfg, [*network.modules(), *pipeline.transforms])
    if device.type in ("cpu", "cuda") and cfg.get("env_cfg", {}).get("channels_last", True):
        use_channels_last(network)

    @torch.inference_mode()
    def detect(images: Sequence[Image.Image]) -> list[Found]:
        with DefaultScope.overwrite_default_scope("mmdet"):
            # MMDetection's pipelines take OpenCV's channel order.
            batch = [pipeline({"img": np.asarray(image)[..., ::-1].copy(), "img_id": 0}) for image in images]
            found = [sample.pred_instances for sample in network.test_step(pseudo_collate(batch))]
        return [Found.of(each.bboxes, each.scores, each.labels) for each in found]

    names = dict(enumerate(classes))
    detector = Detector(config.stem, detect, fingerprint, names, notes=(*notes,), is_identified=is_identified)
    if any(getattr(step, "scale", None) for step in pipeline.transforms):
        sizes = [(step, size) for step in pipeline.transforms for size in ("scale", "size")]
        detector = replace(detector, at_resolution=partial(sizes_scaled, sizes))
    return made_ready(detector, network, device, options.amp)


def _steps_after_loading(cfg: Config) -> list[Any]:
    """The test pipeline, for an image in memory that has no annotations."""
    first, *rest = get_test_pipeline_cfg(cfg)
    if not str(first["type"]).endswith("LoadImageFromFile") or first.get("channel_order", "bgr") != "bgr":
        raise InputError(f"The test pipeline of {cfg.filename} must start with LoadImageFromFile, in BGR order.")
    loader = {"type": "mmdet.LoadImageFromNDArray", "to_float32": first.get("to_float32", False)}
    return [loader, *(step for step in rest if "Annotations" not in str(step["type"]))]


def _classes_in_config(cfg: Config) -> Sequence[str]:
    dataset = cfg.test_dataloader.dataset
    while "dataset" in dataset:
        dataset = dataset.dataset
    known = getattr(DATASETS.get(dataset.type) if isinstance(dataset.type, str) else dataset.type, "METAINFO", {})
    classes = (dataset.get("metainfo") or {}).get("classes") or known.get("classes")
    if not classes:
        raise InputError(
            f"Neither the checkpoint nor {cfg.filename} names the model's classes. "
            "Add metainfo=dict(classes=...) to the config's test_dataloader.dataset."
        )
    return get_classes("coco") if classes == "coco" else (classes,) if isinstance(classes, str) else classes
