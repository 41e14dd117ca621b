"""Who changed, a run of builds and the second look: from the numbers to the files, the commands and the page."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import pi_mmdet
from pi_mmdet import AuditResult
from pi_mmdet.cli import main
from pi_mmdet.core.result import FoundAs
from pi_mmdet.report.words.changes import slide_sentences
from tests import videos
from tests.report.test_commands import OUT, printed_commands, run
from tests.report.test_page import assert_figures_match, assert_sound
from tests.videos import Track

LISTS = ("tracks", "changed", "unlabelled")
STORIES = {
    "v1": ["xxxxxxxx", "xxxxxxxx", "......xx", "........"],
    "v2": ["xxxxxxxx", "xxxxxxx.", "......xx", "........"],
    "v3": ["xxxxxxxx", "xxxxx...", ".....xxx", "........"],
    "v4": ["xxxxxxxx", "xx.....x", "....xxxx", "........"],
}


def box(image, bbox, score=0.9, category="pedestrian"):
    return {"image_id": image, "bbox": bbox, "score": score, "category": category}


def write_builds(folder):
    """Four builds on two videos. One person is always a `statue`, and all builds see someone who has no label."""
    for name, stories in STORIES.items():
        tracks = [Track(video, at, story, "ABBA"[at]) for video in "ab" for at, story in enumerate(stories)]
        more = [box("a/0.jpg", [220, 40, 40, 100], category="statue"), box("b/1.jpg", [500, 40, 40, 100], 0.6)]
        more += [box("b/2.jpg", [500, 40, 40, 100], 0.99)] if name == "v4" else []
        (folder / f"{name}.json").write_text(json.dumps(videos.detections(tracks) + more))
    (folder / "labels.json").write_text(json.dumps(videos.coco(tracks)))
    for frame in videos.frames_of(tracks):
        (folder / "images" / frame[0]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (videos.WIDTH, videos.HEIGHT), "grey").save(folder / "images" / videos.plain_name(*frame))


def audit_builds(folder, *options, runs=tuple(STORIES)):
    files = [str(folder / f"{name}.json") for name in ("labels", *runs)]
    fixed = ["--attribute", "side", "--resamples", "50", "--synthetic", "--out", str(folder / OUT)]
    assert main(["audit", *files, *fixed, *options]) == 0
    return AuditResult.load(folder / OUT / "audit.json")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    write_builds(folder)
    audit_builds(folder, "--images", str(folder / "images"))
    return folder


@pytest.fixture
def builds(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return AuditResult.load(f"{OUT}/audit.json")


def test_who_changed_is_listed_and_counted(builds):
    changed = pd.read_csv(f"{OUT}/changed.csv")
    assert list(changed.columns[:5]) == ["run", "image", "label_id", "group", "change"]
    counts = {("v2", "lost"): 2, ("v3", "lost"): 6, ("v3", "gained"): 2, ("v4", "lost"): 10, ("v4", "gained"): 4}
    assert changed.value_counts(["run", "change"]).to_dict() == counts and set(changed["group"]) == {"B"}
    assert set(changed.query("run == 'v2'")["image"]) == {"a/7.jpg", "b/7.jpg"}
    last = {(one.baseline, one.group): (one.lost, one.gained) for one in builds.turnover if one.run == "v4"}
    assert (last["v1", "A"], last["v1", "B"], last["v3", "all"]) == ((0, 0), (10, 4), (6, 4))


def test_each_build_is_compared_with_the_one_before(builds):
    steps = pd.read_csv(f"{OUT}/successive.csv").query("metric == 'miss_rate' and group == 'B'")
    assert list(zip(steps["baseline"], steps["run"], strict=True)) == [("v1", "v2"), ("v2", "v3"), ("v3", "v4")]
    assert steps["value"].tolist() == pytest.approx([1 / 16, 1 / 16, 1 / 16])
    assert set(builds.comparisons["baseline"]) == {"v1"}
    assert audit_builds(Path(), runs=("v1", "v2", "v3")).successive.empty and not Path(OUT, "successive.csv").exists()


def test_a_slow_slide_is_stated_though_no_step_shows_it():
    def build(lost):
        return [Track(f"v{at}", 1, "x") for at in range(150)] + [
            Track(f"v{at}", 2, "x."[at < lost], "B") for at in range(150)
        ]

    sentences = slide_sentences(videos.audit(*map(build, range(0, 18, 2)), resamples=400))
    assert sentences[0].startswith("From v1 to v9, the miss rate for B changes by +10.7 points")
    assert sentences[0].endswith("No single step shows it.") and len(sentences) == 2


def test_the_commands_on_the_page_export_the_right_boxes(builds):
    assert [command for command in printed_commands() if "failures" in command and run(command) != 0] == []
    lost, unlabelled = (json.loads(Path(f"failures_{name}.json").read_text()) for name in ("lost", "unlabelled"))
    wanted = builds.changed.query("run == 'v4' and change == 'lost'")["label_id"]
    assert sorted(str(one["id"]) for one in lost["annotations"]) == sorted(wanted) and len(wanted) == 10
    assert [one["attributes"]["runs"] for one in unlabelled["annotations"]] == [4, 1]
    assert run("pi-mmdet failures AUDIT --unlabelled --where runs>=2 --change gained --where runs>=2 --out a.json") == 2
    assert run("pi-mmdet failures AUDIT --unlabelled --where runs>=2 --out a.json") == 0
    assert len(json.loads(Path("a.json").read_text())["annotations"]) == 1
    assert run("pi-mmdet failures AUDIT --change lost --run v1 --out b.json") == 2


def test_no_people_removes_the_lists_and_keeps_tracks_out_of_the_stored_audit(builds):
    result = audit_builds(Path(), "--images", "images", "--no-people")
    assert not any(Path(OUT, f"{name}.csv").exists() or getattr(result, name) is not None for name in LISTS)
    assert not result.strips and result.turnover == builds.turnover
    assert 'class="strip"' not in Path(OUT, "report.html").read_text()
    assert not any("failures" in command for command in printed_commands())
    assert run("pi-mmdet failures AUDIT --change lost --out b.json") == 2


@pytest.mark.parametrize("name", LISTS)
def test_a_list_that_is_not_this_audits_is_not_read(builds, name):
    path = Path(OUT, f"{name}.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    result = AuditResult.load(f"{OUT}/audit.json")
    assert [each for each in LISTS if getattr(result, each) is None] == [name]


def test_report_redraws_the_same_page_from_the_stored_audit(builds):
    assert main(["report", OUT, "--out", "again", "--export", "csv"]) == 0
    assert Path("again/report.html").read_text() == Path(OUT, "report.html").read_text()
    assert {"tracks", "changed", "builds", "found_as"} <= {path.stem for path in Path("again/export").iterdir()}
    assert main(["report", OUT, "--out", "plain", "--no-gallery"]) == 0
    assert "image/jpeg" not in Path("plain/report.html").read_text()


def test_strips_show_the_frames_around_each_failure(builds):
    def story(strip):
        return "".join(".x"[one.kind in ("found", "loose")] for one in strip.examples)

    stories = {(strip.kind, story(strip)) for strip in builds.strips if strip.kind not in ("unlabelled", "other_class")}
    assert stories == {
        ("never_found", "......"),
        ("found_late", ".....x"),
        ("dropped", "x....x"),
        ("lost", "x."),
        ("gained", ".x"),
    }
    strips = videos.audit([Track("a", 1, "x.xxx......xx")], images="images").strips
    assert [(strip.kind, strip.frames, story(strip)) for strip in strips] == [
        ("dropped", (4, 5, 7, 8, 10, 11), "x....x")
    ]


@pytest.mark.parametrize("width", [375, 1280])
def test_the_page_fits_and_its_figures_are_the_stored_ones(open_page, made, width):
    visit = open_page(made / OUT / "report.html", width)
    assert_sound(visit)
    assert {"never_found", "found_late", "dropped"} <= {
        cell["metric"] for cell in assert_figures_match(visit.page, made / OUT)
    }
    assert all(visit.page.locator(f"#{section} img").count() for section in ("tracks", "builds", "changed", "labels"))


def test_the_stored_sample_opens_with_its_lists():
    result = AuditResult.load(Path(__file__).parents[1] / "samples/audit_v3_folder/audit.json")
    assert [len(getattr(result, name)) for name in LISTS] == [32, 24, 2] and result.strips and len(result.successive)
    assert result.tracks["first_found"].isna().sum() == 8 and result.found_as[0].name == "statue"


def second_look(*runs, objects=(), **options):
    """Four people in each of two images. Each run finds the first two of each, and has more boxes."""
    tracks = [Track("a", at, story, "AB"[at % 2]) for at, story in enumerate(["xx", "xx", "..", ".."])]
    labels = videos.coco(tracks)
    labels["categories"] += [{"id": 3, "name": "bicycle"}, {"id": 4, "name": "dog"}]
    labels["annotations"] += [
        {"id": 90 + at, "image_id": 1, "category_id": 3, "bbox": one} for at, one in enumerate(objects)
    ]
    given = {f"v{at}": videos.detections(tracks) + list(more) for at, more in enumerate(runs)}
    return pi_mmdet.audit(
        labels, given, attribute="side", classes="pedestrian", assume=["classes-are-right"], resamples=0, **options
    )


def test_a_missed_person_is_found_as_another_class_and_still_missed():
    rider, bicycle = box("a/0.jpg", [150, 40, 40, 100], category="rider"), [220, 70, 40, 70]
    others = [
        rider,
        rider | {"category": "dog", "score": 0.6},
        box("a/0.jpg", [10, 40, 40, 100], category="dog"),  # This person is found.
        box("a/1.jpg", [151, 40, 40, 100], 0.3, "rider"),  # It is not confident.
        box("a/0.jpg", bicycle, category="bicycle"),  # It is right about the bicycle that the person sits on.
    ]
    result, plain = second_look(others, objects=[bicycle]), second_look([], objects=[bicycle])
    assert result.found_as == (FoundAs("v0", "A", "rider", 1), FoundAs("v0", "all", "rider", 1))
    assert result.people.dropna(subset="found_as")[["x", "outcome"]].to_numpy().tolist() == [[150, "missed"]]
    assert "found_as" not in plain.people and result.people.columns[-1] == "cause"
    pd.testing.assert_frame_equal(result.results, plain.results)


@pytest.mark.parametrize(
    ("number", "options", "name"), [(2, {}, "rider"), (2, {"person_ids": "1"}, "class 2"), (17, {}, "class 17")]
)
def test_a_numbered_class_is_named_only_where_the_numbering_is_the_labels(number, options, name):
    tracks = [Track("a", at, "xxxx") for at in range(3)] + [Track("a", 3, "....")]
    labels, found = videos.coco(tracks), [*videos.detections(tracks), box("a/0.jpg", [220, 40, 40, 100])]
    found = [{"category_id": 1} | {key: one[key] for key in ("image_id", "bbox", "score")} for one in found]
    found[-1]["category_id"] = number
    assert pi_mmdet.audit(labels, found, classes="pedestrian", resamples=0, **options).found_as[0].name == name


def test_unlabelled_people_are_ranked_by_agreement_and_then_by_confidence():
    both, thing = box("a/0.jpg", [400, 40, 40, 100], 0.55), [580, 40, 40, 100]
    first = [both, box("a/1.jpg", [400, 40, 40, 100], 0.95), box("a/1.jpg", [500, 40, 40, 100], 0.7)]
    second = [
        both | {"bbox": [403, 42, 40, 100], "score": 0.6},
        box("a/1.jpg", [500, 40, 40, 100], 0.4),  # It is not confident.
        box("a/0.jpg", [460, 40, 100, 40]),  # It has no person's shape.
        box("a/0.jpg", [20, 50, 16, 40]),  # It is a part of someone.
        box("a/0.jpg", thing),
    ]
    result = second_look(first, second, objects=[thing])
    rows = result.unlabelled[["run", "x", "runs", "score"]].to_numpy().tolist()
    assert rows == [["v1", 403, 2, 0.6], ["v0", 400, 1, 0.95], ["v0", 500, 1, 0.7]]
    assert result.unlabelled_counts == (2, 1) and second_look(first, partial_labels=True).unlabelled is None


def test_on_kaist_127_people_are_lost_and_31_gained(real_data):
    labels, *runs = (real_data / f"kaist/{name}.json.gz" for name in ("labels", "mlpd", "msds_rcnn"))
    result = pi_mmdet.audit(labels, runs, resamples=0)
    assert result.changed["change"].value_counts().to_dict() == {"lost": 127, "gained": 31}


@pytest.mark.parametrize(("options", "size"), [([], (200, 300)), (["--ignore-exif"], (300, 200))])
def test_failures_gives_image_sizes_the_way_up_that_the_audit_took_them(options, size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracks, exif = [Track("a", 0, "xxx."), Track("a", 1, "xxxx")], Image.Exif()
    exif[0x0112] = 6
    Path("images/a").mkdir(parents=True)
    for frame in range(4):
        Image.new("RGB", (300, 200)).save(f"images/a/{frame}.jpg", exif=exif)
    Path("labels.json").write_text(json.dumps(videos.scalabel(tracks)))
    Path("v1.json").write_text(json.dumps(videos.detections(tracks)))
    assert main(["audit", "labels.json", "v1.json", "--images", "images", "--out", OUT, *options]) == 0
    assert main(["failures", OUT, "--out", "missed.json"]) == 0
    (image,) = json.loads(Path("missed.json").read_text())["images"]
    assert (image["width"], image["height"]) == size
