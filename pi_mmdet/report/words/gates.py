"""Why a release gate passed or failed."""

from pi_mmdet.core.metrics import is_rate
from pi_mmdet.core.result import Gate
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.gates import UNSUITED_MISS_RATE, Decision, Fault
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.render.numbers import gap_end, points
from pi_mmdet.report.words.phrases import lacked_by, span
from pi_mmdet.report.words.terms import METRIC_NAMES, slice_label

MOST_REASONS = 5
_PASSED = {
    "max_gap": "the whole confidence interval of every gap lies within {limit:g} points of 0",
    "max_miss_rate": "the whole confidence interval of every group's miss rate is at most {limit:g} points",
    "max_drop": "by the whole confidence interval, no group loses more than {limit:g} points against {baseline}",
}
_REAL = {"max_gap": "a real gap", "max_miss_rate": "a high miss rate", "max_drop": "a real drop from {baseline}"}


def gate_of(decision: Decision, baseline: str, plan: EvaluationPlan) -> Gate:
    run, option, faults = decision.run, decision.option, decision.faults
    if not faults:
        return Gate(
            run, "passed", f"Gate passed: {_PASSED[option].format(limit=decision.limit, baseline=baseline)}.", option
        )
    gravest = faults[0][0]
    if gravest is Fault.NOBODY_FOUND:
        return Gate(run, "inconclusive", "Gate inconclusive: nobody in any group was found.", option)
    # Whatever else fails, a threshold that does not suit the detector is the first thing to fix.
    ordered = sorted(faults, key=lambda fault: fault[0] is not Fault.UNSUITED_THRESHOLD)
    reasons = list(dict.fromkeys(_reason(fault, row, decision, plan) for fault, row in ordered))
    more = f"; and {len(reasons) - MOST_REASONS:,} more" if len(reasons) > MOST_REASONS else ""
    why = "; ".join(reasons[:MOST_REASONS]) + more
    if gravest.is_real:
        return Gate(run, "failed", f"Gate failed on {_REAL[option].format(baseline=baseline)}: {why}.", option)
    if gravest is Fault.UNSUITED_THRESHOLD:
        return Gate(run, "inconclusive", f"Gate failed: {why}.", option)
    small = [row for fault, row in faults if fault is Fault.TOO_FEW]
    needs_people = option == "max_gap" and (not small or lacked_by(small, plan) == "people")
    advice = " `pi-mmdet plan` says how many people would settle it." * needs_people
    return Gate(run, "inconclusive", f"Gate inconclusive: {why}.{advice}", option)


def _reason(fault: Fault, row: Row, decision: Decision, plan: EvaluationPlan) -> str:
    estimate, metric, limit = row.estimate, METRIC_NAMES[row.metric], f"the limit of {decision.limit:g} points"
    group = row.group if row.is_gap else "everyone" if row.group == ALL else plan.display_name(row.group)
    if fault is Fault.UNSUITED_THRESHOLD:
        return (
            f"every group's miss rate is over {UNSUITED_MISS_RATE:.0%}, so the confidence threshold of "
            f"{plan.settings.score:g} does not suit this detector (give the one that you deploy with --score)"
        )
    if fault is Fault.TOO_FEW:
        small = [plan.display_name(name) for name, support in row.supports.items() if support.too_few]
        return f"{small[-1] if row.is_gap and small else group} has too few {lacked_by([row], plan)} to be tested"
    if fault is Fault.FINDING and is_rate(row.metric):
        return f"{plan.display_name(list(row.supports)[estimate.value < 0])} has more {metric}"
    if fault is Fault.FINDING:
        return (
            f"where {slice_label(row.slice)}, {group} is {gap_end(estimate.value)} points of {metric}, beyond {limit}"
        )

    if decision.option == "max_miss_rate":
        subject = f"the interval of the {metric} of {group}, {points(estimate.low)} to {points(estimate.high)},"
    elif decision.option == "max_drop":
        subject = f"the interval of the change in {metric} for {group}, {span(estimate)},"
    else:
        subject = f"the interval of {group} in {metric}, {span(estimate)},"
    if fault is Fault.BEYOND_LIMIT:
        return f"{subject} lies wholly beyond {limit}"
    if fault is Fault.SHOWN_AND_REACHES_LIMIT:
        return f"{subject} excludes 0 and reaches past {limit}"
    return f"{subject} reaches past {limit}" + (", though no gap is shown" if row.is_gap else "")
