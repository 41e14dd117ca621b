import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask

from pi_mmdet import InputError
from pi_mmdet.core.tables import Detections, Note
from pi_mmdet.formats import load_labels, read_detections, write_detections
from pi_mmdet.formats.image_names import ImageIndex
from pi_mmdet.formats.readers.detections.run_lengths import mask_box
from tests.formats.street import COCO_MODEL_IDS, Street, warnings_of

SAMPLES = Path(__file__).parents[1] / "samples" / "formats"


@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_detections(seed, save, tmp_path):
    street = Street(seed, images=12)
    for kind, ultralytics in (("run/labels", True), ("plain", False)):
        for stem, text in street.text_files(ultralytics).items():
            save(f"{kind}/{stem}.txt", text)
    numbered, frames = load_labels(street.coco()), load_labels(street.frames())
    by_name = [
        street.submission(),
        street.predicted_frames(),
        {"frames": street.predicted_frames()},
        street.coco() | {"annotations": street.results()},
        tmp_path / "plain",
    ]
    by_number = [
        street.results(image_id=street.stems.__getitem__),
        save("out.pkl", pickle.dumps(street.samples(np.array), protocol=seed + 3)),
    ]
    for source in by_number:
        street.assert_detections(
            read_detections(source, frames, person_ids=[5, 6] if source is by_number[0] else "4,5")
        )
    for source in by_name:
        street.assert_detections(read_detections(source, frames))
    for source in (*by_name, *by_number, street.results(), street.results(image_id=str)):
        detections = read_detections(source, numbered)
        street.assert_detections(detections)
        assert not detections.notes
    street.assert_detections(read_detections(street.results(), frames, image_ids=street.coco()))
    for labels in (numbered, frames):
        street.assert_detections(read_detections(tmp_path / "run", labels, person_ids=0))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_real_tensors_are_read(protocol, street, save, torch):
    def tensor(values, dtype):
        # A view into a larger storage, as slicing a head's output gives.
        whole = torch.tensor([values[0], *values], dtype=getattr(torch, dtype))
        return torch.stack([whole, whole], -1)[1:, ..., 1]

    samples = street.samples(tensor)
    samples[0] |= {"scale_factor": np.float32(2), "img_shape": torch.Size([3, 4])}
    for each in samples:
        each["pred_instances"]["scores"] = each["pred_instances"]["scores"].to(
            [torch.half, torch.bfloat16][protocol % 2]
        )
    empty = {"bboxes": torch.zeros(0, 4), "scores": torch.zeros(0), "labels": torch.zeros(0, dtype=torch.long)}
    samples += [samples[0], {"img_path": "other.jpg", "pred_instances": empty}]
    path = save("out.pkl", pickle.dumps(samples, protocol))
    street.assert_detections(read_detections(path, load_labels(street.coco())))


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-16"),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" ", "\t").replace(".", ","),
    ],
)
def test_text_files_as_people_save_them(retype, street, save, tmp_path):
    for stem, text in street.text_files(False).items():
        save(f"{stem}.txt", retype(text))
    street.assert_detections(read_detections(tmp_path, load_labels(street.frames())))


def test_indices_may_follow_the_order_of_the_label_file(street, save):
    listed = {each["name"]: position + 1 for position, each in enumerate(street.coco()["categories"])}
    path = save("out.pkl", pickle.dumps(street.samples(np.array, listed)))
    street.assert_detections(read_detections(path, load_labels(street.coco())))


def test_numeric_stems_are_told_from_ids():
    street = Street(0)
    street.names = [f"{(image + 7) % 30:012}.jpg" for image in range(30)]
    labels = load_labels(street.coco())
    for image_id in (int, lambda image: (image + 7) % 30):
        street.assert_detections(read_detections(street.results(image_id=image_id), labels))


def test_folders_tell_images_of_one_name_apart():
    index = ImageIndex(["a/1.jpg", "b/1.jpg", "a/2.jpg", "v1.5"])
    assert index.rows_by_name(["/x/b/1.PNG", "a\\1", "val/2.jpg", "c/1.jpg", "v1"], "f").tolist() == [1, 0, 2, -1, -1]
    assert index.rows_by_name(["x/a/2.jpg", "x/b/2.jpg"], "f").tolist() == [2, -1]
    assert index.rows_by_name(["a/2.jpg", "2", "/x/a/2.jpg"], "f").tolist() == [2, 2, 2]
    with pytest.raises(InputError, match="x/v1.5, y/v1.5 could each be"):
        index.rows_by_name(["x/v1.5", "y/v1.5"], "f")
    with pytest.raises(InputError, match="could be any of a/1.jpg, b/1.jpg"):
        index.rows_by_name(["1.jpg"], "f")


def test_a_masks_box_is_pycocotools():
    random = np.random.default_rng(0)
    for _ in range(200):
        pixels = random.random(random.integers(1, 60, 2)) < random.choice([0, 0.002, 0.02, 0.9])
        encoded = mask.encode(np.asfortranarray(pixels, np.uint8))
        assert list(mask_box(encoded["counts"].decode(), len(pixels))) == mask.toBbox(encoded).tolist()


def test_saved_detections_read_back_exactly_whatever_the_flags(street, tmp_path):
    random = np.random.default_rng(0)
    saved = Detections("mine", random.integers(30, size=60_000), random.random((60_000, 4)) * 99, random.random(60_000))
    saved = replace(saved, notes=(Note("Ran on some images.", "warning"), Note("Took a while.")))
    write_detections(tmp_path / "detections.json", saved, load_labels(street.coco()))
    options = {"person_ids": [5], "box_format": "xyxy", "box_scale": 2}
    found = read_detections(tmp_path / "detections.json", load_labels(street.release()), **options)
    assert (found.name, found.notes[0].text) == ("mine", saved.notes[0].text) and saved.notes[1] not in found.notes
    for column in ("image", "boxes", "scores"):
        np.testing.assert_array_equal(getattr(found, column), getattr(saved, column))


def test_version_1_stays_readable_and_a_later_one_is_refused():
    labels, path = load_labels(SAMPLES / "labels.json"), SAMPLES / "detections-v1.json"
    found = read_detections(path, labels)
    assert (found.image.tolist(), found.boxes.tolist(), found.scores.tolist()) == ([1], [[10.5, 20, 30, 80]], [0.75])
    with pytest.raises(InputError, match="version 2"):
        read_detections(json.loads(path.read_text()) | {"version": 2}, labels)


def test_an_empty_list_is_no_detections(street):
    found = read_detections([], load_labels(street.frames()))
    assert (found.boxes.shape, found.image.dtype) == ((0, 4), np.int64)
    assert "AP is 0" in warnings_of(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": float("nan")}, r"detection 5,001 \(image 3\) has no finite score"),
        ({"bbox": None}, "detection 5,001 .* no box"),
        ({"bbox": [1, 2, 3, float("inf")]}, "record 5,001, `bbox"),
        ({"score": "high"}, "record 5,001, `score`"),
        ({"image_id": None}, "record 5,001 names no image"),
        ({"category_id": None}, "record 5,001 names no class"),
    ],
)
def test_a_bad_record_is_named(change, message, street, save):
    record = {"image_id": 3, "category_id": 5, "bbox": [1, 2, 3, 4], "score": 0.5}
    with pytest.raises(InputError, match=f"d.json, {message}"):
        read_detections(save("d.json", [record] * 5000 + [record | change]), load_labels(street.coco()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.5 0.5 0.1 0.2\n", "save_conf=True"),
        ("0.9 1 2 3 4\n\n0.8 1 2 3\n", "line 3: '0.8 1 2 3' is not 5 numbers"),
        ("0 0.5 0.5 0.1 0.2 7\n", "`class cx cy w h id`, with no score"),
        ("person 10 20 30 40\n", "line 1: 'person 10 20 30 40' is not a line with a score"),
        ("0 0.5 0.5 0.1 0.2 0.9\n0 0.5 0.5 x 0.2 0.9", "line 2"),
        ("0.5 0.5 0.5 0.1 0.2 0.9\n", "do not start with a class"),
        ("0 0.5 0.5 0.1 0.2" + " 0.5 0.5 0.9" * 17, "17 keypoints, with no score"),
        ("0 0.5 0.5 0.1 0.2" + " 0.5 0.5" * 17 + " 3", "17 keypoints, with no score"),
        ("".join("0" + " 0.5 0.4" * points + "\n" for points in (5, 6, 7)), "outlines, with no score"),
        ("0 0.1 0.1 0.2 0.1 0.2 0.3 0.1 0.3", "with no score"),
        ("Car 0 0 -1.5 599 156 629 189 2.8 2.6 12.3 0.4 1.4 69.4 -1.5", "no score, as in KITTI"),
        ("0 0 0 -1.5 599 156 629 189 2.8 2.6 12.3 0.4 1.4 69.4 -1.5 0.9", "no layout that is read here"),
    ],
)
def test_bad_text_files_are_named(text, message, street, save):
    with pytest.raises(InputError, match=message):
        read_detections(save(f"{street.stems[0]}.txt", text).parent, load_labels(street.frames()))


def test_labels_given_as_detections_are_refused(street):
    for source in (street.frames(), street.coco()):
        with pytest.raises(InputError, match="looks like labels"):
            read_detections(source, load_labels(street.coco()))


def test_fractions_need_an_image_size(save, tmp_path):
    street = Street(0)
    street.stems = street.names = [f"photo{image:02}" for image in range(30)]
    for stem, text in street.text_files(True, COCO_MODEL_IDS).items():
        save(f"{stem}.txt", text)
    with pytest.raises(InputError, match="--box-scale WIDTH,HEIGHT"):
        read_detections(tmp_path, load_labels(street.frames()))
    street.assert_detections(read_detections(tmp_path, load_labels(street.frames()), box_scale="1280x720"))


def test_a_key_that_the_first_hundred_records_lack_is_still_used(street):
    boxed = street.results()[0]
    masked = {key: value for key, value in boxed.items() if key != "bbox"}
    masked["segmentation"] = {"size": [9, 9], "counts": [10, 3, 68]}
    detections = read_detections([boxed] * 100 + [masked] + [boxed] * 3000, load_labels(street.coco()), box_scale="1")
    assert [1, 1, 1, 3] in detections.boxes.tolist()
