"""One of torchvision's detectors, with its published weights or with a checkpoint."""

from collections.abc import Sequence
from http.client import HTTPException
from typing import Any

import torch
import torchvision
from PIL import Image
from torchvision.models import detection, get_model, get_model_weights, list_models
from torchvision.transforms.functional import to_tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.plugins.checkpoints import fitting, sources
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.models.networks import batch_size_on, choose_device, weights_hash


def load(name: str, checkpoint: str | None, device_name: str | None) -> Detector:
    if name not in (known := list_models(detection)):
        raise InputError(f"torchvision has no detector {name!r}. Its detectors are {', '.join(known)}.")
    device, published = choose_device(device_name), get_model_weights(name).DEFAULT
    names, notes = published.meta["categories"], []
    if checkpoint is None:
        try:
            network = get_model(name, weights=published)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Cannot download {published.url}: {error}. Download it on another machine and pass it as --checkpoint."
            ) from None
    else:
        network, count = _with_checkpoint(name, checkpoint, len(names))
        if count == len(names) > 2:
            notes.append(Note(f"{checkpoint} does not name its {count} classes. They are taken to be COCO's."))
        else:
            names = [""] * count
    fingerprint = fingerprint_of(name, checkpoint is None, weights_hash(network), torchvision.__version__)
    network.to(device).eval()

    @torch.inference_mode()
    def detect(images: Sequence[Image.Image]) -> list[Found]:
        found = network([to_tensor(image).to(device) for image in images])
        return [Found.of(each["boxes"], each["scores"], each["labels"]) for each in found]

    # Class 0 is the background.
    classes = dict(list(enumerate(names))[1:])
    return Detector(name, detect, fingerprint, classes, batch_size_on(device), notes=tuple(notes))


def _with_checkpoint(name: str, checkpoint: str, published_count: int) -> tuple[torch.nn.Module, int]:
    """The model with every weight from the checkpoint, and the number of classes that those were trained for."""

    def build(count: int) -> Any:
        return get_model(name, weights=None, weights_backbone=None, num_classes=count)

    stored = sources.load_from_file(checkpoint)
    # torchvision's tutorials and reference scripts save the weights under these names.
    state = next((stored[key] for key in ("model", "model_state_dict") if isinstance(stored.get(key), dict)), stored)
    weights, count = fitting.weights_in(state, checkpoint), published_count
    network = build(count)
    for key, own in network.state_dict().items():
        if ("cls_" in key or "classification_head" in key) and own.ndim and len(weights.get(key, own)) != len(own):
            count = max(published_count * len(weights[key]) // len(own), 1)
            network = build(count)
            break
    fitting.load_exactly(network, weights, checkpoint)
    return network, count
