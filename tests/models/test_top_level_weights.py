import pytest
import torch
from mmdet.models import RetinaHead
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper

from pi_mmdet import InputError
from pi_mmdet.plugins.checkpoints.fitting import load_for_fine_tuning
from pi_mmdet.plugins.checkpoints.provenance import flatten_settings
from pi_mmdet.plugins.heads import place_group_weights
from pi_mmdet.plugins.running import load_config, train
from tests.models.batches import batch, build, sample, shipped
from tests.models.families import FAMILIES, STOCK_HEADS, tiny
from tests.models.shrinking import BOXES, start_epoch

STOCK = {
    "retinanet_r50_fpn": "retinanet/retinanet_r50_fpn_1x_coco.py",
    "fcos_r50_fpn": "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
    "rtmdet_tiny": "rtmdet/rtmdet_tiny_8xb32-300e_coco.py",
    "detr_r50": "detr/detr_r50_8xb2-150e_coco.py",
    "atss_r50_fpn": "atss/atss_r50_fpn_1x_coco.py",
    "gfl_r50_fpn": "gfl/gfl_r50_fpn_1x_coco.py",
    "tood_r50_fpn": "tood/tood_r50_fpn_1x_coco.py",
    "yolox_tiny": "yolox/yolox_tiny_8xb8-300e_coco.py",
    "deformable_detr_r50": "deformable_detr/deformable-detr_r50_16xb2-50e_coco.py",
    "dino_r50": "dino/dino-4scale_r50_8xb2-12e_coco.py",
    "cascade_rcnn_r50_fpn": "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py",
}


def stock(path):
    return Config.fromfile(Config._get_cfg_path(f"mmdet::{path}", "")[0])


def head_of(model):
    return model.roi_head if hasattr(model, "roi_head") else model.bbox_head


@pytest.mark.parametrize("family", FAMILIES)
def test_one_base_line_swaps_the_family(family, tmp_path):
    (tmp_path / "mine.py").write_text(f'_base_ = "pi_mmdet::{family}_bdd.py"\ngroup_weights = dict(DS=5)')
    ours, theirs = load_config(tmp_path / "mine.py", {"group_weights.LS": 2}), stock(STOCK[family])
    theirs.group_weights = {"DS": 5, "LS": 2}
    for cfg in (ours, theirs):
        place_group_weights(cfg)
        assert head_of(cfg.model).group_weights == {"DS": 5, "LS": 2}
    assert head_of(ours.model).type == head_of(theirs.model).type
    assert ours.model.backbone.get("init_cfg") == theirs.model.backbone.get("init_cfg")
    assert {**ours.optim_wrapper.optimizer, "lr": 0} == {**theirs.optim_wrapper.optimizer, "lr": 0}
    assert ours.optim_wrapper.get("clip_grad") == theirs.optim_wrapper.get("clip_grad")
    steps = ours.train_dataloader.dataset.pipeline
    del steps[3 : 5 if family == "yolox_tiny" else 3]
    assert ours.train_dataloader == shipped("faster_rcnn_r50_fpn_bdd").train_dataloader


@pytest.mark.parametrize("family", list(STOCK)[4:10])
def test_stock_model_gives_what_the_shipped_config_writes_out(family):
    taken = load_config("_base_/bdd100k_training", {"stock_model": f"mmdet::{STOCK[family]}"})
    for key in ("model", "optim_wrapper", "param_scheduler"):
        assert settings(taken[key]) == settings(shipped(f"{family}_bdd")[key])


def settings(part):
    return {key: value for key, value in flatten_settings(part) if value is not None and "_scope_" not in key}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_takes_a_step_with_its_optimiser_and_predicts(family):
    start_epoch(0)
    cfg = tiny(family)
    model, data = build(cfg.model), batch(*[sample(BOXES, [0, 1, -1])] * 2)
    counts = {part.num_classes for name, part in model.named_modules() if "bbox_head" in name and hasattr(part, "loss")}
    assert counts == {len(cfg.train_dataloader.dataset.metainfo.classes)}
    assert model.train_step(data, build_optim_wrapper(model, cfg.optim_wrapper))["loss"].isfinite()
    with torch.no_grad():
        assert model.eval().test_step(data)[0].pred_instances.bboxes.isfinite().all()


@pytest.mark.parametrize("family", STOCK_HEADS)
def test_fine_tuning_on_other_classes_keeps_a_one_stage_models_box_layers(family):
    model = build(tiny(family).model)
    fresh = load_for_fine_tuning(model, model.state_dict(), "coco.pth", new_classes=True)
    assert fresh and all("cls" in name or "label_embedding" in name for name in fresh)
    assert ("dn_query_generator.label_embedding.weight" in fresh) == (family == "dino_r50")


def test_a_variable_of_that_name_may_also_give_the_heads_own_weights():
    cfg = shipped("faster_rcnn_r50_fpn_bdd")
    cfg.group_weights = cfg.model.roi_head.group_weights = {"DS": 5}
    before = cfg.model.to_dict()
    place_group_weights(cfg)
    assert cfg.model.to_dict() == before


@pytest.mark.parametrize(
    ("option", "message"),
    [({"model.roi_head.group_weights.DS": 5}, "only one can be used"), ({"model.rpn_head.group_weights.DS": 3}, "RPN")],
)
def test_top_level_weights_that_could_mean_two_things_are_refused(option, message):
    with pytest.raises(InputError, match=message):
        place_group_weights(load_config("faster_rcnn_r50_fpn_bdd", {"group_weights.DS": 3, **option}))


def test_the_rpn_can_have_weights_of_its_own():
    cfg = load_config("faster_rcnn_r50_fpn_bdd", {"group_weights.DS": 5, "model.rpn_head.group_weights.DS": 2})
    place_group_weights(cfg)
    assert (cfg.model.roi_head.group_weights, cfg.model.rpn_head.group_weights) == ({"DS": 5}, {"DS": 2})


@pytest.mark.parametrize("key", ["group_weights.DS", "model.bbox_head.group_weights.DS"])
@pytest.mark.parametrize(
    ("path", "head"),
    [("paa/paa_r50_fpn_1x_coco.py", "PAAHead"), ("ghm/retinanet_r50_fpn_ghm-1x_coco.py", "RetinaHead with GHMC")],
)
def test_another_head_is_told_what_is_supported(path, head, key):
    cfg = stock(path)
    cfg.merge_from_dict({key: 5})
    with pytest.raises(InputError, match=f"{head}.*RetinaNet.*DINO.*GroupBalancedSampler"):
        place_group_weights(cfg)


def test_a_users_own_head_cannot_swallow_the_top_level_weights():
    class OwnHead(RetinaHead):
        def __init__(self, **anything):
            pass

    cfg = load_config("retinanet_r50_fpn_bdd", {"group_weights.DS": 5, "model.bbox_head.type": OwnHead})
    with pytest.raises(InputError, match="cannot weight the loss of OwnHead"):
        place_group_weights(cfg)


def test_the_roi_heads_key_on_a_one_stage_model_is_pointed_to_the_top_level():
    with pytest.raises(InputError, match="RetinaNet has no roi_head.*top level"):
        place_group_weights(load_config("retinanet_r50_fpn_bdd", {"model.roi_head.group_weights.DS": 5}))


@pytest.mark.slow
def test_resume_compares_the_weights_in_use_however_they_were_given(config, checkpoint, tmp_path):
    def resume(weight):
        cfg = load_config(config, {"group_weights.DS": weight, "train_cfg.max_iters": 3}, tmp_path)
        del cfg.model.roi_head.group_weights
        return train(cfg, resume=str(checkpoint), validate=False)

    with pytest.raises(InputError, match="group_weights.DS=5, but the config has 3"):
        resume(3)
    assert resume(5).iter == 3
