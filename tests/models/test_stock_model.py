"""`stock_model`: what it takes from a stock config, what overrides it, and what it refuses."""

import re
from pathlib import Path

import pytest
from mmengine.config import Config
from mmengine.runner import Runner

from pi_mmdet import InputError
from pi_mmdet.cli import main
from pi_mmdet.plugins.running import load_config
from pi_mmdet.plugins.stock import reading
from pi_mmdet.study.planning.recipe import Recipe
from pi_mmdet.study.running import load_design
from tests.models.shrinking import shrunk

BASE = '_base_ = "pi_mmdet::_base_/bdd100k_training.py"\n'
ATSS, DINO = "mmdet::atss/atss_r50_fpn_1x_coco.py", "mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py"


@pytest.fixture
def write(tmp_path):
    def config(text, name="mine.py"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return config


def test_the_manuals_example_is_a_whole_config(write):
    manual = (Path(__file__).parents[2] / "docs" / "train.md").read_text(encoding="utf-8")
    path = write(re.search(r"```python\n([^`]*stock_model[^`]*)```", manual)[1])
    cfg = load_config(path)
    assert cfg.model.bbox_head.type.startswith("GroupWeighted") and cfg.model.bbox_head.num_classes == 9
    assert Config.fromfile(path).model == cfg.model


def test_what_is_written_beside_it_lies_on_top_whichever_model_is_chosen_last(write):
    # 0.01 is also the learning rate of the inherited optimiser.
    write(f"{BASE}stock_model = {ATSS!r}\noptim_wrapper = dict(optimizer=dict(lr=0.01))", "parent.py")
    path = write("_base_ = 'parent.py'\nmodel = dict(backbone=dict(depth=101))")
    for options, kind, optimiser in (({}, "ATSS", "SGD"), ({"stock_model": DINO}, "DINO", "AdamW")):
        cfg = load_config(path, {"model.test_cfg.max_per_img": 7, **options})
        assert (cfg.model.type, cfg.model.backbone.depth, cfg.model.test_cfg.max_per_img) == (kind, 101, 7)
        assert (cfg.optim_wrapper.optimizer.type, cfg.optim_wrapper.optimizer.lr) == (optimiser, 0.01)
        assert ("momentum" in cfg.optim_wrapper.optimizer) == (optimiser == "SGD")
        assert "_delete_" not in cfg.pretty_text


@pytest.mark.parametrize("parent", ["", "optim_wrapper = dict(optimizer=dict(lr=0.5))"])
def test_delete_acts_on_the_stock_config(write, parent):
    write(f"{BASE}stock_model = {ATSS!r}\n{parent}", "parent.py")
    path = write("_base_ = 'parent.py'\noptim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=0.1))")
    assert load_config(path).optim_wrapper == dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=0.1))


def test_the_saved_copy_of_a_config_reads_the_same(write, tmp_path):
    cfg = load_config(write(f"{BASE}stock_model = {DINO!r}\nmodel = dict(neck=None)"))
    cfg.dump(tmp_path / "saved.py")
    assert load_config(tmp_path / "saved.py").to_dict() == cfg.to_dict()


@pytest.mark.parametrize(("classes", "count"), [("person", 1), (["car", "person"], 2), ("coco", 80)])
def test_every_stage_takes_the_classes_that_the_options_leave(classes, count):
    stock = "mmdet::seesaw_loss/cascade-mask-rcnn_r101_fpn_seesaw-loss_random-ms-2x_lvis-v1"
    options = {"train_dataloader.dataset.metainfo.classes": classes, "model.roi_head.bbox_head.1.fc_out_channels": 8}
    head = load_config("_base_/bdd100k_training", {"stock_model": stock, **options}).model.roi_head
    parts = [head.mask_head, *head.bbox_head, *(stage.loss_cls for stage in head.bbox_head)]
    assert {part.num_classes for part in parts} == {count}
    assert [stage.fc_out_channels for stage in head.bbox_head] == [1024, 8, 1024]


def test_rtmdet_gets_the_padding_and_the_learning_rate_of_its_real_batch():
    cfg = load_config("faster_rcnn_r50_fpn_bdd", {"stock_model": "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"})
    assert "roi_head" not in cfg.model and cfg.model.data_preprocessor.pad_size_divisor == 32
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(0.004 * (8 / 256) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("atss/atss_r50_fpn_1x_coco.py", "mmdet::FOLDER"),
        ("mmdet::atss_r50_fpn_1x_coco.py", f"Did you mean {ATSS}"),
        ("mmdet::_base_/default_runtime.py", "no model"),
        ("mmdet::_base_/models/retinanet_r50_fpn.py", "no optimiser"),
        ("mmdet::htc/htc_r50_fpn_1x_coco.py", "semantic segmentation labels"),
        ("mmdet::solo/solo_r50_fpn_1x_coco.py", "SOLO is not a detector"),
        ("mmdet::ssd/ssd300_coco.py", "SSDHead is made for one image size"),
        ("mmdet::fast_rcnn/fast-rcnn_r50_fpn_1x_coco.py", "LoadProposals"),
    ],
)
def test_a_config_that_cannot_serve_is_refused_with_the_reason(name, message):
    with pytest.raises(InputError, match=message):
        load_config("_base_/bdd100k_training", {"stock_model": name})


def test_inherited_weights_are_not_dropped_with_the_inherited_model():
    with pytest.raises(InputError, match="would drop the weights in its roi_head"):
        load_config("faster_rcnn_r50_fpn_bdd_alpha5", {"stock_model": ATSS})


def test_a_config_read_before_the_plugins_were_imported_does_not_train_with_the_papers_optimiser(write, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Config, "_merge_a_into_b", reading._stock_merge)
        cfg = reading.read_as_written(write(f"{BASE}stock_model = {DINO!r}"))
    with pytest.raises(InputError, match="too late to replace the inherited optimiser"):
        Runner.from_cfg(cfg)


def tiny_config(config, write, stock):
    model = shrunk(load_config(config.with_name("bare.py"), {"stock_model": stock}).model).to_dict()
    return write(f"_base_ = {str(config.with_name('bare.py'))!r}\nstock_model = {stock!r}\nmodel = {model}")


@pytest.fixture
def unweighted(config):
    config.with_name("bare.py").write_text(config.read_text().replace("group_weights=dict(DS=5)", ""))
    return config


@pytest.mark.parametrize("stock", [DINO, "mmdet::tood/tood_r50_fpn_1x_coco.py"], ids=["DINO", "TOOD"])
def test_one_line_trains_with_weights_and_validates(unweighted, write, tmp_path, capsys, stock):
    options = ["--cfg-options", "group_weights.DS=5", "val_dataloader.dataset.indices=2"]
    assert (
        main(["train", str(tiny_config(unweighted, write, stock)), "--work-dir", str(tmp_path / "run"), *options]) == 0
    )
    shown = capsys.readouterr().out
    assert all(text in shown for text in (stock, "Eq. 6: DS=5", "DS/loss: ", "inequity/all/AP75: "))


def test_a_head_that_cannot_be_weighted_is_refused_by_name_or_says_that_it_is_not(unweighted, write, tmp_path, capsys):
    path = tiny_config(unweighted, write, "mmdet::foveabox/fovea_r50_fpn_4xb4-1x_coco.py")
    command = ["train", str(path), "--work-dir", str(tmp_path / "run"), "--no-validate"]
    assert main([*command, "--cfg-options", "group_weights.DS=5"]) == 2
    assert "cannot weight the loss of FoveaHead" in capsys.readouterr().err and not (tmp_path / "run").exists()
    assert main(command) == 0
    assert "It trains unweighted: FoveaHead" in capsys.readouterr().out


def test_a_study_sweeps_the_model_under_its_other_options(write):
    study = f"""
options = {{"optim_wrapper.optimizer.lr": 0.5, "model.backbone.depth": 101, "group_weights.DS": 5}}
_grid = dict(family=dict(option="stock_model", values=[{ATSS!r}, {DINO!r}]))
models = dict(any=dict(config="pi_mmdet::_base_/bdd100k_training.py", grid=_grid))
outputs = dict(scores=dict(type="scores", models=["any"]))
"""
    design = load_design(write(study), {"seeds": [0]})
    configs = [Recipe(design, variant, None).config for variant in design.select(["any"])]
    heads = [config["model"]["bbox_head"] for config in configs]
    assert [head["type"] for head in heads] == ["GroupWeightedATSSHead", "GroupWeightedDINOHead"]
    assert [head["group_weights"] for head in heads] == [{"DS": 5}] * 2
    assert {(each["optim_wrapper"]["optimizer"]["lr"], each["model"]["backbone"]["depth"]) for each in configs} == {
        (0.5, 101)
    }
