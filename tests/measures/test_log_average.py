from dataclasses import replace

import numpy as np
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.audit.running import measure
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import BOX_COLUMNS
from tests.oracle import countable, having, make_detections, make_labels, row_of

METRIC = "log_average_miss_rate"
BOUNDS = {
    None: (0, np.inf, 0, 1),
    "reasonable": (50, np.inf, 0.65, 1),
    "small": (50, 75, 0.65, 1),
    "heavy": (50, np.inf, 0.2, 0.65),
    "all": (20, np.inf, 0.2, 1),
}


def street(seed, images=120, people=400):
    """Heights and visible shares fall on the set-ups' bounds, people overlap, and scores tie."""
    random = np.random.default_rng(seed)
    image, height = random.integers(images - 10, size=people), random.choice([19, 20, 40, 50, 60, 75, 95], people)
    boxes = np.column_stack([random.integers(0, 150, people), np.zeros(people), 0.4 * height, height])
    of_boxes = {
        "skin_tone": random.choice(["LS", "DS"], people),
        "vis_ratio": random.choice([0.1, 0.2, 0.65, 1], people),
    }
    marks = {"crowd": random.random(people) < 0.05, "ignore": random.random(people) < 0.05}
    labels = make_labels(image, boxes, images, of_boxes, {"hour": random.choice(["day", "night"], images)}, **marks)
    near = random.integers(people, size=2 * people)
    found = np.column_stack([image[near], boxes[near] * random.normal(1, 0.05, (len(near), 4))])
    stray = np.column_stack(
        [random.integers(images, size=200), random.uniform([0, 0, 8, 15], [400, 9, 40, 110], (200, 4))]
    )
    first = np.unique(near, return_index=True)[1]
    scores = random.uniform(0, 0.6, len(near) + 200)
    scores[first] += 0.4
    return labels, make_detections(np.column_stack([np.vstack([found, stray]), scores.round(2)]))


def literal(labels, detections, setup, chosen, images):
    """The rules of CityPersons' script, spelled out."""
    low, high, least, most = BOUNDS[setup]
    boxes, visible = labels.boxes[BOX_COLUMNS].to_numpy(), labels.box_attributes["vis_ratio"].to_numpy()
    counted = countable(labels) & (boxes[:, 3] >= low) & (boxes[:, 3] <= high) & (visible >= least) & (visible <= most)
    taken, curve = set(), []
    for index in sorted(range(len(detections.scores)), key=lambda i: (-detections.scores[i], detections.image[i])):
        box, image = detections.boxes[index], detections.image[index]
        if image not in images or not low / 1.25 <= box[3] < high * 1.25:
            continue
        best, best_iou, absorbed = None, 0.5, False
        for row in np.flatnonzero(labels.boxes["image"] == image):
            sides = np.minimum(box[:2] + box[2:], boxes[row, :2] + boxes[row, 2:]) - np.maximum(box[:2], boxes[row, :2])
            shared = sides.clip(min=0).prod()
            iou = shared / (box[2:].prod() + boxes[row, 2:].prod() - shared)
            absorbed |= not counted[row] and shared / box[2:].prod() >= 0.5
            if counted[row] and row not in taken and iou >= best_iou:
                best, best_iou = row, iou
        taken.add(best)
        if best is not None or not absorbed:
            curve.append((best is None, best is not None and chosen[best]))
    wrong, hits = np.cumsum(curve, axis=0).T
    found = [hits[wrong / len(images) <= point].max(initial=0) for point in np.logspace(-2, 0, 9)]
    return np.prod(1 - np.array(found) / (counted & chosen).sum()) ** (1 / 9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("setup", BOUNDS)
def test_it_follows_the_official_rules(seed, setup):
    labels, detections = street(seed)
    result = measure(labels, [detections], Settings(setup=setup, by=("hour",), resamples=0))
    everywhere, night = range(120), set(np.flatnonzero(labels.image_attributes["hour"] == "night"))
    cells = {
        ("all", "all"): (countable(labels), everywhere),
        ("DS", "all"): (having(labels, "skin_tone", "DS"), everywhere),
        ("all", "hour=night"): (having(labels, "hour", "night"), night),
    }
    for (group, within), cell in cells.items():
        assert row_of(result, group, METRIC, within).value == pytest.approx(literal(labels, detections, setup, *cell))


def test_a_set_up_changes_no_other_metric():
    labels, detections = street(0)
    plain, small = (measure(labels, [detections], Settings(setup=one, resamples=30)).results for one in (None, "small"))
    others = plain["metric"] != METRIC
    assert plain[others].equals(small[others]) and (plain["people"] > small["people"])[~others].all()
    assert (small["low"] < small["high"])[~others].all()


def test_without_visibility_a_set_up_is_refused():
    labels, detections = street(0)
    labels = replace(labels, box_attributes=labels.box_attributes.drop(columns="vis_ratio"))
    reasonable = Settings(setup="reasonable", resamples=0)
    with pytest.raises(InputError, match="--assume fully-visible"):
        measure(labels, [detections], reasonable)
    labels = replace(labels, assumed=frozenset({"fully-visible"}))
    assert any("fully visible" in note.text for note in measure(labels, [detections], reasonable).notes)
    with pytest.raises(InputError, match="no vis_ratio"):
        measure(labels, [detections], Settings(setup="heavy", resamples=0))


@pytest.mark.parametrize(("detector", "published"), [("mlpd", 7.58), ("msds_rcnn", 11.34)])
def test_kaists_published_results(real_data, detector, published):
    result = audit(real_data / "kaist/labels.json.gz", real_data / f"kaist/{detector}.json.gz", resamples=0)
    assert 100 * row_of(result, "all", METRIC).value == pytest.approx(published, abs=0.02)
