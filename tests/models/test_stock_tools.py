"""MMDetection's own train.py, with the lines that docs/install.md tells its users to add."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mmdet
import pytest
from PIL import Image

from pi_mmdet.plugins.running import load_config

STOCK_TRAIN = Path(mmdet.__file__).parent / ".mim" / "tools" / "train.py"
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "install.md"

# What a user already has: a stock model, here made narrow, on their own COCO files.
OWN_CONFIG = """\
_base_ = "mmdet::{base}"
files = dict(data_root={root!r}, data_prefix=dict(img="images"), metainfo=dict(classes=("person",)))
loader = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(**loader, dataset=dict(**files, ann_file="train.json", indices=2))
val_dataloader = dict(**loader, dataset=dict(**files, ann_file="val.json"))
train_cfg = dict(max_epochs=1)
default_hooks = dict(logger=dict(interval=1))
_base_.train_dataloader.dataset.pipeline[2].scale = _base_.val_dataloader.dataset.pipeline[1].scale = (128, 72)
_base_.model.backbone.update(depth=18, base_channels=4, stem_channels=4, init_cfg=None)
_base_.model.neck.update(in_channels=[4, 8, 16, 32], out_channels=8)
"""
RETINANET = """\
_base_.model.bbox_head.update(num_classes=1, in_channels=8, feat_channels=8)
_base_.model.test_cfg.score_thr = 0
"""
CASCADE = """\
_base_.model.rpn_head.update(in_channels=8, feat_channels=8)
_base_.model.roi_head.bbox_roi_extractor.out_channels = 8
[head.update(num_classes=1, in_channels=8, fc_out_channels=8) for head in _base_.model.roi_head.bbox_head]
"""


@pytest.fixture
def coco_files(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes / "images" / "100k", "images")
    for split in ("train", "val"):
        frames = json.loads((scenes / "labels" / f"bdd100k_labels_images_{split}.json").read_text())
        images, boxes = [], []
        for number, frame in enumerate(frames, 1):
            path = scenes / "images" / "100k" / split / frame["name"]
            width, height = Image.open(path).size
            images.append({"id": number, "file_name": f"{split}/{path.name}", "width": width, "height": height})
            for label in frame["labels"]:
                x1, y1, x2, y2 = (label["box2d"][key] for key in ("x1", "y1", "x2", "y2"))
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "category_id": 1}
                boxes.append({**box, "id": len(boxes) + 1, "image_id": number})
        content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
        Path(f"{split}.json").write_text(json.dumps(content))
        rows = [f"{box['id']},{('LS', 'DS')[box['id'] % 2]}" for box in boxes]
        Path(f"{split}_groups.csv").write_text("\n".join(["annotation_id,skin_tone", *rows]))
    return tmp_path


@pytest.mark.parametrize(
    ("base", "narrow", "blocks"),
    [
        ("retinanet/retinanet_r50_fpn_1x_coco.py", RETINANET, 2),
        ("cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py", CASCADE, 1),
    ],
    ids=["RetinaNet with both", "Cascade R-CNN with the metric"],
)
def test_stock_train_py_runs_with_the_added_lines(coco_files, lean_environment, base, narrow, blocks):
    added = re.findall(r"```python\n(.*?)```", MANUAL.read_text().partition("## In your own MMDetection")[2], re.S)
    Path("own.py").write_text(OWN_CONFIG.format(base=base, root=str(coco_files)) + narrow)
    Path("fair.py").write_text("\n".join(['_base_ = "own.py"', *added[:blocks]]))
    shown = subprocess.check_output([sys.executable, STOCK_TRAIN, "fair.py"], env=lean_environment, text=True)
    assert "ann_file" not in load_config("fair.py").test_evaluator
    assert "inequity/DS/AP75: " in shown and "inequity/LS/AP75: " in shown
    assert ("DS/loss: " in shown) == (blocks == 2)
