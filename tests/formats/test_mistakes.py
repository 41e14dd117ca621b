"""Files that parse, and would give a plausible wrong number."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.formats.boxes import repeated_rows
from tests.formats.street import CATEGORY_IDS, COCO_MODEL_IDS, Street, warnings_of


@pytest.fixture(scope="module")
def labels(street):
    return load_labels(street.coco())


def advised(source, labels, **options):
    """The flags that the refusal says to pass, as options."""
    with pytest.raises(InputError) as refusal:
        read_detections(source, labels, **options)
    advice = re.search(r"[Pp]ass ((--[a-z-]+ [\w.,=-]*\w ?)+)", str(refusal.value))[1].split()
    return {flag[2:].replace("-", "_"): value for flag, value in zip(advice[::2], advice[1::2], strict=True)}


def centred(each):
    x, y, w, h = each.box
    return [x + w / 2, y + h / 2, w, h]


def test_following_the_advice_mends_the_file(street, labels, save):
    mistakes = [
        street.results(box=lambda each: each.corners(False)),
        street.results(box=centred),
        street.results(box=lambda each: np.divide(each.box, [1280, 720] * 2)),
        street.submission(box=lambda each: each.box),
        street.results(COCO_MODEL_IDS),
        save("out.pkl", pickle.dumps(street.samples(np.array, COCO_MODEL_IDS))),
        [
            each | {"category": each["category"].replace("person", "human").replace("rider", "human")}
            for each in street.submission()
        ],
    ]
    for source in mistakes:
        street.assert_detections(read_detections(source, labels, **advised(source, labels)))


@pytest.mark.parametrize("scale", [(0.5, 0.5), (1333 / 1280, 1333 / 1280), (640 / 1280, 640 / 720)])
def test_a_wrong_scale_is_measured(scale, street, labels):
    source = street.results(box=lambda each: np.multiply(each.box, scale * 2))
    factors = np.array(advised(source, labels)["box_scale"].split(","), dtype=float)
    np.testing.assert_allclose(factors * scale, 1, atol=0.004)
    street.assert_detections(read_detections(source, labels, box_scale=np.divide(1, scale)))
    assert "--box-scale" in warnings_of(read_detections(source, labels, box_scale=1))


@pytest.mark.parametrize(("scale", "padding"), [(0.5, (0, 140)), (0.5, (0, 12)), (0.8, (100, 0))])
def test_letterboxed_boxes_are_refused_with_their_padding(scale, padding, street, labels):
    source = street.results(box=lambda each: np.multiply(each.box, scale) + [*padding, 0, 0])
    with pytest.raises(InputError, match="letterboxed") as refusal:
        read_detections(source, labels)
    amount, axis, factor = re.search(
        r"(\d+) taken off each (.) and multiplied by ([\d.]+)", str(refusal.value)
    ).groups()
    assert float(amount) == pytest.approx(padding["xy".index(axis)], abs=1) != 0
    assert float(factor) * scale == pytest.approx(1, abs=0.01)
    # A shift alone may be the detector's own.
    shifted = street.results(box=lambda each: np.add(each.box, [100, 0, 0, 0]))
    assert "100 taken off each x, so" in warnings_of(read_detections(shifted, labels))
    with pytest.raises(InputError, match="280 taken off each y, so"):
        read_detections(street.results(box=lambda each: np.add(each.box, [0, 280, 0, 0])), labels)
    assert "No gate passes" in warnings_of(read_detections(source, labels, box_scale=1))
    assert "letterboxed" not in warnings_of(read_detections(street.results(), labels))


def test_images_of_many_sizes_resized_to_one(street):
    data = street.coco()
    for image in data["images"]:
        image["width"] += 50 * image["id"]
    source = street.results(box=lambda each: np.multiply(each.box, 640 / data["images"][each.image]["width"]))
    assert advised(source, load_labels(data)) == {"box_scale": "resized=640,640"}
    street.assert_detections(read_detections(source, load_labels(data), box_scale="resized=640"))


def test_several_classes_on_people_are_never_guessed_at(street):
    """A motorcycle's box can lie on its rider as well as a rider's does."""
    with pytest.raises(InputError, match="Pass --person-ids.*5,6 lie on"):
        read_detections(street.results(image_id=street.stems.__getitem__), load_labels(street.frames()))


def test_another_split_is_refused_or_reported(street, labels):
    frames, other = load_labels(street.frames()), Street(1, images=60)
    with pytest.raises(InputError, match="none of its images.*same split"):
        read_detections(other.submission(), frames)
    with pytest.raises(InputError, match="another split"):
        read_detections(other.results(), labels)
    with pytest.raises(InputError, match="none of its images"):
        read_detections(other.results(), labels, image_ids=other.coco())
    # The same ids: this cannot be told from a detector that has learnt nothing.
    assert "another split" in warnings_of(read_detections(Street(1).results(), labels))


def test_numbered_images_are_never_matched_by_order(street):
    with pytest.raises(InputError, match="--image-ids"):
        read_detections(street.results(), load_labels(street.frames()))


def test_detections_in_images_without_labels_are_counted(street):
    fewer = read_detections(street.submission(), load_labels(street.frames()[:20]))
    left_out = sum(each.image >= 20 for each in street.found)
    assert f"{left_out} of {len(street.found)} detections are left out, because their 10 images" in fewer.notes[0].text


def test_a_coco_model_on_labels_that_number_no_class(street):
    frames, source = load_labels(street.frames()), street.results(COCO_MODEL_IDS, street.stems.__getitem__)
    found = read_detections(source, frames)
    street.assert_detections(found)
    assert "Class 1 lies on the labelled people" in found.notes[0].text
    with pytest.raises(InputError, match="Pass --person-ids"):
        read_detections([each | {"bbox": [1, 1, 9, 9]} for each in source], frames)
    with pytest.raises(InputError, match="no detection of --person-ids 5"):
        read_detections(source, frames, person_ids="5")
    street.assert_detections(read_detections(street.submission(), frames, person_ids="5"))


def test_a_coco_model_on_labels_of_people_alone(street):
    source = street.results(COCO_MODEL_IDS)
    found = read_detections(source, load_labels(street.coco({"person": 1})))
    street.assert_detections(found)
    assert not warnings_of(found)
    # COCO's bicycle has the id of these labels' rider.
    labels = load_labels(street.coco({"person": 1, "rider": 2}))
    assert advised(source, labels) == {"person_ids": "1"}


def test_ids_that_are_one_too_high_are_refused(street, labels):
    source = street.results({name: number + 1 for name, number in CATEGORY_IDS.items()})
    assert advised(source, labels) == {"person_ids": "6,7"}
    street.assert_detections(read_detections(source, labels, person_ids="6,7"))


@pytest.mark.parametrize("names", [("person", "rider", "car", "bike"), ("car", "person", "rider", "bike")])
@pytest.mark.parametrize("first_id", [0, 1, 10])
@pytest.mark.parametrize("first_number", [0, 1])
def test_ultralytics_counts_the_labels_classes_from_zero_or_one(names, first_id, first_number, street):
    labels = load_labels(street.coco({name: first_id + place for place, name in enumerate(names)}))
    source = street.results({name: first_number + place for place, name in enumerate(names)})
    street.assert_detections(read_detections(source, labels))


@pytest.mark.parametrize("name", ["cyclist", "radfahrer"])
def test_a_named_class_of_people_that_the_labels_lack(name, street, labels):
    source = [each | {"category": each["category"].replace("rider", name)} for each in street.submission()]
    street.assert_detections(read_detections(source, labels, **advised(source, labels)))


@pytest.mark.parametrize("first", [0, 1])
def test_image_ids_that_are_off_by_one(first, street, labels):
    labels = replace(labels, images=labels.images.assign(id=labels.images["id"] + first))
    source = street.results(image_id=lambda image: image + 1 - first)
    street.assert_detections(read_detections(source, labels))
    # With no id beyond the labels', a tracker that lags by a frame would look the same.
    with pytest.raises(InputError, match="off by one.*--assume image-numbers-are-right"):
        read_detections([each for each in source if 0 < each["image_id"] < 30], labels)


def test_a_high_cut_off_is_a_warning(street, labels):
    high = [each for each in street.results() if each["score"] >= 0.5]
    assert "cut off" in warnings_of(read_detections(high, labels))


def test_a_run_that_was_saved_twice_counts_once(street, labels):
    street.assert_detections(read_detections(street.results() * 2, labels))
    own_repeat = read_detections(street.results() + street.results()[:1], labels)
    assert len(own_repeat.scores) == len(street.people_found) + 1


@pytest.mark.parametrize("seed", range(5))
def test_repeated_rows_are_those_that_pandas_finds(seed):
    random = np.random.default_rng(seed)
    image, numbers = random.integers(3, size=40 * seed), random.integers(3, size=(40 * seed, 4)) / 10
    rows = np.flatnonzero(random.random(len(image)) < 0.8)
    expected = pd.DataFrame(np.column_stack([image, numbers])[rows]).duplicated()
    assert repeated_rows(rows, image, *numbers.T).tolist() == rows[expected].tolist()


def test_ids_that_partly_miss_cast_doubt_on_the_rest():
    box = {"x1": 0, "y1": 0, "y2": 99}
    people = [{"id": row, "category": "person", "box2d": box | {"x2": 40 + row}} for row in range(4)]
    frames = [{"name": f"{number}.jpg", "labels": people} for number in range(20)]
    rows = [(frame["name"], row + 1, "LS") for frame in frames for row in range(4)]
    table = pd.DataFrame(rows, columns=["image", "label_id", "skin_tone"])
    with pytest.raises(InputError, match="1 is taken off each id"):
        load_labels(frames, table)
    # These ids are places in a list, so the others may have moved up.
    with pytest.raises(InputError, match="1 of 61 rows.*so may the rest"):
        load_labels(frames, pd.concat([table.assign(label_id=table["label_id"] - 1).query("label_id < 3"), table[3:4]]))


@pytest.mark.parametrize("seed", range(12))
def test_a_bad_detector_is_not_refused(seed):
    street, random = Street(seed, images=[2, 10, 40][seed % 3]), np.random.default_rng(seed)
    labels = load_labels(street.coco())
    ways = [
        lambda each: random.uniform((0, 0, 5, 5), (1100, 500, 300, 300)),
        lambda each: np.abs(each.box + random.normal(0, 25, 4)),
        lambda each: np.add(each.box, [30, 20, 0, 0]),
        lambda each: np.multiply(each.box, [1, 1, 1.6, 1.6]),
    ]
    for box in ways:
        assert len(read_detections(street.results(box=box), labels).scores) == len(street.people_found)
    cars_only = [each for each in street.results() if each["category_id"] == 3]
    assert "AP is 0" in warnings_of(read_detections(cars_only, labels))
    assert "AP is 0" in warnings_of(read_detections(cars_only, labels, person_ids=5))


@pytest.mark.parametrize(
    "options", [{"box_format": "yolo"}, {"box_scale": "big"}, {"box_scale": 0}, {"box_scale": "1/0"}]
)
def test_bad_flags_are_named(options, labels):
    with pytest.raises(InputError, match="--box-"):
        read_detections([], labels, **options)
