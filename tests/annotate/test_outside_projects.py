"""Votes from projects that were not made by our export, and so name their fields and questions in their own way."""

import json

import pytest

from pi_mmdet.annotate.collecting import collect_votes
from pi_mmdet.annotate.merging import merge_votes
from tests.annotate.test_vote_formats import choice, table


def label_studio(votes):
    def annotations(answer):
        return [{"completed_by": user, "result": [choice(answer, "tone")]} for user in (1, 2, 3) if answer]

    return json.dumps([{"id": n, "data": data, "annotations": annotations(a)} for n, (data, a) in enumerate(votes, 1)])


def mturk(votes):
    header = ["HITId", "WorkerId", *(f"Input.{name}" for name in votes[0][0]), "Answer.tone.label"]
    # Each worker had the task under another HIT, as when it is posted again.
    return table([header, *([f"H{user}", user, *data.values(), answer] for data, answer in votes for user in "abc")])


def merged(tmp_path, *contents, assume=()):
    paths = [tmp_path / f"votes{n}" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    result = merge_votes(collect_votes(paths, assume=assume), resamples=0)
    rows = [(row.item, row.label, row.votes) for row in result.consensus.itertuples()]
    return rows, " ".join(note.text for note in result.quality.notes if note.text.startswith("votes"))


@pytest.mark.parametrize("write", [label_studio, mturk])
@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (lambda n: {"Item_ID": f"a{n}", "image": "street.jpg"}, "a{}"),
        (lambda n: {"img": f"{n}.jpg", "scheme": "https"}, "{}.jpg"),
        (lambda n: {"person": f"a{n}"}, "a{}"),
        (lambda n: {"image": "street.jpg", "label_id": n}, "street.jpg label_id={}"),
        (lambda n: {"context": "street.jpg", "crop": f"{n}.png"}, "street.jpg {}.png"),
    ],
)
def test_two_people_stay_two_in_one_file_or_in_two(tmp_path, write, fields, name):
    votes = [(fields(1), "LS"), (fields(2), "DS")]
    expected = [(name.format(1), "LS", 3), (name.format(2), "DS", 3)], ""
    assert merged(tmp_path, write(votes)) == expected
    assert merged(tmp_path, write(votes[:1]), write(votes[1:])) == expected


@pytest.mark.parametrize("write", [label_studio, mturk])
def test_tasks_on_one_picture_that_differ_in_any_field_stay_apart(tmp_path, write):
    rows, warnings = merged(
        tmp_path,
        write([({"image": "s.jpg", "who": who}, "LS") for who in ("left", "right")]),
        assume=["items-are-people"],
    )
    assert rows == [("s.jpg who=left", "LS", 3), ("s.jpg who=right", "LS", 3)] and "differ in who" in warnings


def test_a_table_of_boxes_needs_no_ids_to_make_a_group_table(tmp_path):
    rows = [["s.jpg", x, 0, x + 9, 9, voter, answer] for x, answer in ((0, "LS"), (20, "DS")) for voter in "ab"]
    (tmp_path / "votes").write_text(table([["image", "x1", "y1", "x2", "y2", "voter", "label"], *rows]))
    groups = merge_votes(collect_votes([tmp_path / "votes"])).groups
    assert groups[["x1", "skin_tone"]].to_numpy().tolist() == [[0, "LS"], [20, "DS"]]


def test_a_table_that_may_hide_several_people_in_a_picture_says_so(tmp_path):
    _, warnings = merged(tmp_path, "id,image,voter,label\n1,s.jpg,x,LS\n2,s.jpg,x,LS\n", assume=["last-vote-counts"])
    assert "more than once on s.jpg" in warnings


def test_a_task_nobody_did_and_annotations_by_nobody_are_named(tmp_path):
    export = label_studio([({"item": "a"}, "LS"), ({"item": "b"}, "")]).replace("completed_by", "lead_time")
    rows, warnings = merged(tmp_path, export, assume=["last-vote-counts"])
    assert (
        rows == [("a", "", 1)] and "(no annotations): task 2" in warnings and "of a have no `completed_by`" in warnings
    )


@pytest.mark.parametrize(
    ("answers", "label"),
    [
        ({"tone.-1": "true", "tone.1": "false"}, "unknown"),
        ({"tone.1-3": "False", "tone.4-6": "True"}, "DS"),
        ({"skin_tone": "DS", "age": "adult"}, "DS"),
        ({"tone": "DS", "Comments": "light"}, "DS"),
        ({"taskAnswers": '[{"tone": {"LS": false, "DS": true}, "feedback": "fine"}]'}, "DS"),
        ({"taskAnswers": '[{"LS": {"on": false}, "DS": {"on": true}}]'}, "DS"),
        ({"taskAnswers": '[{"LS": false, "DS": true}]'}, "DS"),
        ({"taskAnswers": '[{"tone": {"label": "DS"}}, {"other": "x"}]'}, "DS"),
        ({"taskAnswers": '[{"tone": {"label": "DS"}}, {"tone": {"label": "LS"}}]'}, ""),
    ],
)
def test_the_answers_of_other_mturk_layouts(tmp_path, answers, label):
    header = ["WorkerId", "Input.item", *(f"Answer.{name}" for name in answers)]
    batch = table([header, *([user, "a", *answers.values()] for user in "ab")])
    rows, _ = merged(
        tmp_path, batch, "item,voter,label\nother,c,LS\n", assume=[] if label else ["unread-votes-are-void"]
    )
    assert rows[0][:2] == ("a", label)


def test_an_assignment_that_a_later_download_rejects_is_no_vote(tmp_path):
    def download(status):
        header = ["AssignmentId", "WorkerId", "AssignmentStatus", "Input.item", "Answer.label"]
        return table([header, ["A1", "w1", "Approved", "a", "LS"], ["A2", "w2", status, "a", "LS"]])

    rows, warnings = merged(tmp_path, download("Submitted"), download("Rejected"))
    assert rows == [("a", "", 1)] and "(rejected in another download): line 3" in warnings


def test_a_tables_clock_settles_a_changed_vote(tmp_path):
    votes = "item,voter,label,time\na,x,DS,2024-02-02T10:00\na,x,LS,2024-01-01T10:00\na,y,DS,\n"
    assert merged(tmp_path, votes)[0] == [("a", "DS", 2)]


def test_a_stray_number_among_words_is_named_and_the_rest_goes_on(tmp_path):
    rows, warnings = merged(tmp_path, "item,voter,label\na,x,LS\na,y,LS\na,z,7\n", assume=["unread-votes-are-void"])
    assert rows == [("a", "LS", 2)] and "'7' for a in line 4" in warnings
