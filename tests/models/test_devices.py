"""Choosing a device, and the traps of a GPU. These need none: PyTorch's answers about the hardware are mocked."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torchvision
from mmengine.device import get_device
from mmengine.device import utils as device_state
from mmengine.runner import runner as stock_runner

from pi_mmdet import InputError
from pi_mmdet.cli import main
from pi_mmdet.diagnosis.install import check_ops
from pi_mmdet.plugins import running
from pi_mmdet.plugins.compat import cpu_ranks, mmcv_ops
from pi_mmdet.plugins.compat.deterministic_roi_align import separable_roi_align
from pi_mmdet.plugins.running import devices
from pi_mmdet.predict.models.networks import choose_device
from tests.models.conftest import TOOLS

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture(autouse=True)
def restored_device(monkeypatch):
    monkeypatch.setattr(device_state, "DEVICE", device_state.DEVICE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


def pretend(monkeypatch, *, starts=True, capability=(9, 0), built_for=CUDA_13, count=1):
    gpu = SimpleNamespace(name="Mock GPU", major=capability[0], minor=capability[1], total_memory=16 * 2**30)
    answers = dict(is_available=starts, device_count=count, get_device_properties=gpu, get_arch_list=built_for)
    for name, answer in dict(answers, current_device=0).items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, answer=answer: answer)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(devices, "_DETECTED", "cuda" if starts else "cpu")


def log_of(work_dir):
    return next(Path(work_dir).glob("*/*[0-9].log")).read_text()


@pytest.mark.parametrize(
    ("gpu", "cause"), [(dict(starts=False), "NVIDIA driver 580 or later"), (dict(capability=(7, 0)), "is sm_70")]
)
def test_an_unusable_gpu_stops_both_commands_and_the_doctor(config, tmp_path, monkeypatch, capsys, gpu, cause):
    pretend(monkeypatch, **gpu)
    for command in ("train", "test"):
        assert main([command, str(config), "--work-dir", str(tmp_path / "run")]) == 2
        message = " ".join(capsys.readouterr().err.split())
        assert cause in message and "--device cpu" in message
    assert not (tmp_path / "run").exists()
    assert [(check.level, cause in check.text) for check in check_ops()] == [("problem", True)]


@pytest.mark.parametrize("gpu", [dict(starts=False), dict(capability=(7, 0))])
def test_an_unusable_gpu_stops_predicting_unless_the_cpu_is_chosen(monkeypatch, gpu):
    pretend(monkeypatch, **gpu)
    with pytest.raises(InputError, match="--device cpu"):
        choose_device(None)
    assert choose_device("cpu").type == "cpu"


def test_a_pytorch_without_cuda_beside_a_gpu_stops_unless_the_gpu_is_hidden(tmp_path, monkeypatch):
    pretend(monkeypatch, starts=False, count=0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Mock GPU (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="built without CUDA"):
        devices.use_device("auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    devices.use_device("auto")
    with pytest.raises(InputError, match="sees no GPU"):
        devices.use_device("cuda")


@pytest.mark.parametrize(
    ("capability", "built_for"), [((8, 9), CUDA_13), ((13, 0), CUDA_13), ((9, 0), ["sm_90a"]), ((9, 4), ["gfx942"])]
)
def test_a_usable_gpu_is_chosen_and_named(monkeypatch, capability, built_for):
    pretend(monkeypatch, capability=capability, built_for=built_for)
    devices.use_device("cpu")
    assert devices.device_name() == "CPU"
    devices.use_device("auto")
    assert devices.device_name() == "GPU (Mock GPU, 16 GiB, CUDA 13.0)"


@pytest.mark.parametrize("detected", ["cpu", "mps"])
def test_device_cpu_trains_whatever_the_gpu_and_the_first_line_says_so(config, tmp_path, monkeypatch, detected):
    pretend(monkeypatch, starts=False)
    monkeypatch.setattr(devices, "_DETECTED", detected)
    monkeypatch.setattr(device_state, "DEVICE", detected)
    assert main(["train", str(config), "--work-dir", str(tmp_path), "--device", "cpu", "--no-validate"]) == 0
    assert log_of(tmp_path).splitlines()[0].endswith("Device: CPU.")


def test_ranks_on_apple_silicon_use_the_cpu_and_gloo(monkeypatch):
    started = []
    monkeypatch.setattr(device_state, "DEVICE", "mps")
    monkeypatch.setattr(cpu_ranks, "_start_gloo", lambda launcher, **options: started.append(launcher))
    stock_runner.init_dist("pytorch", backend="nccl")
    assert started == ["pytorch"] and get_device() == "cpu"


@pytest.mark.parametrize(("flags", "status"), [([], 2), (["--device", "cpu"], 0), (["--device=cpu"], 0)])
def test_the_launcher_counts_no_gpus_with_device_cpu(monkeypatch, flags, status):
    monkeypatch.syspath_prepend(TOOLS)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(os.environ["CUDA_VISIBLE_DEVICES"] == "0"))
    monkeypatch.setattr("torch.distributed.run.run", lambda arguments: None)
    import launch

    assert launch.main("2", "train.py", "config.py", *flags) == status


def test_running_out_of_memory_names_the_option_that_helps(config, tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr("mmdet.models.FasterRCNN.loss", fail)
    with pytest.raises(InputError, match="Raise --accumulate.*2.00 GiB"):
        running.train(running.load_config(config, work_dir=tmp_path), validate=False)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("count", [0, 200])
def test_deterministic_roi_align_has_torchvisions_values_and_gradients(aligned, sampling_ratio, count):
    torch.manual_seed(count)
    features = torch.randn(3, 4, 20, 31, dtype=torch.float64, requires_grad=True)
    # Some RoIs reach outside the image, some are smaller than a pixel, and the middle image has none.
    starts, sizes = torch.rand(count, 2) * 130 - 20, torch.rand(count, 2) ** 3 * 120
    rois = torch.cat([torch.randint(2, (count, 1)) * 2, starts, starts + sizes], 1).double()
    results = []
    for pool in (torchvision.ops.roi_align, separable_roi_align):
        pooled = pool(features, rois, (7, 5), 0.25, sampling_ratio, aligned)
        results.append((pooled, *torch.autograd.grad(pooled.square().sum(), features)))
    torch.testing.assert_close(*results)


def test_a_deterministic_gpu_run_avoids_torchvisions_python_roi_align(monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    monkeypatch.setattr(mmcv_ops, "separable_roi_align", lambda features, *args: torch.tensor(7.0))
    features, rois = torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]])
    assert mmcv_ops.roi_align(features, rois, 1) == 1
    assert mmcv_ops.roi_align(features.to("meta"), rois.to("meta"), 1) == 7


def test_only_the_locking_library_needs_fcntl(lean_environment):
    """Windows has no `fcntl`. portalocker chooses its own calls by the platform as it is imported."""
    code = "import portalocker, sys; sys.modules['fcntl'] = None; import pi_mmdet.study.running"
    subprocess.run([sys.executable, "-c", code], env=lean_environment, check=True)
