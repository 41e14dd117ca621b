"""Each label format's own rules, on cases that are worked by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pi_mmdet import InputError, audit
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.formats.readers.labels.facet import median_tones
from tests.formats.scene import write_csv
from tests.formats.street import warnings_of
from tests.oracle import row_of

KITTI = "{} 0.25 1 -0.20 10.5 20 30 70 1.89 0.48 1.20 1.84 1.47 8.41 0.01"


def boxes(labels):
    return labels.boxes[["x", "y", "w", "h"]].to_numpy().round(6).tolist()


def kinds(labels):
    rows = labels.boxes[["category", "crowd", "ignore"]].itertuples(index=False)
    return [f"{name}{' crowd' * crowd}{' ignored' * (ignore and not crowd)}" for name, crowd, ignore in rows]


def voc_box(x1, y1, x2, y2):
    return f"<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>"


def test_voc(save, tmp_path):
    head = f"<part><name>person</name>{voc_box(2, 2, 4, 4)}</part>"
    age = "<attributes><attribute><name>Age</name><value>child</value></attribute></attributes>"
    save(
        "Annotations/a.xml",
        "<annotation><filename>a.png</filename><weather>Rain</weather>"
        f"<object><name>person</name>{head}<pose>Unspecified</pose><truncated>1</truncated>"
        f"{age}{voc_box(1, 1, 10, 20)}</object>"
        f"<object><name>person</name><difficult>1</difficult>{voc_box(31, 1, 40, 20)}</object></annotation>",
    )
    save("Annotations/b.xml", "<annotation><filename>IMG_7.jpg</filename></annotation>")
    labels = load_labels(tmp_path)
    assert labels.images["name"].tolist() == ["a.png", "b.jpg"]
    assert (boxes(labels), kinds(labels)) == ([[0, 0, 10, 20], [30, 0, 10, 20]], ["person", "person ignored"])
    assert [labels.attribute(name)[0] for name in ("age", "truncated", "weather")] == ["child", "true", "rain"]
    assert "pose" not in labels.attribute_names and "b.xml says IMG_7.jpg" in labels.notes[0].text
    assert load_labels(save("ImageSets/Main/person_val.txt", "a  1\n")).images["name"].tolist() == ["a.png"]
    with pytest.raises(InputError, match="lists 1 images that have no file"):
        load_labels(save("ImageSets/Main/test.txt", "a\nc\n"))
    save("ImageSets/Main/train.txt", "b\n")
    assert load_labels(tmp_path).image_attributes["split"].tolist() == ["test", "train"]


def test_voc_files_that_count_from_0_have_plain_corners(save):
    path = save("a.xml", f"<annotation><object><name>person</name>{voc_box(0, 5, 10, 20)}</object></annotation>")
    assert boxes(load_labels(path)) == [[0, 5, 10, 15]]


def test_xml_is_read_in_the_encoding_that_it_declares(save):
    text = '<?xml version="1.0" encoding="windows-1251"?><annotation><site>юг</site></annotation>'
    assert load_labels(save("a.xml", text.encode("cp1251"))).image_attributes["site"].tolist() == ["юг"]


def test_kitti(save, tmp_path):
    names = ("Pedestrian", "Person_sitting", "Cyclist", "DontCare")
    save("training/label_2/000000.txt", "")
    save("training/label_2/000001.txt", "\n".join(map(KITTI.format, names)))
    labels = load_labels(tmp_path)
    assert labels.images["name"].tolist() == ["000000.png", "000001.png"]
    assert kinds(labels) == ["pedestrian", "pedestrian ignored", "cyclist", "ignore region crowd"]
    assert boxes(labels)[0] == [10.5, 20, 19.5, 50]
    assert labels.box_attributes.loc[0].to_dict() == {"truncation": 0.25, "occlusion": "partly occluded"}
    assert kinds(load_labels(tmp_path, classes=["Person_sitting"]))[1] == "person_sitting"
    assert load_labels(save("ImageSets/val.txt", "000001\n")).images["name"].tolist() == ["000001.png"]


def test_equal_files_that_name_their_images_do_not_share_a_cache_entry(save):
    for name in "ab":
        assert load_labels(save(f"{name}.txt", KITTI.format("Car")), cache=True).images["name"][0] == f"{name}.png"


def test_kittis_videos(save, tmp_path):
    save("label_02/0003.txt", f"0 7 {KITTI.format('Pedestrian')}\n2 7 {KITTI.format('Pedestrian')}\n")
    labels = load_labels(tmp_path)
    assert labels.images["name"][labels.boxes["image"]].tolist() == ["0003/000000.png", "0003/000002.png"]
    assert (labels.images["frame"].tolist(), labels.attribute("track_id").tolist()) == ([0, 1, 2], ["7", "7"])


def test_wider_person(save, tmp_path):
    save("Annotations/a.jpg.txt", "0\n")
    save("Annotations/b.jpg.txt", "5\n" + "".join(f"{kind} {kind}0 5 {kind}8 25\n" for kind in range(1, 6)))
    labels = load_labels(tmp_path)
    assert kinds(labels) == ["pedestrian", "rider", "pedestrian", "ignore region crowd", "person crowd"]
    assert (boxes(labels)[0], labels.attribute("partly_visible")[2]) == ([10, 5, 8, 20], "true")
    assert load_labels(save("val.txt", "b\n")).images["name"].tolist() == ["b.jpg"]


def test_eurocity(save, tmp_path):
    found = [
        ("pedestrian", ["occluded>40"]),
        ("pedestrian", ["behind-glass"]),
        ("pedestrian", ["depiction"]),
        ("rider", []),
        ("person-group-far-away", []),
    ]
    children = [
        {"identity": name, "tags": tags, "x0": 20 * place, "y0": 50, "x1": 20 * place + 10, "y1": 130}
        for place, (name, tags) in enumerate(found)
    ]
    for name in ("val/roma/roma_1.json", "train/lyon/lyon_1.json"):
        save(name, {"identity": "frame", "imagewidth": 200, "imageheight": 100, "children": children})
    labels = load_labels(tmp_path / "val")
    assert kinds(labels) == ["pedestrian", "pedestrian ignored", "depiction", "rider", "pedestrian crowd"]
    assert (labels.images["name"][0], boxes(labels)[0]) == ("roma/roma_1.png", [0, 50, 10, 50])
    assert labels.attribute("occlusion")[:2].tolist() == ["over 40%", "up to 10%"]
    assert load_labels(tmp_path).image_attributes["split"].tolist() == ["train", "val"]


def test_lvis_counts_false_positives_only_where_it_checked_for_people():
    lists = [([], []), ([], [7]), ([7], []), ([3], [])]
    data = {
        "images": [
            {"id": number, "neg_category_ids": absent, "not_exhaustive_category_ids": partial}
            for number, (absent, partial) in enumerate(lists)
        ],
        "annotations": [{"image_id": image, "category_id": 7, "bbox": [5, 5, 20, 50]} for image in (0, 1)],
        "categories": [{"id": 3, "name": "cider"}, {"id": 7, "name": "person"}],
    }
    hits = [each | {"score": 0.6} for each in data["annotations"]]
    for image, expected in enumerate([2 / 3, 1, 2 / 3, 1]):
        stray = {"image_id": image, "category_id": 7, "bbox": [90, 5, 20, 50], "score": 0.9}
        result = audit(data, [*hits, stray], resamples=0)
        assert row_of(result, "all", "AP").value == pytest.approx(expected)
        # The last image was never checked, and is not among those that a rate is over.
        assert row_of(result, "all", "fppi").value == pytest.approx(0 if expected == 1 else 1 / 3)


def test_tracks_and_frames_come_through_from_videos(save):
    box = {"category": "person", "box2d": {"x1": 1, "y1": 1, "x2": 9, "y2": 19}}
    frames = [{"name": f"{n}.jpg", "videoName": "v", "frameIndex": n, "labels": [box | {"id": "07"}]} for n in (10, 9)]
    coco = {
        "images": [{"id": n, "video_id": 1, "frame_id": n} for n in (10, 9)],
        "annotations": [{"image_id": n, "category_id": 1, "instance_id": 7, "bbox": [1, 1, 9, 19]} for n in (10, 9)],
        "categories": [{"id": 1, "name": "person"}],
    }
    for source, track in ((frames, "07"), (coco, "7"), (save("gt.txt", "10,7,1,1,9,9\n9,7,1,1,9,9\n"), "7")):
        labels = load_labels(source)
        assert labels.images["frame"][labels.boxes["image"]].tolist() == [10, 9]
        assert labels.attribute("track_id").tolist() == [track] * 2
    stills = load_labels([frame | {"videoName": frame["name"]} for frame in frames])
    assert stills.images["frame"].isna().all() and "track_id" not in stills.attribute_names


def test_cvat_images(save):
    labels = load_labels(
        save(
            "a.xml",
            '<annotations><image name="a.jpg" width="99" height="99">'
            '<tag label="scene"><attribute name="site">north</attribute></tag>'
            '<box label="person" occluded="1" xtl="40" ytl="30" xbr="60" ybr="70" rotation="90.00"/>'
            '<polygon label="person" points="1,1;5,1;5,5"/></image><image name="empty.jpg"/></annotations>',
        )
    )
    assert (boxes(labels), len(labels.images)) == ([[30, 40, 40, 20]], 2)
    assert [labels.attribute(name)[0] for name in ("site", "occluded")] == ["north", "true"]
    assert "1 are people" in str(warnings_of(labels))


def test_cvat_tracks(save):
    frames = "<start_frame>0</start_frame><stop_frame>4</stop_frame><frame_filter>step=2</frame_filter>"
    task = f"<task><id>{{}}</id><name>street</name>{frames}</task>"
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="11" ybr="22"/>'
    track = f'<track id="7" label="person" task_id="{{}}">{box.format(2, 0)}{box.format(4, 1)}</track>'
    labels = load_labels(save("a.xml", f"<annotations><meta>{task.format(1)}</meta>{track.format(1)}</annotations>"))
    assert labels.images["name"].tolist() == ["frame_000000", "frame_000002", "frame_000004"]
    assert (labels.boxes["image"].tolist(), labels.attribute("track_id").tolist()) == ([1], ["7"])
    assert labels.images["frame"].tolist() == [0, 2, 4]
    project = f"<meta><project><tasks>{task.format(1)}{task.format(2)}</tasks></project></meta>"
    labels = load_labels(save("b.xml", f"<annotations>{project}{track.format(1)}{track.format(2)}</annotations>"))
    assert labels.attribute("video").tolist() == ["street-1", "street-2"]


def test_mot(save, tmp_path):
    rows = [(1, 1, 0.25), (0, 1, 1), (0, 7, 1), (0, 12, 1), (0, 3, 1), (0, 13, 1), (0, 6, 1)]
    text = "".join(f"2,{n},{n}0,5,8,20,{flag},{kind},{seen}\n" for n, (flag, kind, seen) in enumerate(rows, start=1))
    for sequence in ("MOT17-02-DPM", "MOT17-02-SDP", "MOT20-01"):
        save(f"{sequence}/gt/gt.txt", text)
        save(f"{sequence}/seqinfo.ini", "[Sequence]\nimDir=img1\nseqLength=3\nimWidth=640\nimHeight=480\nimExt=.png")
    labels = load_labels(tmp_path / "MOT20-01")
    assert labels.images["name"].tolist() == ["000001.png", "000002.png", "000003.png"]
    assert kinds(labels) == ["person", *["person ignored"] * 3, "car ignored", "person crowd", "person ignored"]
    assert (boxes(labels)[0], labels.attribute("vis_ratio")[0], labels.images["width"][0]) == (
        [9, 4, 8, 20],
        0.25,
        640,
    )
    labels = load_labels(tmp_path)
    assert labels.images["name"][labels.boxes["image"][7]] == "MOT17-02-SDP/img1/000002.png"
    assert kinds(labels)[6] == "non-motorised vehicle ignored"
    assert labels.attribute("video").nunique() == 2 and "copies of 2 videos" in str(warnings_of(labels))


def test_mot15_has_no_classes_and_cvat_lists_its_own(save):
    assert kinds(load_labels(save("old/gt.txt", "1,1,5,5,8,20,1,3,7.5,0\n"))) == ["person"]
    save("own/labels.txt", "car\npedestrian\n")
    assert kinds(load_labels(save("own/gt.txt", "1,1,5,5,8,20,1,1,1\n1,2,5,5,8,20,1,2,1\n"))) == ["car", "person"]


def test_crowdhuman(save, tmp_path):
    found = [
        {"tag": "person", "fbox": [-5, 0, 10, 40], "vbox": [0, 0, 5, 20], "extra": {"box_id": 9, "occ": 1}},
        {"tag": "person", "fbox": [20, 0, 10, 40], "head_attr": {"ignore": 1}},
        {"tag": "person", "fbox": [40, 0, 10, 40], "extra": {"ignore": 1}},
        {"tag": "mask", "fbox": [60, 0, 10, 40]},
    ]
    labels = load_labels(save("val.odgt", {"ID": "273271,c9db", "gtboxes": found}))
    assert kinds(labels) == ["person", "person", "person crowd", "person crowd"]
    assert (labels.images["name"][0], boxes(labels)[0]) == ("273271,c9db.jpg", [-5, 0, 10, 40])
    assert (labels.attribute("vis_ratio")[0], labels.attribute("occluded")[0]) == (0.25, "true")
    assert "--images" in warnings_of(load_labels(tmp_path / "val.odgt", cache=True))
    Image.new("L", (100, 30)).save(tmp_path / "273271,c9db.jpg")
    labels = load_labels(tmp_path / "val.odgt", images=tmp_path, cache=True)
    assert boxes(labels)[:2] == [[0, 0, 5, 30], [20, 0, 10, 30]] and not warnings_of(labels)
    whole = [{"image_id": "273271,c9db", "category_id": "person", "bbox": [20, 0, 10, 40], "score": 0.9}]
    found = read_detections(whole, labels)
    assert found.boxes.tolist() == [[20, 0, 10, 30]]
    # The metric of `pi-mmdet test` hands over a model's boxes with their saved file as the source.
    assert read_detections(replace(found, boxes=found.boxes * [1, 1, 1, 2]), labels).boxes.tolist() == [[20, 0, 10, 30]]


def test_open_images_and_miap(save, tmp_path):
    path = save(
        "boxes.csv",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf,GenderPresentation,AgePresentation\n"
        "000e1,/m/01g317,1,0.1,0.3,0.5,0.9,-1,0,Predominantly Feminine,Young\n"
        "gone,/m/01g317,1,0.1,0.3,0.5,0.9,0,0,Unknown,Older\n"
        "000e1,/m/01g317,1,0.5,0.9,0.1,0.2,1,1,Unknown,Unknown\n"
        "000e1,/m/04yx4,1,0.4,0.5,0.5,0.9,0,0,Unknown,Middle\n"
        "000e1,/m/0k4j,1,0.4,0.5,0.5,0.9,0,0,,\n",
    )
    with pytest.raises(InputError, match="images are needed"):
        load_labels(path)
    save("class-descriptions-boxable.csv", "/m/0k4j,Car\n")
    Image.new("L", (200, 100)).save(tmp_path / "000e1.jpg")
    labels = load_labels(path, images=tmp_path)
    assert (boxes(labels)[0], kinds(labels)) == ([20, 50, 40, 40], ["person", "person crowd", "person", "car"])
    assert labels.attribute("age_presentation").tolist()[:3] == ["Young", "unknown", "Middle"]
    assert labels.attribute("occluded").isna().tolist() == [True, False, False, False]
    assert "(gone)" in str(warnings_of(labels))


def test_open_images_scores_an_empty_image_only_if_it_was_checked_for_people(save, tmp_path):
    rows = [
        f"{image},{kind},0.1,0.3,0.5,0.9\n"
        for image, kind in zip("abc", ["/m/01g317", "/m/0k4j", "/m/0k4j"], strict=True)
    ]
    save("val-annotations-human-imagelabels.csv", "ImageID,Source,LabelName,Confidence\nb,verification,/m/01g317,0\n")
    for name in "abc":
        Image.new("L", (200, 100)).save(tmp_path / f"{name}.jpg")
    labels = load_labels(save("boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\n" + "".join(rows)))
    assert labels.boxes.loc[labels.boxes["crowd"], ["image", "w", "h"]].to_numpy().tolist() == [[2, 200, 100]]


def test_the_median_of_votes_is_numpys():
    votes = np.random.default_rng(0).poisson(0.4, (500, 10))
    expected = [np.median(np.repeat(np.arange(1, 11), row)) if row.any() else np.nan for row in votes]
    np.testing.assert_array_equal(median_tones(votes.astype(float)), expected)


def test_facet(tmp_path):
    ballots = [{1: 1, 6: 2, 7: 1}, {5: 2, 6: 2}, {}, {4: 1, 5: 1}, {4: 1, 9: 1}]
    rows = [
        {
            "filename": "sa_1.jpg",
            "person_id": number,
            "bounding_box": json.dumps({"height": 40, "width": 20.5, "y": 2, "x": 50 * number}),
            **{f"skin_tone_{tone}": votes.get(tone, 0) for tone in [*range(1, 11), "na"]},
            "age_presentation_young": int(number == 0),
            "age_presentation_na": int(number != 0),
            "lighting_well_lit": 1,
            "lighting_dimly_lit": int(number == 0),
            "has_cap": int(number == 0),
        }
        for number, votes in enumerate(ballots)
    ]
    labels = load_labels(write_csv(tmp_path / "annotations.csv", rows))
    assert labels.attribute("skin_tone").tolist() == ["DS", "unknown", "unknown", "LS", "DS"]
    assert (labels.attribute("monk")[0], boxes(labels)[1], labels.is_partial) == (6, [50, 2, 20.5, 40], True)
    assert labels.box_attributes.loc[:1, ["age_presentation", "lighting", "has_cap"]].to_numpy().tolist() == [
        ["young", "dimly_lit and well_lit", "true"],
        ["unknown", "well_lit", "false"],
    ]
    assert "median" in labels.notes[0].text and "1 people with no vote, and 1 whose" in labels.notes[0].text


def test_fhibe(tmp_path):
    rows = [
        {
            "filepath": f"data/{index}.png",
            "subject_id": f"subject-{index // 2:012d}",
            "person_bbox": "[1.5, 2, 30, 40]",
            "natural_skin_color": "5. [198, 180, 157]",
            "apparent_skin_color": f"{index}. [1, 2, 3]",
            "pronoun": "['1. He/him/his', \"2. They're\"]",
            "age": 20 + index,
            "keypoints_annotator_id": "x",
        }
        for index in range(6)
    ]
    labels = load_labels(write_csv(tmp_path / "fhibe.csv", rows))
    assert labels.attribute("fitzpatrick").tolist() == [6, 5, 4, 3, 2, 1]
    assert labels.attribute("skin_tone").tolist() == ["DS"] * 3 + ["LS"] * 3
    assert labels.box_attributes.loc[0, ["pronoun", "age", "natural_skin_color"]].tolist() == [
        "He/him/his and They're",
        20,
        "I",
    ]
    assert labels.attribute("track_id").nunique() == 3 and "keypoints_annotator_id" not in labels.attribute_names
    found = [{"image_id": row["filepath"], "category_id": "person", "bbox": [1, 2, 30, 40], "score": 1} for row in rows]
    assert "6 clusters become 3" in str(audit(labels, found, resamples=100).notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities are never resolved"),
        ("a.xml", "<annotation>" + "<a>" * 2000, "nested too deeply"),
        ("a.xml", "<annotations><image name='a'>", "not valid XML.*ends early"),
        (
            "a.xml",
            f"<annotation><object><name>a</name>{voc_box(1, 'x', 3, 4)}</object></annotation>",
            "label 1: 'x' is not a number",
        ),
        (
            "a.xml",
            "<annotations><image name='a'><polygon label='person'/></image></annotations>",
            r"no boxes.*\(polygon\)",
        ),
        ("gt.txt", "1,-1,5,5,8,20,0.93,-1,-1,-1\n", "holds detections: line 1"),
        ("gt.txt", "0,1,5,5,8,20,1,1,1\n", "frames count from 1"),
        ("gt.txt", "1,1,5,5,8,20,1,1,1\n2,1,5,5\n", "line 2: .* is not 9 numbers"),
        ("gt.txt", "99999999,1,5,5,8,20,1,1,1\n", "frames, the limit"),
        ("a.xml", '<?xml version="1.0" encoding="Shift_JIS"?><annotation/>', "encoding.*Save it as UTF-8"),
        ("a.xml", "<annotation><filename>街</filename></annotation>".encode("gbk"), "save it as UTF-8"),
        ("a.txt", f"{KITTI.format('Car')} 0.9\n{KITTI.format('Van')} 0.4", "holds detections"),
        ("a.txt", f"{KITTI.format('Car')}\nCar 0 0 0 1 1 9 9", "line 2: .* is not a label"),
        ("a.jpg.txt", "3\n1 5 5 20 40\n", "not the count"),
        ("gt.txt", "1,1,5,5,8,20,1,1,1\n#DIV/0!,1,5,5,8,20,1,1,1\n", "line 2: .* is not 9 numbers"),
        ("gt.txt", "1;1;905;5;8;20;1;1;1\n2;1;1.089;5;8;20;1;1;1\n", "could be 1089 or 1.089"),
        ("a.json", [{"name": "a", "category": " ", "bbox": [1, 1, 9, 9]}], "has no class"),
        ("a.txt", "0 0.5 0.5 0.1 0.1\n", "one image's YOLO labels"),
        ("a.csv", "filepath,subject_id\na,b\n", "FHIBE table with no `person_bbox`"),
        ("a.csv", "filename,person_id,bounding_box\na,1,[1]\n", "line 2, `bounding_box`"),
    ],
)
def test_bad_files_are_refused_with_the_cause(name, content, message, save):
    with pytest.raises(InputError, match=message):
        load_labels(save(name, content))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"MATLAB 5.0 MAT-file\0\0", "MATLAB"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"\x80\x04\x95abc", "pickle"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "an image"),
        ("<!DOCTYPE html><html></html>", "web page"),
        ("<svg/>", "root is <svg>"),
        ("684,8,273,116,0,0,0,0\n", "VisDrone"),
        ("1,0,593,43,174,190,1,4,0,1\n", "VisDrone"),
        ("0--Parade/a.jpg\n1\n449 330 122 149 0 0 0 0 0 0\n", "WIDER FACE"),
        ("image,label_id,skin_tone\na.jpg,1,LS\n", "--groups"),
        ({"shapes": [], "imagePath": "a.jpg"}, "LabelMe"),
        ([{"id": 1, "data": {}, "annotations": []}], "Label Studio"),
        ("1" + "," * 200 + "\n", "a table"),
        ("Dear all", "starts with 'Dear all'"),
    ],
)
def test_a_file_that_is_not_read_is_named(content, kind, save):
    with pytest.raises(InputError, match=f"{kind}.*formats that are read: COCO.*YOLO"):
        load_labels(save("labels.txt", content))
