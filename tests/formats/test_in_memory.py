"""torchmetrics' lists, DataFrames and hand-built `Detections` go through the same checks as files."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.core.tables import Detections
from pi_mmdet.formats import load_labels, read_detections
from tests.formats.street import CATEGORY_IDS, Street, values, warnings_of

PEOPLE = [5, 6]


def as_lists(street, array=list, box=lambda each: each.corners(False)):
    targets, predictions = [], []
    for image, time in enumerate(street.times):
        things, found = ([each for each in both if each.image == image] for both in (street.things, street.found))
        targets.append(
            {
                "boxes": array([box(each) for each in things]),
                "labels": array([CATEGORY_IDS[each.category] for each in things]),
                "occluded": array([each.occluded for each in things]),
                "skin_tone": [each.tone for each in things],
                "time_of_day": time,
            }
        )
        predictions.append(
            {
                "boxes": array([box(each) for each in found]),
                "labels": array([CATEGORY_IDS[each.category] for each in found]),
                "scores": array([each.score for each in found]),
            }
        )
    return targets, predictions


def as_frames(street):
    corners = ["x1", "y1", "x2", "y2"]
    labels = [
        [street.names[each.image], *each.corners(False), each.category, each.tone, each.occluded]
        + [street.times[each.image]]
        for each in street.things
    ]
    found = [[street.names[each.image], *each.corners(False), each.category, each.score] for each in street.found]
    return (
        pd.DataFrame(labels, columns=["image", *corners, "label", "skin_tone", "occluded", "time_of_day"]),
        pd.DataFrame(found, columns=["image", *corners, "label", "score"]),
    )


def one_image(**changes):
    return [{"boxes": [[0, 0, 50, 100], [60, 0, 110, 100]], "labels": [3, 3]} | changes]


@pytest.mark.parametrize("seed", range(2))
def test_one_scene_gives_one_result(seed, torch):
    street, options = Street(seed), {"resamples": 20, "by": ["time_of_day", "occluded"]}
    expected = audit(street.coco(), street.results(), **options).results
    results = [audit(*as_lists(street, array), classes=PEOPLE, **options) for array in (list, np.array, torch.tensor)]
    results += [audit(*as_frames(street), **options)]
    results += [audit(*as_lists(street, box=lambda each: each.box), classes=PEOPLE, box_format="xywh", **options)]
    for result in results:
        pd.testing.assert_frame_equal(result.results, expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_tables_are_those_of_a_file(seed):
    street = Street(seed, images=8)
    frame, found = as_frames(street)
    street.assert_labels(load_labels(frame))
    street.assert_detections(read_detections(found, load_labels(frame)))
    targets, predictions = as_lists(street, np.array)
    for target, prediction, name in zip(targets, predictions, street.names, strict=True):
        target["file_name"] = prediction["file_name"] = name
    labels = load_labels(targets, classes=["5", "6"])
    assert values(labels.attribute("skin_tone")) == [each.tone for each in street.things]
    shuffled = [predictions[row] for row in np.random.default_rng(seed).permutation(8)]
    found = read_detections(shuffled, labels, classes=["5", "6"])
    order = np.argsort(found.image, kind="stable")
    street.assert_detections(Detections("", found.image[order], found.boxes[order], found.scores[order]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_tensors_of_a_training_loop(dtype, torch):
    boxes = torch.tensor([[0, 0, 50, 100]], dtype=getattr(torch, dtype), requires_grad=True)
    labels = load_labels(one_image(age=[torch.tensor(1), torch.tensor(2)], image_id=torch.tensor([7])))
    predicted = {"boxes": boxes * 1, "scores": boxes[:, 2] / 200, "labels": torch.tensor([3])}
    for each in (predicted, predicted | {"boxes": list(boxes), "image_id": torch.tensor(7)}):
        found = read_detections([each], labels)
        assert (found.boxes.tolist(), found.scores.tolist()) == ([[0, 0, 50, 100]], [0.25])
    assert labels.attribute("age").tolist() == [1, 2]


@pytest.mark.slow
def test_torchvisions_boxes_state_their_format():
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    boxes = tv_tensors.BoundingBoxes([[10, 20, 30, 40]], format="XYWH", canvas_size=(99, 99))
    assert load_labels([{"boxes": boxes}]).boxes[["x", "y", "w", "h"]].to_numpy().tolist() == [[10, 20, 30, 40]]


def test_a_single_label_is_the_person_and_others_need_naming():
    assert load_labels(one_image()).is_person().all()
    assert not load_labels(one_image(), classes=["1"]).is_person(["1"]).any()
    with pytest.raises(InputError, match=r"classes 1, 3.*classes=\[1\]"):
        load_labels(one_image(labels=[1, 3]))
    other_key = [{"boxes": np.ones((2, 4)), "class_labels": [1, 3]}]
    assert load_labels(other_key, classes=["3"]).is_person(["3"]).tolist() == [False, True]


def test_keys_describe_boxes_or_images_by_their_length():
    extra = {"masks": np.zeros((2, 4, 4)), "pose": np.zeros((2, 17)), "area": [1, 2]}
    targets = one_image(age=["old", "young"], site=np.array([4]), iscrowd=np.array([0, 1]), **extra)
    labels = load_labels([*targets, {"boxes": [], "labels": [], "age": [], "site": np.array([5])}])
    assert (list(labels.box_attributes), labels.image_attributes["site"].tolist()) == (["age"], [4, 5])
    assert labels.boxes["crowd"].tolist() == [False, True]
    assert ["`pose` is left out" in note.text for note in labels.notes] == [True]
    assert load_labels(one_image(iscrowd=1)).boxes["crowd"].all()


def test_a_row_with_no_box_is_an_empty_image():
    rows = [["a", 1, 2, 30, 40, 640, 480, "x", 1], ["b", *[None] * 4, 320, 240, "y", 0]]
    columns = ["filename", "xmin", "ymin", "xmax", "ymax", "width", "height", "site", "iscrowd"]
    labels = load_labels(pd.DataFrame(rows, columns=columns).convert_dtypes())
    assert labels.images[["name", "width"]].to_numpy().tolist() == [["a", 640], ["b", 320]]
    assert (values(labels.image_attributes["site"]), labels.boxes["crowd"].tolist()) == (["x", "y"], [True])


def test_a_bbox_column_that_may_hold_corners_is_a_warning():
    frame = pd.DataFrame({"image": range(12), "bbox": [np.array([5, 5, 50, 90])] * 12})
    assert "could be two corners" in warnings_of(load_labels(frame))


@pytest.mark.parametrize(
    ("targets", "predictions", "message"),
    [
        (one_image(scores=[0.2, 0.9]), one_image(), "Give the targets first"),
        (one_image(), one_image(), r"<predictions>\[0\] has no `scores`"),
        (one_image(), one_image(scores=[1]), "2 boxes and 1 values of `scores`"),
        (one_image(age=[1, 2, 3]), [], r"<targets>\[0\] has 2 boxes and 3 values of `age`"),
        (one_image(), one_image(scores=[1, np.nan]), "no finite score"),
        (one_image(), one_image(scores=[1, 1], boxes=np.ones((2, 5))), r"shape \(2, 5\)"),
        (one_image(), one_image(scores=[1, 1], boxes=[[1], [1, 2]]), "not an array of one shape"),
        (one_image(), one_image(scores=[1, 1], boxes=np.full((2, 4), 0.5)), "fractions of the image"),
        (one_image(), one_image(scores=[1, 1]) * 2, "has 2 images, and <targets> has 1"),
        (one_image(), one_image(scores=[1, 1], image_id=0) * 2, "lists the image 0 2 times"),
        (one_image(), one_image(scores=[1, 1])[0], "one image's dict"),
        (one_image(boxes=[[90, 0, 50, 100]] * 2), [], "negative width"),
        ([*one_image(), None], [], r"<targets>\[1\] is not a dict"),
        (Street(0, 1).coco(), one_image(scores=[1, 1]), "`image_id` or a `file_name`"),
    ],
)
def test_mistakes_are_named(targets, predictions, message):
    with pytest.raises(InputError, match=message):
        audit(targets, predictions)


def test_arrays_are_fitted_to_the_labels_like_a_file(street):
    targets, predictions = as_lists(street)[0], as_lists(street, box=lambda each: each.box)[1]
    with pytest.raises(InputError, match="--box-format xywh"):
        audit(targets, predictions, classes=PEOPLE)
    labels = load_labels(targets, classes=["5", "6"], box_format="xywh")
    street.assert_detections(read_detections(predictions, labels, classes=["5", "6"], box_format="xywh"))


def test_hand_built_detections_are_checked_and_converted(street):
    labels = load_labels(street.coco())
    rows = [(each.image, each.corners(False), each.score) for each in street.people_found]
    corners = Detections("mine", *map(list, zip(*rows, strict=True)))
    with pytest.raises(InputError, match="--box-format xyxy"):
        read_detections(corners, labels)
    found = read_detections(corners, labels, box_format="xyxy")
    street.assert_detections(found)
    assert found.name == "mine" and read_detections(found, labels) is found
    with pytest.raises(InputError, match="already read"):
        read_detections(found, labels, box_format="xyxy")
    changes = {"row of the labels": {"image": found.image + 1}, "shapes": {"scores": found.scores[1:]}}
    for message, change in (changes | {"finite": {"boxes": found.boxes * np.nan}}).items():
        for each in (corners, found):
            with pytest.raises(InputError, match=message):
                read_detections(replace(each, **change), labels)


@pytest.mark.slow
def test_an_audit_of_arrays_imports_no_torch():
    code = f"import pi_mmdet, sys; pi_mmdet.audit({one_image()}, {one_image(scores=[1, 1])}, resamples=0)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
