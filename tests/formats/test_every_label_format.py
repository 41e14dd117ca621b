"""What holds for every label format: one scene gives one result, however its files were saved."""

import gzip
import os
import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pi_mmdet import InputError, audit
from pi_mmdet.annotate.prepare import prepare_tasks
from pi_mmdet.formats import load_labels
from pi_mmdet.formats.labels import cache as label_cache
from tests.formats.scene import WITHOUT_ATTRIBUTES, WRITERS, Scene, coco, write
from tests.formats.test_cache import assert_same

every_format = pytest.mark.parametrize("name", WRITERS)


def boxes_of(labels):
    names = labels.images["name"].str.replace(".png", ".jpg").take(labels.boxes["image"])
    return list(zip(names, map(tuple, labels.boxes[["x", "y", "w", "h"]].to_numpy().tolist()), strict=True))


def label_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".jpg")


@every_format
@pytest.mark.parametrize("seed", range(2))
def test_a_random_scene_comes_back_exactly(name, seed, tmp_path):
    scene = Scene(seed)
    labels = load_labels(WRITERS[name](scene, tmp_path), images=scene.write_images(tmp_path / "photos"))
    assert boxes_of(labels) == [(image, person.box) for image, person in scene.rows]
    assert labels.is_person().all() and not labels.boxes[["crowd", "ignore"]].any(axis=None)
    assert labels.is_partial == (name == "facet")
    assert not [note for note in labels.notes if note.level == "warning"]
    if name not in WITHOUT_ATTRIBUTES:
        assert labels.attribute("skin_tone").tolist() == [person.tone for _, person in scene.rows]


@every_format
def test_every_label_twice_counts_once(name, tmp_path):
    scene, doubled = Scene(), Scene()
    doubled.people = {image: people * 2 for image, people in scene.people.items()}
    doubled.rows = scene.rows * 2
    labels = load_labels(WRITERS[name](doubled, tmp_path), images=scene.write_images(tmp_path / "photos"))
    assert boxes_of(labels) == [(image, person.box) for image, person in scene.rows]


@every_format
def test_one_scene_gives_one_audit(name, tmp_path):
    scene = Scene(7, images=60)
    scene.write_images(tmp_path / "images")
    labels = load_labels(
        WRITERS[name](scene, tmp_path), scene.groups() if name in WITHOUT_ATTRIBUTES else (), images=tmp_path / "images"
    )
    found = audit(labels, scene.detections(), resamples=100).results
    detections = scene.detections()
    # These benchmarks clip detections to the image, and COCO does not.
    for each in detections if name in ("crowdhuman", "eurocity") else ():
        x, y, w, h = each["bbox"]
        start, end = np.clip([[x, y], [x + w, y + h]], 0, scene.sizes[each["file_name"]])
        each["bbox"] = [*start.tolist(), *(end - start).tolist()]
    expected = audit(coco(scene, tmp_path), detections, resamples=100, partial_labels=name == "facet").results
    assert found["low"].notna().sum() > 10
    pd.testing.assert_frame_equal(found, expected)


SAVED = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "empty lines": lambda text: f"\n{text}".replace("\n", "\n\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@every_format
@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(name, saved, tmp_path):
    scene = Scene()
    path = WRITERS[name](scene, tmp_path)
    for file in label_files(tmp_path):
        file.write_bytes(SAVED[saved](file.read_text()))
    write(tmp_path / "labels" / "._000001.txt", b"\0\5\x16\7")
    write(tmp_path / "Annotations" / "._000001.xml", b"\0\5\x16\7")
    labels = load_labels(path, images=scene.write_images(tmp_path / "images"))
    assert boxes_of(labels) == [(image, person.box) for image, person in scene.rows]


@pytest.mark.parametrize("name", ["open_images", "facet", "fhibe"])
def test_tables_from_a_spreadsheet(name, tmp_path):
    scene = Scene()
    table = pd.read_csv(WRITERS[name](scene, tmp_path), dtype={"ImageID": str}).rename(columns=str.upper)
    table.to_excel(tmp_path / "book.xlsx", index=False)
    write(tmp_path / "german.csv", "Labels, May\n\n" + table.to_csv(sep=";", decimal=",", index=False))
    for file in ("book.xlsx", "german.csv"):
        labels = load_labels(tmp_path / file, images=scene.write_images(tmp_path / "images"))
        assert boxes_of(labels) == [(image, person.box) for image, person in scene.rows]


@every_format
def test_damaged_files_are_read_or_refused_and_never_crash(name, tmp_path):
    scene, rng = Scene(images=2), np.random.default_rng(0)
    path, images = WRITERS[name](scene, tmp_path), scene.write_images(tmp_path / "images")
    pieces = [b"", b"-", b",", b"\n", b" ", b"nan", b"1e999", b"9" * 30, b'"', b"<", b"[", b":", b"\xff", b"\0", b"."]
    files, read = label_files(tmp_path), 0
    for _ in range(50):
        file = files[rng.integers(len(files))]
        sound = file.read_bytes()
        at = rng.integers(len(sound))
        file.write_bytes(sound[:at] + pieces[rng.integers(len(pieces))] + sound[at + rng.choice([0, 1, 3, 10**6]) :])
        with suppress(InputError):
            assert np.isfinite(load_labels(path, images=images).boxes[["x", "y", "w", "h"]]).all(axis=None)
            read += 1
        file.write_bytes(sound)
    assert 0 < read < 50


@every_format
def test_the_cache_gives_the_same_labels_without_parsing(name, tmp_path, monkeypatch):
    scene = Scene()
    path, images = WRITERS[name](scene, tmp_path), scene.write_images(tmp_path / "images")
    first = load_labels(path, images=images, cache=True)
    monkeypatch.setattr(label_cache, "read_label_source", None)
    again = load_labels(path, images=images, cache=True)
    assert_same(first, again)
    assert again.is_partial == first.is_partial


def edit_in_place(path, old, new):
    stamp = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("yolo", lambda root: edit_in_place(root / "labels/000002.txt", "1 0.", "0 0.")),
        ("yolo", lambda root: edit_in_place(root / "data.yaml", "person", "riders")),
        ("yolo", lambda root: (root / "labels/000002.txt").unlink()),
        ("yolo", lambda root: shutil.copy(root / "images/000001.jpg", root / "images/new.jpg")),
        ("yolo", lambda root: Image.new("L", (50, 50)).save(root / "images/000001.jpg")),
        ("open_images", lambda root: (root / "images/000001.jpg").unlink()),
        ("voc", lambda root: shutil.copy(root / "Annotations/000001.xml", root / "Annotations/new.xml")),
        ("voc", lambda root: edit_in_place(root / "Annotations/000001.xml", "person", "statue")),
        ("mot", lambda root: write(root / "seqinfo.ini", "[Sequence]\nseqLength=9\n")),
    ],
)
def test_the_cache_notices_a_change_anywhere(name, change, tmp_path):
    scene = Scene()
    path, images = WRITERS[name](scene, tmp_path), scene.write_images(tmp_path / "images")
    before = load_labels(path, images=images, cache=True)
    change(tmp_path)
    after = load_labels(path, images=images, cache=True)
    assert_same(after, load_labels(path, images=images))
    assert not (before.boxes.equals(after.boxes) and before.images.equals(after.images))


@every_format
def test_people_can_be_sent_for_labelling(name, tmp_path):
    scene = Scene(images=2)
    images = scene.write_images(tmp_path / "photos")
    tasks, _ = prepare_tasks(WRITERS[name](scene, tmp_path / "data"), images, tmp_path / "tasks", min_area=0)
    assert len({item.item for item in tasks.items}) == len(scene.rows)
