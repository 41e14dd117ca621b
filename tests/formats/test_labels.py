import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels
from tests.formats.street import Street, values, warnings_of

BOX2D = {"x1": 10, "y1": 20, "x2": 29, "y2": 59}

#: For the files below that give several labels the same box.
ONE_BOX = {"assume": "repeats-are-real"}


def frame(*labels, **keys):
    return {"name": "a.jpg", "labels": [{"category": "person", "box2d": BOX2D} | label for label in labels]} | keys


def coco(*annotations, **image):
    return {
        "images": [{"id": 1, "file_name": "a.jpg"} | image],
        "categories": [{"id": 1, "name": "Person"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 20, 20, 40]} | each for each in annotations],
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_tables(seed, save, tmp_path):
    street = Street(seed, images=8)
    det_20 = street.frames({"person": "pedestrian", "bike": "bicycle"}, ids=str)
    for stem, each in zip(street.stems, street.frames(), strict=True):
        per_image = {"name": stem, "attributes": each["attributes"], "frames": [{"objects": each["labels"]}]}
        save(f"per_image/{street.stems.index(stem)}.json", per_image)
    save("per_image/._0.json", b"\0\5\x16\7")
    for source in (street.frames(), det_20, {"frames": det_20}, tmp_path / "per_image"):
        street.assert_labels(load_labels(source), tones=False)
    save("annotations/bdd100kstyle/bdd100k.json", street.release())
    for source in (street.release(), street.coco(), tmp_path / "annotations"):
        street.assert_labels(load_labels(source))


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("val/labels.json", data)
        archive.writestr("__MACOSX/._labels.json", "x")
    return stream.getvalue()


@pytest.mark.parametrize(
    "encode",
    [
        *(lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        lambda text: json.dumps(json.loads(text), indent=4).replace("\n", "\r\n").encode(),
        lambda text: "\n".join(map(json.dumps, json.loads(text))).encode(),
        lambda text: text.replace('"timestamp": 10000', '"timestamp": NaN').encode(),
        lambda text: gzip.compress(text.encode()),
        zipped,
    ],
)
def test_json_as_people_save_it(encode, street, save):
    frames = street.frames()
    frames[0]["url"] = "caf\u00e9"
    street.assert_labels(load_labels(save("labels", encode(json.dumps(frames, ensure_ascii=False)))), tones=False)


def test_a_long_list_reads_the_same_when_its_strings_and_children_look_like_records():
    street = Street(1, images=300)
    frames = street.frames()
    street.assert_labels(load_labels(frames), tones=False)
    for each in frames:
        each["extra"] = [{"name": "x"}, {"name": '},{"name"'}] * 20
    street.assert_labels(load_labels(frames), tones=False)
    frames[250]["labels"][1]["box2d"]["x2"] = "wide"
    with pytest.raises(InputError, match=r"frame 251, `labels\[1\].box2d.x2`"):
        load_labels(frames)


def test_scalabels_ignored_regions_are_crowds():
    kinds = [{"category": name} for name in ("other person", "other vehicle", "trailer", "pedestrian")]
    flags = [{"attributes": {name: True}} for name in ("Crowd", "ignored", "ignore")]
    labels = load_labels([frame(*kinds, *flags), {"name": "b.jpg", "labels": None}, {"name": "c.jpg"}], **ONE_BOX)
    assert labels.boxes["category"].tolist() == ["person", "car", "truck", "pedestrian", "person", "person", "person"]
    assert labels.boxes["crowd"].tolist() == [True, True, True, False, True, True, False]
    assert labels.boxes["ignore"].tolist() == [False] * 6 + [True]
    assert labels.boxes.loc[0, ["w", "h"]].tolist() == [20, 40]
    assert (len(labels.images), labels.attribute_names) == (3, [])
    pedestrians = load_labels([frame(*kinds)], classes=["pedestrian"])
    assert pedestrians.is_person(["pedestrian"]).tolist() == [True, False, False, True]


def test_videos_may_reuse_frame_names():
    frames = [frame({}, videoName=video) for video in ("007", "008")]
    labels = load_labels({"frames": frames, "config": {"imageSize": {"width": 64, "height": 48}}})
    assert labels.images[["name", "width"]].to_numpy().tolist() == [["007/a.jpg", 64], ["008/a.jpg", 64]]
    assert values(labels.image_attributes["video"]) == ["007", "008"]


def test_coco_as_citypersons_and_labelling_tools_write_it():
    data = coco(
        {"id": 0, "ignore": 1, "height": 40, "vis_bbox": [1, 2, 3, 4], "vis_ratio": 0.5, "Age": 2},
        {"id": "b", "image_id": "1", "iscrowd": True, "attributes": {"age": "3", "Occluded": 1, "Pose": "Walking"}},
        {"bbox": ["10", "20", "20", "40"], "attributes": {"occluded": 0, "pose": "walking "}},
        file_name=None,
        im_name="b.png",
        TimeOfDay="Night",
        weather="undefined",
        flickr_url="x",
        attributes={"city": "Ulm"},
    )
    labels = load_labels(data)
    assert labels.images["name"].tolist() == ["b.png"]
    assert labels.boxes[["label_id", "crowd", "ignore"]].to_numpy().tolist() == [
        ["0", True, True],
        ["b", True, False],
        ["", False, False],
    ]
    assert {name: values(labels.attribute(name)) for name in labels.attribute_names} == {
        "vis_ratio": [0.5, None, None],
        "height": [40, None, None],
        "age": [2, 3, None],
        "occluded": [None, "true", "false"],
        "pose": [None, "Walking", "Walking"],
        "time_of_day": ["night"] * 3,
        "city": ["Ulm"] * 3,
    }


def test_a_key_first_seen_late_is_an_attribute():
    labels = load_labels(coco(*[{}] * 5000, {"Skin Tone": "dark"}), **ONE_BOX)
    assert values(labels.attribute("skin_tone"))[-2:] == [None, "DS"]


def test_a_name_on_both_images_and_boxes_is_one_attribute():
    labels = load_labels(coco({"light": "lamp"}, {}, light="sun"))
    assert (labels.attribute_names, values(labels.attribute("light"))) == (["light"], ["lamp", "sun"])


def test_masks_are_kept_only_when_asked_for_and_real(street):
    polygon = [[0, 0, 5, 0, 5, 5]]
    assert load_labels(coco({"segmentation": polygon}, {}), masks=True, **ONE_BOX).masks == [polygon, None]
    assert load_labels(coco({"segmentation": polygon})).masks is None
    assert load_labels(street.coco(), masks=True).masks is None


def test_loaded_json_may_hold_numpy():
    assert load_labels(coco({"bbox": np.arange(2, 6), "image_id": np.int64(1)})).boxes["h"].tolist() == [5]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (coco({}, {"image_id": 7}), "annotation 2: its `image_id` of 7"),
        (coco({"category_id": 0}), "`category_id` of 0"),
        (coco({"id": 9, "bbox": [1, 2, 3]}), "annotation 1, `bbox`"),
        (coco({"id": 9, "bbox": None}), "'a.jpg', label 9: the box is missing"),
        (coco({"bbox": [5, 5, -3, 4]}), "negative width"),
        (coco({"iscrowd": "maybe"}), "`iscrowd` must be"),
        (coco(*({"bbox": [step / 9, 0.5, 0.1, 0.1]} for step in range(9))), "normalised"),
        ([frame({}), frame({})], "'a.jpg' 2 times"),
        ([frame({"category": None})], "no `category`"),
        ([{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 1}], "labels first"),
        (Street(0, 2).submission(), "labels first"),
        ({"epochs": 3}, "not a label file: it has the keys epochs"),
        ([], "no records"),
        (json.dumps(coco({}))[:-9], "ends early"),
        ("image,label_id\n", "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("", "is empty"),
    ],
)
def test_bad_labels_name_the_file_and_the_record(data, message, save):
    with pytest.raises(InputError, match=f"labels.json.*{message}"):
        load_labels(save("labels.json", data))


def test_doubtful_labels_are_reported(street):
    assert "1 are people" in warnings_of(load_labels([frame({}, {"box2d": None})]))
    assert "have scores" in warnings_of(load_labels(street.predicted_frames()))
    corners, one_group = street.coco(), street.coco()
    for each, other, thing in zip(corners["annotations"], one_group["annotations"], street.things, strict=True):
        each["bbox"], other["ignore"] = thing.corners(), int(thing.tone != "LS")
    assert "not two corners" in warnings_of(load_labels(corners))
    assert "DS people `ignore`" in str(load_labels(one_group).notes)
    assert not warnings_of(load_labels(street.coco()))


def test_importing_formats_loads_nothing_heavy():
    code = "import sys, pi_mmdet.formats; print([n for n in ('torch', 'scipy', 'openpyxl', 'PIL') if n in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
