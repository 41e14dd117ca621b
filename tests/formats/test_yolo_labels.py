import pytest
from PIL import Image

from pi_mmdet import InputError, audit
from pi_mmdet.formats import load_labels
from tests.formats.street import warnings_of

LINE = "0 0.25 0.5 0.1 0.4\n"
BOX = [40, 30, 20, 40]


@pytest.fixture
def image(tmp_path):
    def write(name, size=(200, 100), **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size).save(tmp_path / name, **options)

    return write


@pytest.fixture
def splits(save, image):
    for split in ("train", "val", "test"):
        save(f"labels/{split}/{split}1.txt", LINE)
        image(f"images/{split}/{split}1.jpg")
    return save(
        "data.yaml", "path: ../datasets/moved\ntrain: images/train\nval: images/val\ntest: images/test\nnames: [person]"
    )


def boxes(labels):
    return labels.boxes[["x", "y", "w", "h"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("source", "images", "split"),
    [
        ("data.yaml", None, "val"),
        (".", None, "val"),
        ("labels", None, "val"),
        ("labels/test", None, "test"),
        ("labels/test", "images", "test"),
        ("data.yaml", "images/train", "train"),
    ],
)
def test_a_split_is_chosen_by_its_labels_or_its_images(source, images, split, splits, tmp_path):
    labels = load_labels(tmp_path / source, images=images and tmp_path / images)
    assert (labels.images["name"].tolist(), boxes(labels), labels.categories) == (
        [f"{split}1.jpg"],
        [BOX],
        {0: "person"},
    )
    assert "labels/test" in source or f"the split `{split}` is read" in labels.notes[-1].text


def test_images_of_several_splits_are_refused_so_that_nobody_trains_on_val(splits, tmp_path):
    with pytest.raises(InputError, match=r"several splits .*\(val, test, train\)"):
        load_labels(splits, images=tmp_path / "images")


def test_roboflows_layout(save, image):
    save("valid/labels/a_jpg.rf.12.txt", LINE)
    image("valid/images/a_jpg.rf.12.jpg")
    labels = load_labels(
        save("data.yaml", "train: ../train/images\nval: ../valid/images\n\nnc: 2\nnames: ['Person', no]")
    )
    assert (boxes(labels), labels.categories) == ([BOX], {0: "person", 1: "no"})


def test_a_relative_path_may_start_at_the_working_folder(save, image, tmp_path, monkeypatch):
    save("data/people/labels/val/a.txt", LINE)
    image("data/people/images/val/a.jpg")
    path = save("deep/cfg/people.yaml", "path: data/people\nval: images/val\nnames: [person]")
    monkeypatch.chdir(tmp_path)
    assert boxes(load_labels(path)) == [BOX]
    save("deep/cfg/data/people/labels/val/b.txt", LINE)
    with pytest.raises(InputError, match="could be"):
        load_labels(path)


def test_a_label_file_may_spell_its_images_name_in_another_way(save, image, tmp_path):
    for picture, label in (("a b.jpg", "a%20b.txt"), ("caf\u00e9.jpg", "cafe\u0301.txt"), ("C.JPG", "c.txt")):
        image(f"images/{picture}")
        save(f"labels/{label}", LINE)
    assert boxes(load_labels(tmp_path)) == [BOX] * 3
    assert boxes(load_labels(save("val.txt", "images/a b.jpg\n"))) == [BOX]


def test_darknets_layout_and_its_lists(save, image, tmp_path):
    for name in ("train", "b", "unlisted"):
        save(f"obj/{name}.txt", LINE)
        image(f"obj/{name}.png")
    save("obj.names", "person\n")
    save("valid.txt", "data/obj/train.png\nC:\\darknet\\obj\\b.png\n")
    save("obj.data", "classes = 1\nvalid = data/valid.txt\nnames = data/obj.names\n")
    for source, count in (("obj.data", 2), ("valid.txt", 2), ("obj", 3)):
        labels = load_labels(tmp_path / source)
        assert boxes(labels) == [BOX] * count and labels.is_person().all()


def test_the_images_are_asked_for_and_may_be_anywhere(save, image, tmp_path):
    save("labels/a.txt", LINE)
    path = save("data.yaml", "val: images\nnames: {0: person}")
    with pytest.raises(InputError, match="images are needed for their sizes.*--images"):
        load_labels(path)
    for name in ("photos/day/a.jpg", "photos/day/empty.jpg", "photos/other_split/b.jpg"):
        image(name)
    labels = load_labels(path, images=tmp_path / "photos")
    assert (labels.images["name"].tolist(), boxes(labels)) == (["day/a.jpg", "day/empty.jpg"], [BOX])


def test_an_image_with_no_file_has_no_objects_and_a_file_with_no_image_is_counted(splits, save, image):
    image("images/val/background.jpg")
    save("labels/val/lost.txt", LINE * 2)
    labels = load_labels(splits)
    assert labels.images["name"].tolist() == ["background.jpg", "val1.jpg"]
    assert "1 labelled images were not found (lost)" in str(warnings_of(labels)) and "2 boxes" in str(
        warnings_of(labels)
    )
    found = [
        {"image_id": name, "category_id": 0, "bbox": BOX, "score": score}
        for name, score in (("background", 0.9), ("val1", 0.1))
    ]
    with pytest.raises(InputError, match="--assume nobody-is-missing"):
        audit(labels, found, resamples=0)
    results = audit(labels, found, resamples=0, assume="nobody-is-missing").results
    assert results.query("metric == 'AP'")["value"].tolist() == pytest.approx([0.5])


def test_fractions_are_of_the_image_as_its_exif_tag_rotates_it(splits, image):
    exif = Image.Exif()
    exif[0x0112] = 6
    image("images/val/val1.jpg", (100, 200), exif=exif)
    assert boxes(load_labels(splits)) == [BOX]


@pytest.mark.parametrize(
    "line",
    [
        "0 0.2 0.3 0.3 0.3 0.25 0.7",
        "0 0.2 0.3 0.3 0.3 0.3 0.7 0.2 0.7",
        "0 0.25 0.5 0.1 0.4 0.21 0.31 2 0 0 0",
        "0 0.25 0.5 0.1 0.4" + " 0 0 0" * 17,
        "0 0.25 0.5 0.1 0.4 17",
        "0.0\t0,25\t0,5\t0,1\t0,4 ",
    ],
)
def test_polygons_poses_and_tracks_give_the_box(line, splits, save):
    save("labels/val/val1.txt", line)
    assert boxes(load_labels(splits)) == [BOX]


def test_keypoints_of_two_numbers_need_kpt_shape_and_polygons_give_masks(splits, save):
    save("labels/val/val1.txt", "0 0.25 0.5 0.1 0.4 0.2 0.3")
    assert load_labels(splits, masks=True).masks == [[[50, 50, 20, 40, 40, 30]]]
    assert boxes(load_labels(save("data.yaml", splits.read_text() + "\nkpt_shape: [1, 2]"))) == [BOX]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 50 50 20 40", "val1.txt, line 2: .* not in fractions"),
        ("0 0.25 0.5 0.1 0.4 0.87", "as detections have"),
        ("3 0.25 0.5 0.1 0.4", "the class 3 is not among"),
        ("person 0.25 0.5 0.1 0.4", "line 2: .* is not a label"),
        ("0 0.25 0.5 0.1", "line 2: .* is not a label"),
        ("0 0.25 0.5 0.1 nan", "not in fractions"),
    ],
)
def test_bad_lines_are_named(line, message, splits, save):
    save("labels/val/val1.txt", LINE + line)
    with pytest.raises(InputError, match=message):
        load_labels(splits)


def test_classes_with_no_names(splits, save, tmp_path):
    splits.unlink()
    assert "one class is read as `person`" in load_labels(tmp_path / "labels/val").notes[0].text
    save("labels/val/val1.txt", f"{LINE}2 0.5 0.5 0.1 0.1")
    assert load_labels(tmp_path / "labels/val").boxes["category"].tolist() == ["0", "2"]
    save("labels/val/classes.txt", "car\nbus\nperson\n")
    assert load_labels(tmp_path / "labels/val").is_person().tolist() == [False, True]
