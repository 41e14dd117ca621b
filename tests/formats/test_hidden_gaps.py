"""Detections and group tables that would hide a real gap. Each gives the true gap, or stops and names the cause."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pi_mmdet
from pi_mmdet import InputError
from pi_mmdet.core.doubts import UNSETTLED
from pi_mmdet.formats import load_labels, read_detections, write_detections
from tests.formats.street import warnings_of


class Town:
    """`people` people in each image. One in ten of the LS people is missed, and four in ten of the DS people."""

    def __init__(self, images=100, people=2):
        rng = np.random.default_rng(0)
        self.count, self.people = images * people, people
        self.dark = rng.permutation(self.count) % 2 == 1
        self.missed = np.zeros(self.count, bool)
        for members, share in ((~self.dark, 0.1), (self.dark, 0.4)):
            self.missed[rng.choice(np.flatnonzero(members), round(share * members.sum()), replace=False)] = True
        self.boxes = [
            [150 * (row % people) + int(rng.integers(60)), int(rng.integers(900)), 40, 100] for row in range(self.count)
        ]
        self.names = [f"{number:04}.jpg" for number in range(images)]

    def labels(self, **image_attributes):
        return {
            "categories": [{"id": 1, "name": "person"}],
            "images": [
                {"id": row + 1, "file_name": name} | {key: values[row] for key, values in image_attributes.items()}
                for row, name in enumerate(self.names)
            ],
            "annotations": [
                {"id": row + 1, "image_id": row // self.people + 1, "category_id": 1, "bbox": box}
                for row, box in enumerate(self.boxes)
            ],
        }

    def table(self):
        tones = np.where(self.dark, "DS", "LS")
        ids = np.arange(self.count) + 1
        return pd.DataFrame({"image": np.repeat(self.names, self.people), "label_id": ids, "skin_tone": tones})

    def detections(self, score=float, low=True):
        """A missed person has a low score, or without `low` no detection at all."""
        return [
            {"image_id": row // self.people + 1, "category_id": 1, "bbox": box, "score": score(0.1 if missed else 0.9)}
            for row, (box, missed) in enumerate(zip(self.boxes, self.missed, strict=True))
            if low or not missed
        ]


@pytest.fixture(scope="module")
def town():
    return Town()


def gap(town, detections=None, groups=None, labels=None, **options):
    """The widest gap in miss rate, in points."""
    detections = town.detections() if detections is None else detections
    groups = town.table() if groups is None else groups
    rows = pi_mmdet.audit(labels or town.labels(), detections, groups=groups, resamples=0, **options).results
    rates = rows[(rows["metric"] == "miss_rate") & (rows["group"] != "all") & ~rows["group"].str.contains(" - ")]
    return round(100 * np.ptp(rates["value"].to_numpy()), 6)


@pytest.mark.parametrize("people", [1, 2, 5])
def test_a_clean_run_needs_no_flag_although_it_is_silent_on_some_images(people):
    town = Town(people=people)
    assert gap(town) == gap(town, town.detections(low=False)) == 30


@pytest.mark.parametrize(
    ("scale", "score"), [("percent", lambda value: 100 * value), ("logit", lambda value: np.log(value / (1 - value)))]
)
def test_scores_on_another_scale(scale, score, town):
    with pytest.raises(InputError, match=f"--score-scale {scale}"):
        gap(town, town.detections(score))
    assert gap(town, town.detections(score), score_scale=scale) == 30
    assert gap(town, town.detections(score), score=float(score(0.8))) == 30
    assert gap(town, score_scale=scale) == 30


def test_logits_are_not_percentages(town):
    with pytest.raises(InputError, match="not 0 to 100"):
        gap(town, town.detections(lambda value: value - 0.5), score_scale="percent")


def test_the_threshold_is_on_the_scale_of_each_run(town):
    percent = town.detections(lambda value: 100 * value)
    assert gap(town, {"a": town.detections(), "b": percent}, score=[0.5, 50]) == 30
    with pytest.raises(InputError, match="reach 90"):
        gap(town, percent, score_scale="raw")
    with pytest.raises(InputError, match="from 0 to 1"):
        gap(town, percent, score_scale="percent", score=50)


def test_percentages_in_text_files_are_not_track_ids(town, save, tmp_path):
    for row, name in enumerate(town.names):
        lines = [
            f"0 {(x + w / 2) / 1000} {(y + h / 2) / 1000} {w / 1000} {h / 1000} {10.5 if missed else 90}"
            for (x, y, w, h), missed in zip(town.boxes[2 * row :][:2], town.missed[2 * row :], strict=False)
        ]
        save(f"found/{name[:4]}.txt", "\n".join(lines))
    labels = town.labels(width=[1000] * 100, height=[1000] * 100)
    assert gap(town, tmp_path / "found", labels=labels, score_scale="percent") == 30


def test_site_codes_are_not_binned(town):
    sites = np.where(town.missed & town.dark, 108, 101 + np.arange(town.count) % 15)
    table = town.table().assign(site=sites)
    rates = pd.Series(town.missed).groupby(sites).mean()
    with pytest.raises(InputError, match="site/each"):
        gap(town, groups=table, attribute="site")
    assert gap(town, groups=table, attribute="site/each") == pytest.approx(100 * np.ptp(rates))
    assert gap(town, groups=table.rename(columns={"site": "site_id"}), attribute="site_id") == pytest.approx(
        100 * np.ptp(rates)
    )
    assert gap(town, groups=table) == 30


def test_monk_tones_that_stop_at_six(town):
    table = town.table().assign(skin_tone=np.where(town.dark, 6, 1 + np.arange(town.count) % 5))
    with pytest.raises(InputError, match="--tone-scale monk"):
        gap(town, groups=table)
    assert gap(town, groups=table, tone_scale="monk") == 30
    assert gap(town, groups=table.rename(columns={"skin_tone": "monk"})) == 30
    # Both scales put these in the same groups.
    assert gap(town, groups=table.assign(skin_tone=np.where(town.dark, 6, 2))) == 30


@pytest.mark.parametrize("people", [1, 2, 5])
@pytest.mark.parametrize("low", [True, False])
@pytest.mark.parametrize("ran", [50, 85])
def test_a_run_that_stopped_early(people, low, ran):
    town = Town(people=people)
    part = [each for each in town.detections(low=low) if each["image_id"] <= ran]
    with pytest.raises(InputError, match="stopped early.*--assume all-images-ran"):
        gap(town, part)
    missed = town.missed | (np.arange(town.count) // people >= ran)
    expected = 100 * (missed[town.dark].mean() - missed[~town.dark].mean())
    assert gap(town, part, assume="all-images-ran") == pytest.approx(abs(expected))


def test_a_run_on_one_split(town):
    splits = np.where(np.random.default_rng(1).random(100) < 0.3, "val", "train")
    part = [each for each in town.detections() if splits[each["image_id"] - 1] == "val"]
    with pytest.raises(InputError, match="only a part"):
        gap(town, part)
    with pytest.raises(InputError, match="whole split `train`"):
        gap(town, part, labels=town.labels(split=splits.tolist()))
    assert gap(town, labels=town.labels(split=splits.tolist())) == 30


def test_a_voc_folder_that_holds_the_training_images_too(town, save, tmp_path):
    for row, name in enumerate(town.names):
        corners = [dict(xmin=x + 1, ymin=y + 1, xmax=x + w, ymax=y + h) for x, y, w, h in town.boxes[2 * row :][:2]]
        boxes = ("".join(f"<{key}>{value}</{key}>" for key, value in box.items()) for box in corners)
        objects = "".join(f"<object><name>person</name><bndbox>{box}</bndbox></object>" for box in boxes)
        save(f"Annotations/{name[:4]}.xml", f"<annotation><filename>{name}</filename>{objects}</annotation>")
    stems = np.array([name[:4] for name in town.names])
    is_val = np.arange(100) % 10 > 0
    save("ImageSets/Main/train.txt", "\n".join(stems[~is_val]))
    val = save("ImageSets/Main/val.txt", "\n".join(stems[is_val]))
    found = [each | {"image_id": stems[each["image_id"] - 1].item()} for each in town.detections()]
    found = [each for each in found if each["image_id"] in stems[is_val]]
    table = town.table().assign(label_id=[1, 2] * 100)
    with pytest.raises(InputError, match="whole split `train`.*val.txt"):
        gap(town, found, table, tmp_path)
    rates = pd.Series(town.missed)[np.repeat(is_val, 2)].groupby(town.dark[np.repeat(is_val, 2)]).mean()
    assert gap(town, found, table, val) == pytest.approx(100 * np.ptp(rates))


def test_a_lost_shard_of_a_run_that_saves_boxes_to_spare(town):
    spare = [
        {"image_id": 1 + row // 6, "category_id": 1, "bbox": [900, row, 9, 9], "score": 0.01} for row in range(600)
    ]
    assert gap(town, town.detections() + spare) == 30
    with pytest.raises(InputError, match="12 of the 100 images"):
        gap(town, [each for each in town.detections() + spare if each["image_id"] % 8])


@pytest.mark.parametrize("night", [np.arange(100) % 5 < 2, np.arange(100) >= 60])
def test_a_model_that_is_blind_at_night_fails_a_gate_and_passes_none(night, town):
    kinds = np.where(night, "night", "day").tolist()
    found = [each for each in town.detections() if not night[each["image_id"] - 1]]
    labels, options = town.labels(time_of_day=kinds), {"resamples": 20, "people": False}
    assert pi_mmdet.audit(labels, found, max_miss_rate=30, **options).gates[0].outcome == "failed"
    with pytest.raises(InputError, match="time_of_day is `night`"):
        pi_mmdet.audit(labels, found, max_miss_rate=75, **options)
    # A site says nothing of how people look, and a run that stops in the night has shown that it can see there.
    with pytest.raises(InputError, match="all-images-ran"):
        read_detections(found, load_labels(town.labels(site=kinds)))
    with pytest.raises(InputError, match="stopped early"):
        read_detections(town.detections()[:130], load_labels(labels))


def test_no_gate_passes_a_run_that_lost_scattered_images():
    town = Town(images=300, people=3)
    labels, rng = load_labels(town.labels()), np.random.default_rng(0)
    found = [each for each in town.detections() if rng.random() < 0.9]
    for kept, is_doubted in ((found, False), ([each for each in found if each["image_id"] % 8 != 3], True)):
        assert any(note.topic == UNSETTLED for note in read_detections(kept, labels).notes) == is_doubted


def test_a_run_that_skipped_the_empty_images_passes_no_limit_on_false_positives(town, tmp_path):
    data, path = town.labels(), tmp_path / "detections.json"
    data["images"] += [{"id": number, "file_name": f"empty{number}.jpg"} for number in range(200, 220)]
    labels = load_labels(data)
    found = read_detections(town.detections(), labels)

    def outcome():
        return pi_mmdet.audit(labels, path, max_fppi=1, resamples=20).gates[0].outcome

    write_detections(path, found, labels)
    assert outcome() == "passed"
    write_detections(path, found, labels, ran_on=np.arange(100))
    assert outcome() == "inconclusive"
    write_detections(path, read_detections(path, labels), labels)
    assert read_detections(path, labels).images_seen == 100
    old = {key: value for key, value in json.loads(path.read_text()).items() if key != "images_seen"}
    path.write_text(json.dumps(old | {"warnings": ["The model ran on only 100 of the 120 images in labels.json."]}))
    assert read_detections(path, labels).images_seen == 100


def test_corners_that_match_nobody_stop_only_where_somebody_is_left_without_a_group(town):
    x, y, w, h = np.transpose(town.boxes)
    table = town.table().drop(columns="label_id").assign(x1=x, y1=y, x2=x + w, y2=y + h)
    moved = table[town.dark & town.missed][:8].assign(x1=800, x2=840)
    assert gap(town, groups=pd.concat([table, moved])) == 30
    with pytest.raises(InputError, match="8 of 200 rows.*rows-are-right"):
        gap(town, groups=pd.concat([table.drop(moved.index), moved]))


def test_a_saved_run_says_which_images_it_ran_on(town, tmp_path):
    labels, path = load_labels(town.labels()), tmp_path / "detections.json"
    early = [each for each in town.detections() if each["image_id"] <= 10]
    write_detections(path, read_detections(early, replace(labels, assumed={"all-images-ran"})), labels)
    assert len(read_detections(path, labels).scores) == 20
    longer = Town(images=101)
    with pytest.raises(InputError, match="1 of the 101 images.*lists the images"):
        read_detections(path, load_labels(longer.labels()))


@pytest.mark.parametrize("people", [2, 3, 6])
@pytest.mark.parametrize("recall", [0.05, 0.2, 0.5, 0.8])
def test_a_poor_model_is_not_taken_for_a_partial_run(people, recall):
    town = Town(images=200, people=people)
    labels, rng = load_labels(town.labels()), np.random.default_rng(people)
    for _ in range(5):
        found = [each for each in town.detections() if rng.random() < recall]
        assert len(read_detections(found, labels).scores) == len(found)


def test_a_person_who_is_never_found_in_a_video_is_one_miss():
    town = Town(people=1)
    labels = town.labels(video=[f"clip{row // 20}" for row in range(100)])
    for row, each in enumerate(labels["annotations"]):
        each["track_id"] = row // 20
    assert len(read_detections(town.detections()[:80], load_labels(labels)).scores) == 80


@pytest.mark.parametrize("step", [-1, 1])
@pytest.mark.parametrize("columns", [["image", "label_id", "skin_tone"], ["label_id", "skin_tone"]])
def test_label_ids_that_are_off_by_one(step, columns, town):
    table = town.table()[columns]
    assert gap(town, groups=table) == 30
    with pytest.raises(InputError, match="`label_id` is off by one"):
        gap(town, groups=table.assign(label_id=table["label_id"] + step))


def test_a_row_for_a_removed_box_is_harmless_and_a_mistyped_one_is_not(town):
    table = town.table()
    assert gap(town, groups=pd.concat([table, table[:1].assign(label_id=9999)])) == 30
    assert gap(town, groups=pd.concat([table, table[:1].assign(image="other.jpg")])) == 30
    for column, value, cause in (
        ("label_id", 9999, "match no box"),
        ("image", "", "names no image"),
        ("image", "3_.jpg", "but '0003.jpg'"),
    ):
        mistyped = table.copy()
        mistyped.loc[[6, 7], column] = value
        with pytest.raises(InputError, match=f"{cause}.*--assume rows-are-right"):
            load_labels(town.labels(), mistyped)
        assert load_labels(town.labels(), mistyped, assume="rows-are-right").attribute("skin_tone").isna().sum() == 2


def test_one_tone_for_several_people(town):
    table = town.table()[::2].drop(columns="label_id")
    with pytest.raises(InputError, match="--assume tones-are-per-image"):
        load_labels(town.labels(), table)
    tones = load_labels(town.labels(), table, assume="tones-are-per-image").attribute("skin_tone")
    assert tones.tolist() == np.repeat(table["skin_tone"], 2).tolist()


def test_no_gate_passes_on_boxes_that_fit_only_by_chance():
    """Everyone stands in one of four places, so the boxes of another split find a quarter of them."""
    town, other = Town(images=400, people=1), Town(images=400, people=1)
    for each, seed in ((town, 1), (other, 2)):
        each.boxes = [[200 * int(place), 0, 40, 100] for place in np.random.default_rng(seed).integers(4, size=400)]
    other.missed[:] = False
    options = {"groups": town.table(), "max_miss_rate": 95, "resamples": 50}
    with pytest.raises(InputError, match="no better than other images.*No gate passes"):
        pi_mmdet.audit(town.labels(), other.detections(), **options)
    assert pi_mmdet.audit(town.labels(), other.detections(), assume="detector-is-poor", **options).passed
    assert not pi_mmdet.audit(town.labels(), other.detections(), **options | {"max_miss_rate": 10}).passed


def test_a_training_loop_is_never_stopped_by_a_doubt(town):
    images = [slice(row, row + 2) for row in range(0, town.count, 2)]
    corners = np.array(town.boxes, float)
    corners[:, 2:] += corners[:, :2]
    targets = [{"boxes": corners[rows], "labels": ["person", "statue"]} for rows in images]
    found = read_detections([{"boxes": corners[rows], "scores": [0.9, 0.9]} for rows in images], load_labels(targets))
    assert len(found.scores) == town.count and "No gate passes" in warnings_of(found)


def test_a_saved_run_keeps_its_doubts(town, tmp_path):
    labels, path = load_labels(town.labels()), tmp_path / "detections.json"
    shifted = [each | {"bbox": np.add(each["bbox"], [0, 60, 0, 0]).tolist()} for each in town.detections()]
    with pytest.raises(InputError, match="letterboxed"):
        read_detections(shifted, labels)
    write_detections(path, read_detections(shifted, labels, box_scale=1), labels)
    assert (
        sum("letterboxed" in note.text and note.topic == UNSETTLED for note in read_detections(path, labels).notes) == 1
    )
