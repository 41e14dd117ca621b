"""The user's own source files, which are part of a model's fingerprint."""

import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from pi_mmdet.io.raw_file import sha256_of


def source_file(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__dict__", {}).get("__file__")
    return Path(name) if isinstance(name, str) and Path(name).is_file() else None


def is_own(module: ModuleType | None) -> bool:
    """Whether a module is neither the standard library's, nor an installed package's, nor ours."""
    if module is None or (path := source_file(module)) is None or module.__name__.split(".")[0] == "pi_mmdet":
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def source_hashes(module_names: Iterable[str]) -> list[str]:
    """The hash of each of these modules that is the user's own."""
    modules = (sys.modules.get(name) for name in sorted(set(module_names)))
    return [sha256_of(path) for module in modules if is_own(module) and (path := source_file(module))]
