"""Converts a Faster or Mask R-CNN of Detectron (Caffe2) into an MMDetection checkpoint."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.datasets import CocoDataset
from mmengine.logging import print_log
from torch import Tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.inert_pickle import as_array, is_pickle, load_inert

_HEAD_LAYERS = {
    "conv_rpn": "rpn_head.rpn_conv",
    "rpn_cls_logits": "rpn_head.rpn_cls",
    "rpn_bbox_pred": "rpn_head.rpn_reg",
    "fc6": "roi_head.bbox_head.shared_fcs.0",
    "fc7": "roi_head.bbox_head.shared_fcs.1",
    "cls_score": "roi_head.bbox_head.fc_cls",
    "bbox_pred": "roi_head.bbox_head.fc_reg",
    **{f"_[mask]_fcn{number + 1}": f"roi_head.mask_head.convs.{number}.conv" for number in range(4)},
    "conv5_mask": "roi_head.mask_head.upsample",
    "mask_fcn_logits": "roi_head.mask_head.conv_logits",
}
#: A residual branch's convolution and its normalisation.
_BRANCHES = {
    "1": ("downsample.0", "downsample.1"),
    "2a": ("conv1", "bn1"),
    "2b": ("conv2", "bn2"),
    "2c": ("conv3", "bn3"),
}
_PARAMETERS = {"w": "weight", "s": "weight", "b": "bias"}
#: Left from training and from ImageNet. Detectron's ResNets do not use their convolutions' biases.
_UNUSED = re.compile(r".*_momentum|(fc1000|pred)_[wb]|(conv1|res\d_\d+_branch\w\w?)_b")
_BATCH_NORM_EPSILON = 1e-5
#: How `torch.save`'s older format starts, after the protocol: with a long integer.
_TORCH_MAGIC = b"\x8a"


def is_detectron_file(path: Path) -> bool:
    """Whether this is a `.pkl` file that `torch.save` did not write."""
    with path.open("rb") as file:
        start = file.read(3)
    return path.suffix.lower() == ".pkl" and is_pickle(start) and not start.endswith(_TORCH_MAGIC)


def detectron_checkpoint(path: Path) -> dict[str, Any]:
    """The weights, with the classes and the settings that they need. None of the pickle's code is run."""
    content = load_inert(path.read_bytes(), str(path), "Give one of Detectron's model_final.pkl files.")
    blobs = content.get("blobs", content) if isinstance(content, dict) else None
    if not isinstance(blobs, dict) or not {"conv1_w", "cls_score_w", "cls_score_b"} <= blobs.keys():
        raise InputError(
            f"{path} is not a Faster or Mask R-CNN of Detectron: it lacks the blobs conv1_w and cls_score_w. Give one "
            "of Detectron's model_final.pkl files. Its ImageNet backbones and Detectron2's files are not read."
        )
    has_fpn = "conv_rpn_fpn2_w" in blobs
    state: dict[str, Tensor] = {}
    unknown = []
    for name in (name for name in blobs if not _UNUSED.fullmatch(name)):
        layer, _, kind = name.rpartition("_")
        if kind not in _PARAMETERS or not (target := _layer_name(layer, has_fpn)):
            unknown.append(name)
            continue
        try:
            values = _background_last(layer, torch.from_numpy(as_array(blobs[name]).astype(np.float32)))
        except (ValueError, IndexError) as error:
            raise InputError(f"{path}: cannot read the blob {name}: {error}. Download the file again.") from None
        state[f"{target}.{_PARAMETERS[kind]}"] = values
        if kind == "s":
            # Detectron has only a scale and a shift. With these statistics, BatchNorm does nothing more.
            state[f"{target}.running_mean"] = torch.zeros_like(values)
            state[f"{target}.running_var"] = torch.full_like(values, 1 - _BATCH_NORM_EPSILON)
    if unknown:
        print_log(f"{path} has {len(unknown):,} blobs that are not used: {', '.join(unknown[:6])}.", "current")
    is_coco = len(state["roi_head.bbox_head.fc_cls.bias"]) == len(CocoDataset.METAINFO["classes"]) + 1
    classes = {"classes": CocoDataset.METAINFO["classes"]} if is_coco else {}
    return {"state_dict": state, "meta": {"dataset_meta": classes, "cfg": f"model = {_settings(state)!r}"}}


def _layer_name(layer: str, has_fpn: bool) -> str | None:
    if layer in ("conv1", "res_conv1_bn"):
        return "backbone.conv1" if layer == "conv1" else "backbone.bn1"
    if found := re.fullmatch(r"res([2-5])_(\d+)_branch(1|2[abc])(_bn)?", layer):
        stage, block, branch, is_norm = found.groups()
        owner = "roi_head.shared_head" if stage == "5" and not has_fpn else "backbone"
        return f"{owner}.layer{int(stage) - 1}.{block}.{_BRANCHES[branch][bool(is_norm)]}"
    if found := re.fullmatch(r"fpn_(inner_)?res([2-5])_\d+_sum(_lateral)?", layer):
        return f"neck.{'lateral' if found[1] else 'fpn'}_convs.{int(found[2]) - 2}.conv"
    # All FPN levels share the RPN that is named after level 2.
    return _HEAD_LAYERS.get(layer.removesuffix("_fpn2"))


def _background_last(layer: str, values: Tensor) -> Tensor:
    """Detectron's class 0 is the background. MMDetection scores it last, and gives it no box or mask."""
    if layer == "cls_score":
        return values.roll(-1, dims=0)
    return values[4:] if layer == "bbox_pred" else values[1:] if layer == "mask_fcn_logits" else values


def _settings(state: dict[str, Tensor]) -> dict[str, Any]:
    """What the weights need from a config. They would fit a stock model's shapes too, and give a lower AP there."""
    first_block = state.get("backbone.layer1.0.conv2.weight")
    is_resnext = first_block is not None and first_block.shape[:1] != first_block.shape[1:2]
    coder = {"type": "DetectronBoxCoder"}
    return {
        "data_preprocessor": {"mean": [102.9801, 115.9465, 122.7717], "std": [1, 1, 1], "bgr_to_rgb": False},
        "backbone": {"style": "pytorch" if is_resnext else "caffe"},
        "rpn_head": {"anchor_generator": {"type": "DetectronAnchorGenerator"}, "bbox_coder": coder},
        "roi_head": {
            "bbox_roi_extractor": {"type": "DetectronRoIExtractor"},
            "bbox_head": {"bbox_coder": {**coder, "target_stds": [0.1, 0.1, 0.2, 0.2]}},
        },
    }
