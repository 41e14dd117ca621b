"""Each source's conventions, on a synthetic scene whose detector is perfect."""

import numpy as np
import pandas as pd
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.core.class_names import looks_like_people
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.formats.boxes import paired_iou
from pi_mmdet.formats.image_names import NO_ROW, ImageIndex
from pi_mmdet.formats.labels import cache as label_cache
from pi_mmdet.formats.labels.repeats import REPEAT_IOU, overlapping_boxes
from tests.formats.street import warnings_of
from tests.oracle import row_of

IMAGES = 12
REGION = [900, 480, 320, 200]
INSIDE_REGION = [[910, 500, 60, 150], [1100, 500, 60, 150]]
VISDRONE = ["ignored regions", "pedestrian", "people", "tricycle", "awning-tricycle"]
SQUARE = [[0, 0, 9, 0, 9, 9, 0, 9]]


def box_at(image, place):
    return [40 + 210 * place + 7 * image, 20 + 23 * image, 50 + image, 130 + 3 * place]


class Scene:
    """Three people per image, of category 1."""

    def __init__(self, names=("unused", "person", "car"), name_key="file_name", **keys):
        self.names, self.name_key, self.annotations, self.detections = names, name_key, [], []
        for place in range(3):
            self.label(place, **keys).detect(place)

    def label(self, place, category=1, **keys):
        for image in range(IMAGES):
            box = box_at(image, place) if isinstance(place, int) else place
            record = {"id": len(self.annotations), "image_id": image, "category_id": category, "bbox": box}
            self.annotations.append(record | keys)
        return self

    def detect(self, *places, category=1, score=None):
        for place, image in ((place, image) for place in places for image in range(IMAGES)):
            box = box_at(image, place) if isinstance(place, int) else place
            record = {"image_id": image, "category_id": category, "bbox": box}
            self.detections.append(record | {"score": score or 0.1 + image / 15})
        return self

    def coco(self):
        return {
            "images": [{"id": n, self.name_key: f"s{n}.jpg", "width": 1280, "height": 720} for n in range(IMAGES)],
            "categories": [{"id": number, "name": name} for number, name in enumerate(self.names)],
            "annotations": self.annotations,
        }

    def audit(self, **options):
        return audit(self.coco(), self.detections, resamples=0, **options)


def ap_and_people(result):
    row = row_of(result, "all", "AP")
    return round(100 * row.value, 6), row.people


def notes_of(result):
    return " ".join(note.text for note in result.notes)


@pytest.mark.parametrize(("name_key", "keys"), [("im_name", {}), ("file_name", {"vis_ratio": 1, "height": 9})])
@pytest.mark.parametrize("category", [1, 2])
def test_citypersons_ignore_is_a_region(name_key, keys, category):
    scene = Scene(("unused", "pedestrian", "sitting person"), name_key, **keys)
    result = scene.label(REGION, category, ignore=1, **keys).detect(*INSIDE_REGION, score=0.99).audit()
    assert ap_and_people(result) == (100, 36)
    assert "its 12 boxes marked `ignore` are ignore regions" in notes_of(result)
    assert "ignore" not in warnings_of(result)


@pytest.mark.parametrize("keys", [{}, {"fitz_category": "LS"}])
def test_elsewhere_ignore_is_one_person(keys):
    result = Scene(**keys).label(3, ignore=1, **keys).detect(3, score=0.99).audit()
    assert ap_and_people(result) == (100, 36)
    assert "`ignore`" not in warnings_of(result)
    scene = Scene(**keys).label(REGION, ignore=1, **keys).detect(*INSIDE_REGION, score=0.99)
    with pytest.raises(InputError, match="24 of 42 sampled confident detections lie inside a box marked `ignore`"):
        scene.audit()
    assert ap_and_people(scene.audit(assume="crowds-are-crowds")) == (60, 36)


@pytest.mark.parametrize("name", ["ignored regions", "Ignore_Region", "ignore", "DontCare", "people group", "crowd"])
@pytest.mark.parametrize("person", ["person", "pedestrian", "human"])
def test_a_class_of_regions_absorbs_detections(name, person):
    scene = Scene((name, person)).label(REGION, 0).detect(*INSIDE_REGION, score=0.99)
    result = scene.audit(classes=[person] if person == "human" else None)
    assert ap_and_people(result) == (100, 36)
    assert f"12 boxes of the class `{name.lower()}` are read as" in notes_of(result)


@pytest.mark.parametrize(("name", "expected"), [("ignored regions", 100), ("people group", 60)])
def test_only_an_ignore_region_applies_to_other_classes(name, expected):
    scene = Scene((name, "car")).label(REGION, 0).detect(*INSIDE_REGION, score=0.99)
    assert ap_and_people(scene.audit(classes="car")) == (expected, 36)


@pytest.mark.parametrize("keys", [{"IsGroupOf": 1}, {"attributes": {"is_group_of": True}}, {"isGroupOf": "1"}])
def test_a_group_box_is_a_crowd(keys):
    result = Scene().label(REGION, **keys).detect(*INSIDE_REGION, score=0.99).audit()
    assert ap_and_people(result) == (100, 36)
    assert "12 boxes marked `IsGroupOf`" in notes_of(result)


@pytest.mark.parametrize("keys", [{"difficult": 1}, {"attributes": {"Difficult": "true"}}])
def test_a_difficult_person_is_ignored(keys):
    result = Scene().label(3, **keys).detect(3, score=0.99).label(4, **keys).audit()
    assert ap_and_people(result) == (100, 36)
    assert "24 boxes marked `difficult`" in notes_of(result)


def test_a_rating_of_difficulty_is_only_an_attribute():
    assert ap_and_people(Scene(difficult=1).label(3, difficult=3).detect(3).audit()) == (100, 48)


def test_visdrone_people_count_unless_classes_are_named():
    scene = Scene(VISDRONE).label(3, 2).detect(3, category=2)
    assert ap_and_people(result := scene.audit()) == (100, 48)
    assert "12 boxes of `people` count" in notes_of(result) and "`people`" not in warnings_of(result)
    assert ap_and_people(scene.audit(classes="pedestrian")) == (100, 36)


def test_cvat_rotates_a_box_about_its_centre():
    scene = Scene(attributes={"rotation": 0.0}).label([900, 550, 150, 50], attributes={"Rotation": "270"})
    scene.label([10, 500, 40, 90], attributes={"rotation": 30}, segmentation=SQUARE)
    result = scene.detect([950, 500, 50, 150], [10, 500, 40, 90]).audit()
    assert ap_and_people(result) == (100, 60)
    assert "12 boxes have CVAT's `rotation`" in notes_of(result)


def test_a_rotation_of_unknown_meaning_is_a_doubt():
    labels = load_labels(Scene(rotation=0).label(REGION, rotation=45).coco())
    assert labels.boxes[["x", "y", "w", "h"]].iloc[-1].tolist() == REGION
    assert "12 annotations have a `rotation` that is not applied" in warnings_of(labels)


@pytest.mark.parametrize("parent", ["traffic", "person"])
@pytest.mark.parametrize("names", [("person", "car"), ("car", "person"), ("bus", "person", "car")])
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("as_text", [False, True])
def test_roboflow_ids_and_yolo_indices_give_one_result(parent, names, shift, as_text, tmp_path):
    scene = Scene((parent, *names))
    scene.annotations, scene.detections = [], []
    for place, name in enumerate(names):
        scene.label(place, place + 1).detect(place, category=place + 1 - shift, score=0.5 if name == "person" else 0.9)
    data, source = scene.coco(), scene.detections
    for category in data["categories"]:
        category["supercategory"] = parent if category["id"] else "none"
    if as_text:
        for each in source:
            x, y, w, h = np.array(each["bbox"]) / (1280, 720, 1280, 720)
            with open(tmp_path / f"s{each['image_id']}.txt", "a") as file:
                print(each["category_id"], x + w / 2, y + h / 2, w, h, each["score"], file=file)
    labels = load_labels(data)
    assert read_detections(tmp_path if as_text else source, labels).scores.tolist() == [0.5] * IMAGES
    assert "Roboflow's dummy parent" in notes_of(labels)


def test_a_parent_category_with_boxes_is_a_real_class():
    data = Scene(("person", "rider")).label(3, 0).coco()
    for category, parent in zip(data["categories"], ["none", "person"], strict=True):
        category["supercategory"] = parent
    assert load_labels(data).is_person().sum() == 48


def test_label_studio_names_match_without_their_prefix():
    scene = Scene()
    data = scene.coco()
    for image in data["images"]:
        image["file_name"] = f"images/{0xA1B2C3D4 + 977 * image['id']:08x}-{image['file_name']}"
    table = pd.DataFrame({"image": [f"s{n}.jpg" for n in range(IMAGES)], "site": ["a", "b"] * 6})
    named = [each | {"image_id": f"s{each['image_id']}"} for each in scene.detections]
    result = audit(data, named, groups=table, attribute="site", resamples=0)
    assert ap_and_people(result) == (100, 36)
    assert "12 image names were changed by Label Studio" in notes_of(result)


@pytest.mark.parametrize(
    ("known", "asked", "expected"),
    [
        ([f"a_png.rf.{'0f' * 16}.jpg", f"b_jpg.rf.{'1e' * 16}.jpg"], ["b.jpg", "a.png", "c.jpg"], [1, 0, NO_ROW]),
        (["a.jpg"], [f"a_jpg.rf.{'0f' * 16}"], [0]),
        (["main street.jpg", "caf%C3%A9.jpg"], ["café.jpg", "main%20street.jpg"], [1, 0]),
        (["a.jpg", "b.jpg"], ["0a1b2c3d-b.jpg", "ffffffff-c.jpg"], [1, NO_ROW]),
        (["0a1b2c3d-000139.jpg"], ["139"], [0]),
        (["0a1b2c3d-a.jpg"], ["ffffffff-a.jpg"], [NO_ROW]),
        (["20240101-a.jpg", "20240102-b.jpg"], ["a.jpg"], [NO_ROW]),
        (["0a1b2c3d-a.jpg", "0a1b2c3d-b.jpg"], ["a.jpg"], [NO_ROW]),
        (["b1c66a42-6f7d68ca.jpg"], ["6f7d68ca.jpg"], [NO_ROW]),
    ],
)
def test_only_what_a_tool_did_to_a_name_is_undone(known, asked, expected):
    assert ImageIndex(known).rows_by_name(asked, "here").tolist() == expected


def test_two_uploads_of_one_name_are_not_guessed_between():
    with pytest.raises(InputError, match=r"could be any of 0a1b2c3d-a\.jpg, ffffffff-a\.jpg"):
        ImageIndex(["0a1b2c3d-a.jpg", "ffffffff-a.jpg"]).rows_by_name(["a.jpg"], "here")


def test_a_clean_scene_has_no_notes():
    assert load_labels(Scene().label(3, 2).label(REGION, iscrowd=1).coco()).notes == ()


@pytest.mark.parametrize("seed", range(10))
def test_repeats_are_those_that_comparing_all_pairs_finds(seed):
    random = np.random.default_rng(seed)
    boxes = random.uniform((-50, -50, 5, 5), 300, (40, 4))[random.integers(40, size=200)]
    boxes += random.uniform(-0.03, 0.03, (200, 4)) * np.tile(boxes[:, 2:], 2) * random.integers(2, size=(200, 1))
    image = random.integers(4, size=200)
    later, earlier = np.nonzero(np.tril(image[:, None] == image, -1))
    found = overlapping_boxes(boxes, image)
    assert set(np.flatnonzero(found)) == set(later[paired_iou(boxes[later], boxes[earlier]) >= REPEAT_IOU])
    assert found.any()


def test_names_that_look_like_people():
    people = ["people", "Human", "person_sitting", "person?", "sitting person", "Cyclist", "person on bike", "woman"]
    others = ["human face", "pedestrian crossing", "no person", "ottoman", "car", "person-location-Qso2", "moped"]
    assert [name for name in people + others if looks_like_people(name)] == people


def test_a_class_that_the_detector_finds_as_people_is_a_doubt():
    scene = Scene(("unused", "person", "peaton", "car")).label(3, 2).label(4, 3).detect(4, category=3)
    assert "sampled boxes" not in warnings_of(scene.detect(4, score=0.01).audit())
    with pytest.raises(InputError, match="of 12 sampled boxes of the class `peaton`"):
        scene.detect(3).audit()


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (Scene(iscrowd=1), "All 36 of their boxes are crowds"),
        (Scene(difficult=1), "36 are marked `ignore` or `difficult`"),
        (Scene(("ignored regions", "human", "vehicle")).label(3, 2).label(REGION, 0), "as in --classes human"),
        (Scene(("unused", "persona")), r"`persona` \(36\). Name those that are people with --classes\.$"),
        (Scene(bbox=None, segmentation=SQUARE), "only polygons"),
    ],
)
def test_nobody_to_count_says_why(scene, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        scene.audit()
    assert "--person-ids" not in str(refusal.value)


def test_nobody_to_count_names_polygons_in_frames():
    car = {"category": "car", "box2d": {"x1": 1, "y1": 1, "x2": 50, "y2": 50}}
    frames = [{"name": "a.jpg", "labels": [{"category": "person", "poly2d": [{"vertices": [[0, 0]]}]}, car]}]
    with pytest.raises(InputError, match=r"no `box2d`.*1 are people"):
        audit(frames, [])


def test_a_cache_entry_made_under_other_rules_is_not_reused(save, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    path = save("labels.json", Scene(name_key="im_name").label(REGION, ignore=1).coco())
    with monkeypatch.context() as earlier:
        earlier.setattr(label_cache, "_readers_hash", lambda: "00000000")
        earlier.setattr("pi_mmdet.formats.readers.labels.coco_sources.is_citypersons", lambda keys: False)
        assert not load_labels(path, cache=True).boxes["crowd"].any()
    for _ in range(2):
        labels = load_labels(path, cache=True)
        assert labels.boxes["crowd"].sum() == 12 and "CityPersons' keys" in notes_of(labels)
