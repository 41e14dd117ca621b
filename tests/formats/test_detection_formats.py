"""The files that other tools write: text rows of every layout, MOT, DetInferencer and tables."""

import contextlib
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pi_mmdet
from pi_mmdet import InputError
from pi_mmdet.formats import load_labels, read_detections
from tests.formats.street import CATEGORY_IDS, HEIGHT, WIDTH, Street, warnings_of
from tests.formats.test_hostile_files import with_odd_bytes


def video(seed, images=12):
    street = Street(seed, images)
    street.stems = [f"{frame + 1:06}" for frame in range(images)]
    street.names = [f"{stem}.jpg" for stem in street.stems]
    return street


def index(each):
    return CATEGORY_IDS[each.category] - 1


def fractions(each):
    x, y, w, h = each.box
    return [(x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]


def outline(each, extra_points):
    x1, y1, x2, y2 = np.divide(each.corners(False), [WIDTH, HEIGHT] * 2).tolist()
    return [x1, y1, x2, y1, x2, y2, x1, y2, *fractions(each)[:2] * extra_points]


def track_id(each):
    """A tracker gives no id to some boxes."""
    return [int(each.score * 256) - 99] if each.score >= 100 / 256 else []


LINES = {
    "plain": lambda each: [index(each), *fractions(each), each.score],
    "tracked": lambda each: [index(each), *fractions(each), each.score, *track_id(each)],
    "pose": lambda each: [index(each), *fractions(each), *[0.3, 0.4, 0.9] * 17, each.score],
    "flat pose": lambda each: [index(each), *fractions(each), *[0.3, 0.4] * 17, each.score],
    "tracked pose": lambda each: [index(each), *fractions(each), *[0.3, 0.4, 1] * 17, each.score, *track_id(each)],
    "one track": lambda each: [index(each), *fractions(each), *[0.3, 0.4, 1] * 17, each.score, 1],
    "outline": lambda each: [index(each), *outline(each, int(each.score * 256) % 5), each.score],
    "rotated": lambda each: [index(each), *outline(each, 0), each.score],
    "score second": lambda each: [index(each), each.score, *fractions(each)],
    "score second in pixels": lambda each: [index(each), each.score, *each.corners(False)],
    "kitti": lambda each: [each.category.title(), -1, -1, -10, *each.corners(False), *[-1] * 7, each.score],
    "named": lambda each: [each.category.replace("bike", "push bike"), each.score, *each.corners(False)],
}


def text_folder(street, line, save, name):
    for image, stem in enumerate(street.stems):
        rows = [" ".join(map(str, line(each))) for each in street.found if each.image == image]
        path = save(f"{name}/{stem}.txt", "\n".join(rows))
    return path.parent


def mot_box(each):
    return np.add(each.box, [1, 1, 0, 0]).tolist()


def mot_text(street, images=None):
    found = [each for each in street.people_found if images is None or each.image in images]
    return "".join(f"{each.image + 1},-1,{','.join(map(str, mot_box(each)))},{each.score},-1,-1,-1\n" for each in found)


def table(street):
    rows = [[street.names[each.image], *each.corners(False), each.score, each.category] for each in street.found]
    return pd.DataFrame(rows, columns=["image", "x1", "y1", "x2", "y2", "score", "class"])


def inferencer_folder(street, save):
    for stem, sample in zip(street.stems, street.samples(lambda values, _: values), strict=True):
        path = save(f"outputs/preds/{stem}.json", sample["pred_instances"] | {"masks": []})
    return path.parent


def every_format(street, save):
    frame = table(street)
    sized = frame.assign(x2=frame.x2 - frame.x1, y2=frame.y2 - frame.y1)
    workbook = io.BytesIO()
    frame.to_excel(workbook)
    predictions = [
        {"image_id": sample["img_id"], "boxes": found["bboxes"], "scores": found["scores"], "labels": found["labels"]}
        for sample in street.samples(np.array, {name: number + 1 for name, number in CATEGORY_IDS.items()})
        for found in [sample["pred_instances"]]
    ]
    return {
        **{name: text_folder(street, line, save, name) for name, line in LINES.items()},
        "mot": save("seq/det/det.txt", mot_text(street)),
        "mot folder": save("seq/det/det.txt", mot_text(street)).parents[1],
        "mot with a title": save("title.txt", "Run 3\r\n\r\n" + mot_text(street)),
        "mot with a header": save(
            "head.txt", "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + mot_text(street)
        ),
        "inferencer": inferencer_folder(street, save),
        "inferencer's out_dir": inferencer_folder(street, save).parent,
        "frame": frame,
        "indexed frame": frame.set_index("image"),
        "frame of results": pd.DataFrame(street.results()),
        "csv of results": save("results.csv", pd.DataFrame(street.results()).to_csv()),
        "csv": save("rows.csv", frame.to_csv(index=False)),
        "csv of sizes": save("sizes.csv", sized.to_csv(header=["File", "Left", "Top", "W", "H", "Conf", "Label"])),
        "german csv": save("de.csv", f"Lauf 3\n\n{frame.to_csv(sep=';', decimal=',', index=False)}".encode("utf-16")),
        "gzip": save("rows.csv.gz", gzip.compress(frame.to_csv().encode())),
        "workbook": save("rows.xlsx", workbook.getvalue()),
        "arrays": predictions,
        "saved arrays": save("arrays.json", [{k: np.array(v).tolist() for k, v in i.items()} for i in predictions]),
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_detections(seed, save):
    street = video(seed)
    labels = load_labels(street.coco())
    for name, source in every_format(street, save).items():
        detections = read_detections(source, labels)
        street.assert_detections(detections)
        assert not warnings_of(detections), name


def test_every_format_gives_one_result(save):
    street = video(3)
    sources = {"coco": street.results(), **every_format(street, save)}
    rows = pi_mmdet.audit(street.coco(), sources, resamples=0).results
    values = rows.pivot_table("value", ["slice", "group", "metric"], "run")
    assert len(values.columns) == len(sources) and 0 < values.loc[("all", "all", "AP"), "coco"] < 1
    np.testing.assert_allclose(values, values[["coco"] * len(sources)], atol=1e-12)


def test_the_place_of_the_score_is_said_and_a_doubt_is_a_warning(save):
    street = video(0)
    found = read_detections(text_folder(street, LINES["score second"], save, "a"), load_labels(street.coco()))
    assert "with the score second" in found.notes[0].text
    unclear = save("b/000001.txt", "4 0.5 0.5 0.01 0.01 0.01").parent
    assert "about as well with the score second" in warnings_of(read_detections(unclear, load_labels(street.coco())))


def test_sizes_after_the_score_need_the_flag(save):
    street = video(0)
    folder = text_folder(street, lambda each: [index(each), each.score, *each.box], save, "a")
    with pytest.raises(InputError, match="--box-format xywh"):
        read_detections(folder, load_labels(street.coco()))
    street.assert_detections(read_detections(folder, load_labels(street.coco()), box_format="xywh"))


def test_an_unusual_number_of_keypoints_must_show_its_score(save):
    street = video(0)

    def folder():
        return text_folder(street, lambda each: [index(each), *fractions(each), *[0.3] * 63, each.score], save, "a")

    with pytest.raises(InputError, match="save_conf=True"):
        read_detections(folder(), load_labels(street.coco()))
    street.assert_detections(read_detections(folder(), load_labels(street.coco(), assume="last-number-is-score")))
    street.found.sort(key=lambda each: -each.score)
    assert len(read_detections(folder(), load_labels(street.coco())).scores) == len(street.people_found)


@pytest.mark.parametrize("layout", ["{}/{}", "labels/{}/{}", "{}/labels/{}"])
@pytest.mark.parametrize("kind", ["plain", "kitti", "inferencer"])
def test_cameras_that_share_names_have_a_folder_each(layout, kind, save, tmp_path):
    street = video(0)
    places = [("ab"[image // 6], f"{image % 6:04}") for image in range(12)]
    street.names = ["{}/{}.jpg".format(*place) for place in places]
    street.stems = [layout.format(*place) for place in places]
    folder = tmp_path / "outputs"
    inferencer_folder(street, save) if kind == "inferencer" else text_folder(street, LINES[kind], save, "outputs")
    street.assert_detections(read_detections(folder, load_labels(street.coco())))


def test_two_runs_in_one_folder_are_not_mixed(save, tmp_path):
    street = video(0)
    for run in ("predict", "predict2"):
        text_folder(street, LINES["plain"], save, f"text/{run}/labels")
        save(f"mot/{run}/data/clip.txt", mot_text(street))
        save(f"voc/{run}/comp4_det_test_person.txt", "000001 0.5 1 1 9 9")
    for kind, message in (("text", "could each be the image"), ("mot", "2 files for"), ("voc", "several runs")):
        with pytest.raises(InputError, match=message):
            read_detections(tmp_path / kind, load_labels(street.coco()))


@pytest.mark.parametrize("name", ["comp4_det_test_{}.txt", "comp4_7f3a-11_det_val_{}.txt", "VOC2007/det_test_{}.txt"])
def test_vocs_results_count_from_one(name, save, tmp_path):
    street = video(0)
    for category in ("car", "person", "rider"):
        found = [each for each in street.found if each.category == category]
        lines = [[street.stems[each.image], each.score, *np.add(each.corners(), 1)] for each in found]
        save(name.format(category), "\n".join(" ".join(map(str, line)) for line in lines))
    street.people_found.sort(key=lambda each: each.category)
    street.assert_detections(read_detections(tmp_path, load_labels(street.coco())))
    street.people_found = [each for each in street.people_found if each.category == "person"]
    street.assert_detections(read_detections(tmp_path / name.format("person"), load_labels(street.coco())))


@pytest.mark.parametrize("layout", ["{}/det/det.txt", "{}.txt"])
def test_mot_sequences_are_told_apart(layout, save, tmp_path):
    street = video(0)
    street.names = [f"{'ab'[image // 6]}/img1/{name}" for image, name in enumerate(street.names)]
    for name, images in (("a", range(6)), ("b", range(6, 12))):
        save(layout.format(name), mot_text(street, images))
    street.assert_detections(read_detections(tmp_path, load_labels(street.coco())))


def test_a_trackers_other_classes_are_not_people(save):
    street = video(0)
    lines = [[each.image + 1, 7, *mot_box(each), each.score, index(each) + 1, -1] for each in street.found]
    path = save("run.txt", "\n".join(",".join(map(str, line)) for line in lines))
    street.assert_detections(read_detections(path, load_labels(street.coco())))


@pytest.mark.parametrize("name", ["{:06}.jpg", "frame_{:06}"])
@pytest.mark.parametrize("first_label", [0, 1])
@pytest.mark.parametrize("first_frame", [0, 1])
@pytest.mark.parametrize("first_pixel", [0, 1])
def test_frames_and_pixels_may_count_from_zero_or_one(name, first_label, first_frame, first_pixel, save):
    street = video(0, images=30)
    street.names = [name.format(first_label + image) for image in range(30)]
    street.people_found = [each for each in street.people_found if each.image < 29 or not first_frame]
    rows = [
        [each.image + first_frame, 1, *np.add(each.box, [first_pixel, first_pixel, 0, 0]), each.score]
        for each in street.people_found
    ]
    path = save("det.txt", "\n".join(",".join(map(str, row)) for row in rows))
    street.assert_detections(read_detections(path, load_labels(street.coco())))


def test_a_score_of_minus_one_is_none(save):
    street = video(0)
    labels, scored = load_labels(street.coco()), street.people_found[0]
    for each in street.found:
        each.score = -1
    assert set(read_detections(table(street), labels).scores) == {1}
    scored.score = 0.25
    assert set(read_detections(save("run.txt", mot_text(street)), labels).scores) == {0.25, 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "1,1,10,20,30,40,1,1,0.8\n", "MOT ground truth"),
        ("a.txt", "1,-1,10,20,30,40,0.8\n2,-1,10,20,30\n", "line 2"),
        ("a.txt", "1,-1,10,20,30,40,0.8,-1\n2,-1,10,20,30,40,,-1\n", "line 2 has an empty cell"),
        ("a.txt", "1,-1,10,20,30,40,n/a,-1,-1,-1\n", "line 1: .* is not `frame, id"),
        ("a.txt", "1,-1,10,20,30,40,0.8\n2,-1,1,098.5,20,30,40,0.8\n", "line 2 has 8 values"),
        ("a.txt", "1,-1,n/a,20,30,40,0.8,-1,-1,-1\n", "mend its first line"),
        ("a.json", [{"name": "000001", "category": c, "bbox": [1, 2, 3, 4], "score": 1} for c in ("car", "")], "blank"),
        ("a.txt", "0 0.5 0.5 0.1 0.2 0.9 3\n", "name the folder"),
        ("a.csv", "000001.jpg,10,20,30,40,0.9\n", "add a header"),
        ("a.csv", "image,x1,y1,x2,y2\n000001.jpg,1,2,3,4\n", "looks like labels"),
        ("a.csv", "image,skin_tone\n000001.jpg,LS\n", "no box column"),
        ("a.csv", "image,x1,y1,x2,y2,score\n1,1,2,3,4,0.5\n\n1,1,2,3,4,high\n", "line 4: `score` is 'high'"),
        ("a.csv", "image,x1,y1,x2,y2,score\n1,1,2,,4,0.5\n", "line 2 has no box"),
        ("a.csv", "image,x1,y1,x2,y2,score\n1,1,2,3,4,\n", "line 2 has no finite score"),
        ("a.csv", "image,x1,y1,x2,y2,score\n,1,2,3,4,1\n", "line 2 names no image"),
        ("a.csv", 'image,bbox,score\n1,"[1, 2, 3]",1\n', "line 2: the box"),
        ("a.mat", b"MATLAB 5.0 MAT-file\0", "a MATLAB file.* COCO results"),
        ("a.xml", "<annotation></annotation>", "is XML"),
        ("a.yaml", "train: images/train\nval: images/val\nnames: [person]\n", "YOLO data set"),
        ("a.json", {"shapes": [], "imagePath": "a.jpg"}, "a LabelMe file"),
        ("a.odgt", {"ID": "a", "gtboxes": []}, "CrowdHuman's labels"),
        ("a.json", {"labels": [0], "scores": [1], "bboxes": [[1, 2, 3, 4]]}, "DetInferencer's file for one image"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(name, content, message, save):
    with pytest.raises(InputError, match=message):
        read_detections(save(name, content), load_labels(video(0).coco()))


@pytest.mark.filterwarnings("error")
def test_damaged_files_give_sound_detections_or_a_message(save):
    street, random, read = video(0, images=2), np.random.default_rng(0), 0
    labels = load_labels(street.coco())
    for source in every_format(street, save).values():
        for _ in range(15 if isinstance(source, Path) else 0):
            path = source if source.is_file() else min(each for each in source.rglob("*") if each.is_file())
            sound = path.read_bytes()
            path.write_bytes(with_odd_bytes(sound, random))
            with contextlib.suppress(InputError):
                found = read_detections(source, labels)
                assert np.isfinite(found.boxes).all() and np.isfinite(found.scores).all() and set(found.image) <= {0, 1}
                read += 1
            path.write_bytes(sound)
    assert read > 10


def test_a_bad_file_of_an_inferencer_is_named(save):
    street = video(0)
    folder = inferencer_folder(street, save)
    save("outputs/preds/000003.json", {"labels": [0], "scores": [], "bboxes": [[1, 2, 3, 4]]})
    with pytest.raises(InputError, match="000003.json has 1 boxes and 0 values of `scores`"):
        read_detections(folder, load_labels(street.coco()))
