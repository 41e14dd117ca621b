"""Each shipped family of detectors, made tiny. Two ranks take steps with each."""

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.runner import Runner

from tests.models.batches import batch, build, losses_and_gradients, sample, shipped
from tests.models.shrinking import BOXES, shrunk, start_epoch, with_head

STOCK_HEADS = {
    "retinanet_r50_fpn": "RetinaHead",
    "fcos_r50_fpn": "FCOSHead",
    "rtmdet_tiny": "RTMDetSepBNHead",
    "detr_r50": "DETRHead",
    "atss_r50_fpn": "ATSSHead",
    "gfl_r50_fpn": "GFLHead",
    "tood_r50_fpn": "TOODHead",
    "yolox_tiny": "YOLOXHead",
    "deformable_detr_r50": "DeformableDETRHead",
    "dino_r50": "DINOHead",
}
FAMILIES = (*STOCK_HEADS, "cascade_rcnn_r50_fpn")
#: These divide by counts that they average over the ranks. The others' stock losses depend on how a batch is split.
SHARING_NORMALISERS = [family for family in STOCK_HEADS if family not in ("retinanet_r50_fpn", "detr_r50")]


def tiny(family):
    cfg = shipped(f"{family}_bdd")
    shrunk(cfg.model)
    if "roi_head" in cfg.model:
        for stage in cfg.model.train_cfg.rcnn:
            stage.sampler.num = 16
    return cfg


def weighted_gradient(family, images):
    """The gradient from some of four images, averaged over the ranks, with nothing random and no batch statistics."""
    cfg = with_head(tiny(family).model, group_weights={"DS": 5, "LS": 0.5})
    cfg.data_preprocessor.update(mean=[128] * 3, std=[64] * 3)
    if "dn_cfg" in cfg:
        cfg.dn_cfg.update(label_noise_scale=1e-9, box_noise_scale=1e-9)
    first, second = sample(BOXES, [0, 1, 0]), sample([[0, 0, 64, 64], *BOXES[1:]], [1, -1, 1])
    model, data = build(cfg).eval(), batch(first, first, second, second)
    for layer in getattr(model.bbox_head, "rtm_reg", ()):
        # Boxes of no size would leave the normalisers at their floor of 1, which is for each rank.
        torch.nn.init.constant_(layer.bias, 2)
    # DINO denoises only in training, which it reads from this flag alone.
    model.training = True
    start_epoch(0)
    gradients = losses_and_gradients(model, {key: value[images] for key, value in data.items()})[1]
    joined = torch.cat([each.flatten() for name, each in gradients.items() if each is not None and "head" in name])
    dist.all_reduce(joined, "mean")
    return joined


def steps_on_this_rank(family, folder):
    """The first rank sees only DS. The second sees only LS, under other numbers, and then nobody."""
    cfg = tiny(family)
    settings = {key: cfg[key] for key in ("model", "default_scope", "env_cfg", "randomness")}
    settings.update(group_weights="auto", work_dir=folder, launcher="pytorch", log_level="ERROR")
    runner = Runner.from_cfg(Config(settings, format_python_code=False))
    runner.message_hub.update_info("epoch", 5)
    runner._init_model_weights()
    optimiser = runner.build_optim_wrapper(cfg.optim_wrapper)
    before = torch.nn.utils.parameters_to_vector(runner.model.parameters()).clone()
    for second in (BOXES, [], BOXES):
        boxes, names = (second, ("LS", "DS")) if dist.get_rank() else (BOXES, ("DS", "LS"))
        runner.model.train_step(batch(*[sample(boxes, [0] * len(boxes), names)] * 2), optimiser)
    return {
        "moved": (torch.nn.utils.parameters_to_vector(runner.model.parameters()) - before).abs().sum().item(),
        "sums": runner.message_hub.get_info("group_losses"),
        "weights": [runner.message_hub.get_scalar(f"train/{name}/weight").current() for name in ("DS", "LS")],
    }


def save_this_ranks_results(folder):
    steps = {family: steps_on_this_rank(family, f"{folder}/{family}") for family in FAMILIES}
    own_images = slice(2 * dist.get_rank(), 2 * dist.get_rank() + 2)
    gradients = {family: weighted_gradient(family, own_images) for family in SHARING_NORMALISERS}
    torch.save((steps, gradients), folder / f"{dist.get_rank()}.pth")
    torch.distributed.destroy_process_group()
