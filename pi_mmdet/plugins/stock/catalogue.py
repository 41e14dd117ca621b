"""Finds one of MMDetection's configs, and refuses a model that cannot learn from boxes in our pipeline."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmdet
from mmdet.models import DetectionTransformer, SingleStageDetector, TwoStageDetector
from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.heads.catalogue import class_of, name_of
from pi_mmdet.plugins.heads.placement import main_head

PREFIX = "mmdet::"
CONFIGS = Path(mmdet.__file__).parent / ".mim" / "configs"
#: The parts that need more than images and boxes, by their key in a model or in its RoI head.
_NEEDS = {
    "language_model": "text prompts",
    "teacher_config": "a teacher that was trained on the same classes",
    "teacher_backbone": "a teacher that was trained on the same classes",
    "semantic_head": "semantic segmentation labels",
    "panoptic_head": "panoptic labels",
}
#: The steps of a test pipeline that ours, with the model's padding, can stand in for.
_PLAIN_STEPS = {"LoadImageFromFile", "Resize", "FixScaleResize", "Pad", "LoadAnnotations", "PackDetInputs"}


def read_stock_config(name: object) -> Config:
    """The config that `name` means. An `InputError` says why its model cannot be used."""
    if not isinstance(name, str) or not name.startswith(PREFIX):
        raise InputError(f'stock_model is {name!r}. Give a config of MMDetection\'s, as in "{PREFIX}FOLDER/NAME.py".')
    relative = f"{name.removeprefix(PREFIX).removeprefix('configs/').removesuffix('.py')}.py"
    if not (CONFIGS / relative).is_file():
        names = [path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*.py")]
        close = [PREFIX + each for each in difflib.get_close_matches(relative, names, n=3)]
        hint = f"Did you mean {' or '.join(close)}?" if close else f"Its configs are in {CONFIGS}."
        raise InputError(f"stock_model={name} is not one of MMDetection's configs. {hint}")
    try:
        stock = Config.fromfile(CONFIGS / relative, import_custom_modules=False)
        import_modules_from_strings((stock.get("custom_imports") or {}).get("imports"))
    except (ImportError, OSError) as error:
        raise InputError(f"stock_model={name} needs a package or a file that is missing: {error}") from error
    if reason := _why_unusable(stock):
        raise InputError(f"stock_model={name} cannot be used: {reason}.")
    return stock


def steps_in_testing(stock: Config) -> list[Mapping[str, Any]]:
    dataset = (stock.get("test_dataloader") or {}).get("dataset") or {}
    return list((dataset.get("datasets") or [dataset.get("dataset", dataset)])[0].get("pipeline", ()))


def _why_unusable(stock: Config) -> str | None:
    if "type" not in (model := stock.get("model") or {}):
        return "it has no model"
    name, kind = name_of(model), class_of(model)
    if need := next((need for key, need in _NEEDS.items() if model.get(key) or model.get("roi_head", {}).get(key)), ""):
        return f"{name} needs {need}"
    is_detector = kind and issubclass(kind, SingleStageDetector | TwoStageDetector | DetectionTransformer)
    if not is_detector or not main_head(model):
        return f"{name} is not a detector that learns classes and boxes from single, labelled images"
    if "mask_head" in model.get("bbox_head", {}) or "loss_mask" in model.get("bbox_head", {}):
        return f"{name_of(model['bbox_head'])} cannot be trained without masks"
    if not (stock.get("optim_wrapper") or {}).get("optimizer"):
        return "it has no optimiser. Name a whole config, such as one that ends in _coco.py"
    for step in steps_in_testing(stock):
        if step["type"] not in _PLAIN_STEPS:
            return f"{name} needs the step {step['type']} of its own pipeline. Inherit that whole config instead"
        if step["type"] == "Resize" and not step.get("keep_ratio"):
            return f"{name_of(model[main_head(model)])} is made for one image size. Inherit that whole config instead"
    return None
