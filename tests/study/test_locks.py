import errno

import portalocker
import pytest

from pi_mmdet import InputError
from pi_mmdet.study.execution.executors import run_jobs
from pi_mmdet.study.execution.locks import holding


def test_a_lock_excludes_others_until_it_is_released(tmp_path):
    with holding(tmp_path / "lock"), pytest.raises(BlockingIOError), holding(tmp_path / "lock", wait=False):
        pass
    with holding(tmp_path / "lock", wait=False):
        pass


def test_a_disk_without_locks_is_used_and_another_error_is_not_hidden(tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(number, "refused")

    monkeypatch.setattr(portalocker.portalocker, "LOCKER", flock)
    number = errno.ENOLCK
    with holding(tmp_path / "lock"):
        pass
    number = errno.EIO
    with pytest.raises(portalocker.LockException), holding(tmp_path / "lock"):
        pass


def test_running_jobs_on_windows_is_refused_with_the_fix(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="WSL 2"):
        patch.setattr("sys.platform", "win32")
        run_jobs([object()], None, tmp_path, print)
