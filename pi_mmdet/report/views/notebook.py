"""An audit as it shows itself in Jupyter."""

from pathlib import Path

from pi_mmdet.core.result import Result
from pi_mmdet.report.tables.summary import summary_tables
from pi_mmdet.report.words.brief import explanations, gate_sentences, opening

_MOST_CELLS = 30
_MOST_FINDINGS = 12


def notebook_html(result: Result) -> str:
    """The verdict and its tables, as a fragment whose style touches nothing around it."""
    from pi_mmdet.render.templating import render

    return render(
        "notebook.html",
        folder=Path(__file__).with_name("templates"),
        opening=opening(result),
        tables=summary_tables(
            result,
            slices=len(result.runs) * len(result.slices) * len(result.groups) <= _MOST_CELLS,
            findings=_MOST_FINDINGS,
        ),
        decisions=[*gate_sentences(result), *explanations(result)],
        notes=result.notes,
    )
