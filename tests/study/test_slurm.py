"""On a real one-node Slurm, which the test starts on loopback with its own key, ports and folders."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from pi_mmdet.cli import main
from pi_mmdet.study.execution.executors import SlurmCluster
from tests.study.support import is_alive, steps_taken, stopped_at, wait_until, watched

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
KillWait=1
MessageTimeout=100
BatchStartTimeout=300
MinJobAge=3600
NodeName={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def free_ports():
    """Both are held at once, so that they differ."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


@pytest.fixture
def slurm(monkeypatch):
    if os.geteuid() != 0 or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("needs root, and Debian's munge, slurmctld, slurmd and slurm-client")
    # Not under pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        folder, host = Path(name), socket.gethostname().split(".")[0]
        settings = SLURM_CONF.format(host=host, ports=free_ports(), user=getpass.getuser(), folder=name)
        (folder / "slurm.conf").write_text(settings)
        (folder / "munge.key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemons = [subprocess.Popen(["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files])]
        try:
            wait_until((folder / "munge.socket").exists)
            daemons += [subprocess.Popen([daemon, "-D"]) for daemon in ("slurmctld", "slurmd")]
            wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"])
            yield
        finally:
            if len(daemons) > 1:
                ask("scancel", "--partition=main", "--signal=KILL", "--full")
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def test_a_rerun_waits_for_the_job_that_a_killed_study_left_on_the_cluster(study, slurm, capsys, monkeypatch):
    config = watched("""
        seeds = [0]
        models = dict(weighted=dict(grid=dict(alpha=dict(values=[5]))))
        outputs = dict(trade_off=None, curve=None)
        executor = dict(cluster="slurm", slurm=dict(gpus_per_node=0, cpus_per_task=1))
    """)
    arguments = [config, "--work-dir", "work"]
    assert main(["study", *arguments, "--cfg-options", "executor.slurm.partition=absent"]) == 2
    assert "Slurm did not take the job" in capsys.readouterr().err

    with stopped_at("alpha=5 train 3", *arguments) as worker:
        assert ask("squeue", "--noheader", "--format=%T") == ["RUNNING"]
    assert is_alive(worker)
    ask_the_queue = SlurmCluster._ask

    def let_it_go_on_once_it_is_seen(cluster):
        ask_the_queue(cluster)
        Path("trap.txt").unlink(missing_ok=True)

    monkeypatch.setattr(SlurmCluster, "_ask", let_it_go_on_once_it_is_seen)
    assert main(["study", *arguments]) == 0

    assert ask("squeue", "--noheader", "--states=all", "--format=%T") == ["COMPLETED"]
    assert len(steps_taken()) == len(set(steps_taken())) == 7
    assert pd.read_csv("work/results.csv")["value"].notna().all()


def test_a_submission_that_is_refused_cancels_no_other(study, monkeypatch):
    """These commands stand in for a cluster that takes one job from a user, and no more."""
    commands = {
        "sbatch": 'mkdir taken && echo "Submitted batch job 1" || { echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }',
        "scancel": "touch cancelled",
        "squeue": "",
        "srun": "",
    }
    Path("bin").mkdir()
    for name, text in commands.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(study / "bin"), prepend=os.pathsep)
    monkeypatch.setattr("pi_mmdet.study.execution.executors._QUEUE_POLL_SECONDS", 0)
    options = ["seeds=[0]", "executor.cluster=slurm", "executor.parallel=1"]
    assert main(["study", "study.py", "--work-dir", "work", "--cfg-options", *options]) == 1
    assert not Path("cancelled").exists()
    reasons = pd.read_csv("work/results.csv").groupby("model")["reason"].first()
    assert "QOSMaxSubmitJobPerUserLimit" in reasons["weighted/alpha=5"]
