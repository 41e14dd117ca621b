import shutil
from pathlib import Path

import pandas as pd
import pytest

from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.study.execution import steps, worker
from pi_mmdet.study.execution.executors import share_devices
from pi_mmdet.study.own_code import refuse_changed_code
from pi_mmdet.study.planning.schema import Executor
from tests.study.support import ROOT, inherit, is_alive, plan_of, steps_taken, stopped_at, wait_until, watched


def modified_times():
    """But for mmengine's own logs: after a job has run in this process, it keeps writing to that job's."""
    files = (path for path in Path("work/trainings").rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.stat().st_mtime_ns for path in files}


def test_a_study_killed_in_training_and_in_inference_completes_and_repeats_nothing(study, in_one_process, capsys):
    arguments = [watched("seeds = [0]"), "--work-dir", "work"]
    with stopped_at("alpha=1 train 3", *arguments) as process:
        assert main(["study", *arguments]) == 2
        assert "Another study is running" in capsys.readouterr().err
    wait_until(lambda: not is_alive(process))
    (folder,) = Path("work/trainings").iterdir()
    (folder / "iter_4.pth").write_bytes((folder / "iter_2.pth").read_bytes()[:5000])

    with stopped_at("alpha=1 iter_2 1", *arguments) as process:
        pass
    wait_until(lambda: not is_alive(process))
    Path("trap.txt").unlink()
    assert main(["study", *arguments]) == 0

    assert [step.removeprefix("alpha=") for step in steps_taken()] == [
        *("1 train 0", "1 train 1", "1 train 2"),
        *("1 train 2", "1 train 3", "1 iter_4 0", "1 iter_4 1", "1 iter_4 2", "1 iter_2 0"),
        *("5 train 0", "5 train 1", "5 train 2", "5 train 3", "5 iter_4 0", "5 iter_4 1", "5 iter_4 2"),
        *("1 iter_2 0", "1 iter_2 1", "1 iter_2 2"),
    ]
    results = pd.read_csv("work/results.csv")
    assert set(results["output"]) == {"scores", "trade_off", "curve"}
    assert results["value"].notna().all()
    assert "Iter(train) [4/4]" in (folder / "log.txt").read_text()

    before = modified_times()
    capsys.readouterr()
    assert main(["study", *arguments]) == 0
    assert "Nothing is left to run" in capsys.readouterr().out
    assert modified_times() == before

    estimate = plan_of(arguments[0]).jobs(["scores"])[0].disk_bytes
    assert estimate == pytest.approx(sum(path.stat().st_size for path in folder.glob("*.pth")), rel=0.15)
    shutil.rmtree(folder)
    assert [job.done for job in plan_of(arguments[0]).jobs(["scores"])] == [False, False, True, True]


def test_a_job_that_fails_or_dies_leaves_the_others_running_and_its_cell_says_why(study):
    config = watched("""
        seeds = [0]
        models = dict(
            weighted=dict(grid=dict(alpha=dict(values=[1]))),
            misspelt=dict(config="model.py", options={"model.roi_head.group_weights.Dark": 2}),
        )
        outputs = dict(scores=dict(models=["misspelt", "weighted"]), trade_off=None)
    """)
    Path("trap.txt").write_text("die alpha=1 iter_4 1")
    assert main(["study", config, "--work-dir", "work"]) == 1

    results = pd.read_csv("work/results.csv")
    reasons = results[results["output"] == "scores"].groupby("model")["reason"].first()
    assert "nobody in the training data is in that group" in reasons["misspelt"]
    assert "its process was killed" in reasons["weighted/alpha=1"]
    assert results["value"].notna().tolist() == (results["step"] == 2).tolist()
    assert "nobody in the training data" in Path("work/report.html").read_text()


def test_an_edit_of_the_users_own_module_stops_a_study_that_has_run_with_it(study, monkeypatch, capsys):
    monkeypatch.syspath_prepend(study)
    monkeypatch.setattr(steps.running, "train", lambda *args, **kwargs: None)
    Path("my_head.py").write_text("abc = 1")
    config = inherit("seeds = [0]\noptions = dict(custom_imports=dict(imports=['my_head']))")
    training, *_ = plan_of(config).jobs(["scores"])
    steps.perform(training)
    refuse_changed_code([training])
    Path("my_head.py").write_text("abc")
    assert main(["study", config, "--work-dir", "work"]) == 2
    assert "my_head has changed" in capsys.readouterr().err
    shutil.copy(ROOT / "tests/samples/study_v1/code.json", training.folder)
    refuse_changed_code([training])


def test_each_job_gets_gpus_of_its_own(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")

    def shares(gpus, **options):
        return [tuple(share.values()) for share in share_devices(Executor(**options), gpus, cores=8)]

    assert shares(["2", "5"]) == [("2", "4"), ("5", "4")]
    assert shares(list("01234"), devices=2) == [("0,1", "2"), ("2,3", "2")]
    assert shares(["0"], parallel=2) == [("0", "4"), ("0", "4")]
    assert shares([]) == [("", "8")]
    with pytest.raises(InputError, match="has 2 GPUs"):
        shares(["0", "1"], devices=4)


def test_a_job_on_two_ranks_reports_why_it_failed(study):
    Path("cut.pth").write_bytes(b"PK")
    config = inherit("""
        models = dict(weighted=None, given=dict(config="model.py", train=False, checkpoint="cut.pth"))
        outputs = dict(scores=dict(models=["given"]), trade_off=None, curve=None)
        executor = dict(devices=2)
    """)
    assert main(["study", config, "--work-dir", "work"]) == 1
    (reason,) = set(pd.read_csv("work/results.csv")["reason"])
    assert "cut.pth is not a whole checkpoint" in reason and "models.given.checkpoint=FILE" in reason
    (log,) = plan_of(config).jobs(["scores"])[0].folder.glob("*/*.log")
    assert "Distributed launcher: pytorch" in log.read_text()


@pytest.mark.parametrize(
    ("edited", "refused"),
    [
        ("data/groups/train.csv", "train weighted/alpha=1 seed 0"),
        ("data/groups/val.csv", "run given on val"),
        ("given.pth", "run given on val"),
    ],
)
def test_a_job_does_not_run_on_a_file_that_changed_after_its_key_was_made(study, monkeypatch, edited, refused):
    Path("given.pth").write_bytes(b"weights")
    config = inherit("""
        seeds = [0]
        models = dict(given=dict(config="model.py", train=False, checkpoint="given.pth"))
        outputs = dict(scores=dict(models=["weighted/alpha=1", "given"]), trade_off=None, curve=None)
    """)
    training, _, given = plan_of(config).jobs(["scores"])
    Path(edited).write_bytes(Path(edited).read_bytes() + b"\n")
    monkeypatch.setattr(worker, "attempt", lambda job: None)
    worker.Chain((training, given), 1)()
    assert {job.name: f"{edited} has changed" in job.error for job in (training, given) if job.error} == {refused: True}
