"""Verdicts, findings and the headline that joins them."""

from collections.abc import Sequence
from itertools import chain, groupby, zip_longest

from pi_mmdet.core.metrics import BACKGROUND_FPPI, MISS_RATE, overall_metric, primary_metric
from pi_mmdet.core.result import Finding, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE, EvaluationPlan
from pi_mmdet.measures.analysis.verdicts import Judged
from pi_mmdet.measures.engine import MeasuredRun
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.render.numbers import p_statement, points
from pi_mmdet.report.evidence import gap_that_matters, worse_and_better
from pi_mmdet.report.words.phrases import defined, lacked_by, listed, with_interval
from pi_mmdet.report.words.terms import METRIC_NAMES, slice_label

#: Sixty groups can make thousands of findings. The headline counts those that it has no room for.
MOST_HEADLINE_FINDINGS = 8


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


def headline(runs: Sequence[MeasuredRun], plan: EvaluationPlan) -> str:
    """The audit in a few sentences per run."""
    if len(runs) == 1:
        return _headline(runs[0], plan)
    return " ".join(f"{run.name}: {_headline(run, plan)}" for run in runs)


def _headline(run: MeasuredRun, plan: EvaluationPlan) -> str:
    primary = [judged for judged in run.verdicts if judged.row.slice == ALL]
    if not primary:
        metric = overall_metric(plan.settings)
        overall = next(row for row in run.rows if (row.slice, row.group, row.metric) == (ALL, ALL, metric))
        return f"No groups to compare. {metric} over everyone is {points(overall.estimate.value)}."
    verdict = _verdict(primary[0], plan) if len(primary) == 1 else _summary(primary, plan)
    if not run.findings:
        return verdict
    findings = _findings(run.findings, plan)
    if any(judged.status == "gap" for judged in primary):
        return f"{verdict} {findings}"
    # A reader who stops after one sentence must not take away that all is well.
    scope = f"By {METRIC_NAMES[primary[0].row.metric]} over the whole set alone"
    return f"{findings} {scope}: {verdict[0].lower()}{verdict[1:]}"


def _findings(findings: Sequence[Row], plan: EvaluationPlan) -> str:
    def family(row: Row) -> tuple[bool, ...]:
        return row.slice == ALL, row.group in plan.gaps, _is_discovered(row, plan)

    families = [list(rows) for _, rows in groupby(findings, family)]
    in_turn = list(filter(None, chain.from_iterable(zip_longest(*families))))
    stated = {id(row) for row in in_turn[:MOST_HEADLINE_FINDINGS]}
    sentences = [_finding(row, plan) for row in findings if id(row) in stated]
    if more := len(findings) - len(stated):
        sentences.append(f"The list of findings has {more:,} more.")
    return " ".join(sentences)


def _worse_and_better(row: Row, plan: EvaluationPlan) -> tuple[str, str]:
    first, second = map(plan.display_name, row.supports)
    return worse_and_better((first, second), row.metric, row.estimate.value)


def _finding(row: Row, plan: EvaluationPlan) -> str:
    estimate, (worse, better) = row.estimate, _worse_and_better(row, plan)
    if row.metric == BACKGROUND_FPPI:
        return (
            f"{worse} has more background false positives than {better}, both per image and per person: {row.group} "
            f"is {estimate.value:+.3g} per image (95% confidence interval {estimate.low:+.3g} to {estimate.high:+.3g}, "
            f"{p_statement(row.p)})."
        )
    where = "" if row.slice == ALL else f"Where {slice_label(row.slice)}, "
    claim = "is missed more often" if row.metric == MISS_RATE else "is served worse"
    value = with_interval(estimate, f"points of {METRIC_NAMES[row.metric]}", row.p)
    searched = ", allowing for the search that found this slice" * _is_discovered(row, plan)
    return f"{where}{worse} {claim} than {better}: {row.group} is {value}{searched}."


def _is_discovered(row: Row, plan: EvaluationPlan) -> bool:
    return all(within.name != row.slice for within in plan.slices)


def _verdict(judged: Judged, plan: EvaluationPlan) -> str:
    row, estimate = judged.row, judged.row.estimate
    if judged.status == "too_few":
        return _too_few(row, plan)
    value = f"{row.group} is {with_interval(estimate, f'points of {METRIC_NAMES[row.metric]}', row.p)}"
    if judged.status == "not_tested":
        return f"Not tested, as nothing was resampled: {value}."
    if judged.status == "gap":
        worse, better = _worse_and_better(row, plan)
        return f"There is a gap: {worse} is served worse than {better}. {value}."
    excludes_zero = estimate.low > 0 or estimate.high < 0
    chance = f", which chance can explain among {judged.tests} comparisons" if excludes_zero else ""
    return (
        f"No evidence of a gap between {' and '.join(map(plan.display_name, row.supports))}: {value}{chance}. "
        f"{_could_hide(_far_end(row), 'points', plan)}"
    )


def _too_few(row: Row, plan: EvaluationPlan) -> str:
    lacks = lacked_by([row], plan)
    noun = " people" * (lacks != "people")
    counts = [
        f"{plan.display_name(name)} has "
        + (f"{support.people:,}{noun} (in {support.clusters:,} of the {plan.unit})" if support.people else "none")
        for name, support in row.supports.items()
        if support.too_few
    ]
    return (
        f"Too few {lacks} for a verdict on {row.group}: {listed(counts)}, and a verdict needs {FEWEST_PEOPLE} people "
        f"in {FEWEST_CLUSTERS} {plan.unit} from each group."
    )


def _summary(primary: Sequence[Judged], plan: EvaluationPlan) -> str:
    reference, unit = (
        plan.display_name(next(iter(plan.groups))),
        f"points of {METRIC_NAMES[primary_metric(plan.settings)]}",
    )
    gaps, nulls, too_few = (
        [one for one in primary if one.status == each] for each in ("gap", "no_evidence", "too_few")
    )
    tested, lacks = len(gaps) + len(nulls), lacked_by([one.row for one in too_few], plan)
    if gaps:
        widest = max((one.row for one in gaps), key=lambda row: abs(row.estimate.value))
        worse, better = _worse_and_better(widest, plan)
        sentence = (
            f"There is a gap in {len(gaps)} of {tested} comparisons with {reference}. In the widest, {worse} is served "
            f"worse than {better}: {widest.group} is {with_interval(widest.estimate, unit)}."
        )
    elif tested:
        hidden = max(_far_end(one.row) for one in nulls)
        sentence = (
            f"No evidence of a gap between {reference} and any group tested ({tested} of {len(primary)}). "
            f"{_could_hide(hidden, unit, plan, untested=bool(too_few))}"
        )
    elif len(too_few) == len(primary):
        return f"Too few {lacks} for a verdict on any of the {len(primary)} comparisons with {reference}."
    else:
        sentence = "Not tested, as nothing was resampled."
    small = [plan.display_name(plan.gaps[one.row.group][1]) for one in too_few]
    return sentence + (f" Too few {lacks} for a verdict on {listed(small)}." if small else "")


def _could_hide(gap: float, unit: str, plan: EvaluationPlan, *, untested: bool = False) -> str:
    sentence = f"The data could still hide a gap of up to {points(gap)} {unit}"
    if 100 * gap > gap_that_matters(plan.settings):
        return f"{sentence}, so the result is inconclusive."
    return f"{sentence}." if untested else f"{sentence}, so the result is narrow."


def _far_end(row: Row) -> float:
    return max(abs(row.estimate.low), abs(row.estimate.high))
