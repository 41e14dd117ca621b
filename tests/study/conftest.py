import shutil
import uuid

import pytest


@pytest.fixture(scope="session")
def drawn_study(tmp_path_factory):
    from tests.study.support import write_study

    write_study(folder := tmp_path_factory.mktemp("study"))
    return folder


@pytest.fixture
def study(drawn_study, tmp_path, monkeypatch, lean_environment):
    """The working folder holds `data`, `model.py` and `study.py`."""
    # Jobs of several tests have one name, and so would share a logger that writes to the first test's files.
    monkeypatch.setattr("mmengine.logging.MMLogger._instance_dict", {})
    shutil.copytree(drawn_study, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", lean_environment["PYTHONPATH"])
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    # With several GPUs, jobs would run side by side, and their steps come in no fixed order.
    monkeypatch.setattr("pi_mmdet.study.execution.executors._visible_gpus", list)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return tmp_path


@pytest.fixture
def in_one_process(monkeypatch):
    """Jobs run here, which saves importing MMDetection for each. test_running.py starts real processes."""
    from mmengine.logging import MMLogger

    from pi_mmdet.study.execution.worker import Chain

    def run_jobs(jobs, options, work_dir, tick):
        Chain(tuple(jobs), devices=1)()
        # The newest logger is the current one. The last job's would take the study's own messages into its file.
        MMLogger.get_instance(uuid.uuid4().hex)
        tick()

    monkeypatch.setattr("pi_mmdet.study.running.run_jobs", run_jobs)
