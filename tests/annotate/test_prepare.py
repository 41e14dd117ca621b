import io
import json
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, DEFAULT_SCHEME
from pi_mmdet.annotate.prepare import item_id
from pi_mmdet.annotate.server.store import VoteStore
from pi_mmdet.annotate.tasks.crops import outline_in
from pi_mmdet.annotate.tasks.folder import picture_name, read_tasks
from pi_mmdet.annotate.tasks.scheme import load_scheme
from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.tones import fold_tones
from tests.annotate.scenes import AGE_SCHEME, BOXES, COLOURS, ids, merge, prepare, write_scenes, write_votes


def edited(labels, change):
    coco = json.loads(labels.read_text())
    change(coco)
    labels.write_text(json.dumps(coco))
    return labels


def run_prepare(labels, *options):
    folders = ["--images", str(labels.parent / "images"), "--out", str(labels.parent / "tasks")]
    return main(["annotate", "prepare", str(labels), *folders, *options])


def test_each_large_person_is_cropped_to_their_box(task_folder):
    items = read_tasks(task_folder).items
    assert len(items) == 12
    assert [(item.occluded, item.time_of_day) for item in items[1:3]] == [("true", "daytime"), ("false", "night")]
    for item, box, colour in zip(items, BOXES, COLOURS, strict=False):
        with Image.open(task_folder / picture_name(item.item, "crop")) as crop:
            assert crop.size == box[2:]
            assert np.abs(np.asarray(crop, dtype=int) - colour).max() <= 2
        with Image.open(task_folder / picture_name(item.item, "context")) as context:
            assert context.width > box[2]
            assert min(context.getpixel((context.width // 3 + 30 * (box[0] > 50), box[1] + box[3] + 1))) > 220


@pytest.mark.parametrize(("area", "people"), [(10_400, 12), (10_401, 6), (800, 18)])
def test_the_least_area_is_inclusive(scenes, area, people):
    assert len(ids(prepare(scenes, min_area=area))) == people


def test_ids_never_change():
    assert item_id("a/b.jpg", (1, 2, 30.2, 40)) == item_id("a\\b", (1.0, 2.0, 30, 40)) == "p011626821df7fc7"


def test_the_same_boxes_as_bdd100k_frames_are_the_same_items(task_folder, scenes):
    before = ids(task_folder)
    corners = [{"x1": x, "y1": y, "x2": x + w - 1, "y2": y + h - 1} for x, y, w, h in BOXES]
    labels = [{"category": "person", "box2d": box} for box in corners]
    scenes.write_text(json.dumps([{"name": f"scene{n}.png", "labels": labels} for n in range(6)]))
    assert ids(prepare(scenes)) == before


def test_a_grown_and_renumbered_data_set_keeps_its_votes(task_folder, tmp_path):
    votes = write_votes(tmp_path / "votes.csv", dict.fromkeys(ids(task_folder), "DS DS DS"))
    prepare(write_scenes(tmp_path, images=8, first_id=500))
    _, agreement = merge(votes, "--tasks", task_folder, out=tmp_path / "merged")
    assert (agreement["consensus"]["DS"], agreement["unfinished"]) == (12, 4)


def test_a_sample_follows_its_seed_and_only_grows(scenes, tmp_path):
    small = set(ids(prepare(scenes, sample=4)))
    (tmp_path / "tasks" / "tasks.json").unlink()
    assert set(ids(prepare(scenes, sample=4, seed=1))) != small
    (tmp_path / "tasks" / "tasks.json").unlink()
    large = set(ids(prepare(scenes, sample=7)))
    assert len(small) == 4 and len(large) == 7 and small < large
    assert set(ids(prepare(write_scenes(tmp_path, images=12), sample=7, seed=5))) == large


def test_a_moved_box_retires_its_item_until_it_returns(task_folder, scenes, tmp_path, capsys):
    original, before = scenes.read_text(), ids(task_folder)
    votes = write_votes(tmp_path / "votes.csv", dict.fromkeys(before, "DS DS DS"))
    assert run_prepare(edited(scenes, lambda coco: coco["annotations"][0].update(bbox=[15, 20, 80, 130]))) == 0
    assert "retired, because their boxes moved or were removed: scene0.png at (10, 20)" in capsys.readouterr().err
    consensus, _ = merge(votes, "--tasks", task_folder, out=tmp_path / "merged")
    assert before[0] not in consensus.index and f"retired): {before[0]} in line 2" in capsys.readouterr().err
    scenes.write_text(original)
    assert ids(prepare(scenes)) == before


def test_what_cannot_be_cropped_is_named_and_the_rest_goes_on(scenes, tmp_path, capsys):
    def spoil(coco):
        coco["annotations"][8]["bbox"] = [10, 20, 0, 130]
        coco["annotations"][12]["bbox"] = [900, 20, 80, 130]
        coco["annotations"][16]["iscrowd"] = 1
        coco["images"][4].update(width=640, height=320)
        coco["annotations"].append(coco["annotations"][20] | {"id": 99})

    (tmp_path / "images" / "scene0.png").unlink()
    (tmp_path / "images" / "scene1.png").write_bytes(b"\x89PNG cut short")
    assert run_prepare(edited(scenes, spoil)) == 2 and not (tmp_path / "tasks" / "tasks.json").exists()
    assert capsys.readouterr().err.count("--assume some-go-unlabelled") == 3
    assert run_prepare(scenes, "--assume", "some-go-unlabelled") == 0
    told = capsys.readouterr().err
    for words in (
        "images): scene0.png",
        "cannot be read): scene1.png",
        "1 of 25 boxes have no area",
        "outside its image): scene3.png at (900, 20)",
        "another size): scene4.png is 320x160, not 640x320",
        "2 crowds and ignored boxes",
        "1 labels repeat another exactly",
    ):
        assert words in told
    assert len(ids(tmp_path / "tasks")) == 4


def test_a_sample_is_filled_past_missing_images(scenes, tmp_path):
    for number in range(4):
        (tmp_path / "images" / f"scene{number}.png").unlink()
    assert len(ids(prepare(scenes, sample=4, assume=["some-go-unlabelled"]))) == 4


def test_mistakes_stop_before_a_task_set_is_written(scenes, tmp_path):
    with pytest.raises(InputError, match="Lower --min-area"):
        prepare(scenes, min_area=1e6)
    for image in (tmp_path / "images").iterdir():
        image.unlink()
    with pytest.raises(InputError, match=r"Nobody .* could be cropped.* or --images"):
        prepare(scenes)
    assert not (tmp_path / "tasks").exists()


def test_other_labels_do_not_replace_a_task_set(task_folder, scenes):
    edited(scenes, lambda coco: [image.update(file_name=f"other{image['id']}.png") for image in coco["images"]])
    with pytest.raises(InputError, match="tasks of other labels"):
        prepare(scenes)


def test_a_scheme_stays_and_cannot_change_under_its_votes(scenes):
    folder = prepare(scenes, scheme="monk")
    assert read_tasks(prepare(scenes)).scheme.name == "monk"
    with closing(VoteStore(folder / "votes.sqlite", load_scheme("monk"))) as store:
        store.offer(ids(folder))
        store.vote("a", ids(folder)[0], "4")
    with pytest.raises(InputError, match="would change what its votes mean"):
        prepare(scenes, scheme="fitzpatrick")


@pytest.mark.parametrize("name", BUILT_IN_SCHEMES)
def test_built_in_schemes_fold_as_group_tables_do(name):
    group_of = load_scheme(name).group_of
    assert fold_tones(group_of, None if name == DEFAULT_SCHEME else name, "") == list(group_of.values())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('key = "c"', 'key = "a"', "two answers have the key 'a'"),
        ('key = "c"', 'key = "z"', "undoes a vote"),
        ('key = "c"', 'key = "c", colours = ["red; position: fixed"]', "colours"),
        ('key = "c"', 'kye = "c"', "kye"),
        ('"age"', '"agreement"', "its own column"),
        ('"age"', "age", "line 1"),
    ],
)
def test_a_faulty_scheme_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "age.toml").write_text(AGE_SCHEME.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_scheme(tmp_path / "age.toml")


def test_an_id_in_a_task_set_cannot_be_a_path(task_folder):
    path = task_folder / "tasks.json"
    path.write_text(path.read_text().replace(ids(task_folder)[0], "../../elsewhere"))
    with pytest.raises(InputError, match="not an item id"):
        read_tasks(task_folder)


def test_the_outline_is_where_the_person_is_also_in_a_picture_of_the_first_release(task_folder):
    def without_comment(picture):
        stream = io.BytesIO()
        picture.save(stream, "JPEG", comment=b"")
        return stream.getvalue()

    # Both pictures are cut off by the image's edges.
    expected = [(10 / 188, 20 / 160, 90 / 188, 150 / 160), (105 / 305, 10 / 160, 205 / 305, 150 / 160)]
    for item, shares in zip(read_tasks(task_folder).items[:2], expected, strict=True):
        content = (task_folder / picture_name(item.item, "context")).read_bytes()
        for picture in (content, without_comment(Image.open(io.BytesIO(content)))):
            assert outline_in(picture, item) == pytest.approx(shares, abs=1e-5)
    assert outline_in(without_comment(Image.new("RGB", (900, 500))), item) is None, "shrunk by an unknown amount"
    assert outline_in(b"damaged", item) is None
