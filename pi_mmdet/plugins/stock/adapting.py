"""Fits a stock model, and its optimiser, to a config's classes, images and batch size."""

import math
import re
from collections.abc import Mapping, MutableMapping
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS
from mmengine.config import Config, ConfigDict

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.source import as_names
from pi_mmdet.plugins.heads.catalogue import make_weighted, obstacle_in
from pi_mmdet.plugins.heads.placement import main_head
from pi_mmdet.plugins.stock.catalogue import read_stock_config, steps_in_testing

KEY = "stock_model"
#: Takes the place of `KEY` once the model is taken, so that the saved copy of a config is read as it stands.
SOURCE = "model_taken_from"
DELETE = "_delete_"
_USUAL_BATCH = 16
_PAPERS_WARM_UP = 1 / 3
#: Where the warm-ups start that have no `start_factor`.
_GENTLE_WARM_UP = 0.001


def take_stock_model(cfg: Config) -> None:
    """Put the config that `stock_model` names under this config's `model` and `optim_wrapper`, in place."""
    if not (name := cfg.get(KEY)):
        return
    if DELETE not in (cfg.get("optim_wrapper") or {DELETE: True}):
        raise InputError(
            f"{KEY} was set too late to replace the inherited optimiser. Write it in a config that inherits "
            "pi_mmdet::_base_/bdd100k_training.py, or give it to --cfg-options, and run `pi-mmdet train`."
        )
    stock = read_stock_config(name)
    _fit_model(stock, _class_count(cfg))
    taken = ConfigDict(model=stock.model, load_from=stock.get("load_from"))
    if cfg.get("train_dataloader"):
        taken.optim_wrapper = _optimiser(stock, name, cfg)
        _fit_warm_up(cfg, stock)
    else:
        cfg.pop("optim_wrapper", None)
    if stock.get("find_unused_parameters"):
        taken.find_unused_parameters = True
    cfg.update(Config._merge_a_into_b({key: cfg[key] for key in taken if key in cfg}, taken, allow_list_keys=True))
    cfg[SOURCE] = cfg.pop(KEY)

    head = cfg.model.get(main_head(cfg.model) or "", {})
    if not obstacle_in(head):
        make_weighted(head)
    if imports := (stock.get("custom_imports") or {}).get("imports"):
        cfg.merge_from_dict({"custom_imports.imports": [*cfg.get("custom_imports", {}).get("imports", ()), *imports]})


def _class_count(cfg: Config) -> int:
    dataset = (cfg.get("train_dataloader") or cfg.get("test_dataloader") or {}).get("dataset") or {}
    while inner := dataset.get("dataset") or (dataset.get("datasets") or [None])[0]:
        dataset = inner
    own = getattr(DATASETS.get(dataset["type"]), "METAINFO", {}) if dataset.get("type") else {}
    if not (classes := (dataset.get("metainfo") or {}).get("classes") or own.get("classes")):
        raise InputError(
            f"{KEY} takes its classes from the data, and this config names none. Inherit "
            "pi_mmdet::_base_/bdd100k_training.py, or give the dataset metainfo=dict(classes=...)."
        )
    return len(CocoDataset.METAINFO["classes"] if classes == "coco" else as_names(classes))


def _fit_model(stock: Config, classes: int) -> None:
    model = stock.model
    for part in _dicts_in(model[main_head(model)]):
        if "num_classes" in part:
            part["num_classes"] = classes
    for part in _dicts_in(model):
        if part.get("type") == "MMSyncBN":
            # mmcv's own needs a compiled op and several ranks. PyTorch's has the same weights.
            part["type"] = "SyncBN"
    inputs = model.data_preprocessor
    # These pad or resize each batch to the stock config's image size.
    inputs.pop("batch_augments", None)
    for step in steps_in_testing(stock):
        if step["type"] == "Pad":
            inputs.pad_size_divisor = max(inputs.get("pad_size_divisor", 1), 32)
            if "mean" not in inputs and isinstance(step.get("pad_val"), Mapping):
                inputs.pad_value = step["pad_val"]["img"][0]
    if "initial_epoch" in (model.get("train_cfg") or {}):
        model.train_cfg.out_of_epochs = stock.train_cfg.max_epochs


def _optimiser(stock: Config, name: str, cfg: Config) -> ConfigDict:
    """The learning rate follows the batch size: in proportion for SGD, and by its square root for Adam."""
    # Mixed precision is for `--amp` to choose.
    wrapper = ConfigDict(
        {key: value for key, value in stock.optim_wrapper.items() if key not in ("loss_scale", "dtype")}
    )
    wrapper.type = "OptimWrapper"
    # Many configs, such as RTMDet's, inherit a `base_batch_size` that their own name contradicts.
    named = re.search(r"(\d+)xb(\d+)", name)
    theirs = int(named[1]) * int(named[2]) if named else _base_batch(stock) or _USUAL_BATCH
    ratio = (_base_batch(cfg) or cfg.train_dataloader.get("batch_size") or theirs) / theirs
    scale = math.sqrt(ratio) if "Adam" in wrapper.optimizer.type else ratio
    wrapper.optimizer.lr = float(f"{wrapper.optimizer.lr * scale:.3g}")
    return wrapper


def _base_batch(cfg: Config) -> int | None:
    return (cfg.get("auto_scale_lr") or {}).get("base_batch_size")


def _fit_warm_up(cfg: Config, stock: Config) -> None:
    """The paper's warm-up starts at a third of the learning rate, at which a one-stage model can diverge."""
    ours, theirs = (next(iter(_dicts_in(each.get("param_scheduler"))), {}) for each in (cfg, stock))
    if ours.get("start_factor") == _PAPERS_WARM_UP:
        default = _GENTLE_WARM_UP if "Warmup" in theirs.get("type", "") else _PAPERS_WARM_UP
        ours["start_factor"] = min(theirs.get("start_factor", default), _PAPERS_WARM_UP)


def _dicts_in(value: Any) -> list[MutableMapping[str, Any]]:
    """Every dict in nested settings, the outermost first."""
    if isinstance(value, MutableMapping):
        return [value, *_dicts_in(list(value.values()))]
    return [found for each in value for found in _dicts_in(each)] if isinstance(value, list | tuple) else []
