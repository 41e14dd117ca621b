"""An audit as plain text, within 100 columns."""

from pi_mmdet.core.result import Result
from pi_mmdet.render.text import to_text, wrapped
from pi_mmdet.report.tables.summary import summary_tables
from pi_mmdet.report.words.brief import explanations, gate_sentences, opening


def terminal_text(result: Result, *, verbose: bool = False) -> str:
    """The verdicts and the gates, then one table. `verbose` adds every slice and finding. It holds no notes."""
    tables = summary_tables(result, slices=verbose, findings=None if verbose else 0)
    verdicts = ["\n".join(map(wrapped, statements)) for statements in opening(result)]
    decisions = [*gate_sentences(result), *explanations(result)]
    return "\n\n".join([*verdicts, *map(wrapped, decisions), *map(to_text, tables)])
