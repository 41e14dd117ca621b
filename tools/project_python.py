"""Lets the tools run from a clone without activating its environment."""

import os
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_CLONE = Path(__file__).resolve().parent.parent
#: As in `pi_mmdet.cli`, which may be what fails to load.
CRASHED = 70


def _exit_as_crashed(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    traceback.print_exception(kind, error, trace)
    sys.exit(130 if kind is KeyboardInterrupt else CRASHED)


def use_project_python() -> None:
    """Restart under the clone's `.venv`, unless this Python can run the project. A crash gets its own status."""
    sys.excepthook = _exit_as_crashed
    python = _CLONE / ".venv" / "bin" / "python"
    if find_spec("pi_mmdet") and find_spec("mmdet"):
        return
    if not python.exists() or Path(sys.prefix).resolve() == python.parent.parent.resolve():
        print(f"pi_mmdet is not installed for {sys.executable}. Run `make setup` in {_CLONE}.", file=sys.stderr)
        sys.exit(2)
    os.execv(python, [str(python), *sys.argv])
