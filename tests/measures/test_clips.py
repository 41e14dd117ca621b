"""Finding the clips of frames that name no video."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.audit.running import measure
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import BOX_COLUMNS, Detections
from pi_mmdet.formats import load_labels
from pi_mmdet.grouping.layouts import Layouts, TwinFinder
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.plan import make_plan
from tests.oracle import make_labels

SMOOTH, SPARSE, STILL = {"speed": 0.02, "life": 60}, {"speed": 0.4, "life": 8}, {"speed": 0, "life": 1000}


def video(clips, length, speed, life, people=3):
    """People who walk through each clip for `life` frames, at about `speed` of their height per frame."""
    random, rows = np.random.default_rng(0), []
    for clip in range(clips):
        for start in np.linspace(1 - life, length - 1, round(people * (length + life) / life) + 2)[1:-1].astype(int):
            frame, height = np.arange(max(start, 0), min(start + life, length)), random.uniform(80, 300)
            x = random.uniform(0, 1100) + random.normal() * speed * height * (frame - start - life / 2)
            place = np.broadcast_arrays(clip * length + frame, x, random.uniform(0, 350), 0.4 * height, height)
            rows.append(np.column_stack(place))
    table = np.vstack(rows)
    return make_labels(table[:, 0], table[:, 1:] + random.normal(size=(len(table), 4)), clips * length)


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


NAMES = {
    "folders": lambda clip, frame: f"clip{clip}/{frame}.jpg",
    "exported": lambda clip, frame: f"v{clip}_mp4-{frame}_jpg.rf.{digest(clip, frame)[:32]}.jpg",
    "times": lambda clip, frame: pd.Timestamp(clip * 3700 + frame, unit="s").strftime("%Y-%m-%d_%H-%M-%S.png"),
    "counter": lambda clip, frame: f"frame_{clip * 1000 + frame}.jpg",
    "hashes": lambda clip, frame: f"{digest(clip, frame)}.jpg",
}


def renamed(labels, naming, length, shuffled=False):
    """The labels under new names, and each image's true clip."""
    clip, frame = np.divmod(np.arange(len(labels.images)), length)
    names = np.array([NAMES[naming](*map(int, pair)) for pair in zip(clip, frame, strict=True)], object)
    order = np.random.default_rng(0).permutation(len(names)) if shuffled else np.arange(len(names))
    boxes = labels.boxes.assign(image=np.argsort(order)[labels.boxes["image"]])
    return replace(labels, images=labels.images.assign(name=names[order]), boxes=boxes), clip[order]


def kept_together(plan, truth):
    """The share of the pairs of frames of one clip that are in one cluster."""
    return (pd.crosstab(truth, plan.cluster).to_numpy() ** 2).sum() / (np.bincount(truth) ** 2).sum()


def plan_of(labels, cluster=None):
    return make_plan(labels, Settings(cluster=cluster))


@pytest.mark.parametrize("motion", [SMOOTH, SPARSE])
@pytest.mark.parametrize("naming", ["folders", "exported", "times"])
def test_names_give_the_clips_in_any_order(naming, motion):
    labels, truth = renamed(video(20, 30, **motion), naming, 30, shuffled=True)
    plan = plan_of(labels)
    assert plan.resampled == Resampled("clips", 20, "found")
    assert kept_together(plan, truth) > 0.95


@pytest.mark.parametrize("naming", ["counter", "hashes"])
def test_changes_of_scene_give_the_clips_of_one_long_sequence(naming):
    labels, truth = renamed(video(40, 10, **SMOOTH), naming, 10)
    plan = plan_of(labels)
    assert (plan.resampled.count, kept_together(plan, truth)) == (pytest.approx(40, abs=2), pytest.approx(1, abs=0.05))


def test_sparse_frames_under_one_counter_are_resampled_in_long_stretches():
    labels, truth = renamed(video(100, 8, **SPARSE), "counter", 8)
    plan = plan_of(labels)
    assert 25 <= plan.resampled.count <= 30
    assert kept_together(plan, truth) > 0.85


@pytest.mark.parametrize("motion", [SMOOTH, SPARSE])
def test_four_long_videos_are_four_clips(motion):
    assert plan_of(renamed(video(4, 200, **motion), "folders", 200)[0]).resampled.count == 4


def test_two_folders_of_many_scenes_are_cut_at_the_scenes():
    assert plan_of(renamed(video(60, 6, **SMOOTH), "folders", 180)[0]).resampled.count >= 55


def test_the_cameras_of_a_rig_stay_together_when_their_frames_take_turns():
    labels = video(36, 20, **SMOOTH)
    names = [f"drive{row // 60}/{row % 20:04d}_cam{row // 20 % 3}.jpg" for row in range(720)]
    plan = plan_of(replace(labels, images=labels.images.assign(name=names)))
    assert (plan.resampled.count, kept_together(plan, np.arange(720) // 60)) == (12, 1)


@pytest.mark.parametrize("people", [1, 3, 30])
def test_still_scenes_are_joined_with_no_help_from_names_or_order(people):
    labels, truth = renamed(video(60, 3, people=people, **STILL), "hashes", 3, shuffled=True)
    plan = plan_of(labels)
    assert (plan.resampled.basis, plan.resampled.count) == ("found", pytest.approx(60, abs=10))
    assert kept_together(plan, truth) > 0.9


def test_shuffled_video_gets_no_verdict_and_no_passing_gate_until_its_clusters_are_named():
    labels, truth = renamed(video(30, 40, speed=0.1, life=20), "hashes", 40, shuffled=True)
    of_images = pd.DataFrame({"side": pd.Categorical(truth % 2), "drive": pd.Categorical(truth)}).astype(str)
    labels = replace(labels, image_attributes=of_images.astype("category"))
    boxes = labels.boxes
    perfect = Detections("run", boxes["image"].to_numpy(), boxes[BOX_COLUMNS].to_numpy(), np.full(len(boxes), 0.99))
    settings = Settings("side", resamples=100, max_gap=50, max_miss_rate=50, max_drop=50)
    runs = [perfect, replace(perfect, name="copy")]

    result = measure(labels, runs, settings)
    assert plan_of(labels).resampled.basis == "unknown"
    assert {verdict.status for verdict in result.verdicts} == {"too_few"}
    assert "passed" not in {gate.outcome for gate in result.gates}
    assert result.results["low"].isna().all()
    assert any("--cluster" in note.text for note in result.notes if note.level == "warning")
    for cluster in ("drive", "image"):
        assert measure(labels, runs, replace(settings, cluster=cluster)).passed
    # The user has named the clusters, and the same people are still not counted once a frame.
    plan = plan_of(labels, "drive")
    assert plan.resampled == Resampled("clusters of drive", 30, "asked")
    assert plan.support(plan.people.countable).distinct_people < len(boxes) / 10


def test_unnamed_frames_are_found_beside_named_ones():
    labels, truth = renamed(video(30, 10, **SMOOTH), "folders", 10)
    named = pd.DataFrame({"video": pd.Categorical([f"v{clip}" if clip < 10 else None for clip in truth])})
    plan = plan_of(replace(labels, image_attributes=named))
    assert (plan.resampled.count, kept_together(plan, truth)) == (30, 1)


def photos(kind, count, random):
    image, face = np.arange(count), np.array([50, 40, 100, 120]) + 3 * random.normal(size=(count, 4))
    if kind == "one layout":
        return make_labels(image.repeat(2), np.tile([[0, 0, 40, 100], [100, 0, 40, 100]], (count, 1)), count)
    if kind == "fixed seats":
        seats = np.column_stack([120 * np.arange(10), random.uniform([200, 60, 150], [400, 90, 220], (10, 3))])
        image, seat = np.nonzero(random.random((count, 10)).argsort() < random.integers(3, 9, (count, 1)))
        return make_labels(image, seats[seat] + 4 * random.normal(size=(len(seat), 4)), count)
    if kind == "fixed cameras":
        camera = image.repeat(3) * 5 // count
        x, y, height = (random.uniform([200, 0, 80], [900, 300, 300], (5, 3))[camera]).T
        x, y, height = random.normal(x, 150), random.normal(y, 15), height * random.lognormal(0, 0.1, len(camera))
        return make_labels(image.repeat(3), np.column_stack([x, y, 0.4 * height, height]), count)
    scales = {"portraits": 1, "two studios": 1 + 2 * (image < count / 2), "any size": random.uniform(1, 6, count)}
    return make_labels(image, face * np.reshape(scales[kind], (-1, 1)), count)


@pytest.mark.parametrize("count", [300, 6000])
@pytest.mark.parametrize("kind", ["portraits", "two studios", "any size", "one layout", "fixed cameras", "fixed seats"])
def test_photos_that_look_alike_are_not_frames(kind, count):
    assert plan_of(photos(kind, count, np.random.default_rng(0))).resampled == Resampled("images", count, "default")


def test_the_search_for_twins_equals_comparing_every_pair():
    layouts, images = Layouts.of(People.of(video(20, 10, people=1, **STILL), ["person"])), np.arange(200)
    every = layouts.distances(images, np.tile(images, (200, 1))) + 9 * np.eye(200)
    twin, distance = TwinFinder.among(layouts, images).nearest(images, images, np.ones(200))
    assert (twin == every.argmin(axis=1)).all()
    assert distance == pytest.approx(every.min(axis=1))


def test_kaist_without_its_videos_has_the_same_sixteen(real_data):
    labels = load_labels(real_data / "kaist/labels.json.gz")
    found = plan_of(replace(labels, image_attributes=labels.image_attributes.drop(columns="video")))
    assert found.resampled == Resampled("clips", 16, "found")
    assert (found.cluster == plan_of(labels).cluster).all()


@pytest.mark.parametrize(
    "path",
    [
        *("widerface/labels.json.gz", "coco100/instances_val2014_100.json", "bdd100k_detections/labels.json"),
        *(f"bdd100k/labels/bdd100k_labels_images_{split}.json" for split in ("train", "val")),
        *(f"pennfudan/{split}.json" for split in ("train", "val")),
    ],
)
def test_real_photos_have_no_clips(real_data, path):
    assert plan_of(load_labels(real_data / path)).resampled.basis == "default"
