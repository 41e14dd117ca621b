"""Numbers to text, tables, figures and pages. Importing this package loads neither Jinja nor matplotlib."""

from pi_mmdet.report.views.notebook import notebook_html
from pi_mmdet.report.views.terminal import terminal_text
from pi_mmdet.report.writing import write_audit

__all__ = ["notebook_html", "terminal_text", "write_audit"]
