"""Detectron's checkpoints and box conventions, against values worked by hand."""

import math
import os
import pickle
import re
import shutil
import struct

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from pi_mmdet import InputError
from pi_mmdet.plugins.checkpoints import fitting, provenance
from pi_mmdet.plugins.checkpoints.sources import load_from_file, load_from_url
from pi_mmdet.plugins.running import load_config
from pi_mmdet.study.running import load_design

BACKBONES = {"r50_c4": "R-50-C4", "r50_fpn": "R-50-FPN", "r101_fpn": "R-101-FPN", "x101_32x8d_fpn": "X-101-32x8d-FPN"}
NAMES = [f"{model}_rcnn_{backbone}" for model in ("faster", "mask") for backbone in BACKBONES]


@pytest.fixture(autouse=True)
def mmdet_scope():
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


@pytest.fixture(scope="module")
def fpn():
    return load_config("faster_rcnn_r50_fpn_detectron").model


class Python2Pickler(pickle._Pickler):
    """Writes an array's bytes as Python 2's `str`."""

    dispatch = pickle._Pickler.dispatch | {
        bytes: lambda self, data: self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)
    }


def save(path, blobs):
    with path.open("wb") as file:
        arrays = {name: np.array(value, np.float32) for name, value in blobs.items()}
        Python2Pickler(file, 2).dump({"blobs": arrays, "cfg": "MODEL: {}"})
    return str(path)


def few_blobs(**more):
    return {"conv1_w": [1], "cls_score_w": np.arange(81)[:, None], "cls_score_b": np.arange(81), **more}


def blob_names(name):
    """Every parameter of one of the eight models, as Detectron names it."""
    counts = [3, 4, 6 if "r50" in name else 23, 3]
    convolutions = [
        f"res{stage}_{block}_branch{branch}"
        for stage, count in enumerate(counts, 2)
        for block in range(count)
        for branch in ["2a", "2b", "2c", *(["1"] if block == 0 else [])]
    ]
    layers = [f"{each}{'_fpn2' * ('fpn' in name)}" for each in ("conv_rpn", "rpn_cls_logits", "rpn_bbox_pred")]
    layers += ["cls_score", "bbox_pred", *(["conv5_mask", "mask_fcn_logits"] if "mask" in name else [])]
    if "fpn" in name:
        sums = [f"res{stage}_{count - 1}_sum" for stage, count in enumerate(counts, 2)]
        layers += ["fc6", "fc7", *(f"fpn_{each}" for each in sums), f"fpn_inner_{sums[3]}"]
        layers += [f"fpn_inner_{each}_lateral" for each in sums[:3]]
        layers += [f"_[mask]_fcn{number}" for number in range(1, 5) if "mask" in name]
    yield from ("conv1_w", "res_conv1_bn_s", "res_conv1_bn_b")
    yield from (f"{each}_{kind}" for each in convolutions for kind in ("w", "bn_s", "bn_b"))
    yield from (f"{each}_{kind}" for each in layers for kind in "wb")


@pytest.mark.parametrize("name", NAMES)
def test_each_config_has_a_place_for_every_blob_and_names_its_own_file(name, tmp_path):
    cfg = load_config(f"{name}_detectron")
    with torch.device("meta"):
        wanted = {key for key in MODELS.build(cfg.model).state_dict() if not key.endswith("num_batches_tracked")}
    blobs = dict.fromkeys(blob_names(name), np.zeros(81))
    blobs["res2_0_branch2b_w"] = np.zeros((256, 8, 3, 3) if "x101" in name else (64, 64, 3, 3))
    checkpoint = load_from_file(save(tmp_path / "model_final.pkl", blobs))
    assert checkpoint["state_dict"].keys() == wanted
    assert provenance.input_mismatch(checkpoint, cfg.model) is None
    model, backbone = name.split("_rcnn_")
    assert f"/12_2017_baselines/e2e_{model}_rcnn_{BACKBONES[backbone]}_1x.yaml." in cfg.load_from
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (1422, 800)
    assert cfg.model.data_preprocessor.pad_size_divisor == 32
    assert cfg.model.roi_head.bbox_roi_extractor.roi_layer.sampling_ratio == (2 if "fpn" in name else 0)


def test_the_background_moves_and_leftovers_are_dropped(tmp_path):
    leftovers = dict.fromkeys(["conv1_b", "res2_0_branch2a_b", "fc1000_w", "pred_b", "conv1_w_momentum", "lr"], 1)
    blobs = few_blobs(bbox_pred_b=np.arange(324), mask_fcn_logits_b=np.arange(81), **leftovers)
    checkpoint = load_from_file(save(tmp_path / "model.pkl", blobs))
    assert {
        key.removeprefix("roi_head."): value.flatten().tolist() for key, value in checkpoint["state_dict"].items()
    } == {
        "backbone.conv1.weight": [1],
        "bbox_head.fc_cls.weight": [*range(1, 81), 0],
        "bbox_head.fc_cls.bias": [*range(1, 81), 0],
        "bbox_head.fc_reg.bias": [*range(4, 324)],
        "mask_head.conv_logits.bias": [*range(1, 81)],
    }
    assert provenance.trained_classes(checkpoint)[:2] == ("person", "bicycle")


def test_batch_norm_only_scales_and_shifts(tmp_path):
    checkpoint = load_from_file(save(tmp_path / "model.pkl", few_blobs(res_conv1_bn_s=[3], res_conv1_bn_b=[-1])))
    norm = torch.nn.BatchNorm2d(1).eval()
    weights = fitting.weights_in(checkpoint, "model.pkl")
    norm.load_state_dict({key.rpartition(".")[2]: value for key, value in weights.items() if "bn1" in key})
    assert norm(torch.full((1, 1, 1, 1), 1000.0)).item() == pytest.approx(2999, abs=1e-3)


def test_a_config_with_other_conventions_is_refused(tmp_path):
    checkpoint = load_from_file(save(tmp_path / "model.pkl", few_blobs()))
    stock = load_config("faster_rcnn_r50_c4_coco").model
    assert "data_preprocessor.mean" in provenance.input_mismatch(checkpoint, stock)
    stock.data_preprocessor.mean = [102.9801, 115.9465, 122.7717]
    assert "DetectronAnchorGenerator" in provenance.input_mismatch(checkpoint, stock)


def test_no_code_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"blobs": {"conv1_w": Trap()}}, 2))
    with pytest.raises(InputError, match="nothing in it was run"):
        load_from_file(str(tmp_path / "model.pkl"))
    assert not (tmp_path / "ran").exists()


def test_other_pkl_files(tmp_path):
    path = tmp_path / "model.pkl"
    with pytest.raises(InputError, match="not a Faster or Mask R-CNN"):
        load_from_file(save(path, {"conv1_w": [1], "fc1000_w": [1]}))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        load_from_file(str(path))
    for zipped in (True, False):
        torch.save({"weight": torch.ones(1)}, path, _use_new_zipfile_serialization=zipped)
        assert load_from_file(str(path))["weight"] == 1


def test_files_of_one_name_are_each_downloaded_once(tmp_path, monkeypatch):
    downloads = []

    def download(url, target, progress):
        downloads.append(url)
        shutil.copy(save(tmp_path / "served.pkl", few_blobs(conv1_w=[int(re.search(r"/(\d)/", url)[1])])), target)

    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path / "hub"))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    for number in (1, 2, 1):
        state = load_from_url(f"https://example.org/{number}/model_final.pkl")["state_dict"]
        assert state["backbone.conv1.weight"] == number
    assert len(downloads) == 2


def test_anchors(fpn):
    finest = TASK_UTILS.build(fpn.rpn_head.anchor_generator).base_anchors[0]
    assert finest.tolist() == [[-22, -10, 26, 14], [-14, -14, 18, 18], [-10, -22, 14, 26]]
    # Faster R-CNN's published anchors count pixels from 1.
    classic = dict(type="DetectronAnchorGenerator", strides=[16], ratios=[0.5, 1, 2], scales=[8, 16, 32])
    anchors = TASK_UTILS.build(classic).base_anchors[0] + torch.tensor([1, 1, 0, 0])
    assert anchors[[0, 1, 3, 8]].tolist() == [
        [-83, -39, 100, 56],
        [-175, -87, 192, 104],
        [-55, -55, 72, 72],
        [-167, -343, 184, 360],
    ]


@pytest.mark.parametrize(
    ("deltas", "shape", "box"),
    [
        ([0, 0, 0, 0], (100, 200), [10, 20, 30, 60]),
        ([5, -2.5, 5 * math.log(2), 0], (100, 200), [10, 10, 50, 50]),
        ([1000, -1000, 0, 0], (100, 200), [199, 0, 200, 1]),
        ([0, 0, 5 * math.log(1000), 5 * math.log(0.001)], None, [20 - 625, 39.98, 20 + 625, 40.02]),
    ],
)
def test_box_decoding(fpn, deltas, shape, box):
    coder = TASK_UTILS.build(fpn.roi_head.bbox_head.bbox_coder)
    decoded = coder.decode(torch.tensor([[10.0, 20, 30, 60]]), torch.tensor([deltas]).float(), max_shape=shape)
    assert decoded[0].tolist() == pytest.approx(box, abs=1e-3)


@pytest.mark.parametrize(("side", "stride"), [(111, 4), (112, 8), (223, 8), (224, 16), (448, 32)])
def test_pooling_runs_from_the_first_pixel_to_the_last_on_the_whole_boxs_level(fpn, side, stride):
    extractor = MODELS.build({**fpn.roi_head.bbox_roi_extractor, "out_channels": 1})
    ramps = [torch.arange(640.0 // each).expand(1, 1, 640 // each, -1) for each in (4, 8, 16, 32)]
    pooled = extractor(ramps, torch.tensor([[0, 32.0, 32, 32 + side, 32 + side]]))
    centres = [(32 + (side - 1) * (column + 0.5) / 7) / stride for column in range(7)]
    assert pooled[0, 0, 0].tolist() == pytest.approx(centres, abs=1e-4)


def test_nms_counts_both_end_pixels_and_the_last_pixel_is_scaled(fpn):
    head = MODELS.build(
        {**fpn.roi_head, "test_cfg": fpn.test_cfg.rcnn}
        | {"bbox_head": {**fpn.roi_head.bbox_head, "num_classes": 1, "fc_out_channels": 1}}
    )
    for weights in head.parameters():
        weights.data.zero_()
    # In Detectron's terms, columns 8 to 11 and 9 to 12: an IoU of 3/5, which would be 2/4 without the end pixels.
    proposals = InstanceData(bboxes=torch.tensor([[8.0, 20, 12, 41], [9, 20, 13, 41]]))
    sample = DetDataSample(metainfo=dict(img_shape=(64, 64), scale_factor=(2.0, 4.0)))
    with torch.no_grad():
        (found,) = head.predict([torch.zeros(1, 256, 16, 16)] * 4, [proposals], [sample], rescale=True)
    assert found.bboxes.tolist() == [[4, 5, 11 / 2 + 1, 40 / 4 + 1]]


@pytest.mark.parametrize(("study", "suffix"), [("paper", "coco"), ("paper_detectron", "detectron")])
def test_the_papers_studies_test_at_the_authors_size(study, suffix):
    models = load_design(f"studies/{study}").study.models
    assert [models[name].config for name in NAMES] == [f"{name}_{suffix}.py" for name in NAMES]
    assert all(model.options["test_dataloader.dataset.pipeline.1.scale"] == (1422, 800) for model in models.values())
