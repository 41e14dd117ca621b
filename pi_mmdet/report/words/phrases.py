"""How values read inside sentences."""

import math
from collections.abc import Sequence

from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.measures.statistics.intervals import Estimate
from pi_mmdet.render.numbers import gap_end, p_statement
from pi_mmdet.report.evidence import too_few_of


def span(estimate: Estimate) -> str:
    return f"{gap_end(estimate.low)} to {gap_end(estimate.high)}"


def with_interval(estimate: Estimate, unit: str = "points", p: float = math.nan) -> str:
    """`+3.1 points (95% confidence interval -0.4 to +6.6, p = 0.080)`, less whatever is undefined."""
    details = [] if math.isnan(estimate.low) else [f"95% confidence interval {span(estimate)}"]
    details += [] if math.isnan(p) else [p_statement(p)]
    return f"{gap_end(estimate.value)} {unit}" + (f" ({', '.join(details)})" if details else "")


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def lacked_by(rows: Sequence[Row], plan: EvaluationPlan) -> str:
    """What these results have too few of: people, or the unit that is resampled."""
    return too_few_of((support.people for row in rows for support in row.supports.values()), plan.resampled)


def defined(number: float) -> float | None:
    return None if math.isnan(number) else number
