"""A box's group stays with it.

The oracle is stock CocoDataset on a twin file in which each group is a class of its own. With the same random draws,
its boxes must be ours, and its classes our classes and groups.
"""

import random

import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS

from tests.data_plugins.files import PACK, coco_config, write_coco

KINDS = {
    "LS": ("person", "LS"),
    "DS": ("person", "DS"),
    "unsure": ("person", "unknown"),
    "unlabelled": ("person", None),
    "car": ("car", None),
}
CLASSES = ("car", "person")
SIZE = (96, 80)
IMAGES, BOXES = 6, 2 * len(KINDS)
LOAD = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
LOAD_MASKS = [LOAD[0], {**LOAD[1], "with_mask": True}]

CROP = dict(type="RandomCrop", crop_size=(48, 40))
FILTER = dict(type="FilterAnnotations", min_gt_bbox_wh=(10, 10))
DROPPING = {
    "FilterAnnotations": [FILTER],
    "RandomCrop": [CROP],
    "MinIoURandomCrop": [dict(type="MinIoURandomCrop", min_ious=(0.0,), min_crop_size=0.3)],
    "RandomAffine": [dict(type="RandomAffine", max_translate_ratio=0.5)],
    "RandomShift": [dict(type="RandomShift", prob=1, max_shift_px=40)],
    "RandomErasing": [dict(type="RandomErasing", n_patches=3, ratio=(0.3, 0.5), bbox_erased_thr=0.3)],
    "RandomCenterCropPad": [
        dict(type="PhotoMetricDistortion"),
        dict(
            type="RandomCenterCropPad",
            crop_size=(48, 48),
            border=8,
            mean=[0, 0, 0],
            std=[1, 1, 1],
            to_rgb=True,
            test_pad_mode=None,
        ),
    ],
    "CachedMosaic": [dict(type="CachedMosaic", img_scale=SIZE, max_cached_images=5)],
    "CachedMixUp": [dict(type="CachedMixUp", img_scale=SIZE, max_cached_images=3)],
    "MosaicAndMixUp": [dict(type="MosaicAndMixUp", prob=1, mixup=1)],
    "RandomChoice": [dict(type="RandomChoice", transforms=[[CROP], [dict(type="RandomFlip", prob=1.0), FILTER]])],
    "RandomOrder": [dict(type="RandomOrder", transforms=[CROP, FILTER, dict(type="Expand")])],
    "AutoAugment": [dict(type="AutoAugment", policies=[[dict(type="TranslateX", prob=1, level=10), FILTER]])],
}
MIXING = {
    "Mosaic": [dict(type="Mosaic", img_scale=SIZE)],
    "MixUp": [dict(type="MixUp", img_scale=SIZE)],
    "CopyPaste": [dict(type="CopyPaste", bbox_occluded_thr=2, mask_occluded_thr=100)],
    "YOLOX": [
        dict(type="Mosaic", img_scale=SIZE),
        dict(type="RandomAffine"),
        dict(type="MixUp", img_scale=SIZE),
        FILTER,
    ],
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    rng = np.random.default_rng(0)
    ours, stock = [[] for _ in range(IMAGES)], [[] for _ in range(IMAGES)]
    for image in range(IMAGES):
        for kind in rng.permutation([*KINDS, *KINDS]):
            x, y, w, h = (int(rng.integers(low, high)) for low, high in ((0, 70), (0, 54), (5, 25), (5, 25)))
            outline = [[x, y, x + w, y, x + w / 2, y + h]]
            box = {"bbox": [x, y, w, h], "segmentation": outline, "iscrowd": int(len(ours[image]) == 3)}
            ours[image].append({**box, "category": KINDS[kind][0], "skin_tone": KINDS[kind][1]})
            stock[image].append({**box, "category": str(kind)})
    folder = tmp_path_factory.mktemp("twins")
    return (
        write_coco(folder, ours, categories=CLASSES, size=SIZE),
        write_coco(folder, stock, categories=tuple(KINDS), size=SIZE, name="stock.json"),
    )


def build_both(twins, pipeline, wrap=lambda config: config):
    ours = coco_config(twins[0], pipeline=pipeline, metainfo=dict(classes=CLASSES), assume=["crowds-are-crowds"])
    stock = coco_config(twins[1], "CocoDataset", pipeline=pipeline, metainfo=dict(classes=tuple(KINDS)))
    return DATASETS.build(wrap(ours)), DATASETS.build(wrap(stock))


def draw(dataset):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return [dataset[index % len(dataset)]["data_samples"] for index in range(2 * IMAGES)]


def assert_same_boxes(ours, stock):
    counts = set()
    for sample, twin in zip(draw(ours), draw(stock), strict=True):
        for field in ("gt_instances", "ignored_instances"):
            got, expected = sample.get(field), twin.get(field)
            names = [sample.group_names[code] if code >= 0 else None for code in got.groups.tolist()]
            kinds = list(zip([CLASSES[label] for label in got.labels], names, strict=True))
            assert kinds == [list(KINDS.values())[int(label)] for label in expected.labels]
            assert got.groups.dtype == got.labels.dtype == torch.int64
            assert torch.equal(got.bboxes.tensor, expected.bboxes.tensor)
            assert "masks" not in expected or np.array_equal(got.masks.masks, expected.masks.masks)
        counts.add(len(sample.gt_instances) + len(sample.ignored_instances))
    assert counts != {BOXES}, "the transform dropped and added nothing, so nothing was tested"


@pytest.mark.parametrize("name", DROPPING)
def test_transforms_of_one_image(twins, name):
    assert_same_boxes(*build_both(twins, LOAD + DROPPING[name] + PACK))


@pytest.mark.parametrize("name", MIXING)
def test_transforms_that_mix_images(twins, name):
    def mixed(config):
        return dict(type="MultiImageMixDataset", dataset=config, pipeline=MIXING[name] + PACK)

    assert_same_boxes(*build_both(twins, (LOAD_MASKS if name == "CopyPaste" else LOAD) + [FILTER], mixed))


@pytest.mark.parametrize("filter_lost", [{}, {"filter_lost_elements": True}])
def test_albumentations(twins, filter_lost):
    fields = dict(label_fields=["gt_bboxes_labels", "gt_ignore_flags"], **filter_lost)
    albu = dict(
        type="Albu",
        transforms=[dict(type="RandomCrop", height=50, width=60)],
        bbox_params=dict(type="BboxParams", format="pascal_voc", min_visibility=0.3, **fields),
    )
    assert_same_boxes(*build_both(twins, [*LOAD, albu, *PACK]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda config: dict(type="RepeatDataset", times=2, dataset=config),
        lambda config: dict(
            type="ConcatDataset", datasets=[config, dict(type="RepeatDataset", times=1, dataset=config)]
        ),
        lambda config: dict(type="ClassBalancedDataset", oversample_thr=1e-3, dataset=config),
    ],
    ids=["Repeat", "Concat", "ClassBalanced"],
)
def test_wrappers(twins, wrap):
    assert_same_boxes(*build_both(twins, [*LOAD_MASKS, CROP, *PACK], wrap))


def test_each_branch_of_a_multi_branch_pipeline_is_decoded(twins):
    branches = dict(type="MultiBranch", branch_field=["whole", "large"], whole=PACK, large=[FILTER, *PACK])
    ours, stock = build_both(twins, [*LOAD, branches])
    for branch in ("whole", "large"):
        sample, twin = ours[0]["data_samples"][branch], stock[0]["data_samples"][branch]
        is_ls = sample.gt_instances.groups == sample.group_names.index("LS")
        assert is_ls.tolist() == (twin.gt_instances.labels == 0).tolist()
        assert sample.gt_instances.labels.max() < len(CLASSES)


def test_an_unpacked_pipeline_shows_plain_labels(twins):
    ours, stock = build_both(twins, [*LOAD, FILTER])
    results, kinds = ours[0], [list(KINDS.values())[label] for label in stock[0]["gt_bboxes_labels"]]
    assert [CLASSES[label] for label in results["gt_bboxes_labels"]] == [category for category, _ in kinds]
    assert [(*ours.metainfo["groups"], None)[code] for code in results["gt_groups"]] == [tone for _, tone in kinds]
