"""Finds the configs that ship with the package."""

import difflib
import os
from pathlib import Path

from pi_mmdet.core.errors import InputError

PREFIX = "pi_mmdet::"

_PACKAGE = Path(__file__).resolve().parent
#: A wheel holds the configs inside the package; a checkout, beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | os.PathLike[str]) -> Path:
    """The file that `name` means: a path, or else a shipped config, with or without `pi_mmdet::`, `configs/`, `.py`."""
    text = os.fspath(name)
    if not text.startswith(PREFIX) and Path(text).expanduser().is_file():
        return Path(text).expanduser()
    wanted = text.removeprefix(PREFIX).removeprefix("configs/").removesuffix(".py")
    shipped = {path.relative_to(CONFIGS).with_suffix("").as_posix(): path for path in CONFIGS.rglob("*.py")}
    if wanted in shipped:
        return shipped[wanted]
    close = difflib.get_close_matches(wanted, shipped, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The shipped ones are in {CONFIGS}."
    raise InputError(f"The config {text} is neither a file nor a shipped config. {hint}")
