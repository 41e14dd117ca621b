"""Figures on real files that pycocotools, Scalabel and the COCO API gave."""

import json

import pytest

from pi_mmdet import audit
from pi_mmdet.formats import load_labels, read_detections
from tests.oracle import row_of
from tools.benchmarks.calibration.trials import audit_draws
from tools.benchmarks.calibration.worlds import draw_lots


def points(result, group, metric):
    return 100 * row_of(result, group, metric).value


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [("own-images", {"AP": [59.24, 56.55], "AP75": [66.73, 62.71]}), ("shared-images", {"AP": [58.74, 49.88]})],
)
def test_coin_flips_show_a_raw_gap_and_no_evidence_of_one(real_data, protocol, expected):
    folder = real_data / "bdd100k_detections"
    options = {"groups": folder / "coin_flips.csv", "attribute": "coin", "protocol": protocol, "resamples": 200}
    result = audit(folder / "labels.json", folder / "cascade_rcnn.json", **options)
    for metric, figures in expected.items():
        assert [points(result, group, metric) for group in "AB"] == pytest.approx(figures, abs=0.005)
    assert result.census.query("counted")["people"].sum() == 3971
    assert result.verdicts[0].status == "no_evidence"


def test_lots_drawn_among_real_people_rarely_raise_an_alarm(real_data):
    labels = load_labels(real_data / "bdd100k_detections/labels.json")
    detections = read_detections(real_data / "bdd100k_detections/cascade_rcnn.json", labels)
    large = (labels.boxes["w"] * labels.boxes["h"] >= 10_000).to_numpy()

    def draw(seed):
        return draw_lots(labels, large, seed), detections

    trials, whole = audit_draws(draw, range(60), resamples=60), audit_draws(draw, range(6), resamples=0, brief=False)
    assert trials.alarm_rate <= 7 / 60  # The 99th percentile at a true rate of 5%.
    assert abs(trials.mean_points()) < 1.3 < 5 < whole.mean_points("AP_shared")


@pytest.mark.parametrize("name", ["pedestrian", "rider"])
def test_scalabels_own_figures(real_data, name):
    folder = real_data / "scalabel"
    result = audit(folder / "track_sample_anns.json", folder / "bbox_predictions.json", classes=[name], resamples=0)
    expected = json.loads((folder / "expected_metrics.json").read_text())[f"AP/{name}"]
    assert points(result, "all", "AP") == pytest.approx(expected, abs=1e-6)


def test_one_clip_gets_no_verdict(real_data):
    folder = real_data / "scalabel"
    result = audit(folder / "track_sample_anns.json", folder / "bbox_predictions.json", attribute="occluded")
    assert (result.settings.cluster, result.verdicts[0].status) == ("video", "too_few")


def test_the_coco_apis_sample(real_data):
    files = [real_data / "coco100" / f"instances_val2014_{name}.json" for name in ("100", "fakebbox100_results")]
    assert points(audit(*files, resamples=0), "all", "AP") == pytest.approx(53.2606, abs=5e-5)


def test_bdd100k_counts(real_data):
    for split, counts in {"train": (200, 3521, 119), "val": (100, 1746, 110)}.items():
        folder = real_data / "bdd100k"
        labels = load_labels(folder / f"labels/bdd100k_labels_images_{split}.json", [folder / f"groups/{split}.csv"])
        grouped = audit(labels, [], resamples=0).census.query("counted")["people"].sum()
        assert (len(labels.images), len(labels.boxes), grouped) == counts


def test_a_worse_model_is_not_said_to_close_a_gap_that_was_never_there(real_data):
    folder = real_data / "bdd100k_detections"
    runs = [folder / "cascade_rcnn.json", folder / "csp.json"]
    result = audit(folder / "labels.json", runs, groups=folder / "coin_flips.csv", attribute="coin", resamples=100)
    assert row_of(result, "A", "bAP", table="comparisons").high < -0.4
    assert not result.changes[0].levelled_down


def test_wider_face_by_skin_type(real_data):
    folder = real_data / "widerface"
    result = audit(folder / "labels.json.gz", folder / "yolov7_face.json.gz", groups=folder / "groups.csv", resamples=0)
    expected = {"AP": ([59.7, 53.0], 0.05), "bAP": ([62.85, 60.52], 0.005), "miss_rate": ([8.0702, 9.0629], 5e-5)}
    for metric, (values, tolerance) in expected.items():
        assert [points(result, group, metric) for group in ("LS", "DS")] == pytest.approx(values, abs=tolerance)
