import csv
import gzip
import io
import json
import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

from pi_mmdet.annotate.collecting import collect_votes
from pi_mmdet.annotate.merging import merge_votes
from pi_mmdet.annotate.votes.readers.files import read_votes
from pi_mmdet.core.errors import InputError

STORE = Path(__file__).parents[1] / "samples" / "labelling_v1" / "votes.sqlite"
VOTES = [("a1", "7", "LS"), ("a1", "8", "DS"), ("é, 2", "7", "unknown")]
DOUBTS = ["unread-votes-are-void,last-vote-counts,items-are-people,some-go-unlabelled,early-labels-will-do"]
MTURK_HEADER = ["HITId", "WorkerId", "AssignmentStatus", "Input.item"]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def plain(votes, header=("item", "voter", "label"), **dialect):
    return table([header, *votes], **dialect)


def choice(answer, control="label"):
    return {"from_name": control, "to_name": "crop", "type": "choices", "value": {"choices": [answer]}}


def label_studio(votes, key="annotations", user=lambda voter: voter):
    tasks = {}
    for item, voter, answer in votes:
        task = tasks.setdefault(item, {"id": len(tasks) + 1, "data": {"item": item}, key: []})
        task[key].append({"completed_by": user(voter), "was_cancelled": False, "result": [choice(answer)]})
    return json.dumps(list(tasks.values()), ensure_ascii=False)


def mturk(votes, columns=("Answer.tone.label",), cells=lambda answer: [answer]):
    rows = [["HIT", voter, "Submitted", item, *cells(answer)] for item, voter, answer in votes]
    return table([[*MTURK_HEADER, *columns, "Approve", "Reject"], *rows])


def workbook(votes):
    content = io.BytesIO()
    pd.DataFrame(votes, columns=["item", "voter", "label"]).to_excel(content, index=False)
    return content.getvalue()


def read(tmp_path, content):
    (tmp_path / "votes").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_votes(tmp_path / "votes")


ANSWERS = ("LS", "DS", "unknown")
WRITERS = {
    "plain": plain,
    "semicolons and a title": lambda votes: "Votes;;\n\n" + plain(votes, (" Item", "VOTER", "Label"), delimiter=";"),
    "utf-16 tabs": lambda votes: plain(votes, delimiter="\t").encode("utf-16"),
    "crowd-kit": lambda votes: plain(votes, ("task", "worker", "label")),
    "xlsx": workbook,
    "label studio": label_studio,
    "label studio, utf-16": lambda votes: label_studio(votes).encode("utf-16"),
    "label studio, whole users": lambda votes: label_studio(votes, user=lambda voter: {"id": voter, "email": "x"}),
    "label studio, old": lambda votes: label_studio(votes, "completions"),
    "label studio, json-min": lambda votes: json.dumps(
        [{"id": 1, "item": item, "image": "x.jpg", "annotator": voter, "label": label} for item, voter, label in votes]
    ),
    "label studio, json-min, own control": lambda votes: json.dumps(
        [{"item": item, "id": 1, "tone": label, "annotator": voter, "annotation_id": 5} for item, voter, label in votes]
    ),
    "mturk": mturk,
    "mturk, plain form": lambda votes: mturk(votes, ["Answer.comment", "Answer.label"], lambda answer: ["hi", answer]),
    "mturk, task answers": lambda votes: mturk(
        votes, ["Answer.taskAnswers"], lambda answer: [json.dumps([{"tone": {"label": answer}, "comment": "hi"}])]
    ),
    "mturk, radio flags": lambda votes: mturk(
        votes, [f"Answer.label.{each}" for each in ANSWERS], lambda answer: [str(answer == each) for each in ANSWERS]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_votes_that_were_written(tmp_path, name):
    rng = random.Random(name)

    def word():
        return "w" + "".join(rng.choices("ab09_ ,;\"'é日", k=rng.randint(0, 5))) + "x"

    tables = [[(word(), word(), rng.choice(ANSWERS)) for _ in range(rng.randint(1, 12))] for _ in range(10)]
    for votes in (VOTES, *tables):
        file = read(tmp_path, WRITERS[name](votes))
        assert sorted(vote[:3] for vote in file.votes) == sorted(votes)
        assert not file.notes("votes")


def test_label_studio_skips_predictions_and_drafts_are_not_votes(tmp_path):
    annotations = [
        {"completed_by": 1, "result": [choice("LS"), choice("blurred", "flags")]},
        {"completed_by": 2, "was_cancelled": True, "result": [choice("DS")]},
        {"completed_by": 3, "result": []},
        {"completed_by": 4, "result": [choice("LS"), choice("DS")]},
    ]
    others = [{"completed_by": 5, "result": [choice("DS")]}]
    task = {"id": 9, "data": {"image": "x.jpg"}, "annotations": annotations, "predictions": others, "drafts": others}
    file = read(tmp_path, json.dumps(task))
    assert [vote[:3] for vote in file.votes] == [("x.jpg", "1", "LS")]
    assert file.left_out == {
        "skipped": ["task 9 by 2"],
        "no answer": ["task 9 by 3"],
    }
    assert file.unread == {"several choices": ["task 9 by 4"]}


def test_the_latest_by_the_clock_wins_in_either_order_of_files(tmp_path):
    paths = [tmp_path / "new.json.gz", tmp_path / "old.json.gz"]
    for path, time, answer in zip(paths, ["2024-03-02T09:00:00Z", "2024-03-02T10:00:00+02:00"], ANSWERS, strict=False):
        annotation = {"completed_by": 1, "updated_at": time, "result": [choice(answer)]}
        path.write_bytes(gzip.compress(json.dumps([{"data": {"item": "a"}, "annotations": [annotation]}]).encode()))
    polls = [collect_votes(order, assume=["last-vote-counts"]) for order in (paths, paths[::-1])]
    assert [poll.label.tolist() for poll in polls] == [[0], [0]]


@pytest.mark.parametrize(
    "times",
    [
        ("Sun Nov 03 01:10:00 PST 2019", "Sun Nov 03 01:50:00 PDT 2019"),
        ("Mon Apr 01 09:00:00 PDT 2019", "Sun Mar 31 09:00:00 PDT 2019"),
        ("2019-02-20 12:00:00-08:00", "Wed Feb 20 19:00:00 GMT 2019"),
    ],
)
def test_the_latest_mturk_assignment_wins_in_either_order_of_files(tmp_path, times):
    paths = [tmp_path / "new.csv", tmp_path / "old.csv"]
    for path, time, answer in zip(paths, times, ANSWERS, strict=False):
        path.write_text(mturk([("a", "w", answer)], ["SubmitTime", "Answer.label"], lambda answer, t=time: [t, answer]))
    assert [collect_votes(order).label.tolist() for order in (paths, paths[::-1])] == [[0], [0]]


@pytest.mark.parametrize("corners", [("1,205.5", "24", "1,324", "320"), ("1.205,5", "24", "1 324", "320")])
def test_a_carried_box_is_read_in_any_notation(tmp_path, corners):
    header = ("item", "voter", "label", "image", "x1", "y1", "x2", "y2", "Occluded")
    (box,) = read(tmp_path, plain([("a", "v", "LS", "a.jpg", *corners, "TRUE")], header)).boxes().values()
    assert (box.x1, box.x2, box.occluded) == (1205.5, 1324, "true")


def test_rejected_assignments_are_named_and_not_counted(tmp_path):
    rows = [["H", "w1", "Approved", "a", "LS"], ["H", "w2", "Rejected", "a", "DS"], ["H", "w3", "Submitted", "a"]]
    rows.append(["H", "w4", "Submitted", "a", "DS", "", "careless"])
    file = read(tmp_path, table([[*MTURK_HEADER, "Answer.label", "Approve", "Reject"], *rows]))
    assert [vote[:3] for vote in file.votes] == [("a", "w1", "LS")]
    assert file.left_out == {"rejected": ["line 3", "line 5"], "no answer": ["line 4"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,rater1,rater2\na,LS,DS\n", "no column voter or label; its columns are item, rater1, rater2"),
        ("item,voter,label\n1.23E+11,x,LS\n", "line 2: the id 1.23E\\+11 is a long number"),
        ("item,voter,label,Label\na,x,LS,DS\n", "two columns named 'label'"),
        ('[{"item": 1, "id": 1, "a": "LS", "b": "DS", "annotator": 1, "annotation_id": 1}]', "no column label"),
        ('{"images": [], "annotations": []}', "not a list of Label Studio tasks"),
        ('[{"data": {}, "annotations": [3]}]', "task 1: its annotations"),
        ("[" * 100_000, "nested too deeply"),
        (b"SQLite format 3\0" + bytes(200), "Cannot read"),
        ("", "empty"),
    ],
    ids=range(9),
)
def test_what_is_not_a_vote_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_newer_store_is_refused(tmp_path):
    read(tmp_path, STORE.read_bytes())
    with closing(sqlite3.connect(tmp_path / "votes")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2 vote store"):
        read_votes(tmp_path / "votes")


@pytest.mark.parametrize("name", ["plain", "label studio", "label studio, json-min", "mturk, task answers", "store"])
def test_a_damaged_file_merges_or_is_refused_and_never_crashes(tmp_path, name):
    rng = random.Random(name)
    clean = STORE.read_bytes() if name == "store" else WRITERS[name](VOTES).encode()
    merged = 0
    for _ in range(60):
        damaged = bytearray(clean)
        for _ in range(rng.randint(1, 200 if name == "store" else 2)):
            damaged[rng.randrange(len(damaged))] = rng.choice(b'\0\xff\n",[]{}0a ')
        (tmp_path / "votes").write_bytes(damaged)
        with suppress(InputError):
            quality = merge_votes(collect_votes([tmp_path / "votes"], assume=DOUBTS), resamples=0).quality
            assert sum(quality.consensus.values()) + quality.discarded + quality.unfinished == quality.items
            merged += 1
    assert 0 < merged < 60
