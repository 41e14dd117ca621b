import sys

import pytest

from pi_mmdet.cli import main
from tests.predict.scenes import write_scenes


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working folder with its own cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PI_MMDET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    # An edit within the same second would otherwise be hidden by the compiled file.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path


@pytest.fixture
def scenes(workplace):
    return write_scenes(workplace)


@pytest.fixture
def command(capsys):
    """Run a command line as a new process would, with the user's modules imported again. Return what it printed."""

    def run(line, status=0):
        try:
            returned = main(line.split())
        finally:
            for name in ("finder", "helper"):
                sys.modules.pop(name, None)
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run
