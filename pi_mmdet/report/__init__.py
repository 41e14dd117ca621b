"""Numbers to text, tables, figures and pages. Importing this package loads neither Jinja nor matplotlib."""

from pathlib import Path
from typing import Protocol

from pi_mmdet.report.views.notebook import notebook_html
from pi_mmdet.report.views.terminal import terminal_text

__all__ = ["notebook_html", "terminal_text", "write_audit"]


class _Saveable(Protocol):
    def save(self, out: str | Path) -> Path: ...


def write_audit(result: _Saveable, out_dir: str | Path) -> Path:
    """Write an `AuditResult` into a folder, as its `save` does. Returns the page's path."""
    return result.save(out_dir)
