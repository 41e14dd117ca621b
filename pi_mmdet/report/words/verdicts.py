"""The sentence of each verdict and each finding."""

from pi_mmdet.core.metrics import BACKGROUND_FPPI
from pi_mmdet.core.result import Finding, Verdict
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE, EvaluationPlan
from pi_mmdet.measures.analysis.verdicts import Judged
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.render.numbers import p_statement, points
from pi_mmdet.report.evidence import gap_that_matters, worse_and_better
from pi_mmdet.report.words.phrases import defined, lacked_by, listed, with_interval
from pi_mmdet.report.words.terms import METRIC_NAMES, NO_CLIPS, claim, defined_in_frames


def verdict_of(judged: Judged, plan: EvaluationPlan) -> Verdict:
    row, estimate = judged.row, judged.row.estimate
    numbers = map(defined, (estimate.value, estimate.low, estimate.high, row.p, judged.detectable))
    value, low, high, p, detectable = numbers
    return Verdict(
        row.run, row.slice, row.group, judged.status, value, low, high, p, detectable, _verdict(judged, plan)
    )


def finding_of(row: Row, plan: EvaluationPlan) -> Finding:
    numbers = row.estimate.value, row.estimate.low, row.estimate.high, row.p
    return Finding(row.run, row.slice, row.group, row.metric, *numbers, _finding(row, plan), _is_discovered(row, plan))


def _worse_and_better(row: Row, plan: EvaluationPlan) -> tuple[str, str]:
    first, second = map(plan.names.who, row.supports)
    return worse_and_better((first, second), row.metric, row.estimate.value)


def _finding(row: Row, plan: EvaluationPlan) -> str:
    estimate, (worse, better) = row.estimate, _worse_and_better(row, plan)
    gap = plan.names.gap(row.group)
    if row.metric == BACKGROUND_FPPI:
        return (
            f"{worse} has more background false positives than {better}, both per image and per person: {gap} "
            f"is {estimate.value:+.3g} per image (95% confidence interval {estimate.low:+.3g} to {estimate.high:+.3g}, "
            f"{p_statement(row.p)})."
        )
    where = "" if row.slice == ALL else f"Where {plan.names.slice(row.slice)}, "
    value = with_interval(estimate, f"points of {METRIC_NAMES[row.metric]}", row.p)
    searched = ", allowing for the search that found this slice" if _is_discovered(row, plan) else ""
    meaning = defined_in_frames(row.metric, plan.settings)
    return f"{where}{worse} {claim(row.metric)} than {better}: {gap} is {value}{searched}. {meaning}".rstrip()


def _is_discovered(row: Row, plan: EvaluationPlan) -> bool:
    return all(within.name != row.slice for within in plan.slices)


def _verdict(judged: Judged, plan: EvaluationPlan) -> str:
    row, estimate, gap = judged.row, judged.row.estimate, plan.names.gap(judged.row.group)
    if judged.status == "too_few":
        return _too_few(row, plan)
    value = f"{gap} is {with_interval(estimate, f'points of {METRIC_NAMES[row.metric]}', row.p)}"
    if judged.status == "not_tested":
        return f"Not tested, as nothing was resampled: {value}."
    if judged.status == "gap":
        worse, better = _worse_and_better(row, plan)
        return f"There is a gap: {worse} is served worse than {better}. {value}."
    excludes_zero = estimate.low > 0 or estimate.high < 0
    chance = f", which chance can explain among {judged.tests} comparisons" if excludes_zero else ""
    return (
        f"No evidence of a gap between {' and '.join(map(plan.names.who, row.supports))}: {value}{chance}. "
        f"{room_for_a_gap(max(abs(estimate.low), abs(estimate.high)), 'points', plan.settings)}"
    )


def _too_few(row: Row, plan: EvaluationPlan) -> str:
    lacks, gap = lacked_by([row], plan), plan.names.gap(row.group)
    if plan.resampled.basis == "unknown":
        return f"No verdict on {gap}. {NO_CLIPS}"
    noun = "" if lacks == "people" else " people"
    counts = [
        f"{plan.names.who(name)} has "
        + (f"{support.people:,}{noun} (in {support.clusters:,} of the {plan.unit})" if support.people else "none")
        for name, support in row.supports.items()
        if support.too_few
    ]
    return (
        f"Too few {lacks} for a verdict on {gap}: {listed(counts)}, and a verdict needs {FEWEST_PEOPLE} people "
        f"in {FEWEST_CLUSTERS} {plan.unit} from each group."
    )


def room_for_a_gap(gap: float, unit: str, settings: Settings, *, untested: bool = False) -> str:
    sentence = f"The data could still hide a gap of up to {points(gap)} {unit}"
    if 100 * gap > gap_that_matters(settings):
        return f"{sentence}, so the result is inconclusive."
    return f"{sentence}." if untested else f"{sentence}, so the result is narrow."
