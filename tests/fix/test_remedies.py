"""Each remedy, on cases worked by hand."""

import numpy as np
import pytest
from PIL import Image

from pi_mmdet.core.tables import Detections
from pi_mmdet.predict.detector import Detector, Found
from pi_mmdet.remedies.logistic import Logistic
from pi_mmdet.remedies.menu import BUILT_IN
from pi_mmdet.remedies.merging import merge
from pi_mmdet.remedies.steps import PeopleModel, detect_with


def run_of(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Detections("", table[:, 0].astype(int), table[:, 1:5], table[:, 5])


def bright_box(images):
    """The box around all that is bright, scored by its share of the image's height."""
    boxes = [image.convert("L").point(lambda grey: 255 * (grey > 127)).getbbox() for image in images]
    return [
        Found.of([box], [(box[3] - box[1]) / image.height]) if box else Found.of([], [])
        for box, image in zip(boxes, images, strict=True)
    ]


def found_with(names, box, grey=255, background=0):
    image = Image.new("RGB", (200, 100), (background,) * 3)
    image.paste((grey,) * 3, box)
    model = PeopleModel(Detector("", bright_box, None), ["person"], None, None)
    found = detect_with([BUILT_IN[name] for name in names], model, image)
    return found.corners.round(6).tolist(), found.scores.round(6).tolist()


def test_boxes_merge_across_runs_by_score_and_never_within_a_run_or_across_images():
    first = run_of([0, 0, 0, 10, 10, 0.75], [0, 0, 1, 10, 10, 0.1], [1, 0, 0, 10, 10, 0.5])
    merged = merge([first, run_of([0, 2, 0, 10, 10, 0.25]), run_of()])
    assert merged.image.tolist() == [0, 0, 1] and merged.boxes[0].tolist() == [0.5, 0, 10, 10]
    np.testing.assert_array_equal(merged.scores[:, :2], [[0.75, 0.25], [0.1, np.nan], [0.5, np.nan]])
    assert merge([run_of(), run_of()]).boxes.shape == (0, 4)


@pytest.mark.parametrize("names", [["mirror"], ["resolution"], ["exposure", "mirror"], ["mirror", "resolution"]])
def test_boxes_come_back_in_the_images_own_pixels(names):
    assert found_with(names, (20, 10, 40, 50)) == ([[20, 10, 40, 50]], [0.4])


def test_a_tile_sees_a_person_larger_and_its_cut_boxes_are_left_out():
    assert found_with(["tiles"], (150, 64, 160, 94)) == ([[150, 64, 160, 94]], [0.5])
    assert found_with(["tiles"], (60, 20, 140, 80)) == ([[60, 20, 140, 80]], [0.6])
    assert found_with(["tiles"], (0, 0, 1, 1), grey=0) == ([], [])


def test_only_dark_images_are_brightened():
    assert found_with(["exposure"], (20, 10, 40, 50), grey=30, background=10)[0] == [[20, 10, 40, 50]]
    assert found_with(["exposure"], (20, 10, 40, 50), grey=120, background=80)[0] == []


def test_the_regression_recovers_a_known_one():
    random = np.random.default_rng(0)
    features = random.normal(3, 2, (20_000, 2))
    is_right = random.random(20_000) < 1 / (1 + np.exp(-(features @ [1.0, -0.5] - 1)))
    fitted = Logistic.fitted(features, is_right.astype(int), features[:, 0])
    assert [*fitted.weights, fitted.intercept] == pytest.approx([1, -0.5, -1], abs=0.1)
