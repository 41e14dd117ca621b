"""Reads a config, and turns its mistakes into messages."""

import argparse
import inspect
import logging
import os
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.logging import print_log
from mmengine.runner import Runner

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.checkpoints.provenance import flatten_settings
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
    "sync_bn",
    "tta_model",
    "tta_pipeline",
}
_GIVEN = "_given_options"


def load_config(
    name: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
) -> Config:
    """A config by path or by shipped name, with `options` applied as `--cfg-options` applies them."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(str(path))
    except InputError:
        raise
    except Exception as error:  # A config is Python, and can raise anything.
        raise InputError(f"Cannot read the config {path}: {_described(error)}") from error
    _check_options(options or {}, cfg)
    with blaming_config("--cfg-options cannot be applied"):
        cfg.merge_from_dict(dict(options or {}))
    # Kept outside the settings, because those are saved with the config and would affect later commands.
    object.__setattr__(cfg, _GIVEN, dict(options or {}))
    # `--cfg-options work_dir=2024` gives a number.
    cfg.work_dir = os.fspath(work_dir or str(cfg.get("work_dir") or Path("work_dirs", path.stem)))
    return cfg


def _check_options(options: Iterable[str], cfg: Config) -> None:
    """mmengine accepts any key, so `alpha=5` or `max_iters=2` would train as if they had not been given."""
    for option in options:
        key = option.partition(".")[0]
        if key in _RUNNER_KEYS:
            _warn_of_new_model_setting(option, cfg)
            continue
        if key not in cfg:
            raise InputError(
                f"The option {option} would have no effect: neither the config nor the runner has {key}. "
                "Give a setting's whole path, such as group_weights.DS or train_cfg.max_iters."
            )
        print_log(
            f"{key} is a variable of the config file, which has already been read, so {option} may have no effect. "
            "Set it where it is used, such as train_dataloader.dataset.pipeline.",
            "current",
            logging.WARNING,
        )


def _warn_of_new_model_setting(option: str, cfg: Config) -> None:
    """No constructor checks the keys of a model's `train_cfg` and `test_cfg`."""
    if not option.startswith(("model.train_cfg.", "model.test_cfg.")):
        return
    within: Any = cfg
    for key in option.split("."):
        if not isinstance(within, Config | Mapping):
            return
        if key not in within:
            text = f"{option} may have no effect: the config has no {key} there, only {', '.join(within.keys())}."
            print_log(text, "current", logging.WARNING)
            return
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
