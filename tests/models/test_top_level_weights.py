import re
from pathlib import Path

import pytest
import torch
from mmdet.models import RetinaHead
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper

from pi_mmdet import InputError
from pi_mmdet.plugins.checkpoints.fitting import load_for_fine_tuning
from pi_mmdet.plugins.heads import place_group_weights
from pi_mmdet.plugins.running import load_config, train
from tests.models.batches import batch, build, sample, shipped
from tests.models.families import BOXES, FAMILIES, STOCK_HEADS, tiny

STOCK = {
    "retinanet_r50_fpn": "retinanet/retinanet_r50_fpn_1x_coco.py",
    "fcos_r50_fpn": "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
    "rtmdet_tiny": "rtmdet/rtmdet_tiny_8xb32-300e_coco.py",
    "detr_r50": "detr/detr_r50_8xb2-150e_coco.py",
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
        assert place_group_weights(cfg) is None
        assert head_of(cfg.model).group_weights == {"DS": 5, "LS": 2}
    assert head_of(ours.model).type == head_of(theirs.model).type
    assert ours.model.backbone.init_cfg == theirs.model.backbone.init_cfg
    assert {**ours.optim_wrapper.optimizer, "lr": 0} == {**theirs.optim_wrapper.optimizer, "lr": 0}
    assert ours.optim_wrapper.get("clip_grad") == theirs.optim_wrapper.get("clip_grad")
    assert ours.train_dataloader == shipped("faster_rcnn_r50_fpn_bdd").train_dataloader


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_takes_a_step_with_its_optimiser_and_predicts(family):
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
    assert fresh and all("_cls." in name for name in fresh)


@pytest.mark.parametrize("head", ["roi_head", "rpn_head"])
def test_a_config_that_uses_the_name_as_its_own_variable_means_what_it_did(head):
    cfg = shipped("faster_rcnn_r50_fpn_bdd")
    cfg.group_weights = cfg.model[head].group_weights = {"DS": 5}
    before = cfg.model.to_dict()
    place_group_weights(cfg)
    assert cfg.model.to_dict() == before


def test_the_rpn_can_have_weights_of_its_own():
    cfg = load_config("faster_rcnn_r50_fpn_bdd", {"group_weights.DS": 5, "model.rpn_head.group_weights.DS": 2})
    assert place_group_weights(cfg) is None
    assert (cfg.model.roi_head.group_weights, cfg.model.rpn_head.group_weights) == ({"DS": 5}, {"DS": 2})


@pytest.mark.parametrize("key", ["group_weights.DS", "model.bbox_head.group_weights.DS"])
@pytest.mark.parametrize(
    ("path", "head"),
    [("yolox/yolox_s_8xb8-300e_coco.py", "YOLOXHead"), ("dab_detr/dab-detr_r50_8xb2-50e_coco.py", "DABDETRHead")],
)
def test_another_head_is_told_what_is_supported(path, head, key):
    cfg = stock(path)
    cfg.merge_from_dict({key: 5})
    with pytest.raises(InputError, match=f"{head}.*RetinaNet, FCOS, RTMDet and DETR.*GroupBalancedSampler"):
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
def test_the_heads_own_key_wins_and_resume_compares_the_weights_in_use(config, tmp_path, capsys):
    def resume(weight, steps):
        cfg = load_config(config, {"group_weights.DS": weight, "train_cfg.max_iters": steps}, tmp_path)
        del cfg.model.roi_head.group_weights
        return train(cfg, resume=True, validate=False)

    train(load_config(config, {"group_weights.DS": 3, "train_cfg.max_iters": 1}, tmp_path), validate=False)
    shown = capsys.readouterr().out
    assert "model.roi_head.group_weights is set and wins" in shown and "Eq. 6: DS=5" in shown
    with pytest.raises(InputError, match="group_weights.DS=5, but the config has 3"):
        resume(3, 2)
    assert resume(5, 2).iter == 2


def test_the_manuals_stock_model_takes_our_data(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "train.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```python\n# (atss_\w+\.py)\n(.*?)```", manual, re.S):
        (tmp_path / name).write_text(text)
    cfg = load_config(tmp_path / "atss_bdd.py")
    assert cfg.model.bbox_head.num_classes == len(cfg.train_dataloader.dataset.metainfo.classes)
    assert (cfg.model.type, cfg.train_dataloader.dataset.type) == ("ATSS", "GroupedDataset")
