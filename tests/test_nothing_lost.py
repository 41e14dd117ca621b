"""No command replaces a user's file, mixes two runs, or exits as a failed gate when it crashes."""

import io
import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from rich.console import Console

import pi_mmdet
from pi_mmdet import InputError
from pi_mmdet.audit import running as auditing
from pi_mmdet.cli import COMMANDS, CRASHED, build_parser, main
from pi_mmdet.io import atomic, limits, progress
from pi_mmdet.io.outputs import OutputFolder
from tests.report.audits import detect, scenes

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests/samples"
AUDIT = ["audit", "labels.json", "found.json", "--resamples", "0", "--out", "out"]
MERGE = ["votes", "merge", str(SAMPLES / "labelling_v1"), "--out", "out"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = scenes({"LS": 9, "DS": 9})
    Path("labels.json").write_text(json.dumps(labels))
    Path("found.json").write_text(json.dumps(detect(labels)))
    Path("out").mkdir()


def files(folder="out"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refuses(command, name, why, capsys):
    before = files()
    capsys.readouterr()
    assert main(command) == 2 and files() == before
    said = capsys.readouterr().err
    assert f"{name} {why}" in said and "--overwrite" in said


def test_an_input_is_not_replaced_under_any_name(capsys, monkeypatch):
    Path("out/results.csv").write_text("image,site\n1.jpg,a\n")
    Path("link.csv").symlink_to("out/results.csv")
    with monkeypatch.context() as patch:
        patch.setattr(auditing, "measure_runs", lambda *_: pytest.fail("The long work began."))
        for name in ("out/results.csv", "link.csv"):
            refuses([*AUDIT, "--groups", name], "results.csv", "is an input", capsys)
    assert main([*AUDIT, "--groups", "link.csv", "--overwrite"]) == 0
    assert files()["results.csv"].startswith(b"run,slice")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((AUDIT, name) for name in ("audit.json", "report.html", "people.csv")),
        *((MERGE, name) for name in ("groups.csv", "table1.tex")),
        (
            ["report", str(SAMPLES / "audit_v2.json"), "--no-gallery", "--export", "md", "--out", "out"],
            "export/paper.md",
        ),
    ],
)
def test_a_users_file_or_edit_is_replaced_only_on_request(command, name, capsys):
    path = Path("out", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    refuses(command, name, "was not written by", capsys)
    assert main([*command, "--overwrite"]) == 0 and main(command) == 0
    path.write_bytes(path.read_bytes() + b"\nmy correction")
    refuses(command, name, "has changed since", capsys)


def test_a_single_output_file_is_replaced_only_if_it_is_ours(capsys):
    assert main(AUDIT) == 0
    assert main(["failures", "out", "--out", "out/a.json"]) == main(["failures", "out", "--out", "out/a.json"]) == 0
    Path("out/mine.json").write_text("{}")
    refuses(["failures", "out", "--out", "out/mine.json"], "mine.json", "was not written by", capsys)
    refuses(["failures", "out", "--out", "out/people.csv"], "people.csv", "is an input", capsys)
    refuses(["predict", "no.such:model", ".", "--out", "out/mine.json"], "mine.json", "was not written by", capsys)
    assert main(["failures", "out", "--out", "out/mine.json", "--overwrite"]) == 0


def test_python_has_the_same_choice():
    Path("out/report.html").write_text("mine")
    with pytest.raises(InputError, match="report.html was not written"):
        pi_mmdet.audit("labels.json", "found.json", resamples=0, out="out")
    result = pi_mmdet.audit("labels.json", "found.json", resamples=0, out="out", overwrite=True)
    Path("out/report.html").write_text("mine")
    with pytest.raises(InputError, match="has changed"):
        result.save("out")
    assert result.save("out", overwrite=True).read_text() != "mine"


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"plan", "doctor", "annotate", "votes"}))
def test_every_command_that_writes_offers_the_flag(command, capsys):
    with pytest.raises(SystemExit):
        build_parser(command).parse_args([command, "--help"])
    assert "--overwrite" in capsys.readouterr().out


@pytest.mark.parametrize("command", [AUDIT, MERGE])
def test_a_folder_without_its_record_is_replaced_only_on_request(command):
    assert main(command) == 0
    (record,) = Path("out").glob(".*")
    record.unlink()
    assert main(command) == 2 and not record.exists()
    assert main([*command, "--overwrite"]) == 0 and record.exists()


def test_a_group_table_like_ours_is_the_users_where_no_merge_has_run(capsys):
    Path("out/groups.csv").write_text("image,x1,y1,x2,y2,skin_tone,agreement\n")
    refuses(MERGE, "groups.csv", "was not written by", capsys)


def test_an_earlier_output_that_is_now_an_input_is_not_removed():
    folder = Path("out")
    OutputFolder(folder, "audit").write({folder / "a": "1", folder / "b": "2"})
    OutputFolder(folder, "audit", [folder / "a"]).write({folder / "c": "3"})
    assert files().keys() == {"a", "c", ".pi_mmdet.audit.json"}


def test_a_version_1_record_is_understood_and_cannot_lead_out_of_its_folder():
    record = json.loads((SAMPLES / "outputs_v1.json").read_text())
    record["files"]["../outside.md"] = record["files"]["export/paper.md"]
    Path("out/.pi_mmdet.audit.json").write_text(json.dumps(record))
    Path("out/export").mkdir()
    for path in ("out/export/paper.md", "outside.md"):
        Path(path).write_bytes(b"table\n")
    assert main(AUDIT) == 0
    assert not files("out/export") and Path("outside.md").exists()


def write_edition(edition, names):
    OutputFolder(Path("out"), "audit").write({Path("out", name): edition for name in names})


KILLED = """
import os, sys
from pathlib import Path
from pi_mmdet.io.outputs import OutputFolder
left, replace = [int(sys.argv[1])], Path.replace
def dying(source, target):
    left[0] -= 1
    return replace(source, target) if left[0] >= 0 else os._exit(137)
Path.replace = dying
OutputFolder(Path("out"), "audit").write({Path("out", name): "new" for name in ("first", "both", "added")})
"""


@pytest.mark.slow
def test_a_kill_at_any_rename_never_mixes_two_runs_and_the_next_run_tidies_up():
    for renames in count():
        write_edition("old", ["first", "both", "dropped"])
        assert files().keys() == {"first", "both", "dropped", ".pi_mmdet.audit.json"}
        if subprocess.call([sys.executable, "-c", KILLED, str(renames)]) == 0:
            break
        visible = {name: content for name, content in files().items() if name[0] != "."}
        assert b"Run the command again" in visible.pop("UNFINISHED_AUDIT.txt")
        assert len(set(visible.values())) <= 1 and ("first" not in visible or len(visible) == 3)
        assert any(".partial" in name for name in files())
    assert renames == 8


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(5, "Input/output error")])
@pytest.mark.parametrize("renames", range(7))
def test_an_error_at_any_rename_puts_the_earlier_files_back(renames, error, monkeypatch):
    write_edition("old", ["first", "both", "dropped"])
    before, replace, calls = files(), Path.replace, count()

    def failing(source, target):
        replace(source, target)
        if next(calls) == renames:
            raise error

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((KeyboardInterrupt, InputError)):
        write_edition("new", ["first", "both"])
    assert files() == before


def test_only_abandoned_scratch_files_are_removed(monkeypatch):
    Path("out/.0123456789ab.partial.html").touch()
    Path("out/.notes.partial.txt").touch()
    with atomic.replacing("out/being_written") as scratch:
        scratch.touch()
        atomic.remove_abandoned(Path("out"))
        assert len(files()) == 3
    monkeypatch.setattr(atomic, "_ABANDONED_SECONDS", -1)
    atomic.remove_abandoned(Path("out"))
    assert files().keys() == {"being_written", ".notes.partial.txt"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "said"),
    [
        ([*AUDIT, "--groups", "huge.csv"], "huge.csv is over the limit of 512 MB"),
        (["votes", "merge", "huge.csv", "--out", "out"], "huge.csv is over the limit of 512 MB"),
        (["audit", "labels.json", "huge.csv", "--out", "out"], "huge.csv"),
    ],
)
def test_a_7_gb_table_under_a_memory_cap_is_bad_input(command, said):
    Path("huge.csv").write_text("image,skin_tone\n")
    os.truncate("huge.csv", 7 << 30)
    capped = ["bash", "-c", 'ulimit -v 4000000; exec "$@"', "-", sys.executable, "-m", "pi_mmdet", *command]
    ended = subprocess.run(capped, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    Path("huge.csv").unlink()
    assert ended.returncode == 2 and said in ended.stderr and "Traceback" not in ended.stderr


@pytest.mark.parametrize("error", [MemoryError(), KeyError("a\x1b[2J"), RuntimeError("a\x1b[2J")])
def test_a_crash_has_a_status_of_its_own(error, monkeypatch, capsys):
    def crash(*_):
        raise error

    monkeypatch.setattr(auditing, "measure_runs", crash)
    assert main(AUDIT) == CRASHED == 70
    said = capsys.readouterr().err
    assert ("Traceback" in said) != isinstance(error, MemoryError) and "\x1b" not in said


@pytest.mark.parametrize("script", [["train.py"], ["test.py"], ["launch.py", "1", "train.py"]])
def test_a_tool_whose_install_is_broken_has_that_status_too(script):
    for package in ("pi_mmdet", "torch"):
        Path(f"{package}.py").write_text("raise ImportError('broken')")
    command = [sys.executable, str(ROOT / "tools" / script[0]), *script[1:]]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": os.getcwd()})
    assert ended.returncode == CRASHED and "broken" in ended.stderr


def test_names_and_resamples_have_limits(capsys):
    long = "n" * (limits.MAX_NAME_CHARACTERS + 1)
    Path("sites.csv").write_text(f"image,site\n1.jpg,{long}\n2.jpg,b\n")
    Path("votes.csv").write_text(f"item,voter,label\na,{long},LS\n")
    for command, said in [
        ([*AUDIT, "--groups", "sites.csv", "--by", "site"], "A value of site"),
        (["votes", "merge", "votes.csv", "--out", "out"], "line 2: the voter has a name of 501 characters"),
        ([*MERGE, "--resamples", "100001"], "at most 100,000"),
    ]:
        assert main(command) == 2
        message = capsys.readouterr().err
        assert said in message and len(message) < 300
    with pytest.raises(InputError, match="A run has a name"):
        pi_mmdet.audit("labels.json", {long: "found.json"})
    # Free text that names nothing, such as a caption, may be longer.
    assert main([*AUDIT, "--groups", "sites.csv"]) == 0


def test_control_codes_reach_no_message(capsys):
    name = "a\x1b[2J\r\x9b\u202e\nb.csv"
    assert main([*AUDIT, "--groups", name]) == 2
    assert "a\\x1b[2J\\r\\x9b\\u202e\n  b.csv does not exist" in capsys.readouterr().err
    Path(name).write_text("image,site\n1.jpg,a\nabsent.jpg,b\n")
    shutil.copy("found.json", f"{name}.json")
    main(["audit", "labels.json", f"{name}.json", "--groups", name, "--resamples", "0", "--out", "out"])
    with pytest.raises(SystemExit):
        main([*AUDIT, f"--{name}"])
    shown = "".join(capsys.readouterr())
    assert shown.count("\\x1b[2J") >= 2 and not set(shown) & set("\x1b\r\x9b\u202e")


def test_control_codes_reach_no_progress_bar(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_console", lambda: Console(file=screen, force_terminal=True, force_interactive=True))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert list(progress.track([1, 2], "a\x1b]0;b")) == [1, 2]
    assert "a\\x1b]0;b" in screen.getvalue() and "\x1b]" not in screen.getvalue()
