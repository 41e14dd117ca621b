"""Checks that a model and its data fit each other, before a run starts."""

from collections.abc import Sequence, Sized
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine.logging import print_log
from mmengine.runner import BaseLoop
from torch import nn

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.labels.source import as_names
from pi_mmdet.plugins.checkpoints.provenance import same_classes
from pi_mmdet.plugins.data.wrappers import nested_datasets
from pi_mmdet.plugins.evaluation import PersonDetections
from pi_mmdet.plugins.heads import GroupWeights
from pi_mmdet.plugins.heads.catalogue import obstacle_in
from pi_mmdet.plugins.heads.placement import main_head
from pi_mmdet.plugins.heads.roi_heads import GroupWeighting
from pi_mmdet.plugins.stock import SOURCE


def metainfo_of(dataset: Any) -> dict[str, Any]:
    metainfo = getattr(dataset, "metainfo", {})
    if not isinstance(metainfo, list):
        return metainfo
    # MMDetection's ConcatDataset gives a list of its parts' metainfo if they differ in anything.
    return {key: value for key, value in metainfo[0].items() if all(part.get(key) == value for part in metainfo)}


def classes_of(dataset: Any) -> tuple[str, ...]:
    return as_names(metainfo_of(dataset).get("classes") or ())


def named_model_classes(loop: BaseLoop) -> tuple[str, ...]:
    """The `model_classes` of a loop's metrics, if all of them read the model's labels by those."""
    metrics = [each for each in getattr(loop.evaluator, "metrics", ()) if not isinstance(each, DumpDetResults)]
    named = {each.model_classes if isinstance(each, PersonDetections) else () for each in metrics}
    return named.pop() if len(named) == 1 else ()


def check_has_images(dataset: Any) -> None:
    """mmengine's samplers would divide by zero, or wait forever."""
    if isinstance(dataset, Sized) and not len(dataset):
        raise InputError("A data set has no image left. Check its indices and filter_cfg.")


def check_class_count(model: nn.Module, dataset: Any, classes: Sequence[str]) -> None:
    """A head with another number of classes than the data would have its labels read under the wrong names."""
    uses_masks = metainfo_of(dataset).get("has_masks") is not False
    for path, head in model.named_modules():
        kind, count = path.rstrip(".0123456789"), getattr(head, "num_classes", len(classes))
        lacks_masks = kind.endswith("mask_head") and not getattr(head, "class_agnostic", True) and count < len(classes)
        if classes and ((kind.endswith("bbox_head") and count != len(classes)) or (lacks_masks and uses_masks)):
            raise InputError(
                f"model.{path}.num_classes is {count}, but the data set has {len(classes)}: "
                f"{', '.join(classes[:10])}. Set it to {len(classes)}, or correct the data set's metainfo."
            )


def check_mask_branch(model: nn.Module, dataset: Any) -> None:
    """Only our RoI heads can leave their mask branch out."""
    head = getattr(model, "roi_head", None)
    needs_masks = getattr(head, "with_mask", False) and not isinstance(head, GroupWeighting)
    if needs_masks and metainfo_of(dataset).get("has_masks") is False:
        raise InputError(
            "The model has a mask branch, but the training labels have no masks. To train its box branch alone, set "
            "model.roi_head.type to GroupWeightedRoIHead, or to GroupWeightedCascadeRoIHead in a cascade."
        )


def check_validation_classes(trained: Sequence[str], validated: Sequence[str]) -> None:
    """In another order, one class's detections would be scored as another's."""
    if trained and validated and not same_classes(trained, validated):
        raise InputError(
            f"The training set's classes are {', '.join(trained[:12])}, but the validation set's are "
            f"{', '.join(validated[:12])}. Give both datasets the same metainfo=dict(classes=...), in one order."
        )


def check_group_weights(model: nn.Module, dataset: Any) -> None:
    """Refuse weights that would have no effect, and log the others."""
    for path, head in model.named_modules():
        weights = getattr(head, "group_weights", None)
        if not isinstance(weights, GroupWeights) or weights.is_stock:
            continue
        names = metainfo_of(dataset).get("groups", ())
        weights.require_groups(names)
        if unseen := _groups_without_boxes(dataset, {names.index(name) for name in weights.changed}):
            raise InputError(
                f"group_weights names {names[min(unseen)]}, but no box of that group is trained on: they are ignored, "
                "or their images or their class are left out. Check the dataset's classes, indices and filter_cfg."
            )
        sample = dataset[0]["data_samples"]
        weights.groups_of(sample.gt_instances, sample.get("group_names", ()))
        print_log(f"model.{path} weights the loss by Eq. {weights.equation}: {weights.described(names)}.", "current")


def _groups_without_boxes(dataset: Any, wanted: set[int]) -> set[int]:
    parts = [each for each in nested_datasets(dataset) if hasattr(each, "get_group_ids")]
    for part in parts:
        for image in range(len(part)):
            if not (wanted := wanted.difference(part.get_group_ids(image))):
                return wanted
    return wanted if parts else set()


def check_backbone_input(model_cfg: dict[str, Any]) -> None:
    """torchvision's and timm's weights load into a Caffe-style backbone without complaint, but then lower its AP."""
    backbone = model_cfg.get("backbone") or {}
    init_cfg = backbone.get("init_cfg")
    checkpoint = str(init_cfg.get("checkpoint")) if isinstance(init_cfg, dict) else ""
    takes_bgr = (model_cfg.get("data_preprocessor") or {}).get("bgr_to_rgb") is False
    if checkpoint.startswith(("torchvision://", "hf://timm/")) and (takes_bgr or backbone.get("style") == "caffe"):
        raise InputError(
            f"{checkpoint} expects RGB input and a PyTorch-style backbone, but this config is Caffe-style, which would "
            "lower AP. Set data_preprocessor and style as in faster_rcnn_r50_fpn_bdd, or keep the config's weights."
        )


def describe_stock_model(cfg: Any) -> None:
    if not (source := cfg.get(SOURCE)):
        return
    optimiser = cfg.optim_wrapper.optimizer
    text = f"The model is that of {source}, with {optimiser.type} at a learning rate of {optimiser.lr:g}."
    if obstacle := obstacle_in(cfg.model[main_head(cfg.model)]):
        text += f" It trains unweighted: {obstacle} cannot take group_weights."
    print_log(text, "current")
