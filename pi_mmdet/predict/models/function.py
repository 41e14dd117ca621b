"""The user's own function, which takes one image or a list of them."""

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.tables import Note
from pi_mmdet.io.raw_file import sha256_of
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of

CONTRACT = "a dict of `boxes` (x1, y1, x2, y2 in pixels), `scores` and, unless all are people, `labels`"

_BATCH_SIZE = 8


def load(module_name: str, attribute: str, options: ModelOptions) -> Detector:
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
    loaded_before = set(sys.modules)
    try:
        module = import_module(module_name)
        function = reduce(getattr, attribute.split("."), module)
    except Exception as error:  # A module can raise anything as it is imported.
        raise InputError(f"Cannot load {address}: {_described(error)}. Check its name and its code.") from error
    if path is not None and module.__file__ != str(path):
        raise InputError(f"{path} has the name of another module, {module_name}. Rename the file.")
    if not callable(function):
        raise InputError(f"{address} is a {type(function).__name__}. Name a function that takes an image.")
    if (checkpoint := options.checkpoint) is not None and not Path(checkpoint).is_file():
        raise InputError(f"--checkpoint {checkpoint} is not a file. Give the file of the function's weights.")
    # The function may depend on much else, so this only tells which unfinished run it might resume.
    modules = [module, *(sys.modules[name] for name in sorted(set(sys.modules) - loaded_before))]
    files = [Path(getattr(each, "__dict__", {}).get("__file__") or "") for each in modules]
    own = [file for file in files[1:] if file.is_relative_to(folder) and "site-packages" not in file.parts]
    hashes = [sha256_of(file) for file in (files[0], *own, Path(checkpoint or "")) if file.is_file()]
    fingerprint = fingerprint_of(attribute, options.device, options.amp, sorted(set(hashes)))
    return of_callable(function, options, address, fingerprint)


def of_callable(
    function: Callable[..., Any],
    options: ModelOptions,
    name: str | None = None,
    fingerprint: str | None = None,
) -> Detector:
    """A function in memory has no fingerprint: its weights may change at any step of a training loop."""
    name = name or str(getattr(function, "__name__", type(function).__name__))
    if hasattr(function, "state_dict") and hasattr(function, "forward"):
        raise InputError(f"{name} is a PyTorch module. Wrap it in a function that takes an image: see docs/predict.md.")
    parameters = list(inspect.signature(function).parameters)
    if options.device is not None and "device" not in parameters:
        raise InputError(f"{name} has no parameter `device`, so --device would have no effect. Leave it out.")
    given = {"checkpoint": options.checkpoint and str(options.checkpoint), "device": options.device, "amp": options.amp}
    keywords = {key: value for key, value in given.items() if value and key in parameters}
    is_unused = options.amp and "amp" not in parameters
    notes = (Note(f"{name} has no parameter `amp`, so it ran in its own precision."),) if is_unused else ()
    takes_list = parameters[:1] == ["images"]

    def detect(images: Sequence[Image.Image]) -> list[Found]:
        try:
            results = (
                list(function(list(images), **keywords))
                if takes_list
                else [function(each, **keywords) for each in images]
            )
        except Exception as error:  # The user's code can raise anything.
            raise InputError(f"it raised {_described(error)}. Correct the function.") from error
        if len(results) != len(images):
            raise InputError(f"it returned {len(results)} results for {len(images)} images. Return one per image.")
        return list(map(_found, results))

    short_name = Path(name.replace(".py:", ":")).name
    batch_size = _BATCH_SIZE if takes_list else 1
    weights = sha256_of(file) if (file := Path(options.checkpoint or "")).is_file() else None
    return Detector(
        short_name, detect, fingerprint, batch_size=batch_size, is_function=True, notes=notes, weights=weights
    )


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
