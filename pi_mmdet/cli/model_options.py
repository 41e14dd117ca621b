"""The flags of every command that runs a model."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pi_mmdet.predict.running import ModelOptions

MODEL_HELP = (
    "hf://owner/model or a folder that transformers saved, torchvision://name, package.module:function, "
    "or an MMDetection config"
)
PERSON_IDS_HELP = "the names or numbers of the model's classes that are people (default: found by name)"


def add_model_options(group: "argparse._ArgumentGroup") -> None:
    add = group.add_argument
    add("--checkpoint", metavar="FILE", help="the weights of a config, a torchvision model or a function")
    add("--device", help="cpu, cuda, cuda:1 or mps (default: a CUDA GPU where there is one)")
    add("--batch-size", type=int, metavar="N", help="images of one size run together (default: 8 on a GPU, else 1)")
    add("--ignore-exif", action="store_true", help="the boxes were drawn without rotating images by their EXIF tags")
    add("--fresh", action="store_true", help="forget the detections that earlier runs of this model kept")


def model_options(args: argparse.Namespace) -> "ModelOptions":
    from pi_mmdet.predict.running import ModelOptions

    return ModelOptions(**{field.name: getattr(args, field.name) for field in fields(ModelOptions)})
