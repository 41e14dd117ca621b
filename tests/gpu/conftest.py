"""`make test-gpu`. With PI_MMDET_TEST_DEVICE=cpu the same tests run on the CPU, which checks the tests themselves."""

import os

import pytest
import torch

from pi_mmdet.gpu_check import refuse_unusable_gpu
from pi_mmdet.synthetic import write_dataset


@pytest.fixture(scope="session", autouse=True)
def device():
    chosen = os.environ.get("PI_MMDET_TEST_DEVICE", "cuda")
    if chosen == "cuda":
        # A GPU that is present but unusable is not skipped: the tests then fail with the fix.
        refuse_unusable_gpu()
        if not torch.cuda.is_available():
            pytest.skip("PyTorch sees no GPU, so the GPU path was not tested")
    return chosen


@pytest.fixture(scope="session")
def synthetic_bdd(device, tmp_path_factory):
    root = tmp_path_factory.mktemp("synthetic") / "data"
    write_dataset(root, train_images=16, val_images=4, seed=0)
    return root


@pytest.fixture
def mixed_precision(device, monkeypatch):
    """On the CPU, `--amp` is let through, and then means bfloat16 with no loss scaling."""
    if device == "cpu":
        monkeypatch.setattr("pi_mmdet.plugins.running.tasks.get_device", lambda: "cuda")
        monkeypatch.setattr("mmengine.optim.optimizer.amp_optimizer_wrapper.is_cuda_available", lambda: True)
