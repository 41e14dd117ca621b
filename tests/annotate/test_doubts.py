"""Votes that could be read in two ways stop the merge, and the doctor reports what would stop a run."""

import json
import shutil
from pathlib import Path

import pytest

from pi_mmdet.annotate.tasks.folder import picture_name
from pi_mmdet.cli import main
from pi_mmdet.diagnosis import check_data
from tests.annotate.scenes import ids, merge, write_votes
from tests.annotate.test_vote_formats import label_studio

HEADER = "item,voter,label\n"
CLEAN = HEADER + "a,x,DS\na,y,DS\n"
MD5 = "0123456789abcdef" * 2


def annotated(answer, day):
    return label_studio([("a", 1, answer)]).replace('"result"', f'"updated_at": "2024-01-0{day}T09:00Z", "result"')


def written(contents):
    paths = [f"votes{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        Path(path).write_text(content)
    return paths


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("contents", "options", "settled_by", "labels"),
    [
        ([CLEAN + "b,x,LS\nb,y,lihgt\n"], "", "--assume unread-votes-are-void", ["DS", ""]),
        ([CLEAN + "a,,LS\n"], "", "--assume unread-votes-are-void", ["DS"]),
        ([CLEAN + "a,x,LS\n"], "", "--assume last-vote-counts", [""]),
        ([annotated("DS", 1), annotated("DS", 2)], "", "--separate-voters", ["DS"]),
        ([CLEAN + "A,z,LS\n"], "", "--assume items-are-people", ["DS", ""]),
        ([HEADER + "7,x,DS\n7,y,DS\n7.0,z,LS\n"], "", "--assume items-are-people", ["DS", ""]),
        ([CLEAN + "b,x,LS\nb,y,DS\n"], "--votes 3", "--assume early-labels-will-do", ["DS", ""]),
        ([CLEAN], "--rule dawid-skene", "--assume few-votes-will-do", ["DS"]),
        ([HEADER + "a,x,4\na,y,5\na,z,-1\n"], "", "--tone-scale monk", ["LS"]),
        ([HEADER + f"{MD5},x,4\n{MD5},y,5\n"], "", "--tone-scale monk", ["LS"]),
    ],
)
def test_a_doubt_stops_the_merge_and_names_what_settles_it(capsys, contents, options, settled_by, labels):
    arguments = [*written(contents), *options.split()]
    assert main(["votes", "merge", *arguments, "--out", "out"]) == 2 and not Path("out").exists()
    assert settled_by in " ".join(capsys.readouterr().err.split())
    consensus, agreement = merge(*arguments, *settled_by.split(), out=Path("out"))
    assert consensus["label"].tolist() == labels
    assert {note["level"] for note in agreement["notes"]} <= {"info"}


@pytest.mark.parametrize(
    ("contents", "votes"),
    [
        ([CLEAN + "a,x,dark\nb,x,\n"], 2),
        ([annotated("DS", 1), annotated("DS", 1)], 1),
        ([HEADER + "a,7,DS\na,7.0,DS\n"], 1),
        ([HEADER + f"{MD5},x,4\n{MD5},y,5\n{MD5},z,-1\n"], 2),
    ],
)
def test_a_reading_that_can_be_known_needs_no_flag(contents, votes):
    consensus, _ = merge(*written(contents), out=Path("out"))
    assert consensus["votes_DS"].tolist() == [votes]


def test_an_older_group_table_is_neither_lost_nor_left_beside_other_results(task_folder):
    votes = write_votes(Path("votes.csv"), dict.fromkeys(ids(task_folder), "DS DS"))
    merge(votes, "--tasks", task_folder, out=Path("out"))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert main(["votes", "merge", "votes.csv", "--out", "out"]) == 2
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_the_report_names_no_absolute_path_and_keeps_files_of_one_name_apart(tmp_path):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "votes.csv").write_text(CLEAN + "b,x,\n")
    files = [tmp_path / folder / "votes.csv" for folder in "ab"]
    consensus, _ = merge(*files, "--separate-voters", out=Path("out"), draw=True)
    assert consensus["votes"].tolist() == [4]
    assert not [path for path in Path("out").iterdir() if str(tmp_path).encode() in path.read_bytes()]


def test_an_export_does_not_leave_people_out_unasked(task_folder):
    (task_folder / picture_name(ids(task_folder)[0], "crop")).unlink()
    command = ["annotate", "export", str(task_folder), "--out", "project"]
    assert main(command) == 2 and main([*command, "--assume", "some-go-unlabelled"]) == 0
    assert len(json.loads(Path("project/import.json").read_text())) == 11


@pytest.mark.parametrize(
    ("change", "assumption"),
    [
        ({"category": "child"}, "classes-are-right"),
        ({"box2d": {"x1": 11, "y1": 20, "x2": 90, "y2": 150}}, "repeats-are-real"),
    ],
)
def test_the_doctor_reports_a_doubt_as_a_problem(scenes, change, assumption):
    def problems(**keys):
        return [result.text for result in check_data("data", **keys) if result.level == "problem"]

    def write(change):
        person = {"category": "person", "box2d": {"x1": 10, "y1": 20, "x2": 90, "y2": 150}}
        other = {**person, "box2d": {"x1": 120, "y1": 10, "x2": 220, "y2": 150}, **change}
        for split in ("train", "val"):
            shutil.copytree("images", f"data/images/100k/{split}", dirs_exist_ok=True)
            frames = [{"name": f"scene{n}.png", "labels": [person, other]} for n in range(6)]
            Path(f"data/labels/bdd100k_labels_images_{split}.json").write_text(json.dumps(frames))

    Path("data/labels").mkdir(parents=True)
    write({})
    assert problems() == []
    write(change)
    assert [f"--assume {assumption}" in text for text in problems()] == [True, True]
    assert problems(assume=[assumption]) == []
