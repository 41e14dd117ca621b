from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.formats import load_labels
from pi_mmdet.grouping.clusters import number_clusters
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.plan import make_plan
from pi_mmdet.measures.analysis.confounders import candidates


def clusters(labels, asked=None):
    notes = []
    found = number_clusters(labels, People.of(labels, ["person"]), asked, notes)
    name, cluster = found.name, found.of_image
    return name, cluster.tolist(), " ".join(note.text for note in notes)


def random_boxes(random, count):
    height = random.uniform(150, 350, count)
    return np.column_stack([random.uniform(0, [1100, 350], (count, 2)), 0.4 * height, height])


def export(frames, key="track_id", names=None, steady=True, **of_images):
    """A COCO file as CVAT writes it, from each frame's ids. A steady id keeps its place, to a pixel a frame."""
    random, places = np.random.default_rng(0), {}
    images = [
        {"id": row, "file_name": names[row] if names else f"frame_{row:06d}.png"}
        | {name: values[row] for name, values in of_images.items()}
        for row in range(len(frames))
    ]
    annotations = []
    for row, ids in enumerate(frames):
        for each in ids:
            box = random_boxes(random, 1)[0]
            box = places.setdefault(each, box) + np.array([row, 0, 0, 0]) if steady else box
            tone = "LS" if len(annotations) % 2 else "DS"
            record = {"image_id": row, "category_id": 1, "bbox": box.tolist(), "attributes": {"skin_tone": tone}}
            (record if key == "id" else record["attributes"])[key] = each
            annotations.append(record)
    return load_labels({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]})


def test_forty_frames_of_two_people_are_too_few():
    labels = export([[0, 1]] * 40)
    plan = make_plan(labels, Settings())
    support = plan.support(plan.groups["DS"])
    assert (plan.settings.cluster, support.people, support.clusters, support.too_few) == ("track", 40, 1, True)
    assert "track_id" not in [factor.name for factor in candidates(labels, plan)]
    assert clusters(labels, "image") == (None, list(range(40)), "")


@pytest.mark.parametrize("key", ["track_id", "instance_id", "id"])
def test_a_chain_of_tracks_is_one_cluster(key):
    labels = export([[0], [0, 1], [1, 2], [2], [3], [3], [-1], [-1], []], key)
    assert clusters(labels)[:2] == ("track", [0, 0, 0, 0, 1, 1, 2, 3, 4])


@pytest.mark.parametrize("seed", range(5))
def test_clusters_equal_a_flood_fill(seed):
    random = np.random.default_rng(seed)
    frames = [random.choice(150, random.integers(3), replace=False).tolist() for _ in range(80)]
    expected = list(range(80))
    for _ in range(80):
        expected = [min(expected[j] for j in range(80) if j == i or set(frames[i]) & set(frames[j])) for i in range(80)]
    assert clusters(export(frames, steady=False))[1] == pd.factorize(np.array(expected))[0].tolist()


def test_a_named_video_stays_whole_and_numbers_its_own_tracks():
    labels = export([[0], [1], [0], [0], [5], [5]], video=["a", "a", "b", "b", None, None], camera=[*"xyzzww"])
    assert clusters(labels)[:2] == ("video", [0, 0, 1, 1, 2, 2])
    assert clusters(labels, "camera")[:2] == ("camera", [0, 0, 1, 1, 2, 2])
    assert clusters(labels, "track_id")[:2] == ("track_id", [0, 0, 0, 0, 1, 1])


def test_a_uuid_is_one_person_in_any_video():
    ids = [["5f0c2e1a-77aa-4c1b"], ["5f0c2e1a-77aa-4c1b"], ["9d31b6c0-12fe-49d7"]]
    assert clusters(export(ids, video=[*"abc"], steady=False))[1] == [0, 0, 1]


def test_clips_that_each_number_their_tracks_from_zero_stay_apart():
    names = [f"task{row // 3}/frame_{row % 3}.png" for row in range(9)]
    assert clusters(export([[0, 1]] * 9, names=names))[1] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("key", ["track_id", "instance_id", "id"])
@pytest.mark.parametrize("frames", [[[0, 1], [0], [0, 1, 2]] * 10, [[7, 7]] * 30])
def test_ids_that_follow_nobody_join_nothing(key, frames):
    name, cluster, notes = clusters(export(frames, key, [f"{row:02d}.jpg" for row in range(30)], steady=False))
    assert (name, cluster) == (None, list(range(30)))
    assert ("--cluster track_id" in notes) == (key == "track_id")


def test_annotation_ids_repeated_by_merging_two_files_join_nothing():
    assert clusters(export([[row % 15] for row in range(30)], "id", steady=False))[1] == list(range(30))


def test_nineteen_digit_drives_are_thirty_clusters():
    labels = export([[-1]] * 60, steady=False, drive=[1523456789012345601 + row % 30 for row in range(60)])
    assert clusters(labels, "drive")[1] == list(range(30)) * 2


def distinct_people(labels, cluster=None):
    plan = make_plan(labels, Settings(cluster=cluster))
    return plan.support(plan.people.countable).distinct_people


@pytest.mark.parametrize("key", ["track_id", "id"])
@pytest.mark.parametrize("named", [{}, {"video": ["a"] * 6}])
def test_distinct_people_are_kishs_count_of_track_lengths(key, named):
    labels = export([[0], [0], [0, 1], [0, 1], [2], [3]], key, **named)
    assert distinct_people(labels) == pytest.approx(8**2 / (4**2 + 2**2 + 1 + 1))
    assert distinct_people(labels, "image") == 8


def test_a_video_with_no_ids_holds_as_many_people_as_its_fullest_frame_and_a_camera_as_many_as_its_boxes():
    frames, places = [[-1, -1], [-1], [-1], [-1], [-1]], [*"aaabb"]
    assert distinct_people(export(frames, steady=False, video=places)) == pytest.approx(6**2 / (4**2 / 2 + 2**2))
    assert distinct_people(export(frames, steady=False, camera=places), "camera") == 6


def test_the_ids_of_a_file_with_frame_numbers_are_tracks_however_far_they_move():
    labels = export([[0, 1]] * 30, steady=False)
    labels = replace(labels, images=labels.images.assign(frame=np.arange(30.0)))
    assert clusters(labels)[:2] == ("track", [0] * 30)


@pytest.mark.parametrize("asked", ["track", "track_id"])
def test_asking_for_clusters_that_no_image_has_is_an_error(asked):
    with pytest.raises(InputError, match="no image"):
        clusters(export([[-1]] * 4), asked)
