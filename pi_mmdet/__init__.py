"""Measure, explain and reduce predictive inequity in object detection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Imported now, so that `audit` and `fix` stay functions when more modules of the packages of those names are loaded.
from pi_mmdet.audit.api import audit
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.version import __version__
from pi_mmdet.fix.api import fix, with_fix

if TYPE_CHECKING:
    from pi_mmdet.audit.result import AuditResult
    from pi_mmdet.fix.result import FixResult

__all__ = ["AuditResult", "FixResult", "InputError", "audit", "fix", "with_fix", "__version__"]

# Loaded on first use: pandas alone would use up the time that `pi-mmdet --help` may take.
_HOMES = {"AuditResult": "pi_mmdet.audit.result", "FixResult": "pi_mmdet.fix.result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
