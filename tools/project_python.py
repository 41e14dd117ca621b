"""Lets the tools run from a clone without activating its environment."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

_CLONE = Path(__file__).resolve().parent.parent


def use_project_python() -> None:
    """Restart under the clone's `.venv`, unless this Python can run the project."""
    python = _CLONE / ".venv" / "bin" / "python"
    if find_spec("pi_mmdet") and find_spec("mmdet"):
        return
    if not python.exists() or Path(sys.prefix).resolve() == python.parent.parent.resolve():
        print(f"pi_mmdet is not installed for {sys.executable}. Run `make setup` in {_CLONE}.", file=sys.stderr)
        sys.exit(2)
    os.execv(python, [str(python), *sys.argv])
