"""Small models and batches, made by hand."""

import copy
from functools import cache

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.config import Config
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from pi_mmdet.shipped import find_config

NAMES = ("DS", "LS", "unknown")
SIDE = 64


@cache
def _read(name):
    return Config.fromfile(find_config(name))


def shipped(name):
    return copy.deepcopy(_read(name))


def sample(boxes, groups, names=NAMES, labels=None, masks=False):
    instances = InstanceData(
        bboxes=torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        labels=torch.tensor(labels or [0] * len(boxes), dtype=torch.long),
    )
    if groups is not None:
        instances.groups = torch.tensor(groups, dtype=torch.long)
    if masks:
        instances.masks = BitmapMasks(torch.ones(len(boxes), SIDE, SIDE).byte().numpy(), SIDE, SIDE)
    shape = (SIDE, SIDE)
    meta = {"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0), "group_names": names}
    return DetDataSample(metainfo=meta, gt_instances=instances)


def batch(*samples):
    random = torch.Generator().manual_seed(0)
    images = [torch.randint(0, 255, (3, SIDE, SIDE), generator=random, dtype=torch.uint8) for _ in samples]
    return {"inputs": images, "data_samples": list(samples)}


def build(model_cfg, rois=16):
    """The model with its layers' own random weights, and few enough RoIs for a CPU."""
    cfg = copy.deepcopy(model_cfg)
    if "roi_head" in cfg:
        stages = cfg.train_cfg.rcnn
        for stage in stages if isinstance(stages, list) else [stages]:
            stage.sampler.num = rois
        cfg.test_cfg.rpn.max_per_img = rois
        cfg.test_cfg.rcnn.update(score_thr=0.0, max_per_img=4)
    init_default_scope("mmdet")
    torch.manual_seed(0)
    model = MODELS.build(cfg)
    # Deformable DETR and TridentNet leave these to `init_weights`, which would also load ImageNet's weights.
    if hasattr(model, "level_embed"):
        torch.nn.init.normal_(model.level_embed)
    for layer in model.modules():
        if type(layer).__name__ == "TridentConv":
            torch.nn.init.kaiming_uniform_(layer.weight)
    return model


def losses_and_gradients(model, data):
    model.zero_grad()
    torch.manual_seed(1)
    total, parts = model.parse_losses(model(**model.data_preprocessor(copy.deepcopy(data), True), mode="loss"))
    total.backward()
    return parts, {name: weights.grad for name, weights in model.named_parameters() if weights.requires_grad}
