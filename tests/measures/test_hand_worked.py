import numpy as np
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.grouping.counts import group_counts
from pi_mmdet.measures.scoring.scenes import make_scene
from pi_mmdet.measures.statistics.sample_size import holdout_bound, people_by_bound, people_by_error
from tests.oracle import make_detections, make_labels, random_scenes, row_of

BOX = [0, 0, 100, 100]


@pytest.fixture
def four_fates():
    """One LS person an image: found, boxed at IoU 0.6, scored 0.3, and missed. Two false positives outrank the 0.3."""
    labels = make_labels(range(4), [BOX] * 4, 4, {"skin_tone": ["LS"] * 4})
    hits = [[0, *BOX, 0.9], [1, 0, 0, 60, 100, 0.8], [2, *BOX, 0.3]]
    return labels, make_detections([*hits, [3, 500, 0, 9, 9, 0.85], [3, 600, 0, 9, 9, 0.4]])


def test_errors_split_into_missed_low_score_and_loose(four_fates):
    result = measure(four_fates[0], [four_fates[1]], Settings(resamples=0))
    expected = {"found": 0.25, "loose": 0.25, "low_score": 0.25, "undetected": 0.25, "miss_rate": 0.5, "fppi": 0.25}
    assert {metric: row_of(result, "LS", metric).value for metric in expected} == expected
    assert row_of(result, "LS", "AR").value == pytest.approx((10 + 3 + 10) / 40)


@pytest.mark.parametrize(("options", "miss_rate"), [({"score": 0.3}, 0.25), ({"iou": 0.7}, 0.75), ({"iou": 0.1}, 0.5)])
def test_the_operating_point_moves_the_miss_rate(four_fates, options, miss_rate):
    result = measure(four_fates[0], [four_fates[1]], Settings(resamples=0, **options))
    assert row_of(result, "LS", "miss_rate").value == miss_rate
    assert row_of(result, "LS", "AP50").value == pytest.approx((26 + 25 * 2 / 3 + 25 * 3 / 5) / 101)


@pytest.mark.parametrize(("rate", "miss_rate"), [(0, 0.75), (0.25, 0.5), (0.49, 0.5), (0.5, 0.25), (9, 0.25)])
def test_miss_rate_at_a_rate_of_false_positives(four_fates, rate, miss_rate):
    result = measure(four_fates[0], [four_fates[1]], Settings(resamples=0, fppi=rate))
    assert row_of(result, "LS", "miss_rate_at_fppi").value == miss_rate


def test_curves(four_fates):
    curves = measure(four_fates[0], [four_fates[1]], Settings(resamples=0)).curves
    points = curves[curves["group"] == "LS"].set_index(["curve", "x"])["y"].sort_index()
    assert points["recall_by_iou"].tolist() == [0.75] * 3 + [0.5] * 7
    assert points["miss_rate_by_score"][[0.0, 0.3, 0.32, 0.9, 1.0]].tolist() == [0.25, 0.25, 0.5, 0.75, 1.0]
    assert points["precision_recall_50"].tolist() == [1] * 76, "background false positives lie on nobody of LS"
    everyone = curves[curves["group"] == "all"].set_index(["curve", "x"])["y"].sort_index()
    assert everyone["precision_recall_50"][[0.0, 0.25, 0.5, 0.75]].tolist() == pytest.approx([1, 1, 2 / 3, 3 / 5])
    assert points["precision_recall_75"][0.5] == pytest.approx(2 / 3), "the loose box does"
    assert points["precision_recall_75"].index.max() == 0.5


def test_an_ignored_person_absorbs_one_detection_and_a_crowd_any_number():
    rows = [[0, 200, 0, 100, 100, 0.9], [0, 200, 0, 100, 100, 0.8], [0, *BOX, 0.7]]
    for crowd, expected in ((False, 0.5), (True, 1.0)):
        labels = make_labels([0, 0], [BOX, [200, 0, 100, 100]], 1, {"skin_tone": ["DS", None]}, crowd=[False, crowd])
        assert row_of(measure(labels, [make_detections(rows)], Settings(resamples=0)), "DS", "AP").value == expected


def test_no_detections_is_ap_0_with_an_interval_that_is_not_a_point():
    result = measure(random_scenes(0)[0], [make_detections([])], Settings(resamples=50))
    assert [row_of(result, group, "AP").value for group in ("all", "LS", "DS")] == [0, 0, 0]
    assert row_of(result, "LS", "miss_rate").low < row_of(result, "LS", "miss_rate").value == 1
    assert row_of(result, "LS - DS", "bAP").low < 0 < row_of(result, "LS - DS", "bAP").high


def test_an_empty_cell_is_undefined_and_says_why():
    labels = make_labels([0, 1], [BOX] * 2, 2, {"skin_tone": ["LS", "DS"], "occluded": ["true", "false"]})
    result = measure(labels, [make_detections([[0, *BOX, 1]])], Settings(by=("occluded",), reference="ls"))
    for group in ("DS", "LS - DS"):
        row = row_of(result, group, "AP", "occluded=true")
        assert np.isnan([row.value, row.low, row.p]).all()
        assert row.reason == "nobody of DS in this slice"
    assert row_of(result, "LS", "AP").reason == "an interval needs at least two images"


def test_the_census_puts_each_person_in_one_row():
    tones = ["LS", "LS", "DS", "unknown", "not_person", None, "LS", "DS"]
    marks = {"crowd": np.arange(8) == 6, "ignore": np.arange(8) == 7}
    labels = make_labels([0, 0, 1, 1, 1, 1, 2, 2], [BOX] * 8, 3, {"skin_tone": tones}, **marks)
    left_out = [[who, False, 1, 1] for who in ("not_person", "unknown", "no label", "crowd", "ignored")]
    assert group_counts(labels).to_numpy().tolist() == [["LS", True, 2, 1], ["DS", True, 1, 1], *left_out]


def test_figure_5_grades():
    people = [BOX, [200, 0, 100, 100], [400, 0, 200, 200]]
    boxes = [BOX, [200, 0, 60, 100], BOX, [410, 10, 20, 20], [800, 0, 9, 9]]
    scene = make_scene("a.jpg", people, ["LS", None, None], [False, False, True], boxes, [0.99, 0.95, 0.9, 0.9, 0.85])
    assert [(score, grade) for _, score, grade in scene.detections] == [
        (0.99, "tight"),
        (0.95, "loose"),
        (0.9, "wrong"),
    ]
    assert make_scene("empty.jpg", [], [], [], [], []).detections == ()


def test_the_gallery_starts_with_the_worst(four_fates):
    result = measure(four_fates[0], [four_fates[1]], Settings(resamples=0, images="pictures", gallery=3))
    found = [(each.kind, each.scene.image, each.iou, each.score) for each in result.examples]
    assert found == [
        ("undetected", "00003.jpg", None, None),
        ("low_score", "00002.jpg", 1, 0.3),
        ("loose", "00001.jpg", 0.6, 0.8),
    ]


def test_the_papers_bound():
    assert [round(holdout_bound(people), 3) for people in (100, 387)] == [0.173, 0.088]
    larger, smaller = people_by_bound(0.05, ratio=3)
    assert (
        holdout_bound(larger) + holdout_bound(smaller) <= 0.05 < holdout_bound(larger - 3) + holdout_bound(smaller - 1)
    )


def test_halving_the_gap_takes_four_times_the_people():
    error = 0.1 / 2.801585  # A gap of 10 points is then found four times in five.
    assert people_by_error(0.05, (300, 100), error) == pytest.approx((1200, 400), abs=1)
