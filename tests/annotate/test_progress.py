"""What a lead is told while votes are still coming in. Every vote is scripted."""

import html
import json
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from pi_mmdet.annotate.quality import read_quality
from pi_mmdet.annotate.server.store import Rules, VoteStore
from pi_mmdet.annotate.tasks.folder import read_tasks
from pi_mmdet.cli import main
from tests.annotate.scenes import ids, merge, prepare, write_votes

SAMPLES = Path(__file__).parents[1] / "samples"
EARLY = ("--assume", "early-labels-will-do")


def vote(folder, answers, labellers="abc", revoked="", **rules):
    """Serve the folder, and cast each item's answers, as in "LS DS", by the labellers in turn."""
    with closing(VoteStore(folder / "votes.sqlite", read_tasks(folder).scheme, Rules(**rules))) as store:
        with store.transaction():
            store.offer(ids(folder))
            for name in labellers:
                store.invite(name)
            for item, text in zip(ids(folder), answers, strict=False):
                for name, answer in zip(labellers, text.split(), strict=False):
                    assert store.vote(name, item, answer) == "saved"
        for name in revoked:
            store.revoke(name)


@pytest.fixture
def printed(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return " ".join(" ".join(capsys.readouterr()).split())

    return run


def test_status_the_merge_and_its_page_lead_with_the_same_counts(task_folder, tmp_path, printed):
    vote(task_folder, ["LS DS"] * 4 + ["LS LS"] * 7 + ["DS"])
    lead = "23 votes are in, and 13 are still wanted. Of 12 items, 0 have all their votes and 12 are waiting."
    status = printed("annotate", "status", task_folder)
    assert status.startswith(lead) and "c 0 12 not started b 11 1 under way a 12 0 done" in status
    merged = printed("votes", "merge", task_folder, *EARLY, "--out", tmp_path / "out")
    assert merged.startswith(status) and "5 need more votes, and 0 are discarded." in merged
    assert "Still waiting for a vote: 12 of 12" in merged
    page = html.unescape((tmp_path / "out" / "quality.html").read_text())
    assert page.index(lead) < page.index("not started") < page.index("items have a label")


def test_an_item_is_discarded_only_once_it_wants_no_more_votes(task_folder, tmp_path):
    vote(task_folder, ["LS DS", "LS DS unknown", "LS DS unknown not_person LS", "LS LS LS"], "abcde", split_votes=5)
    consensus, agreement = merge(task_folder, *EARLY, out=tmp_path / "out")
    assert consensus["status"].tolist()[:4] == ["unfinished", "unfinished", "discarded", "labelled"]
    assert consensus["wanted"].tolist() == [1, 2, 0, 0, *[3] * 8] and agreement["progress"]["wanted"] == 27
    ended, _ = merge(task_folder, "--votes", 1, out=tmp_path / "out")
    assert ended["status"].tolist()[:5] == ["discarded", "discarded", "discarded", "labelled", "unfinished"]


def test_votes_from_another_file_count_towards_what_is_wanted(task_folder, tmp_path):
    vote(task_folder, ["LS DS"] * 12)
    more = write_votes(tmp_path / "more.csv", dict.fromkeys(ids(task_folder)[:5], "unknown"))
    _, agreement = merge(task_folder, more, out=tmp_path / "out")
    assert (agreement["progress"]["wanted"], agreement["discarded"], agreement["unfinished"]) == (7, 5, 7)


def test_a_table_waits_only_when_told_how_many_votes_are_wanted(tmp_path, printed):
    command = ["votes", "merge", write_votes(tmp_path / "v.csv", {"a": "LS DS"}), "--out", tmp_path / "out"]
    told = printed(*command)
    assert "1 is discarded" in told and "If more votes are to come, pass --votes 3." in told
    assert "1 needs more votes, and 0 are discarded" in printed(*command, "--votes", 3)
    assert "--votes must be from 1" in printed(*command, "--votes", 0, status=2)


def test_the_results_of_our_export_wait_for_three_votes(task_folder, tmp_path, printed):
    options = ["--to", "mturk", "--image-url", "https://files.example/batch", "--out", tmp_path / "batch"]
    printed("annotate", "export", task_folder, *options)
    tasks = pd.read_csv(tmp_path / "batch" / "batch.csv", dtype=str).add_prefix("Input.").head(4)
    rows = [tasks.assign(WorkerId=name, **{"Answer.label": answer}) for name, answer in [("a", "LS"), ("b", "DS")]]
    pd.concat(rows).to_csv(tmp_path / "results.csv", index=False)
    _, agreement = merge(tmp_path / "results.csv", "--tasks", task_folder, out=tmp_path / "out")
    assert (agreement["progress"]["wanted"], agreement["discarded"], agreement["unfinished"]) == (4 + 8 * 3, 0, 12)


def test_status_says_when_the_work_cannot_finish(scenes, printed):
    folder = prepare(scenes, sample=4)
    assert "has not been served yet" in printed("annotate", "status", folder)
    assert not (folder / "votes.sqlite").exists()
    vote(folder, ["LS LS LS"], revoked="c")
    status = printed("annotate", "status", folder)
    assert "3 items cannot finish until you invite more labellers." in status and "c 1 0 link revoked" in status
    assert "does not offer" not in status
    prepare(scenes, sample=5)
    assert "The page does not offer these items" in printed("annotate", "status", folder)


def test_status_reads_a_released_store_and_changes_nothing(tmp_path, printed):
    folder = shutil.copytree(SAMPLES / "labelling_v1", tmp_path / "tasks")
    assert printed("annotate", "status", folder).startswith("12 votes are in, and no more are wanted.")
    assert (folder / "votes.sqlite").read_bytes() == (SAMPLES / "labelling_v1" / "votes.sqlite").read_bytes()


def test_each_version_of_agreement_json_opens_whole():
    for version in (1, 2):
        path = SAMPLES / f"labelling_v{version}" / "agreement.json"
        written = json.loads(read_quality(path).to_json())
        assert written.items() >= (json.loads(path.read_text()) | {"version": 2}).items()
        assert sum(labeller["votes"] for labeller in written["progress"]["labellers"]) == written["votes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["votes", "merge", SAMPLES / "labelling_v1", "--resamples", 10**9, "--out"],
            "--resamples 1,000,000,000 is out",
        ),
        (["annotate", "status"], "Give the folder that `pi-mmdet annotate prepare` wrote."),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, printed, arguments, message):
    assert message in printed(*arguments, tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_a_labellers_name_has_a_limit(task_folder, printed):
    assert "501 characters" in printed("annotate", "invite", task_folder, "x" * 501, status=2)
