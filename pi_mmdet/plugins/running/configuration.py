"""Reads a config, and turns its mistakes into messages."""

import argparse
import inspect
import os
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.checkpoints.provenance import flatten_settings
from pi_mmdet.plugins.stock import read_as_written, take_stock_model
from pi_mmdet.shipped import find_config

_RUNNER_KEYS = {
    *inspect.signature(Runner.__init__).parameters,
    "activation_checkpointing",
    "compile",
    "efficient_conv_bn_eval",
    "find_unused_parameters",
    "group_weights",
    "model_wrapper_cfg",
    "runner_type",
    "stock_model",
    "sync_bn",
    "tta_model",
    "tta_pipeline",
}
_FREE_SETTINGS = ("model.train_cfg.", "model.test_cfg.")
_GIVEN = "_given_options"


def load_config(
    name: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
) -> Config:
    """A config by path or by shipped name, with `options` applied as `--cfg-options` applies them."""
    cfg, given = read_config(name), dict(options or {})
    _check_options(given, cfg)
    # No constructor checks these, so they are checked against the model, which `stock_model` has yet to bring.
    free = {option: given.pop(option) for option in list(given) if option.startswith(_FREE_SETTINGS)}
    with blaming_config("--cfg-options cannot be applied"):
        cfg.merge_from_dict(given)
    with blaming_config("The config's own settings do not fit its stock_model"):
        take_stock_model(cfg)
    for option in free:
        _check_free_setting(option, cfg)
    with blaming_config("--cfg-options cannot be applied"):
        cfg.merge_from_dict(free)
    # Kept outside the settings, because those are saved with the config and would affect later commands.
    object.__setattr__(cfg, _GIVEN, dict(options or {}))
    # `--cfg-options work_dir=2024` gives a number.
    cfg.work_dir = os.fspath(work_dir or str(cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename).stem)))
    return cfg


def read_config(name: str | os.PathLike[str]) -> Config:
    """A config as it is written. Call `take_stock_model` after the last option."""
    path = find_config(name)
    try:
        return read_as_written(str(path))
    except InputError:
        raise
    except Exception as error:  # A config is Python, and can raise anything.
        raise InputError(f"Cannot read the config {path}: {_described(error)}") from error


def _check_options(options: Iterable[str], cfg: Config) -> None:
    """mmengine accepts any key, so `alpha=5` or `max_iters=2` would train as if they had not been given."""
    for option in options:
        key = option.partition(".")[0]
        if key in _RUNNER_KEYS:
            continue
        if key in cfg:
            raise InputError(
                f"The option {option} would have no effect: {key} is a variable of the config file, which has already "
                "been read. Set it where it is used, such as train_dataloader.dataset.pipeline."
            )
        raise InputError(
            f"The option {option} would have no effect: neither the config nor the runner has {key}. "
            "Give a setting's whole path, such as group_weights.DS or train_cfg.max_iters."
        )


def _check_free_setting(option: str, cfg: Config) -> None:
    within: Any = cfg.get("model")
    for depth, key in enumerate(option.split(".")[1:]):
        # A part with a type, such as an assigner, refuses a wrong key itself.
        if not isinstance(within, Mapping) or (depth and "type" in within):
            return
        if key not in within:
            raise InputError(
                f"The option {option} may have no effect: the config has no {key} there, only "
                f"{', '.join(within.keys())}. Correct it, or add it in the config file if the model does read it."
            )
        within = within[key]


def given_options(cfg: Config) -> Mapping[str, Any]:
    """The options that `load_config` applied to this config."""
    return vars(cfg).get(_GIVEN, {})


def refuse_validation_only(options: Mapping[str, Any]) -> None:
    """Refuse an option that changes the validation data or metric, unless it is also given for the test.

    Tests and studies score with `test_dataloader` and `test_evaluator`. A config's `test_evaluator = val_evaluator` has
    already made a copy by the time that an option changes one of the two, so the `val_` option would be ignored.
    """
    given = dict(flatten_settings(options))
    for option, value in given.items():
        turns_validation_off = "." not in option and value is None
        if option.startswith(("val_evaluator", "val_dataloader.dataset")) and not turns_validation_off:
            counterpart = f"test_{option.removeprefix('val_')}"
            if counterpart not in given:
                raise InputError(
                    f"The option {option} acts only on validation during training, and would not change the scores. "
                    f"Set {counterpart} instead, or as well."
                )


def parse_options(options: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, read as MMDetection's tools read them."""
    parsed = argparse.Namespace()
    with blaming_config("--cfg-options cannot be read"):
        DictAction([], "options")(None, parsed, list(options))
    return parsed.options


@contextmanager
def blaming_config(what: str) -> Iterator[None]:
    """MMDetection reports a wrong type, key or value with whichever of these its constructors happen to raise."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"{what}: {_described(error)} ({Path(place.filename).name}, line {place.lineno}). "
            "Check the config and --cfg-options."
        ) from error


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(' Please check whether')[0].strip()}"
