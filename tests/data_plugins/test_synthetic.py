from collections import Counter

import numpy as np
import pytest

from pi_mmdet import InputError
from pi_mmdet.formats.labels.source import LabelSource
from pi_mmdet.synthetic import street, write_dataset
from pi_mmdet.synthetic.pedestrians import draw_pedestrian
from pi_mmdet.synthetic.scene import draw_scene


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_seed_gives_the_same_scenes_however_many_are_drawn(tmp_path):
    for name, count, seed in (("a", 2, 5), ("b", 2, 5), ("more", 3, 5), ("other", 2, 6)):
        write_dataset(tmp_path / name, train_images=count, val_images=1, seed=seed)
    a, b, more, other = (contents(tmp_path / name) for name in ("a", "b", "more", "other"))
    pictures = [path for path in a if path.suffix == ".jpg"]
    assert a == b
    assert len({a[path] for path in pictures}) == 3
    assert all(a[path] == more[path] != other[path] for path in pictures)


def test_the_files_read_back_as_the_scene_that_was_drawn(streets):
    labels = LabelSource.from_dataset_config(dict(data_root=streets, split="val", cache=False)).load()
    scene = draw_scene(np.random.default_rng([1, 1, 4]))
    rows = labels.boxes["image"] == 4
    assert labels.boxes.loc[rows, ["x", "y", "w", "h"]].to_numpy().tolist() == [list(each.box) for each in scene.things]
    assert labels.attribute("skin_tone")[rows].dropna().tolist() == [e.skin_tone for e in scene.things if e.skin_tone]
    assert (labels.attribute("occluded")[rows] == "true").tolist() == [each.occluded for each in scene.things]
    assert labels.is_synthetic


def test_boxes_fit_what_is_drawn(monkeypatch):
    blank = street.draw_street(np.random.default_rng(0), night=False).point(lambda _: 0)
    monkeypatch.setattr(street, "draw_street", lambda *_: blank.copy())
    for seed in range(5):
        scene = draw_scene(np.random.default_rng(seed))
        lit = np.asarray(scene.image).any(axis=2)
        for x, y, w, h in (thing.box for thing in scene.things if thing.category == "person"):
            inside = lit[y : y + h, x : x + w]
            assert inside.shape == (h, w)
            assert all(edge.any() for edge in (inside[:2], inside[-2:], inside[:, :2], inside[:, -2:]))


def test_the_mix_of_groups_light_and_occlusion():
    scenes = [draw_scene(np.random.default_rng(seed)) for seed in range(120)]
    people = [thing for scene in scenes for thing in scene.things if thing.category == "person"]
    tones = Counter(person.skin_tone for person in people)
    assert 2.6 < tones["LS"] / tones["DS"] < 4.8
    assert tones["unknown"] and tones[None]
    assert 0.2 < np.mean([scene.night for scene in scenes]) < 0.4
    assert 0.1 < np.mean([person.occluded for person in people]) < 0.45


def test_groups_differ_in_skin_alone_unless_the_minority_is_made_hard(monkeypatch):
    light, dark = (np.asarray(draw_pedestrian(np.random.default_rng(0), 150, group)) for group in ("LS", "DS"))
    assert np.array_equal(light[..., 3], dark[..., 3])
    assert 0 < (light != dark).any(axis=2).mean() < 0.15

    coats = set()

    def spy(rng, height, group, coat):
        coats.add((group, coat is not None))
        return draw_pedestrian(rng, height, group, coat)

    monkeypatch.setattr("pi_mmdet.synthetic.scene.draw_pedestrian", spy)
    for hard in (False, True):
        coats.clear()
        for seed in range(6):
            draw_scene(np.random.default_rng(seed), hard_minority=hard)
        assert coats == {("LS", False), ("DS", hard)}


def test_real_data_is_never_overwritten(tmp_path):
    (tmp_path / "groups").mkdir()
    (tmp_path / "groups/val.csv").write_text("mine")
    with pytest.raises(InputError, match="holds other data"):
        write_dataset(tmp_path, train_images=1, val_images=1)
    assert list(contents(tmp_path).values()) == [b"mine"]
