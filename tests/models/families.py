"""Each shipped family of detectors, made tiny. As a script, it is one of two ranks that take steps with each."""

import json
import sys
from pathlib import Path

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.runner import Runner

import pi_mmdet.plugins  # noqa: F401
from tests.models.batches import batch, sample, shipped

STOCK_HEADS = {
    "retinanet_r50_fpn": "RetinaHead",
    "fcos_r50_fpn": "FCOSHead",
    "rtmdet_tiny": "RTMDetSepBNHead",
    "detr_r50": "DETRHead",
}
FAMILIES = (*STOCK_HEADS, "cascade_rcnn_r50_fpn")
BOXES = [[2, 2, 30, 60], [34, 4, 62, 50], [20, 30, 44, 62]]


def tiny(family):
    cfg = shipped(f"{family}_bdd")
    model = cfg.model
    model.backbone.init_cfg = None
    if family == "rtmdet_tiny":
        model.backbone.widen_factor = 1 / 16
        model.neck.update(in_channels=[16, 32, 64], out_channels=8)
        model.bbox_head.update(in_channels=8, feat_channels=8)
        return cfg
    model.backbone.update(depth=18, base_channels=4, stem_channels=4)
    model.neck.update(in_channels=[32] if family == "detr_r50" else [4, 8, 16, 32], out_channels=8)
    if family == "detr_r50":
        model.update(num_queries=8, test_cfg=dict(max_per_img=8), positional_encoding=dict(num_feats=4))
        model.bbox_head.embed_dims = 8
        for coder in (model.encoder, model.decoder):
            coder.num_layers = 2
            coder.layer_cfg.ffn_cfg.feedforward_channels = 8
            for part in coder.layer_cfg.values():
                part.embed_dims = 8
    elif family == "cascade_rcnn_r50_fpn":
        model.rpn_head.update(in_channels=8, feat_channels=8)
        model.roi_head.bbox_roi_extractor.out_channels = 8
        for head, stage in zip(model.roi_head.bbox_head, model.train_cfg.rcnn, strict=True):
            head.update(in_channels=8, fc_out_channels=8)
            stage.sampler.num = 16
    else:
        model.bbox_head.update(in_channels=8, feat_channels=8, stacked_convs=1)
        if family == "fcos_r50_fpn":
            model.bbox_head.norm_cfg = dict(type="GN", num_groups=2)
    return cfg


def steps_on_this_rank(family, folder):
    """The first rank sees only DS. The second sees only LS, under other numbers, and then nobody."""
    cfg = tiny(family)
    settings = {key: cfg[key] for key in ("model", "default_scope", "env_cfg", "randomness")}
    runner = Runner.from_cfg(
        Config(dict(settings, group_weights="auto", work_dir=folder, launcher="pytorch", log_level="ERROR"))
    )
    optimiser = runner.build_optim_wrapper(cfg.optim_wrapper)
    before = torch.nn.utils.parameters_to_vector(runner.model.parameters()).clone()
    for second in (BOXES, []):
        boxes, names = (second, ("LS", "DS")) if dist.get_rank() else (BOXES, ("DS", "LS"))
        runner.model.train_step(batch(sample(boxes, [0] * len(boxes), names)), optimiser)
    return {
        "moved": (torch.nn.utils.parameters_to_vector(runner.model.parameters()) - before).abs().sum().item(),
        "sums": runner.message_hub.get_info("group_losses"),
        "weights": [runner.message_hub.get_scalar(f"train/{name}/weight").current() for name in ("DS", "LS")],
    }


if __name__ == "__main__":
    results = {family: steps_on_this_rank(family, f"{sys.argv[1]}/{family}") for family in FAMILIES}
    Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()
