"""Tells the kinds of model apart by how they are written."""

import os
import pkgutil
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.vocabulary import PERSON_CLASSES
from pi_mmdet.predict.detector import Detector
from pi_mmdet.shipped import find_config

_KINDS = "hf://owner/model, a folder that transformers saved, torchvision://name, package.module:function or a config"
_WEIGHT_SUFFIXES = (
    ".pt",
    ".pth",
    ".ckpt",
    ".safetensors",
    ".bin",
    ".torchscript",
    ".onnx",
    ".engine",
    ".tflite",
    ".pkl",
)
_FUNCTION = re.compile(r"([\w.]+|.+\.py):([\w.]+)")


def load_detector(options: ModelOptions, classes: Sequence[str] = PERSON_CLASSES) -> Detector:
    """Load a model in any of the forms in docs/predict.md. One that is already a `Detector` is returned as it is."""
    from pi_mmdet.predict.models import function

    model = options.model
    # PyTorch's switch for huge pages. Without it a CPU spends a fifth of its time on page faults for feature maps.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(model, Detector):
        return model
    if callable(model):
        return function.of_callable(model, options)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"The model is a {type(model).__name__}. Give a function, or text: {_KINDS}.")
    text = os.fspath(model)
    if text.startswith("hf://") or Path(text, "config.json").expanduser().is_file():
        from pi_mmdet.predict.models import hugging_face

        return hugging_face.load(text, options, classes)
    if text.startswith("torchvision://"):
        return _plugin("torch_vision")(text.removeprefix("torchvision://"), options)
    if named := _FUNCTION.fullmatch(text):
        return function.load(named[1], named[2], options)
    if Path(text).suffix.lower() in _WEIGHT_SUFFIXES:
        raise InputError(
            f"{text} holds weights, and the model must be {_KINDS}. Pass an MMDetection or torchvision model's "
            "weights as --checkpoint. Run an Ultralytics or ONNX model through a function: see docs/predict.md."
        )
    try:
        config = find_config(text)
    except InputError as error:
        raise InputError(f"{error} A model is {_KINDS}.") from None
    return _plugin("mm_detection")(config, options)


def _plugin(kind: str) -> Callable[..., Detector]:
    """The plugins stand above this package, since their metric audits, so the kinds that they add are found by name."""
    return pkgutil.resolve_name(f"pi_mmdet.plugins.detectors.{kind}:load")
