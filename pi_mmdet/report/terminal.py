"""An audit as plain text, within 100 columns."""

from pi_mmdet.core.result import Result
from pi_mmdet.report.render.text import to_text, wrapped
from pi_mmdet.report.summary import decisions, opening, summary_tables


def terminal_text(result: Result, *, verbose: bool = False) -> str:
    """The verdicts and the gates, then one table. `verbose` adds every slice and finding. It holds no notes."""
    tables = summary_tables(result, slices=verbose, findings=None if verbose else 0)
    return "\n\n".join([*map(wrapped, [*opening(result), *decisions(result)]), *map(to_text, tables)])
