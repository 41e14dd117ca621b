"""Why a release gate passed, failed or is inconclusive."""

import math

import numpy as np

from pi_mmdet.core.metrics import BACKGROUND_FPPI, FPPI, METRICS, TRACK_METRICS, is_rate
from pi_mmdet.core.option import flag_of
from pi_mmdet.core.result import Gate
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.gates import UNGROUPED, UNSUITED_MISS_RATE, Decision, Obstacle
from pi_mmdet.measures.analysis.limits import Burden, Check, Standing
from pi_mmdet.render.numbers import decimal, gap_end, points
from pi_mmdet.report.words.phrases import lacked_by
from pi_mmdet.report.words.terms import METRIC_NAMES

MOST_REASONS = 2
_RATE_NAMES = {FPPI: "false positives per image", BACKGROUND_FPPI: "background false positives per image"}


def gate_of(decision: Decision, baseline: str, plan: EvaluationPlan) -> Gate:
    """`plan` is that of the gate's own run."""
    outcome = decision.outcome
    asked = f"{flag_of(decision.option)} {decision.limit:g}"
    asked += f", against {baseline}" if decision.option == "max_drop" else ""
    parts = _passed(decision, plan) if outcome == "passed" else _stopped(decision, baseline, plan)
    sentence = " ".join([f"Gate {outcome}: {asked}.", *filter(None, parts)])
    return Gate(decision.run, outcome, sentence, decision.option, decision.smallest_limit, decision.data_needed)


def _passed(decision: Decision, plan: EvaluationPlan) -> list[str]:
    """What was shown, and then what was not."""
    option, is_partial = decision.option, plan.settings.partial_labels
    unjudged = " False positives are not judged, as the labels are partial." if is_partial else ""
    if any(check.burden is Burden.VALUE for check in decision.checks):
        adds = "" if is_partial else ", and no image has more false positives"
        return [f"Nobody in this data is lost{adds}.{unjudged}"]
    proven = [check for check in decision.checks if check.burden is Burden.PROOF]
    nearest = max(proven, key=lambda check: check.passing_limit)
    parts = [f"Nearest to the limit, {_stated(nearest, decision, plan)}.{unjudged if option == 'max_drop' else ''}"]
    if unproven := [check for standing, check in decision.standings if standing is Standing.UNPROVEN]:
        worst = max(unproven, key=lambda check: check.harm / check.leeway)
        excludes_zero = worst.is_difference and worst.least > 0 and not worst.is_shown
        chance = f", which chance can explain among {worst.tests:,} such results" if excludes_zero else ""
        count = "1 result" if len(unproven) == 1 else f"{len(unproven):,} results"
        parts.append(f"In parts of the data, {count} could not be shown to be within the limit.")
        parts.append(f"At worst, {_stated(worst, decision, plan)}{chance}.")
    if option == "max_miss_rate" and plan.groups and (others := np.sum(plan.people.countable & ~plan.grouped)):
        parts.append(f"People in no group ({others:,}) are not judged.")
    return parts


def _stopped(decision: Decision, baseline: str, plan: EvaluationPlan) -> list[str]:
    failed = decision.outcome == "failed"
    if obstacles := [one for one in decision.obstacles if one.fails == failed]:
        said = [_obstacle(one, decision, baseline, plan) for one in obstacles]
        # After any other obstacle, the results only repeat it.
        if obstacles != [Obstacle.BACKGROUND_FINDING]:
            return said
    else:
        said = []
    stopping = [(standing, check) for standing, check in decision.stopping if standing.fails == failed]
    reasons = list(dict.fromkeys(_reason(standing, check, decision, plan) for standing, check in stopping))
    said += [f"{reason[0].upper()}{reason[1:]}." for reason in reasons[:MOST_REASONS]]
    if more := len(reasons[MOST_REASONS:]):
        said.append(f"{more:,} more {'result stops' if more == 1 else 'results stop'} the gate.")
    return said if failed else [*said, _way_forward(decision, plan)]


def _obstacle(obstacle: Obstacle, decision: Decision, baseline: str, plan: EvaluationPlan) -> str:
    if obstacle is Obstacle.BACKGROUND_FINDING:
        worse = dict.fromkeys(list(row.supports)[row.estimate.value < 0] for row in decision.background)
        return " ".join(f"There are more background false positives for {plan.names.who(one)}." for one in worse)
    return {
        Obstacle.NOBODY_FOUND: f"Nobody {'in any group ' if plan.groups else ''}was found, at any score.",
        Obstacle.UNSUITED_THRESHOLD: (
            f"{'Every group' if plan.groups else 'The model'} has a miss rate over {UNSUITED_MISS_RATE:.0%}, so the "
            f"confidence threshold of {plan.settings.score:g} does not suit this detector. Give the one that you "
            "deploy with --score."
        ),
        Obstacle.BASELINE_FINDS_NOBODY: (
            f"Nobody can be lost, since {baseline} finds nobody at its confidence threshold. Check its detections, and "
            "give each run its own --score."
        ),
        Obstacle.SKIPPED_IMAGES: (
            "The model did not run on the images in which nobody is in a group, so its mistakes there are unknown. Set "
            "the dataset's skip_uncounted=False."
        ),
        Obstacle.UNKNOWN_CLIPS: (
            "These frames repeat each other, and their clips could not be found. Name them with --cluster."
        ),
    }[obstacle]


def _reason(standing: Standing, check: Check, decision: Decision, plan: EvaluationPlan) -> str:
    row = check.row
    if standing is Standing.TOO_FEW:
        name, support = min(row.supports.items(), key=lambda one: (not one[1].too_few, one[1].people))
        lacked = lacked_by([row], plan)
        whose = "the data" if name == ALL else f"the group {plan.names.who(name)}"
        return f"{whose} has too few {lacked} ({support.people if lacked == 'people' else support.clusters:,}) to judge"
    limit = "the limit"
    if decision.option == "max_drop" and is_rate(row.metric):
        limit = f"the {decision.bound * (1 if standing is Standing.BEYOND else check.leeway):.3g} that the limit allows"
    ending = {
        Standing.BEYOND: f"wholly beyond {limit}",
        Standing.SHOWN_AND_MEASURED_BEYOND: f"which is more than noise, and was measured beyond {limit}",
        Standing.MEASURED_FAR_BEYOND: f"which is far beyond {limit}, but rests on few {lacked_by([row], plan)}",
        Standing.REACHES: f"which may be beyond {limit}",
    }[standing]
    return f"{_stated(check, decision, plan)}, {ending}"


def _stated(check: Check, decision: Decision, plan: EvaluationPlan) -> str:
    """`where hour = night, the miss rate of B changes by +8.1 points (95% confidence interval +4.0 to +12.2)`."""
    row, estimate = check.row, check.row.estimate
    figures = (estimate.value, estimate.low, estimate.high)
    if is_rate(row.metric):
        value, low, high = (decimal(one, 3, signed=check.is_difference) for one in figures)
        subject = f"the rate of {_RATE_NAMES[row.metric]}"
        subject += "" if row.group == ALL else f" for {plan.names.who(row.group)}"
    else:
        value, low, high = map(gap_end if check.is_difference else points, figures)
        value += " points" if check.is_difference else "%"
        metric = METRIC_NAMES.get(row.metric, METRICS[row.metric].label.lower())
        metric = f"share of {metric}" if row.metric in TRACK_METRICS else metric
        who = {ALL: "everyone", UNGROUPED: "the people in no group"}.get(row.group) or plan.names.who(row.group)
        subject = f"the gap {plan.names.gap(row.group)} in {metric}" if row.is_gap else f"the {metric} for {who}"
    where = "" if row.slice == ALL else f"where {plan.names.slice(row.slice)}, "
    interval = "" if math.isnan(estimate.low) else f" (95% confidence interval {low} to {high})"
    return f"{where}{subject} {'changes by' if decision.option == 'max_drop' else 'is'} {value}{interval}"


def _way_forward(decision: Decision, plan: EvaluationPlan) -> str:
    """What an inconclusive gate could pass, and what it needs."""
    smallest, times = decision.smallest_limit, decision.data_needed
    could = "This data passes no limit." if smallest is None else f"This data passes a limit of {smallest:g} or more."
    if times is None:
        return f"{could} How much more would decide the gate cannot be told from it."
    clusters = math.ceil(times * plan.resampled.count)
    more = f"About {times:g} times as much ({round(clusters, 2 - len(str(clusters))):,} {plan.unit})"
    if decision.heading_beyond:
        return f"{could} {more} would decide the gate, and fail it if the measured values hold."
    premise = "the differences within noise are truly 0" if decision.assumes_noise else "the measured values hold"
    return f"{could} {more} would pass {decision.limit:g}, if {premise}."
