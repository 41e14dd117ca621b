import hashlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.hooks import CheckpointHook

from pi_mmdet import InputError
from pi_mmdet.cli import main
from pi_mmdet.plugins import running
from pi_mmdet.plugins.running.divergence import DivergenceHook
from pi_mmdet.plugins.running.tasks import _build_runner
from tests.data_plugins.files import write_coco
from tests.models.conftest import TOOLS

TTA = """
tta_model = dict(type="DetTTAModel", tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=20))
keys = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "flip", "flip_direction")
flips = [dict(type="RandomFlip", prob=1.0), dict(type="RandomFlip", prob=0.0)]
packing = [dict(type="PackDetInputs", meta_keys=keys)]
tta_pipeline = [*_base_.test_pipeline[:2], dict(type="TestTimeAug", transforms=[flips, packing])]
"""


def command(name, config, work_dir, *arguments):
    return main([name, str(config), *map(str, arguments), "--work-dir", str(work_dir)])


def inheriting(config, folder, text):
    (folder / "mine.py").write_text(f"_base_ = {str(config)!r}\n{text}")
    return folder / "mine.py"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("model.roi_head.group_weights.ds=5", "nobody in the training data is in that group. The groups are: "),
        ("model.rpn_head.group_weights.dark=2", "gives dark a weight of 2"),
        ("model.roi_head.group_weight.DS=5", "unexpected keyword argument 'group_weight'"),
        ("model.roi_head.type=Nothing", "Nothing is not in the mmdet::model registry"),
        ("model.roi_head.bbox_head.num_classes=3", "num_classes is 3, but the data set has 1"),
        ("train_dataloader.dataset.data_root=nowhere", "nowhere"),
        ("val_dataloader.dataset.data_root=nowhere", "nowhere"),
        ("train_dataloader.batch_size=0", "batch_size"),
        ("optim_wrapper.optimizer.type=Eve", "optimiser cannot be built"),
        ("param_scheduler.0.type=Slow", "Slow"),
        ("load_from=absent.pth", "absent.pth is not a file"),
        ("max_iters", "KEY=VALUE"),
        ("model.type.name=x", "--cfg-options cannot be applied"),
        ("alpha=5", "alpha"),
        ("train_cfg.max_iters=ten", "max_iters is 'ten'"),
        ("train_cfg.val_interval=0", "val_interval is 0"),
        ("val_dataloader.dataset.indices=0", "no image left"),
        ("default_hooks.checkpoint.intervall=1", "no option intervall"),
        ("default_hooks.checkpoint.save_best=inequity/ds/AP", "does not log. Did you mean inequity/"),
        ("default_hooks.checkpoint.save_best=inequity/LS-DS/AP", "the largest is not the best"),
    ],
)
def test_a_bad_option_stops_training_before_its_first_step(config, tmp_path, capsys, options, message):
    assert command("train", config, tmp_path, "--cfg-options", options) == 2
    output = capsys.readouterr()
    assert message in output.err and "Iter(train)" not in output.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent.py"], "neither a file nor a shipped config"),
        (["train", "detr_r50_coco"], "is for `pi-mmdet test`"),
        (["test", "mask_rcnn_r50_c4_coco"], "names no checkpoint"),
        (["test", "faster_rcnn_r50_fpn_bdd", "absent.pth"], "absent.pth is not a file"),
        (["test", "detr_r50_coco", "--out", "raw.json"], "must end in .pkl"),
        (["test", "detr_r50_coco", "--cfg-options", "val_evaluator.protocol=shared-images"], "Set test_evaluator."),
        (["test", "detr_r50_coco", "--tta"], "needs tta_model"),
        (["train", "faster_rcnn_r50_fpn_bdd", "--launcher", "slurm"], "only under srun"),
        pytest.param(
            ["train", "faster_rcnn_r50_fpn_bdd", "--amp"],
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
        pytest.param(
            ["test", "detr_r50_coco", "--cfg-options", "test_cfg.fp16=True"],
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_a_bad_command_leaves_nothing_behind(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["model = dict(", "model = undefined", "_base_ = 'absent.py'"])
def test_a_config_that_does_not_run_is_named(tmp_path, capsys, text):
    (tmp_path / "mine.py").write_text(text)
    assert command("train", tmp_path / "mine.py", tmp_path) == 2
    assert "Cannot read the config" in capsys.readouterr().err


def test_an_image_that_breaks_in_a_loaders_worker_is_named_without_a_traceback(config, scenes, tmp_path, capsys):
    root = shutil.copytree(scenes, tmp_path / "data")
    for image in (root / "images" / "100k" / "train").iterdir():
        image.write_bytes(image.read_bytes()[:700])
    options = [f"train_dataloader.dataset.data_root={root}", "train_dataloader.num_workers=1"]
    assert command("train", config, tmp_path, "--cfg-options", *options, "model.roi_head.group_weights.DS=1") == 2
    message = capsys.readouterr().err
    assert "synthetic-train-" in message and "Traceback" not in message


def test_a_pipeline_without_annotations_cannot_be_weighted(config, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(f"_base_ = {str(config)!r}\ndel _base_.train_dataloader.dataset.pipeline[1]")
    assert command("train", tmp_path / "mine.py", tmp_path) == 2
    assert "LoadAnnotations" in capsys.readouterr().err


def test_a_work_folder_may_be_named_by_a_number(config):
    assert running.load_config(config, {"work_dir": 2024}).work_dir == "2024"


def test_a_config_in_the_work_folder_is_not_overwritten(config, tmp_path):
    (tmp_path / "mine.py").write_text(text := f"_base_ = {str(config)!r}  # My notes.")
    assert command("train", tmp_path / "mine.py", tmp_path, "--no-validate") == 0
    assert (tmp_path / "mine.py").read_text() == text


@pytest.mark.parametrize("wrapper", ["data", "dict(_delete_=True, type='RepeatDataset', times=2, dataset=data)"])
def test_a_weighted_group_whose_images_are_all_left_out_is_refused(config, scenes, tmp_path, capsys, wrapper):
    rows = [line.split(",") for line in (scenes / "groups" / "train.csv").read_text().splitlines()[1:]]
    images = sorted(path.name for path in (scenes / "images" / "100k" / "train").iterdir())
    without = next(name for name in images if not any(row[0] == name and row[-1] == "DS" for row in rows))
    text = f"data = dict(_base_.train_dataloader.dataset, indices=[{images.index(without)}], all_images=True)\n"
    mine = inheriting(config, tmp_path, f"{text}train_dataloader = dict(dataset={wrapper})")
    assert command("train", mine, tmp_path) == 2
    assert "no box of that group is trained on" in capsys.readouterr().err


TWO_CLASSES = """
model = dict(roi_head=dict(bbox_head=dict(num_classes=2)))
first, second = (dict(metainfo=dict(classes=names)) for names in (("car", "person"), ("person", "car")))
"""
MIXED_UP = {
    "but the validation set's are person, car": """
train_dataloader, val_dataloader = dict(dataset=first), dict(dataset=second)
""",
    "joins datasets with different classes": """
parts = [dict(_base_.train_dataloader.dataset, **first), dict(_base_.train_dataloader.dataset, **second)]
train_dataloader = dict(dataset=dict(_delete_=True, type="ConcatDataset", datasets=parts))
""",
    "mask_head.num_classes is 1, but the data set has 2": """
model["roi_head"]["mask_head"] = dict(type="FCNMaskHead", in_channels=32, conv_out_channels=8, num_classes=1)
files = dict(ann_file="labels.json", data_root=folder, data_prefix=dict(img="images"), split=None)
train_dataloader = dict(dataset=dict(first, **files))
""",
}


@pytest.mark.parametrize("message", MIXED_UP)
def test_class_lists_that_disagree_stop_training(config, tmp_path, capsys, message):
    write_coco(tmp_path, [[{"skin_tone": "DS", "segmentation": [[4, 4, 14, 4, 9, 24]]}]])
    mine = inheriting(config, tmp_path, f"folder = {str(tmp_path)!r}{TWO_CLASSES}{MIXED_UP[message]}")
    assert command("train", mine, tmp_path) == 2
    assert message in capsys.readouterr().err


def test_a_stock_mask_branch_is_not_trained_without_masks(config, tmp_path, capsys):
    text = "del _base_.model.roi_head['group_weights']\n"
    text += "model = dict(roi_head=dict(type='StandardRoIHead', mask_head=dict(type='FCNMaskHead', in_channels=32)))"
    assert command("train", inheriting(config, tmp_path, text), tmp_path) == 2
    assert "GroupWeightedRoIHead" in capsys.readouterr().err


def test_a_model_is_tested_on_data_of_other_classes_when_the_metric_names_the_models(config, checkpoint, tmp_path):
    options = ["test_dataloader.dataset.metainfo.classes=[car,person]", "test_evaluator.type=PersonDetections"]
    mine = inheriting(config, tmp_path, "del _base_.test_evaluator['resamples']")
    for classes, status in (("person", 0), ("rider", 2)):
        named = f"test_evaluator.model_classes={classes}"
        arguments = [checkpoint, "--out", tmp_path / "raw.pkl", "--cfg-options", *options, named]
        assert command("test", mine, tmp_path, *arguments) == status


def test_the_best_miss_rate_is_the_lowest_whatever_the_group_is_called(config, tmp_path):
    labels = write_coco(tmp_path, [[{"origin": "arab"}, {"origin": "other"}]])
    files = dict(ann_file=str(labels), data_prefix=dict(img=str(tmp_path / "images")), split=None, attribute="origin")
    options = {"val_dataloader.dataset": files, "default_hooks.checkpoint.save_best": "inequity/arab/miss_rate"}
    runner = _build_runner(running.load_config(config, options, tmp_path), ("train", "val"))
    runner._build_training()
    assert [hook.rules for hook in runner.hooks if isinstance(hook, CheckpointHook)] == [["less"]]


@pytest.mark.parametrize(
    ("option", "message"),
    [("model.test_cfg.score_thr", "no score_thr there, only rpn, rcnn"), ("resize.scale", "variable")],
)
def test_an_option_that_nothing_would_read_is_refused(config, option, message):
    running.load_config(config, {"model.test_cfg.rcnn.score_thr": 0.5, "model.test_cfg.rcnn.nms.class_agnostic": True})
    with pytest.raises(InputError, match=message):
        running.load_config(config, {option: 0.5})


def test_a_diverged_training_is_neither_saved_nor_scored(config, tmp_path, capsys):
    options = ["optim_wrapper.optimizer.lr=1e38", "train_cfg.max_iters=3"]
    assert command("train", config, tmp_path, "--cfg-options", *options) == 2
    assert "diverged" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.pth")) and not (tmp_path / "audit").exists()


def test_a_training_whose_steps_are_all_skipped_by_mixed_precision_is_not_scored():
    model, scaler = torch.nn.Linear(1, 1), torch.amp.GradScaler("cpu")
    optimiser = torch.optim.SGD(model.parameters())
    runner = SimpleNamespace(model=model, optim_wrapper=SimpleNamespace(loss_scaler=scaler))

    def overflow(steps):
        for _ in range(steps):
            scaler.scale(model.weight.sum() * torch.inf).backward()
            scaler.step(optimiser)
            scaler.update()
        DivergenceHook().before_val(runner)

    overflow(16)
    with pytest.raises(InputError, match="every step overflows"):
        overflow(16)


def test_flipped_copies_are_merged_under_tta(config, checkpoint, tmp_path):
    (tmp_path / "tta.py").write_text(f"_base_ = {str(config)!r}" + TTA)
    for folder, flags in (("plain", []), ("tta", ["--tta"])):
        assert command("test", tmp_path / "tta.py", tmp_path / folder, checkpoint, *flags) == 0
    plain, merged = ((tmp_path / folder / "audit" / "detections.json").read_text() for folder in ("plain", "tta"))
    assert plain != merged and len(merged) > len(plain) / 2


def test_training_shows_the_weights_act_and_validates(config, tmp_path, capsys):
    options = ["train_dataloader.batch_size=None", "train_dataloader.batch_sampler.type=TotalBatchSampler"]
    options += ["train_dataloader.batch_sampler.total=4", "auto_scale_lr.base_batch_size=8"]
    assert command("train", config, tmp_path, "--auto-scale-lr", "--cfg-options", *options) == 0
    shown = capsys.readouterr().out
    for text in ("Eq. 6: DS=5, LS=1", "DS/rois: ", "LS/loss: ", "inequity/LS/AP75: ", "4 images per step", "LR by 0.5"):
        assert text in shown
    assert "Config:" not in shown and "Config:" in next(tmp_path.glob("*/*.log")).read_text()


def test_testing_saves_predictions_drawings_and_the_audit(config, checkpoint, tmp_path):
    arguments = [checkpoint, "--out", tmp_path / "raw.pkl", "--show-dir", tmp_path / "drawn"]
    assert command("test", config, tmp_path, *arguments) == 0
    assert len(pickle.loads((tmp_path / "raw.pkl").read_bytes())) == len(list((tmp_path / "drawn").iterdir())) == 7
    assert json.loads((tmp_path / "audit" / "audit.json").read_text())


def test_a_failed_gate_fails_the_test_whose_report_names_the_checkpoint(config, checkpoint, tmp_path):
    options = ("test_evaluator.max_gap=5", "test_evaluator.resamples=200", "train_dataloader.dataset.data_root=absent")
    assert command("test", config, tmp_path, checkpoint, "--cfg-options", *options) == 1
    stored = json.loads((tmp_path / "audit" / "audit.json").read_text())
    assert [gate["outcome"] for gate in stored["gates"]] == ["failed"]
    sha256 = hashlib.sha256(checkpoint.read_bytes()).hexdigest()
    assert [(each["path"], each["sha256"]) for each in stored["sources"][-1:]] == [(str(checkpoint), sha256)]
    assert main(["report", str(tmp_path / "audit" / "audit.json"), "--out", str(tmp_path / "again")]) == 0
    assert sha256 in (tmp_path / "again" / "report.html").read_text()


def test_the_tools_find_the_clones_environment_when_it_is_not_activated(tmp_path):
    clone = tmp_path / "a clone"
    shutil.copytree(TOOLS, clone / "tools")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    env = {**os.environ, "PATH": f"{tmp_path / 'bare' / 'bin'}:/usr/bin:/bin", "PYTHONPATH": ""}

    def run():
        return subprocess.run([clone / "tools" / "test.py", "--help"], env=env, capture_output=True, text=True)

    assert (before := run()).returncode == 2 and "make setup" in before.stderr
    (clone / ".venv").symlink_to(Path(sys.prefix))
    assert "--show-dir" in run().stdout


def test_the_doctor_passes_a_whole_data_set(scenes, config, capsys):
    for target in (scenes, config):
        assert main(["doctor", str(target)]) == 0
        shown = capsys.readouterr().out
        for text in (
            f"torch {torch.__version__.partition('+')[0]}",
            "ops are in use",
            "train: 12 images",
            "val: 7 images",
            "DS ",
        ):
            assert text in shown


def test_the_doctor_shows_every_fault_in_one_run(scenes, tmp_path, capsys):
    root = shutil.copytree(scenes, tmp_path / "data")
    (root / "labels" / "bdd100k_labels_images_train.json").unlink()
    (root / "groups" / "val.csv").unlink()
    (image := next((root / "images" / "100k" / "val").iterdir())).unlink()
    assert main(["doctor", str(root)]) == 2
    shown = capsys.readouterr().out
    assert "has no labels for the split 'train'" in shown and image.name in shown and "nobody is in a group" in shown


def test_a_trial_logs_every_step_but_not_every_validation_image(config, tmp_path, capsys):
    running.train(running.load_config(config, {"default_hooks.logger.interval": 5}, tmp_path))
    lines = re.findall(r"Iter\((\w+)\) \[(\d)/", capsys.readouterr().out)
    assert lines == [("train", "1"), ("train", "2"), ("val", "5"), ("val", "7")]
