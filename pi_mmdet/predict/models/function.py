"""The user's own function, which takes one image or a list of them."""

import ast
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.models.own_code import is_own, source_file

WEIGHT_SUFFIXES = (
    *(".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".torchscript", ".pt2", ".onnx", ".ort", ".engine", ".plan"),
    *(".tflite", ".pb", ".h5", ".keras", ".weights", ".caffemodel", ".pdparams", ".pkl", ".npz", ".npy"),
)
CONTRACT = "a dict of `boxes` (x1, y1, x2, y2 in pixels), `scores` and, unless all are people, `labels`"

_BATCH_SIZE = 8


def load(module_name: str, attribute: str, checkpoint: str | None, device: str | None) -> Detector:
    """`package.module:function`, looked for in the working folder first, or `path/to/file.py:function`."""
    address, folder = f"{module_name}:{attribute}", Path.cwd()
    if module_name.endswith(".py"):
        path = Path(module_name).expanduser().absolute()
        module_name, folder = path.stem, path.parent
        if not path.is_file():
            raise InputError(f"{path} does not exist. Give the file that defines {attribute}.")
    else:
        path = None
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = import_module(module_name)
        function = reduce(getattr, attribute.split("."), module)
    except Exception as error:  # A module can raise anything as it is imported.
        raise InputError(f"Cannot load {address}: {_described(error)}. Check its name and its code.") from error
    if path is not None and source_file(module) != path:
        raise InputError(f"{path} has the name of another module, {module_name}. Rename the file.")
    if not callable(function):
        raise InputError(f"{address} is a {type(function).__name__}. Name a function that takes an image.")
    if checkpoint is not None and not Path(checkpoint).is_file():
        raise InputError(f"--checkpoint {checkpoint} is not a file. Give the file of the function's weights.")
    weights = checkpoint and sha256_of(Path(checkpoint))
    fingerprint = fingerprint_of(attribute, weights, [list(_state_of(each)) for each in _with_own_imports(module)])
    return of_callable(function, checkpoint, device, address, fingerprint)


def of_callable(
    function: Callable[..., Any],
    checkpoint: str | None,
    device: str | None,
    name: str | None = None,
    fingerprint: str | None = None,
) -> Detector:
    """A function in memory has no fingerprint: its weights may change at any step of a training loop."""
    name = name or str(getattr(function, "__name__", type(function).__name__))
    if hasattr(function, "state_dict") and hasattr(function, "forward"):
        raise InputError(f"{name} is a PyTorch module. Wrap it in a function that takes an image: see docs/predict.md.")
    parameters = list(inspect.signature(function).parameters)
    if device is not None and "device" not in parameters:
        raise InputError(f"{name} has no parameter `device`, so --device would have no effect. Leave it out.")
    given = {"checkpoint": checkpoint, "device": device}
    options = {key: value for key, value in given.items() if value is not None and key in parameters}
    takes_list = parameters[:1] == ["images"]

    def detect(images: Sequence[Image.Image]) -> list[Found]:
        try:
            results = (
                list(function(list(images), **options))
                if takes_list
                else [function(each, **options) for each in images]
            )
        except Exception as error:  # The user's code can raise anything.
            raise InputError(f"it raised {_described(error)}. Correct the function.") from error
        if len(results) != len(images):
            raise InputError(f"it returned {len(results)} results for {len(images)} images. Return one per image.")
        return list(map(_found, results))

    short_name = Path(name.replace(".py:", ":")).name
    return Detector(short_name, detect, fingerprint, batch_size=_BATCH_SIZE if takes_list else 1, is_function=True)


def _found(result: Any) -> Found:
    if not isinstance(result, Mapping) or not {"boxes", "scores"} <= set(result):
        what = (
            f"the keys {', '.join(map(str, result))}" if isinstance(result, Mapping) else f"a {type(result).__name__}"
        )
        raise InputError(f"it returned {what:.200}. Return {CONTRACT}.")
    labels = result.get("labels")
    try:
        return Found.of(result["boxes"], result["scores"], () if labels is None else labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"its result cannot be read ({error}). Return {CONTRACT}, with one entry per box.") from None


def _described(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    place = next((each for each in frames if each.filename != __file__ and "importlib" not in each.filename), None)
    where = f" ({Path(place.filename).name}, line {place.lineno})" if place else ""
    return f"{type(error).__name__}: {str(error).strip().rstrip('.'):.300}{where}"


def _with_own_imports(module: ModuleType) -> list[ModuleType]:
    """This module, and the user's own modules that it imports, directly or through each other."""
    found = [module]
    for each in found:
        imported = [
            value if isinstance(value, ModuleType) else inspect.getmodule(value) for value in vars(each).values()
        ]
        for node in _nodes(each):
            if isinstance(node, ast.Import):
                imported += [sys.modules.get(alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                imported.append(sys.modules.get(resolve_name("." * node.level + (node.module or ""), each.__package__)))
        found += [other for other in dict.fromkeys(imported) if other and other not in found and is_own(other)]
    return found


def _nodes(module: ModuleType) -> list[ast.AST]:
    path = source_file(module)
    return list(ast.walk(ast.parse(path.read_bytes()))) if path and path.suffix == ".py" else []


def _state_of(module: ModuleType) -> Iterator[object]:
    """What decides a module's detections: its source, constants and networks, and the weight files that it names."""
    path, variables = source_file(module), vars(module)
    yield path and sha256_of(path)
    yield [
        (key, value)
        for key, value in variables.items()
        if key.isupper() and isinstance(value, float | int | str | Path)
    ]
    if torch := sys.modules.get("torch"):
        from pi_mmdet.predict.models.networks import weights_hash

        # No network adds no entry, so that the fingerprint does not depend on whether PyTorch is loaded.
        yield from (weights_hash(value) for value in variables.values() if isinstance(value, torch.nn.Module))
    literals = [node.value for node in _nodes(module) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    texts = [*literals, *(os.environ.get(text, "") for text in literals)]
    texts += [str(value) for value in variables.values() if isinstance(value, str | Path)]
    for text in sorted({text for text in texts if text.lower().endswith(WEIGHT_SUFFIXES)}):
        for folder in (Path(), path.parent if path else Path()):
            if os.path.isfile(file := folder / os.path.expanduser(text)):
                yield sha256_of(file)
                break
