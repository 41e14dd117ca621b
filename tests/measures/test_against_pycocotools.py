import numpy as np
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.grouping.plan import make_plan
from pi_mmdet.measures.scoring import precision
from pi_mmdet.measures.statistics.resampling import LANES, Draws
from tests.oracle import (
    coco_figures,
    countable,
    having,
    images_with,
    literal_balanced_ap,
    matches_against_everyone,
    random_scenes,
    row_of,
)

SLICES = {"all": None, "occluded=false": ("occluded", "false"), "time_of_day=night": ("time_of_day", "night")}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("protocol", ["own-images", "shared-images"])
def test_each_group_and_slice(seed, protocol):
    labels, detections = random_scenes(seed)
    result = measure(labels, [detections], Settings(by=("occluded", "time_of_day"), protocol=protocol, resamples=0))
    for within, condition in SLICES.items():
        admitted = having(labels, *condition) if condition else countable(labels)
        for group in ("LS", "DS"):
            counted = admitted & having(labels, "skin_tone", group)
            if not counted.any():
                assert np.isnan(row_of(result, group, "AP", within).value)
                continue
            shared = admitted & having(labels, "skin_tone", "LS", "DS")
            images = images_with(labels, counted if protocol == "own-images" else shared)
            for metric, expected in coco_figures(labels, detections, counted, images).items():
                assert row_of(result, group, metric, within).value == pytest.approx(expected, abs=1e-9)
            assert row_of(result, group, "AP", within)[["people", "images"]].tolist() == [counted.sum(), len(images)]


@pytest.mark.parametrize("seed", range(8))
def test_everyone_is_scored_on_every_image(seed):
    labels, detections = random_scenes(seed)
    result = measure(labels, [detections], Settings(by=("time_of_day",), resamples=0))
    night = np.flatnonzero(labels.image_attributes["time_of_day"] == "night")
    for within, images in {"all": range(len(labels.images)), "time_of_day=night": night}.items():
        for metric, expected in coco_figures(labels, detections, countable(labels), images).items():
            assert row_of(result, "all", metric, within).value == pytest.approx(expected, abs=1e-9)


def literal_resamples(labels, settings, chosen):
    draws = Draws.of(make_plan(labels, settings).cluster, settings.resamples, settings.seed)
    copies = np.hstack(draws.blocks)[draws.cluster, 1:]
    return [(index, np.repeat(np.arange(len(labels.images)), copies[:, index])) for index in chosen]


@pytest.mark.parametrize("seed", range(4))
def test_resampled_ap_is_that_of_the_literally_resampled_images(seed):
    labels, detections = random_scenes(seed)
    settings = Settings(resamples=LANES + 9, seed=seed)
    result = measure(labels, [detections], settings)
    cells = {"all": countable(labels), "LS": having(labels, "skin_tone", "LS"), "DS": having(labels, "skin_tone", "DS")}
    for index, images in literal_resamples(labels, settings, [0, 1, LANES - 2, LANES - 1, LANES + 8]):
        assert len(images) == len(labels.images) > len(set(images))
        for group, counted in cells.items():
            scored = images if group == "all" else images[np.isin(images, images_with(labels, counted))]
            for metric, expected in coco_figures(labels, detections, counted, scored).items():
                assert result.draws["run", "all", group, metric][index] == pytest.approx(expected, abs=1e-9)


def test_a_large_run_resamples_the_papers_ap_for_one_block(monkeypatch):
    labels, detections = random_scenes(0)
    full = measure(labels, [detections], Settings(resamples=LANES + 9)).draws
    monkeypatch.setattr(precision, "MOST_FULLY_RESAMPLED", 10)
    cut = measure(labels, [detections], Settings(resamples=LANES + 9))
    ap, balanced = (("run", "all", "LS - DS", metric) for metric in ("AP", "bAP"))
    assert np.array_equal(cut.draws[ap][: LANES - 1], full[ap][: LANES - 1]) and np.isnan(cut.draws[ap][LANES:]).all()
    assert np.array_equal(cut.draws[balanced], full[balanced])
    assert row_of(cut, "LS", "AP").standard_error == pytest.approx(np.std(full["run", "all", "LS", "AP"]), rel=0.1)


@pytest.mark.parametrize("cap", [1, 5, 1000])
def test_the_cap_binds_the_papers_ap_and_nothing_else(cap):
    labels, detections = random_scenes(0)
    usual, capped = (measure(labels, [detections], Settings(resamples=0, max_detections=n)) for n in (100, cap))
    counted = having(labels, "skin_tone", "LS")
    expected = coco_figures(labels, detections, counted, images_with(labels, counted), cap)
    assert row_of(capped, "LS", "AP").value == pytest.approx(expected["AP"], abs=1e-9)
    others = ~usual.results["metric"].str.startswith("AP")
    assert usual.results[others].equals(capped.results[others])
    warnings = [note for note in capped.notes if note.level == "warning" and "--max-detections" in note.text]
    assert len(warnings) == (cap < 1000)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("attribute", "groups"), [("skin_tone", ("LS", "DS")), ("time_of_day", ("daytime", "night"))])
def test_balanced_ap_and_recall_read_one_matching(seed, attribute, groups):
    labels, detections = random_scenes(seed)
    result = measure(labels, [detections], Settings(attribute=attribute, by=("occluded",), resamples=0))
    matches = matches_against_everyone(labels, detections)
    for within, admitted in {"all": countable(labels), "occluded=true": having(labels, "occluded", "true")}.items():
        for group in groups:
            counted = admitted & having(labels, attribute, group)
            expected = literal_balanced_ap(matches, 1.0 * counted)
            found = [row_of(result, group, metric, within).value for metric in ("bAP", "bAP50", "bAP75")]
            assert found == pytest.approx([expected.mean(), expected[0], expected[5]], abs=1e-9)
            hits = matches["is_hit"] & matches["row"].isin(np.flatnonzero(counted))
            assert row_of(result, group, "AR", within).value == pytest.approx(hits.sum() / 10 / counted.sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_resample_weighs_each_person_by_the_copies_of_their_image(seed):
    labels, detections = random_scenes(seed)
    settings = Settings(resamples=LANES + 9, seed=seed)
    result, matches = measure(labels, [detections], settings), matches_against_everyone(labels, detections)
    for index, images in literal_resamples(labels, settings, [0, LANES + 8]):
        copies = np.bincount(images, minlength=len(labels.images))[labels.boxes["image"]]
        expected = literal_balanced_ap(matches, copies * having(labels, "skin_tone", "DS")).mean()
        assert result.draws["run", "all", "DS", "bAP"][index] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_background_false_positives_lie_on_nobody(seed):
    labels, detections = random_scenes(seed)
    result = measure(labels, [detections], Settings(attribute="time_of_day", resamples=0))
    images = np.flatnonzero(labels.image_attributes["time_of_day"] == "night")
    stray = len(
        matches_against_everyone(labels, detections, images).query("threshold == 0 and score >= 0.5 and row < 0")
    )
    assert stray and row_of(result, "night", "background_fppi").value == pytest.approx(stray / len(images))
    people = having(labels, "time_of_day", "night").sum()
    assert row_of(result, "night", "background_per_person").value == pytest.approx(stray / people)


def losses(labels, detections, images, group):
    """Each counted person's 1 - IoU with a match of score 0.5 or more, from pycocotools' matches at IoU 0.5."""
    counted = having(labels, "skin_tone", group)
    matches = matches_against_everyone(labels, detections, images).query("threshold == 0 and score >= 0.5 and is_hit")
    found = 1 - matches["iou"][counted[matches["row"]]].to_numpy()
    people = np.bincount(images, minlength=len(labels.images))[labels.boxes["image"][counted]].sum()
    return np.append(found, np.ones(people - len(found)))


@pytest.mark.parametrize("seed", range(4))
def test_equation_1_is_the_sum_over_all_pairs(seed):
    labels, detections = random_scenes(seed)
    settings = Settings(resamples=20, reference="LS", score=0.5)
    result = measure(labels, [detections], settings)
    for index, images in [(None, range(len(labels.images))), *literal_resamples(labels, settings, [3])]:

        def figure(group, metric, index=index):
            return (
                row_of(result, group, metric).value
                if index is None
                else result.draws["run", "all", group, metric][index]
            )

        a, b = (losses(labels, detections, images, group) for group in ("LS", "DS"))
        assert figure("DS", "miss_rate") == pytest.approx((b == 1).mean())
        for prefix, (first, second) in {"inequity": (a, b), "miss_inequity": (1.0 * (a == 1), 1.0 * (b == 1))}.items():
            pairs = first[:, None] - second[None, :]
            assert figure("LS - DS", f"{prefix}_to_reference") == pytest.approx(pairs.clip(min=0).mean(), abs=1e-12)
            assert figure("LS - DS", f"{prefix}_to_other") == pytest.approx((-pairs).clip(min=0).mean(), abs=1e-12)
            assert figure("LS - DS", f"{prefix}_difference") == pytest.approx(pairs.mean(), abs=1e-12)
