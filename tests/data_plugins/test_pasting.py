"""People are plain colours on black, so the pixels say where each one is, and who."""

import json

import numpy as np
import pytest
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from PIL import Image
from pycocotools import mask as coco_masks

import pi_mmdet.plugins  # noqa: F401
from pi_mmdet.core.errors import InputError

LOAD, PASTE = dict(type="LoadImageFromFile"), dict(type="PasteGroup", group="child", people=3)
#: The channel in which each group is drawn, as the loader orders them.
CHANNEL = {"adult": 0, "child": 2}
#: For each image, its size and its people's group, x, y, width and height. Two of the children touch someone.
SCENES = [
    ((200, 100), [("child", 20, 30, 20, 40), ("adult", 120, 10, 30, 80)]),
    ((400, 200), [("adult", 50, 40, 60, 140), ("crowd", 250, 0, 100, 200)]),
    ((200, 100), [("adult", 60, 20, 30, 60), ("child", 90, 60, 30, 20)]),
]


def build(folder, masks=None, steps=(LOAD, PASTE), **options):
    """With masks, a person is the lower left half of their box."""
    images, annotations = [], []
    for number, ((width, height), people) in enumerate(SCENES):
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[..., 1] = 50 * number + 50
        for group, x, y, w, h in people:
            box = dict(id=len(annotations) + 1, image_id=number, category_id=1, bbox=[x, y, w, h])
            outline = [[x, y, x, y + h, x + w, y + h, *([] if masks else [x + w, y])]]
            (encoded,) = coco_masks.frPyObjects(outline, height, width)
            if masks:
                box["segmentation"] = (
                    outline if masks == "polygons" else encoded | {"counts": encoded["counts"].decode()}
                )
            if group == "crowd":
                annotations.append(box | {"iscrowd": 1})
            else:
                pixels[coco_masks.decode(encoded) > 0] = np.eye(3)[CHANNEL[group]] * 255
                annotations.append(box | {"iscrowd": 0, "attributes": {"age": group}})
        Image.fromarray(pixels[..., ::-1]).save(folder / f"{number}.png")
        images.append(dict(id=number, file_name=f"{number}.png", width=width, height=height))
    labels = dict(images=images, annotations=annotations, categories=[dict(id=1, name="person")])
    (folder / "labels.json").write_text(json.dumps(labels))
    pipeline = [*steps, dict(type="LoadAnnotations", with_mask=bool(masks)), dict(type="PackDetInputs")]
    files = dict(ann_file=str(folder / "labels.json"), data_prefix=dict(img=str(folder)), cache=False)
    with DefaultScope.overwrite_default_scope("mmdet"):
        return DATASETS.build(dict(type="GroupedDataset", attribute="age", pipeline=pipeline, **files, **options))


@pytest.mark.parametrize("masks", [None, "polygons", "run lengths"])
def test_every_label_is_true_of_the_pixels_after_pasting(tmp_path, masks):
    dataset, pasted = build(tmp_path, masks), 0
    np.random.seed(0)
    for index in [0, 1, 2] * 10:
        sample = dataset[index]
        pixels, people = sample["inputs"].numpy(), sample["data_samples"].gt_instances
        original = np.asarray(Image.open(tmp_path / f"{index}.png"))[..., ::-1].transpose(2, 0, 1)
        for _, x, y, w, h in SCENES[index][1]:
            assert (pixels[:, y : y + h, x : x + w] == original[:, y : y + h, x : x + w]).all()
        own = [group for group, *_ in SCENES[index][1] if group != "crowd"]
        groups = [sample["data_samples"].group_names[group] for group in people.groups]
        assert groups == own + ["child"] * (len(groups) - len(own))
        assert not people.labels.any()
        assert (pixels[CHANNEL["adult"]] == original[CHANNEL["adult"]]).all()
        unexplained = (pixels[CHANNEL["child"]] > 127) & (original[CHANNEL["child"]] == 0)
        for position in range(len(own), len(groups)):
            pasted += 1
            left, top, right, bottom = people.bboxes.tensor[position].round().int().tolist()
            window = np.s_[top:bottom, left:right]
            drawn = unexplained[window].copy()
            stated = people.masks.masks[position][window] > 0 if masks else np.ones_like(drawn)
            assert (drawn & stated).sum() / (drawn | stated).sum() > 0.85
            unexplained[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
            # They keep their size and their level, relative to the image. Only a mask can free the second child.
            share, feet = (bottom - top) / pixels.shape[1], bottom / pixels.shape[1]
            is_first = 0.31 <= share <= 0.49 and abs(feet - 0.7) < 0.02
            assert is_first or (masks and 0.15 <= share <= 0.25 and abs(feet - 0.8) < 0.02)
        assert not unexplained.any()
    assert pasted > 20


def test_people_come_only_from_the_images_that_the_dataset_keeps(tmp_path):
    with pytest.raises(InputError, match="nobody of the group child"):
        build(tmp_path, indices=[1, 2])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (dict(test_mode=True), "only for training"),
        (dict(steps=[LOAD, dict(type="RandomFlip", prob=1.0), PASTE]), "must come second"),
        (dict(steps=[LOAD, PASTE | dict(group="Child")]), "groups are: adult, child"),
    ],
)
def test_a_pipeline_in_which_pasting_would_be_wrong_is_refused(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        build(tmp_path, **options)
