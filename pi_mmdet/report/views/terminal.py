"""An audit as plain text, within 100 columns."""

from pi_mmdet.core.result import Result
from pi_mmdet.render.text import to_text, wrapped
from pi_mmdet.report.views.summary import decisions, opening, summary_tables
from pi_mmdet.report.words.headline import statements


def terminal_text(result: Result, *, verbose: bool = False) -> str:
    """The verdicts and the gates, then one table. `verbose` adds every slice and finding. It holds no notes."""
    tables = summary_tables(result, slices=verbose, findings=None if verbose else 0)
    verdicts = ["\n".join(map(wrapped, statements(result, paragraph))) for paragraph in opening(result)]
    return "\n\n".join([*verdicts, *map(wrapped, decisions(result)), *map(to_text, tables)])
