"""An audit as plain text, within 100 columns."""

from pi_mmdet.core.result import Result
from pi_mmdet.report.render.text import to_text, wrapped
from pi_mmdet.report.summary import closing, opening, summary_tables


def terminal_text(result: Result) -> str:
    """The verdict, the metrics, the findings, and the sentences on adjustment, changes and gates. It holds no notes."""
    above = [wrapped(paragraph) for paragraph in opening(result)]
    below = [wrapped(paragraph) for paragraph in closing(result)]
    return "\n\n".join([*above, *map(to_text, summary_tables(result)), *below])
