import errno
import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import torch
from mmengine.runner import CheckpointLoader

from pi_mmdet import InputError
from pi_mmdet.plugins import running
from pi_mmdet.plugins.checkpoints.resuming import latest_checkpoint, prepare_to_resume

CLASS_BIAS = "roi_head.bbox_head.fc_cls.bias"


@pytest.fixture
def cfg(config, tmp_path):
    return running.load_config(config, work_dir=tmp_path / "run")


@pytest.fixture
def edited(checkpoint, tmp_path):
    def save(edit):
        content = torch.load(checkpoint, weights_only=True)
        edit(content)
        torch.save(content, tmp_path / "edited.pth")
        return str(tmp_path / "edited.pth")

    return save


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def log_of(runner):
    return "".join(path.read_text() for path in Path(runner.log_dir).glob("*.log"))


def other_class(content):
    content["meta"]["dataset_meta"]["classes"] = ("car",)


def three_classes_unnamed(content):
    del content["meta"]["dataset_meta"]
    content["state_dict"][CLASS_BIAS] = torch.zeros(4)


def caffe_style(content):
    content["meta"]["cfg"] = "model = dict(data_preprocessor=dict(bgr_to_rgb=False))"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (other_class, r"trained on 1 class \(car\), but the config has 1 class \(person\)"),
        (three_classes_unnamed, "another shape for roi_head.bbox_head.fc_cls"),
        (lambda content: content["state_dict"].pop(CLASS_BIAS), "no weights for roi_head.bbox_head.fc_cls"),
        (lambda content: content["state_dict"].update({"backbone.layer3.22.conv1.weight": torch.ones(1)}), "no place"),
        (lambda content: content["state_dict"][CLASS_BIAS].fill_(torch.nan), "NaN"),
        (caffe_style, "bgr_to_rgb=False, but the config has True"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_never_scored(cfg, edited, edit, message):
    with pytest.raises(InputError, match=message):
        running.test(cfg, edited(edit))
    assert not Path(cfg.work_dir, "audit").exists()


@pytest.mark.parametrize(
    "option",
    [
        {"model.rpn_head.anchor_generator.scales": [1, 2]},
        {"model.roi_head.bbox_head.bbox_coder.target_stds": (1, 1, 1, 1)},
        {"model.roi_head.bbox_roi_extractor.featmap_strides": [4]},
    ],
    ids=["anchors", "box coding", "strides"],
)
def test_a_checkpoint_is_not_scored_with_another_geometry_of_the_same_shapes(cfg, checkpoint, option):
    cfg.merge_from_dict(option)
    with pytest.raises(InputError, match=f"was trained with {next(iter(option))}="):
        running.test(cfg, checkpoint)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.roi_head.group_weights.DS", 1),
        ("model.rpn_head.group_weights.DS", 2),
        ("model.roi_head.equation", 2),
        ("randomness.seed", 3),
        ("optim_wrapper.optimizer.type", "SGD"),
        ("model.roi_head.bbox_head.loss_bbox.loss_weight", 2),
        ("train_dataloader.dataset.split", "val"),
    ],
)
def test_another_experiments_checkpoint_is_not_resumed(cfg, checkpoint, key, value):
    cfg.merge_from_dict({key: value})
    with pytest.raises(InputError, match=f"trained with {key}=.*, but the config has {value}"):
        running.train(cfg, resume=str(checkpoint), validate=False)


@pytest.mark.parametrize("by_epoch", [False, True])
def test_a_trial_that_is_resumed_for_longer_follows_the_longer_schedule(cfg, by_epoch):
    cfg.param_scheduler = [
        dict(type="LinearLR", start_factor=0.5, by_epoch=False, end=3),
        dict(type="MultiStepLR", milestones=[1, 3], gamma=0.1, by_epoch=by_epoch),
    ]
    cfg.optim_wrapper.paramwise_cfg = dict(bias_lr_mult=2.0)
    cfg.model.roi_head.group_weights = {}
    cfg.train_dataloader.update(batch_size=1, sampler=dict(type="DefaultSampler"), dataset=dict(indices=2))
    cfg.default_hooks.checkpoint.by_epoch = by_epoch
    length = "max_epochs" if by_epoch else "max_iters"
    cfg.train_cfg = {"by_epoch": by_epoch, length: 1 if by_epoch else 2}
    running.train(cfg, validate=False)

    cfg.train_cfg[length], cfg.optim_wrapper.optimizer.lr = 4, 1e-3
    # Naming a weight of 1 makes no other experiment.
    cfg.model.roi_head.group_weights.LS = 1
    runner = running.train(cfg, resume=True, validate=False)
    rates = sorted({group["lr"] for group in runner.optim_wrapper.param_groups})
    assert rates == pytest.approx([1e-5, 2e-5])
    assert {state["step"].item() for state in runner.optim_wrapper.optimizer.state.values()} == {runner.iter}
    assert "optim_wrapper.optimizer.lr=0.002 (now 0.001)" in log_of(runner)


def test_a_run_resumes_after_its_files_have_moved(cfg, checkpoint, scenes, tmp_path):
    cfg.train_dataloader.dataset.data_root = str(shutil.copytree(scenes, tmp_path / "moved"))
    cfg.merge_from_dict({"train_cfg.max_iters": 3, "model.test_cfg.rcnn.score_thr": 0.5})
    assert running.train(cfg, resume=str(checkpoint), validate=False).iter == 3


def test_resuming_a_finished_run_says_that_it_trains_nothing(cfg, checkpoint):
    assert "leaves no step to train" in log_of(running.train(cfg, resume=str(checkpoint), validate=False))


def test_other_classes_stop_a_resume(cfg, edited):
    with pytest.raises(InputError, match="trained on 1 class"):
        running.train(cfg, resume=edited(other_class), validate=False)


def test_bare_weights_cannot_be_resumed(cfg, edited):
    with pytest.raises(InputError, match="no training state"):
        running.train(cfg, resume=edited(lambda content: content.pop("optimizer")), validate=False)


@pytest.mark.parametrize("classes", [("car",), tuple(f"class {number}" for number in range(80))], ids=len)
def test_fine_tuning_starts_the_class_layers_from_scratch_and_downloads_no_backbone(cfg, edited, classes, server):
    def retrain(content):
        content["meta"]["dataset_meta"]["classes"] = classes
        content["state_dict"][CLASS_BIAS] = torch.full((len(classes) + 1,), 7.0)
        content["state_dict"]["rpn_head.rpn_cls.bias"].fill_(7)

    cfg.load_from = edited(retrain)
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint=f"{server}/absent.pth")
    runner = running.train(cfg, resume=True, validate=False)
    assert runner.model.roi_head.bbox_head.fc_cls.bias.abs().max() < 0.1
    assert runner.model.rpn_head.rpn_cls.bias.min() > 6.9
    assert "start from scratch: roi_head.bbox_head.fc_cls, roi_head.bbox_head.fc_reg." in log_of(runner)


def test_fine_tuning_refuses_another_backbone(cfg, edited):
    cfg.load_from = edited(lambda content: content["state_dict"].pop("backbone.conv1.weight"))
    with pytest.raises(InputError, match="same backbone"):
        running.train(cfg, validate=False)


def test_weights_for_the_other_channel_order_are_refused(cfg, edited):
    cfg.load_from = edited(caffe_style)
    with pytest.raises(InputError, match="bgr_to_rgb=False, but the config has True"):
        running.train(cfg, validate=False)
    cfg.merge_from_dict({"load_from": None, "model.data_preprocessor.bgr_to_rgb": False})
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k")
    with pytest.raises(InputError, match="expects RGB input"):
        running.train(cfg, validate=False)


@pytest.fixture
def backbone_weights(checkpoint):
    state = torch.load(checkpoint, weights_only=True)["state_dict"]
    weights = {key.removeprefix("backbone."): value for key, value in state.items() if key.startswith("backbone.")}
    spare = {"fc.bias": torch.ones(1000), "conv1.bias": torch.zeros(16)}
    return {**weights, **spare, "conv1.weight": torch.full_like(weights["conv1.weight"], 0.5)}


def test_a_backbone_starts_from_the_hub(cfg, backbone_weights, tmp_path, monkeypatch):
    asked = []
    safetensors.torch.save_file(backbone_weights, tmp_path / "model.safetensors")

    def download(repository, name, revision):
        asked.append((repository, name, revision))
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint="hf://owner/model@v2")
    assert running.train(cfg, validate=False).model.backbone.conv1.weight.min() > 0.49
    assert asked == [("owner/model", "model.safetensors", "v2")]


def test_weights_of_a_deeper_backbone_are_refused(cfg, backbone_weights, tmp_path):
    torch.save({**backbone_weights, "layer3.5.conv1.weight": torch.ones(1)}, tmp_path / "deeper.pth")
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint=str(tmp_path / "deeper.pth"))
    with pytest.raises(InputError, match="does not fit model.backbone"):
        running.train(cfg, validate=False)


def test_a_failed_download_names_the_alternative(server, monkeypatch):
    monkeypatch.setattr("mmengine.runner.checkpoint.get_torchvision_models", lambda: {"resnet50": f"{server}/gone.pth"})
    with pytest.raises(InputError, match="404.*init_cfg.checkpoint=hf://timm/resnet50.a1_in1k"):
        CheckpointLoader.load_checkpoint("torchvision://resnet50")


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("through_getattr", [False, True])
def test_a_checkpoint_runs_none_of_its_code(tmp_path, server, by_url, through_getattr, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    code = Calls(getattr, "text", "upper") if through_getattr else Calls(os.mkdir, str(tmp_path / "ran"))
    torch.save({"state_dict": {}, "meta": code}, tmp_path / "stranger.pth")
    with pytest.raises(InputError, match="could run code"):
        CheckpointLoader.load_checkpoint(f"{server if by_url else tmp_path}/stranger.pth")
    assert not (tmp_path / "ran").exists()


def test_resuming_does_not_run_the_config_in_a_checkpoint(cfg, edited, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    cfg.train_cfg.max_iters = 3
    runner = running.train(
        cfg, resume=edited(lambda content: content["meta"].update(config=code, cfg=code)), validate=False
    )
    assert runner.iter == 3 and not (tmp_path / "ran").exists()


def test_a_resumed_run_cannot_delete_a_best_checkpoint_in_another_folder(checkpoint, tmp_path):
    content = torch.load(checkpoint, weights_only=True)
    info = content["message_hub"]["runtime_info"]
    info.update(best_ckpt=str(tmp_path / "thesis.pth"), best_ckpt_AP=str(tmp_path / "run" / "best.pth"))
    prepare_to_resume(content, "stranger.pth", tmp_path / "run")
    assert "best_ckpt" not in info and "best_ckpt_AP" in info


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", None], ids=["empty", "page", "cut short"])
def test_a_damaged_checkpoint_is_named(checkpoint, tmp_path, content):
    (tmp_path / "bad.pth").write_bytes(checkpoint.read_bytes()[:50_000] if content is None else content)
    with pytest.raises(InputError, match="bad.pth is not a whole checkpoint"):
        CheckpointLoader.load_checkpoint(str(tmp_path / "bad.pth"))


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(cfg, checkpoint, monkeypatch):
    shutil.copytree(checkpoint.parent, cfg.work_dir)

    def half_write(path, content):
        with path.open("wb") as file:
            file.write(content[:1000])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_write)
    with pytest.raises(InputError, match="iter_2.pth: No space left"):
        running.train(cfg, validate=False)
    assert [path.read_bytes() for path in Path(cfg.work_dir).glob("*.pth")] == [checkpoint.read_bytes()]


@pytest.mark.parametrize("pointer", ["", "/moved/away/iter_2.pth", "{}/iter_4.pth", None])
def test_the_last_whole_checkpoint_is_found_whatever_the_kill_left(checkpoint, tmp_path, pointer):
    for step in (1, 2):
        shutil.copy(checkpoint, tmp_path / f"iter_{step}.pth")
    (tmp_path / "iter_4.pth").write_bytes(checkpoint.read_bytes()[:50_000])
    if pointer is not None:
        (tmp_path / "last_checkpoint").write_text(pointer.format(tmp_path))
    assert latest_checkpoint(tmp_path) == tmp_path / "iter_2.pth"
