import os
import re
import signal
import socket
import sys
from pathlib import Path

import pandas as pd
import pytest
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from pi_mmdet.cli import main
from pi_mmdet.plugins import running
from tests.models.processes import in_forked_ranks

ON_CPUS = {"CUDA_VISIBLE_DEVICES": ""}
TOTAL_OF_8 = [
    "train_dataloader.batch_size=None",
    "train_dataloader.batch_sampler.type=TotalBatchSampler",
    "train_dataloader.batch_sampler.total=8",
]


def test_two_ranks_train_and_test_with_the_one_rank_metrics_on_seven_images(config, tmp_path, run_tool):
    options = ["--cfg-options", "train_cfg.max_iters=20", "val_evaluator.gallery=0", *TOTAL_OF_8]
    trained = run_tool("dist_train.sh", config, 2, "--work-dir", tmp_path / "train", *options, **ON_CPUS)
    assert trained.returncode == 0, trained.stderr
    assert "4 per device x 2 = 8 images per step" in trained.stdout
    checkpoint = tmp_path / "train" / "iter_20.pth"
    tested = run_tool("dist_test.sh", config, checkpoint, 2, "--work-dir", tmp_path / "two", "--no-reuse", **ON_CPUS)
    assert tested.returncode == 0, tested.stderr
    metrics = running.test(running.load_config(config, work_dir=tmp_path / "one"), checkpoint, reuse=False)

    assert metrics["inequity/all/AP50"] > 0
    one, two = (tmp_path / ranks / "audit" for ranks in ("one", "two"))
    assert (one / "detections.json").read_bytes() == (two / "detections.json").read_bytes()
    # BatchNorm is not frozen, so the second rank ends training with statistics that the checkpoint lacks.
    assert (one / "detections.json").read_bytes() == (tmp_path / "train/audit/iter_20/detections.json").read_bytes()
    pd.testing.assert_frame_equal(pd.read_csv(one / "results.csv"), pd.read_csv(two / "results.csv"))


def test_bad_input_under_torchrun_exits_2_with_no_traceback(config, tmp_path, run_tool):
    result = run_tool(
        "dist_train.sh", config, 1, "--work-dir", tmp_path, "--cfg-options", "model.roi_head.group_weights.x=2"
    )
    assert result.returncode == 2
    assert "gives x a weight of 2" in result.stderr and "Traceback" not in result.stderr


class Killer(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if batch_idx == 5:
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_run_resumes_from_its_last_checkpoint(config, tmp_path):
    options = {"train_cfg.max_iters": 7, "default_hooks.checkpoint.interval": 2}

    def doomed():
        HOOKS.register_module(module=Killer)
        running.train(running.load_config(config, {**options, "custom_hooks": [dict(type="Killer")]}, tmp_path / "run"))

    assert in_forked_ranks(1, doomed) == [-signal.SIGKILL]
    runner = running.train(running.load_config(config, options, tmp_path / "run"), resume=True, validate=False)
    log = Path(runner.log_dir, f"{runner.timestamp}.log").read_text()
    assert "was trained with" not in log
    assert re.findall(r"Iter\(train\) \[ *(\d+)/", log.rpartition("resumed epoch")[2]) == ["5", "6", "7"]
    assert {state["step"].item() for state in runner.optim_wrapper.optimizer.state.values()} == {7}


FAKE_SRUN = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do echo "$1" >> "$ASKED"; shift; done
export SLURM_NTASKS=2
SLURM_PROCID=1 SLURM_LOCALID=0 "$@" & second=$!
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $second
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
def test_slurms_ranks_join_up_and_train_a_mask_rcnn_without_masks(config, tmp_path, run_tool):
    """A stand-in for srun starts two ranks, each as the first task of its own node."""
    (tmp_path / "srun").write_text(FAKE_SRUN)
    (tmp_path / "srun").chmod(0o755)
    (tmp_path / "masks.py").write_text(
        f"_base_ = {str(config)!r}\n"
        "model = dict(type='MaskRCNN', roi_head=dict(mask_roi_extractor=_base_.model.roi_head.bbox_roi_extractor, "
        "mask_head=dict(type='FCNMaskHead', in_channels=32, conv_out_channels=8, num_classes=1)))"
    )
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ASKED": str(tmp_path / "asked"), "GPUS": "2", **ON_CPUS}
    arguments = ["debug", "a job", tmp_path / "masks.py", tmp_path / "run", "--no-validate"]
    with socket.socket() as reserved:
        # Bound but not listening: the ranks can take this port, and the kernel gives it to nobody else meanwhile.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = str(reserved.getsockname()[1])
        result = run_tool("slurm_train.sh", *arguments, MASTER_ADDR="127.0.0.1", MASTER_PORT="", PORT=port, **env)
    assert result.returncode == 0, result.stderr
    assert {"--job-name=a job", "--ntasks=2", "--gres=gpu:2"} <= set((tmp_path / "asked").read_text().splitlines())
    assert "only the box branch is trained" in result.stdout
    assert "GPU number: 2" in next((tmp_path / "run").glob("*/*[0-9].log")).read_text()
    assert (tmp_path / "run" / "iter_2.pth").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names in /proc")
def test_no_thread_of_gloo_outlives_the_command(config, tmp_path):
    """One that is still running as Python exits sometimes aborts a run that has succeeded."""

    def command():
        assert main(["train", str(config), "--work-dir", str(tmp_path), "--launcher", "pytorch", "--no-validate"]) == 0
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        assert not any("gloo" in name for name in names), names

    assert in_forked_ranks(1, command) == [0]
