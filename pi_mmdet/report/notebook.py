"""An audit as it shows itself in Jupyter."""

from pi_mmdet.report.summary import closing, opening, summary_tables
from pi_mmdet.result import AuditResult


def notebook_html(result: AuditResult) -> str:
    """The verdict and its tables, as a fragment whose style touches nothing around it."""
    from pi_mmdet.report.templating import render

    return render(
        "notebook.html",
        opening=opening(result),
        tables=summary_tables(result),
        closing=closing(result),
        notes=result.notes,
    )
