"""Checkpoints from a file, a URL or the Hugging Face Hub. Only tensors and plain data are ever loaded."""

import hashlib
import json
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from mmengine.dist import barrier, is_main_process
from mmengine.runner import checkpoint as stock

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.checkpoints.detectron import detectron_checkpoint, is_detectron_file
from pi_mmdet.plugins.checkpoints.detr import detr_checkpoint

Checkpoint = dict[str, Any]

_HUB_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_ON_THE_HUB = {
    "torchvision://resnet18": "hf://timm/resnet18.a1_in1k",
    "torchvision://resnet50": "hf://timm/resnet50.a1_in1k",
    "torchvision://resnet101": "hf://timm/resnet101.a1_in1k",
}
_BY_HAND = "download it on another machine and give the file's path in its place"


def load_from_file(filename: str, map_location: Any = None) -> Checkpoint:
    """A `.pth` or `.safetensors` file, or a `.pkl` file of Detectron."""
    path = Path(filename).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"The checkpoint {filename} {problem}. Give a .pth file, a URL or hf://owner/model.")
    with _reading(filename):
        if is_detectron_file(path):
            return detectron_checkpoint(path)
        if path.suffix == ".safetensors":
            return _checked(safetensors.torch.load_file(path), filename)
        return _checked(torch.load(path, map_location=map_location or "cpu", weights_only=True), filename)


def load_from_url(address: str, map_location: Any = None) -> Checkpoint:
    """A URL, or a name in torchvision's or OpenMMLab's model zoo."""
    scheme, _, name = address.partition("://")
    url = address
    if not scheme.startswith("http"):
        zoo = stock.get_torchvision_models() if scheme == "torchvision" else stock.get_external_models()
        if name not in zoo:
            raise InputError(f"The checkpoint {address} is not in that model zoo. Check its name.")
        if not (url := zoo[name]).startswith("http"):
            return stock.load_from_openmmlab(address, map_location)
    with _reading(f"{address} (kept in {Path(torch.hub.get_dir(), 'checkpoints')})"):
        try:
            if url.partition("?")[0].endswith(".pkl"):
                return load_from_file(str(_cached_pickle(url)), map_location)
            return _checked(stock.load_from_http(url, map_location), address)
        except (OSError, HTTPException) as error:
            fix = f"You can {_BY_HAND}"
            if address in _ON_THE_HUB:
                option = f"model.backbone.init_cfg.checkpoint={_ON_THE_HUB[address]}"
                fix = f"Use other ImageNet weights with `--cfg-options {option}`, or {_BY_HAND}"
            source = "" if url == address else f" from {url}"
            raise InputError(f"Cannot download {address}{source}: {error}. {fix}.") from None


def load_from_hub(address: str, map_location: Any = None) -> Checkpoint:
    """`hf://owner/model`, optionally with `@revision`, and then `/file` where the weights have another name."""
    parts = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.+)|/)?", address)
    if not parts:
        raise InputError(f"Cannot read the checkpoint address {address}. Write hf://owner/model[@revision][/file].")
    repository, revision, file = parts.groups()
    weights = _download(address, repository, revision, [file] if file else _HUB_WEIGHTS)
    checkpoint = load_from_file(str(weights), map_location)
    if "model.query_position_embeddings.weight" in checkpoint:
        settings = json.loads(_download(address, repository, revision, ["config.json"]).read_bytes())
        return detr_checkpoint(checkpoint, settings)
    return checkpoint


def _cached_pickle(url: str) -> Path:
    """Download a file once. All of Detectron's are called model_final.pkl, so the whole address names the copy."""
    path = Path(torch.hub.get_dir(), "checkpoints", f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.pkl")

    def fetch() -> None:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())

    if is_main_process():
        fetch()
    barrier()
    fetch()  # For the ranks on other machines.
    return path


def _download(address: str, repository: str, revision: str | None, names: list[str] | tuple[str, ...]) -> Path:
    """The first of these files that the repository has."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    reasons = []
    for name in names:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # The Hub's client raises its HTTP library's errors, which change with its version.
            reasons.append(str(error).strip().partition("\n")[0].rstrip("."))
            if not isinstance(error, EntryNotFoundError):
                break
    raise InputError(f"Cannot download {address}: {reasons[0]}. Check the name and the network, or {_BY_HAND}.")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:  # A damaged pickle or archive can raise nearly anything.
        if isinstance(error, pickle.UnpicklingError) and (
            code := re.search(r"GLOBAL ([\w.]+)|attribute '\w+'", str(error))
        ):
            raise InputError(
                f"The checkpoint {name} holds more than tensors and plain data ({code[1] or code[0]}), and loading it "
                "could run code. Ask its author for the state_dict alone, or for a .safetensors file."
            ) from None
        raise InputError(
            f"{name} is not a whole checkpoint: it is truncated, or is another kind of file. "
            "Delete it and fetch it again, or use an earlier checkpoint."
        ) from error


def _checked(checkpoint: Any, name: str) -> Checkpoint:
    if not isinstance(checkpoint, dict):
        raise InputError(f"{name} holds a {type(checkpoint).__name__}, not a model's weights. Give a checkpoint.")
    return checkpoint
