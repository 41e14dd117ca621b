"""Training follows the same conventions as the audit."""

import pytest

from pi_mmdet import InputError
from tests.data_plugins.files import coco_dataset, write_coco

VISDRONE = ("ignored regions", "pedestrian", "people", "tricycle", "awning-tricycle")


def instances(labels, **options):
    found = coco_dataset(labels, **options).get_data_info(0)["instances"]
    return [(each["bbox"], each["bbox_label"], each["ignore_flag"]) for each in found]


def test_flags_and_rotation_reach_the_model(tmp_path):
    rotated = {"bbox": [10, 20, 20, 10], "attributes": {"rotation": 90}}
    labels = write_coco(tmp_path, [[rotated, {"difficult": 1}, {"IsGroupOf": 1}, {"ignore": 1, "vis_ratio": 1}]])
    assert instances(labels) == [([15, 15, 25, 35], 0, 0), *[([4, 4, 14, 24], 0, 1)] * 3]


@pytest.mark.parametrize(("classes", "expected"), [(("car", "person"), [1, 1, 1]), (VISDRONE[1:], [0, 0, 1])])
def test_visdrone_regions_are_ignored_and_its_people_are_trained_on(classes, expected, tmp_path):
    boxes = [{"category": name, "bbox": [12 * place, 4, 10, 20]} for place, name in enumerate(VISDRONE[:3])]
    labels = write_coco(tmp_path, [boxes], categories=VISDRONE)
    found = instances(labels, metainfo=dict(classes=classes))
    assert [each[1:] for each in found] == list(zip(expected, [1, 0, 0], strict=True))


def test_ignore_regions_alone_are_nothing_to_train_on(tmp_path):
    labels = write_coco(tmp_path, [[{}, {"category": "statue"}]], categories=("ignore", "statue"))
    with pytest.raises(InputError, match="no box of the model's classes"):
        coco_dataset(labels)


def test_training_stops_at_people_who_may_be_left_out(tmp_path):
    boxes = [{"skin_tone": "LS"}, {"skin_tone": "DS", "iscrowd": 1}, {"category": "people", "bbox": [30, 4, 9, 9]}]
    with pytest.raises(InputError, match="set person_classes to person,people.*marked as crowds"):
        coco_dataset(write_coco(tmp_path, [boxes], categories=("person", "people")))
