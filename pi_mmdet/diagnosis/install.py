"""Checks the installed packages, the ops and the devices."""

import platform
import sys
from collections.abc import Iterator
from importlib import metadata

from pi_mmdet.core.version import __version__
from pi_mmdet.diagnosis.check_result import CheckResult

# Each entry lists the distributions that can supply one package.
_STACK = (
    ("torch",),
    ("torchvision",),
    ("mmdet",),
    ("mmengine", "mmengine-lite"),
    ("mmcv", "mmcv-lite"),
    ("numpy",),
    ("pandas",),
    ("pycocotools",),
)


def check_versions() -> Iterator[CheckResult]:
    yield CheckResult("ok", f"Python {platform.python_version()} ({sys.executable})")
    yield CheckResult("ok", f"pi_mmdet {__version__}")
    for names in _STACK:
        if found := [f"{name} {version}" for name in names if (version := _version(name))]:
            yield CheckResult("ok", " and ".join(found))
        else:
            yield CheckResult("problem", f"{names[0]} is not installed. Install pi_mmdet again, with its dependencies.")
    if _version("mmcv") and _version("mmcv-lite"):
        yield CheckResult("note", "mmcv and mmcv-lite share one folder. If you uninstall either, reinstall the other.")


def check_ops() -> Iterator[CheckResult]:
    try:
        from pi_mmdet.gpu_check import refuse_unusable_gpu
        from pi_mmdet.plugins.running.devices import describe_devices, try_ops

        refuse_unusable_gpu()
        yield CheckResult("ok", try_ops())
        yield from (CheckResult("ok", line) for line in describe_devices())
    except Exception as error:  # A broken install can fail in any way, and this check exists to report how.
        yield CheckResult("problem", f"Training and testing cannot run: {error}")


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
