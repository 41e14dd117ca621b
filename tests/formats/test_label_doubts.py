"""Labels that would hide a real gap give the true gap, or stop with the cause. Their clean twins need no option."""

import pandas as pd
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.core.doubts import Doubt
from pi_mmdet.formats import load_labels
from pi_mmdet.grouping.left_out import require_people
from tests.oracle import row_of

IMAGES, PEOPLE = 10, 14
#: One of the seven people of group `b` in each image is missed, and nobody of group `a`.
TRUE_GAP = 1 / 7
MASK = {"iscrowd": 1, "segmentation": {"counts": [5, 9], "size": [600, 1200]}}


def annotations(**of_missed):
    return [
        {"id": PEOPLE * image + place, "image_id": image, "category_id": 1, "bbox": [80 * place, 37 * image, 50, 120]}
        | {"team": "ab"[place % 2]}
        | (of_missed if place == PEOPLE - 1 else {})
        for image in range(IMAGES)
        for place in range(PEOPLE)
    ]


def coco(records, names=("person", "car")):
    return {
        "images": [{"id": n, "file_name": f"s{n}.jpg", "width": 1200, "height": 600} for n in range(IMAGES)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, start=1)],
        "annotations": records,
    }


def detections():
    found = [each for each in annotations() if each["id"] % PEOPLE != PEOPLE - 1]
    return [
        {"image_id": f"s{each['image_id']}.jpg", "category_id": "person", "bbox": each["bbox"], "score": 0.9}
        for each in found
    ]


def gap(labels, found=None, **options):
    result = audit(labels, found or detections(), attribute="team", resamples=0, **options)
    return pytest.approx(row_of(result, "b", "miss_rate").value - row_of(result, "a", "miss_rate").value)


def test_the_clean_twin_gives_the_true_gap():
    assert gap(coco(annotations())) == TRUE_GAP


@pytest.mark.parametrize("keys", [MASK, {"iscrowd": 1}])
def test_people_marked_as_crowds(keys):
    labels = coco(annotations(**keys))
    with pytest.raises(InputError, match="10 people with a group.*crowds-are-people.*crowds-are-crowds"):
        gap(labels)
    assert gap(labels, assume="crowds-are-people") == TRUE_GAP
    assert gap(labels, assume="crowds-are-crowds") == 0


def test_cvats_masks_are_doubted_with_no_group_and_a_class_of_crowds_stays_one():
    crowd = {"image_id": 0, "category_id": 2, "bbox": [0, 400, 300, 100], **MASK}
    data = coco([*annotations(**MASK, attributes={"occluded": False}), crowd], ("person", "crowd"))
    with pytest.raises(InputError, match="10 of 140 people are masks"):
        audit(data, detections())
    assert load_labels(data, assume="crowds-are-people").boxes["crowd"].tolist() == [False] * 140 + [True]


def test_real_crowds_are_not_doubted():
    crowds = [{"image_id": n, "category_id": 1, "bbox": [0, 480, 900, 100], **MASK} for n in range(4)]
    assert gap(coco(annotations() + crowds)) == TRUE_GAP


@pytest.mark.parametrize("name", ["child", "persn", "Preson", "pedestiran"])
def test_a_class_that_may_be_people(name):
    labels = coco(annotations(category_id=2), ("person", name))
    with pytest.raises(InputError, match=f"10 boxes are left out.*--classes to person,{name.lower()}"):
        gap(labels)
    assert gap(labels, classes=["person", name]) == TRUE_GAP
    assert gap(labels, assume="classes-are-right") == 0


def test_naming_the_classes_settles_a_child_but_no_misspelling():
    assert gap(coco(annotations(category_id=2), ("person", "child")), classes="person") == 0
    with pytest.raises(InputError, match="misspelt: `persn`"):
        gap(coco(annotations(category_id=2), ("person", "persn")), classes="person")


def test_a_typo_in_classes():
    with pytest.raises(InputError, match="--classes names `chlid`.*`child`"):
        gap(coco(annotations(category_id=2), ("person", "child")), classes="person,chlid")
    assert gap(coco(annotations()), classes="person,child") == TRUE_GAP


def test_the_other_classes_of_real_data_sets_are_not_doubted():
    names = ["pedestrian", "cyclist", "person_sitting", "cider", "river", "spider", "pedestal", "gingerbread_man"]
    names += ["human body", "human face", "baby_buggy", "snowman", "pedestrian crossing", "poison", "persimmon"]
    others = [
        {"image_id": 0, "category_id": number, "bbox": [40 * number, 500, 30, 30]}
        for number in range(2, len(names) + 1)
    ]
    assert gap(coco(annotations() + others, names)) == TRUE_GAP


@pytest.mark.parametrize("new_ids", [0, 1000])
def test_every_label_twice(new_ids):
    copies = [each | {"id": each["id"] + new_ids} for each in annotations()]
    assert gap(coco(annotations() + copies)) == TRUE_GAP
    table = pd.DataFrame(
        [(f"s{x['image_id']}", x["id"], x["team"]) for x in copies], columns=["image", "label_id", "team"]
    )
    bare = [each | {"team": None} for each in annotations() + copies]
    assert gap(coco(bare), groups=table) == TRUE_GAP


@pytest.mark.parametrize(("shift", "team"), [(0.5, {}), (0, {"team": "c"})])
def test_second_labels_that_differ_a_little_stop_the_audit(shift, team):
    copies = [each | team | {"bbox": [each["bbox"][0] + shift, *each["bbox"][1:]]} for each in annotations()]
    with pytest.raises(InputError, match="140 of 280 people have nearly another's box.*repeats-are-real"):
        gap(coco(annotations() + copies))
    assert len(load_labels(coco(annotations() + copies[:1])).boxes) == 141


def test_stray_clicks_are_not_people_but_many_boxes_of_no_area_stop_the_audit():
    clicks = [each | {"id": -1, "bbox": [each["id"], 9, each["id"] % 2, each["id"] % 2]} for each in annotations()]
    assert gap(coco(annotations() + clicks[:9])) == TRUE_GAP
    with pytest.raises(InputError, match="140 of 280 boxes have no area"):
        gap(coco(annotations() + clicks))


def test_a_doubt_survives_the_cache(save, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    path = save("labels.json", coco(annotations(rotation=30)))
    for _ in range(2):
        with pytest.raises(InputError, match="rotation.*--assume boxes-are-right"):
            require_people(load_labels(path, cache=True), ("person",))
    assert not any(isinstance(note, Doubt) for note in load_labels(path, cache=True, assume="boxes-are-right").notes)


def test_an_unknown_assumption_is_refused():
    with pytest.raises(InputError, match="'crowds' is unknown.*crowds-are-people"):
        load_labels(coco(annotations()), assume="crowds")


@pytest.fixture
def voc_with_training_images(save):
    for split, prefix in (("val", "s"), ("train", "t")):
        for image in range(IMAGES):
            objects = "".join(
                f"<object><name>person</name><team>{each['team']}</team><bndbox><xmin>{x + 1}</xmin>"
                f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
                for each in annotations()[PEOPLE * image : PEOPLE * (image + 1)]
                for x, y, w, h in [each["bbox"]]
            )
            save(f"Annotations/{prefix}{image}.xml", f"<annotation>{objects}</annotation>")
        lists = save(f"ImageSets/Main/{split}.txt", "".join(f"{prefix}{image}\n" for image in range(IMAGES))).parent
    return lists


def test_a_voc_folder_that_holds_the_training_images_too(voc_with_training_images, tmp_path):
    with pytest.raises(InputError, match=r"train.*val\.txt"):
        gap(tmp_path)
    assert gap(voc_with_training_images / "val.txt") == TRUE_GAP


def test_two_labellers_boxes_in_one_file():
    shift = (5, 4, 0, 0)
    again = [
        each | {"id": 1000 + each["id"], "bbox": [a + b for a, b in zip(each["bbox"], shift, strict=True)]}
        for each in annotations()
    ]
    require_people(load_labels(coco(annotations() + again[:10])), ("person",))
    with pytest.raises(InputError, match="140 of 280 people.*repeats-are-real"):
        require_people(load_labels(coco(annotations() + again)), ("person",))


@pytest.mark.parametrize("flag", ["crowd", "is_crowd"])
def test_a_crowd_with_a_skin_tone_under_another_name_of_the_flag(flag):
    records = [each | {"skin_tone": "LS" if each["team"] == "a" else "DS"} for each in annotations(**{flag: 1})]
    with pytest.raises(InputError, match="10 people with a group"):
        audit(coco(records), [], resamples=0)
