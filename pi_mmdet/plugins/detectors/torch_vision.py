"""One of torchvision's detectors, with its published weights or with a checkpoint."""

import os
from collections.abc import Sequence
from functools import partial
from http.client import HTTPException
from typing import Any
from unittest.mock import patch

import torch
import torchvision
from PIL import Image
from torchvision.models import detection, get_model, get_model_weights, list_models, mobilenet_v3_large
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.functional import to_tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.tables import Note
from pi_mmdet.plugins.checkpoints import fitting, sources
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.models.networks import choose_device, made_ready, network_hash, sizes_scaled, use_channels_last

#: Their published weights, and so all that were fine-tuned from those, have frozen BatchNorm with an epsilon of 0.
_WITHOUT_EPSILON = {f"{kind}_resnet50_fpn" for kind in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")}
#: FCOS would cut at 0.2, which is meant for drawing. The others' own thresholds are this or lower.
_HIGHEST_THRESHOLD = 0.05


def load(name: str, options: ModelOptions) -> Detector:
    if name not in (known := list_models(detection)):
        raise InputError(f"torchvision has no detector {name!r}. Its detectors are {', '.join(known)}.")
    device, published = choose_device(options.device), get_model_weights(name).DEFAULT
    names, notes = published.meta["categories"], []
    if (checkpoint := options.checkpoint) is None:
        try:
            network = get_model(name, weights=published)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Cannot download {published.url}: {error}. Download it on another machine and pass it as --checkpoint."
            ) from None
    else:
        network, count = _with_checkpoint(name, os.fspath(checkpoint), len(names))
        if count == len(names) > 2:
            notes.append(Note(f"{checkpoint} does not name its {count} classes. They are taken to be COCO's."))
        else:
            names = [""] * count
    if hasattr(network, "score_thresh"):
        network.score_thresh = min(network.score_thresh, _HIGHEST_THRESHOLD)
    fingerprint = fingerprint_of(name, network_hash(network, device), torchvision.__version__)
    use_channels_last(network, device)

    @torch.inference_mode()
    def detect(images: Sequence[Image.Image]) -> list[Found]:
        found = network([to_tensor(image).to(device) for image in images])
        return [Found.of(each["boxes"], each["scores"], each["labels"]) for each in found]

    # Class 0 is the background.
    classes = dict(list(enumerate(names))[1:])
    larger = partial(sizes_scaled, [(network.transform, size) for size in ("min_size", "max_size", "fixed_size")])
    detector = Detector(
        name, detect, fingerprint, classes, notes=tuple(notes), is_identified=True, at_resolution=larger
    )
    return made_ready(detector, network, device, options.amp)


def _with_checkpoint(name: str, checkpoint: str, published_count: int) -> tuple[torch.nn.Module, int]:
    """The model with every weight from the checkpoint, and the number of classes that those were trained for."""

    def build(count: int) -> Any:
        # SSDlite has the wider MobileNet wherever it was trained from ImageNet weights, which we must not download.
        is_narrow = all(value.shape[:1] != (960,) for value in weights.values())
        with patch.object(
            detection.ssdlite,
            "mobilenet_v3_large",
            lambda **own: mobilenet_v3_large(**own | {"reduced_tail": is_narrow}),
        ):
            network = get_model(name, weights=None, weights_backbone=None, num_classes=count)
        for path, layer in list(network.named_modules()) if name in _WITHOUT_EPSILON else ():
            if isinstance(layer, torch.nn.BatchNorm2d) and f"{path}.num_batches_tracked" not in weights:
                network.set_submodule(path, FrozenBatchNorm2d(layer.num_features, eps=0.0))
        return network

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
