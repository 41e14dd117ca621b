"""The measures of tracks, on stories that are worked by hand."""

import hashlib
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pi_mmdet
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.answers import FirstScreen
from tests import videos
from tests.videos import Track, audit

METRICS = ["never_found", "found_late", "dropped"]
#: Each track, with its frames, `first_found` and `longest_dropout`. Both videos use the ids 1 to 4.
WORKED = [
    (Track("a", 1, "xxxxxxxxxxxx"), (12, 0, 0)),
    (Track("a", 2, "............"), (12, None, 0)),
    (Track("a", 3, "....xx....xx"), (12, 4, 4)),
    (Track("a", 4, ".....x.....x"), (12, 5, 5)),
    (Track("b", 1, "  ...", "B"), (3, None, 0)),
    (Track("b", 2, "xx.x.......", "B"), (11, 0, 7)),
    (Track("b", 3, "x..    ...xx", "B"), (8, 0, 5)),
    (Track("b", 4, " ..     ..x", "B"), (5, 4, 0)),
]
TRACKS = [track for track, _ in WORKED]


def listed(result):
    table = result.tracks.sort_values(["video", "track"])[["frames", "first_found", "longest_dropout"]]
    return [tuple(None if pd.isna(value) else int(value) for value in row) for row in table.itertuples(index=False)]


def shares(result, group, within="all", source="results"):
    rows = [Lookup(result, source).row(result.runs[-1], group, metric, within) for metric in METRICS]
    return [(pytest.approx(row.value, nan_ok=True), row.people) for row in rows]


def test_each_measure_is_exact():
    result = audit(TRACKS)
    assert listed(result) == [expected for _, expected in WORKED]
    assert shares(result, "A") == [(1 / 4, 4), (2 / 4, 4), (1 / 4, 4)]
    assert shares(result, "B") == [(1 / 4, 4), (0, 3), (2 / 4, 4)]
    assert shares(result, "all") == [(2 / 8, 8), (2 / 7, 7), (3 / 8, 8)]
    assert shares(result, "A - B") == [(0, 8), (0.5, 7), (-1 / 4, 8)]
    curves = result.curves.query("group == 'all' and x == 4").set_index("curve")["y"]
    assert (curves["found_by_frame"], curves["found_in_frame"]) == pytest.approx((5 / 7, 3 / 7))


def test_within_is_in_frames_and_fps_only_changes_the_text():
    result = audit(TRACKS, within=3, fps=10)
    assert shares(result, "all") == [(2 / 8, 8), (5 / 8, 8), (4 / 8, 8)]
    assert "3 frames (0.3 s)" in repr(result)
    assert Lookup(audit(TRACKS, within=13)).row("v1", "A", "found_late").reason.startswith("no track of A with 13")


def test_random_stories_agree_with_a_literal_reading():
    random = np.random.default_rng(0)
    stories = ["".join(random.choice(list("x.. "), random.integers(1, 15))) + "." for _ in range(120)]
    result = audit([Track(f"v{place // 6:02d}", place % 6, story) for place, story in enumerate(stories)], resamples=0)
    counted = [story.replace(" ", "") for story in stories]
    dropouts = [max(map(len, story.split("x")[1:]), default=0) for story in counted]
    expected = [
        (len(one), one.find("x") if "x" in one else None, most) for one, most in zip(counted, dropouts, strict=True)
    ]
    assert sorted(listed(result), key=str) == sorted(expected, key=str)


def hashed(video, frame):
    return hashlib.sha256(f"{video}{frame}".encode()).hexdigest()[:12] + ".jpg"


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda _: videos.scalabel(TRACKS, hashed), hashed),
        (lambda folder: videos.write_bdd100k(TRACKS, folder), videos.plain_name),
        (lambda folder: videos.write_mot(TRACKS, folder), lambda video, frame: f"{video}/img1/{frame + 1:06d}.jpg"),
        (
            lambda folder: videos.write_cvat(TRACKS, folder),
            lambda video, frame: f"{video}-{int(video == 'b')}/frame_{frame:06d}",
        ),
        (lambda _: videos.coco(TRACKS, hashed, key="instance_id"), hashed),
        (lambda _: videos.coco(TRACKS, numbered=False), videos.plain_name),
        (lambda _: videos.coco(TRACKS, video=False), videos.plain_name),
        (lambda _: videos.coco(TRACKS, video=False, numbered=False), videos.plain_name),
        (lambda _: videos.coco(TRACKS, hashed, numbered=False, shuffled=False), hashed),
    ],
    ids=["scalabel", "bdd100k", "mot", "cvat", "coco", "by name", "no video", "names alone", "file order"],
)
def test_every_format_gives_the_same_tracks(write, name, tmp_path):
    result = pi_mmdet.audit(write(tmp_path), videos.detections(TRACKS, name), resamples=0)
    assert listed(result) == [expected for _, expected in WORKED]


@pytest.mark.parametrize("cluster", ["image", "track_id"])
def test_the_choice_of_clusters_moves_no_value(cluster):
    assert shares(audit(TRACKS, cluster=cluster), "all") == [(2 / 8, 8), (2 / 7, 7), (3 / 8, 8)]


def test_a_track_has_its_most_frequent_group_in_all_of_its_frames():
    groups = ["?????B", "AABBBB", "AAABBB", "??????", "AAAAAA"]
    result = audit([Track("a", place, ".....x", each) for place, each in enumerate(groups)])
    assert result.tracks.sort_values("track")["group"].fillna("").tolist() == ["B", "B", "", "", "A"]
    assert shares(result, "B")[1] == (1, 2) and shares(result, "all")[1] == (1, 5)
    assert any("2 tracks change group" in note.text for note in result.notes)


def test_a_track_is_in_the_slice_of_most_of_its_frames_and_ignored_frames_do_not_count():
    tracks = [Track("a", 1, ".....xx"), Track("a", 2, "......."), Track("a", 3, "xxxxxxx", "B")]
    labels = videos.coco(tracks)
    for box in labels["annotations"]:
        box["attributes"]["far"] = box["image_id"] <= (6 if box["track_id"] == 2 else 2)
        box["ignore"] = int(box["track_id"] == 1 and box["image_id"] == 1)
    result = pi_mmdet.audit(labels, videos.detections(tracks), attribute="side", by="far", resamples=0)
    assert listed(result)[0] == (6, 4, 0)
    assert shares(result, "A", "far=true")[0] == (1, 1) and shares(result, "A", "far=false")[0] == (0, 1)


def test_classes_that_are_numbered_apart_are_two_tracks_and_a_change_of_class_is_one():
    apart = [Track("a", 1, "xxxx"), Track("a", 1, "....", category="rider", lane=3)]
    mounts = [Track("a", 2, "..."), Track("a", 2, "   xx", category="rider")]
    assert sorted(listed(audit(apart + mounts)), key=str) == [(4, 0, 0), (4, None, 0), (5, 3, 0)]


def _numbered_in_each_frame():
    lanes = list(itertools.permutations(range(3)))
    return [
        Track("a", place, " " * frame + "x", lane=lanes[frame % 6][place]) for frame in range(12) for place in range(3)
    ]


@pytest.mark.parametrize(
    ("tracks", "options"),
    [
        (TRACKS, {"key": "serial"}),
        ([replace(track, id=-1, lane=track.id) for track in TRACKS], {}),
        ([replace(track, id=0, lane=track.id) for track in TRACKS], {}),
        ([Track("a", frame, " " * frame + "x", lane=1) for frame in range(9)], {}),
        (_numbered_in_each_frame(), {}),
        (_numbered_in_each_frame(), {"video": False, "numbered": False}),
    ],
    ids=["no ids", "untracked", "one id for all", "an id a box", "ids that count", "stills"],
)
def test_no_track_is_invented(tracks, options):
    result = pi_mmdet.audit(videos.coco(tracks, **options), videos.detections(tracks), resamples=0)
    assert result.tracks is None and not result.results["metric"].isin(METRICS).any()


def street(story_of_a, story_of_b, count=30):
    stories = [(story_of_a, "A"), (story_of_b, "B")] * 2
    return [Track(f"v{video}", place, *each) for video in range(count) for place, each in enumerate(stories)]


SPREAD, EARLY = "x.xx.xx.xx.xx.x", ".....xxxxxxxxxx"


def test_early_misses_at_an_equal_miss_rate_are_on_the_first_screen():
    result = audit(street(SPREAD, EARLY), by="box_size@1")
    lookup = Lookup(result)
    assert lookup.row("v1", "A - B", "miss_rate").value == pytest.approx(0)
    assert {(one.metric, one.value) for one in result.findings} == {("found_late", -1)}
    (answer,) = FirstScreen(result, lookup).answers()["gap"]
    assert answer.text.startswith("Yes. B is found late more often than A, by 100.0 points.")
    assert result.headline.startswith("B is found late more often than A")


@pytest.mark.parametrize(
    ("before", "after", "metric"), [(SPREAD, EARLY, "found_late"), (SPREAD, "xxxxx.....xxxxx", "dropped")]
)
def test_max_drop_guards_tracks_where_the_miss_rate_holds(before, after, metric):
    result = audit(street(before, before), street(before, after), max_drop=20)
    changes, (gate,) = Lookup(result, "comparisons"), result.gates
    assert changes.row("v2", "B", "miss_rate").value == pytest.approx(0) and changes.row("v2", "B", metric).value == 1
    assert gate.outcome == "failed" and f"tracks {metric.replace('_', ' ')} for B" in gate.sentence


def test_a_run_that_only_finds_more_passes_though_it_drops_more():
    result = audit(street(SPREAD, "........"), street(SPREAD, "x......."), max_drop=3)
    assert shares(result, "B", source="comparisons") == [(-1, 60), (-1, 60), (1, 60)] and result.passed


def test_the_scalabel_sequence_has_five_pedestrians_who_are_never_found(real_data):
    folder = real_data / "scalabel"
    result = pi_mmdet.audit(folder / "track_sample_anns.json", folder / "bbox_predictions.json", classes="pedestrian")
    assert shares(result, "all")[0] == (5 / 11, 11) and result.tracks["first_found"].isna().sum() == 5
