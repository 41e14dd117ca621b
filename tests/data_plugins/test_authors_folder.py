"""The folder that the paper's `get_data.sh` makes, filled with synthetic scenes."""

import json
import shutil
from collections import Counter

import pytest

from pi_mmdet import InputError
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.grouping.counts import group_counts
from pi_mmdet.plugins.running import load_config, train
from pi_mmdet.plugins.running import test as score

CLASSES = ["bike", "bus", "car", "motor", "person", "rider", "traffic light", "traffic sign", "train", "truck"]
TONES = {"LS": "LS", "DS": "DS", "unknown": "A person, cannot determine skin type"}


def boxes_of(streets, split):
    labels = LabelSource.from_dataset_config(dict(split=split, data_root=streets, cache=False)).load()
    for box, tone in zip(labels.boxes.itertuples(), labels.attribute("skin_tone").astype(object), strict=True):
        name = labels.images["name"][box.image]
        yield name, box.category, [box.x, box.y, box.w, box.h], TONES.get(tone, "Not a person")


def as_coco(boxes):
    names = sorted({name for name, *_ in boxes})
    annotations = [
        dict(id=number, image_id=names.index(name), category_id=CLASSES.index(kind) + 1, bbox=box, fitz_category=tone)
        | dict(segmentation=[[0, 0]], iscrowd=0)
        for number, (name, kind, box, tone) in enumerate(boxes)
    ]
    return dict(
        images=[dict(id=number, file_name=name) for number, name in enumerate(names)],
        categories=[dict(id=number + 1, name=name) for number, name in enumerate(CLASSES)],
        annotations=annotations,
    )


@pytest.fixture
def datasets(streets, tmp_path):
    root = tmp_path / "datasets"
    shutil.copytree(streets / "images", root / "bdd100k" / "images")
    training, validation = list(boxes_of(streets, "train")), list(boxes_of(streets, "val"))
    another_set = as_coco([(*box[:3], "DS") for box in training])
    files = {
        "cocostyle/train/bdd100k_train_large.json": as_coco(training),
        "cocostyle/train/bdd100k_train.json": another_set,
        "cocostyle/train/bdd100k_train_equal.json": another_set,
        "cocostyle/bdd100k_val_all_coco.json": as_coco(validation),
        "bdd100kstyle/bdd100k.json": [
            dict(name=name.removesuffix(".jpg"), category=kind, bbox=[x, y, x + w - 1, y + h - 1], fitz_category=tone)
            for name, kind, (x, y, w, h), tone in validation
        ],
    }
    for name, content in files.items():
        (root / "annotations" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "annotations" / name).write_text(json.dumps(content))
    return root


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("has_own_labels", [False, True])
@pytest.mark.parametrize("layout", ["above", "beside", "inside"])
def test_each_split_has_the_authors_people(streets, datasets, layout, has_own_labels, split):
    if has_own_labels:
        shutil.copytree(streets / "labels", datasets / "bdd100k" / "labels")
    if layout == "inside":
        (datasets / "annotations").rename(datasets / "bdd100k" / "annotations")
    root = datasets if layout == "above" else datasets / "bdd100k"
    source = LabelSource.from_dataset_config(dict(split=split, data_root=root, cache=False))
    assert source.images == datasets / "bdd100k" / "images" / "100k" / split
    assert (source.labels.parent.name == "labels") == has_own_labels
    labels = source.load()
    counts, expected = group_counts(labels).set_index("who")["people"], Counter(b[3] for b in boxes_of(streets, split))
    assert (counts["LS"], counts["DS"]) == (expected["LS"], expected["DS"])
    assert [note.text for note in labels.notes if note.level == "warning"] == []


def test_another_training_set_does_not_stand_in_for_the_papers(datasets):
    (datasets / "annotations/cocostyle/train/bdd100k_train_large.json").unlink()
    with pytest.raises(InputError, match=r"bdd100k_train_large\.json"):
        LabelSource.from_dataset_config(dict(split="train", data_root=datasets))


def test_another_data_sets_annotations_beside_the_root_are_not_read(streets, tmp_path):
    shutil.copytree(streets / "labels", tmp_path / "bdd100k" / "labels")
    (tmp_path / "annotations").mkdir()
    assert LabelSource.from_dataset_config(dict(split="val", data_root=tmp_path / "bdd100k")).groups == ()


@pytest.mark.slow
def test_a_weighted_model_trains_and_is_scored_on_it(datasets, tmp_path):
    cfg = load_config("faster_rcnn_small_synthetic", work_dir=tmp_path / "run")
    cfg.merge_from_dict({"model.roi_head.group_weights.DS": 5, "train_cfg.max_iters": 1, "test_evaluator.resamples": 0})
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset.update(data_root=str(datasets), cache=False)
    train(cfg, validate=False)
    assert {"inequity/LS/AP", "inequity/DS/AP"} <= score(cfg, tmp_path / "run" / "iter_1.pth").keys()
