"""What adjusting for confounders, and changing the model, did to a gap."""

import math
from collections.abc import Mapping

from pi_mmdet.core.metrics import MISS_RATE, primary_metric
from pi_mmdet.core.result import Adjustment, Change
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.grouping.strata import Strata
from pi_mmdet.measures.analysis.adjustment import Explanation
from pi_mmdet.measures.analysis.comparison import SMALL_GAIN, GapChange
from pi_mmdet.measures.statistics.intervals import ALPHA, Estimate
from pi_mmdet.render.numbers import gap_end
from pi_mmdet.report.words.phrases import defined, lacked_by, listed, with_interval
from pi_mmdet.report.words.terms import METRIC_NAMES

NO_SHARED_STRATA = "too few people share the same strata"


def adjustment_of(explanations: Mapping[str, Explanation], strata: Strata, plan: EvaluationPlan) -> Adjustment:
    primary = primary_metric(plan.settings)
    mix, row = listed([factor.name for factor in plan.adjust]), explanations[primary].after
    gap = plan.names.gap(row.group)
    if math.isnan(row.estimate.value):
        sentences = [f"{gap} cannot be adjusted for {mix}: {NO_SHARED_STRATA}."]
    else:
        sentences = [
            f"At an equal mix of {mix}, {gap} {_effect(explanations[primary])}",
            f"It also {_effect(explanations[MISS_RATE])}",
        ]
        if not row.too_few and not any(one.share for one in explanations.values()):
            sentences.append("No gap was shown before adjusting, so there is no share to explain.")
        left_out = {"in strata that a group lacks": strata.in_lacking, "outside the shared range": strata.out_of_range}
        if counts := [f"{count:,} people {where}" for where, count in left_out.items() if count]:
            sentences.append(f"This leaves out {listed(counts)}.")
    (share, low, high), of_misses = (_share_numbers(explanations[metric].share) for metric in (primary, MISS_RATE))
    lacking = tuple(
        f"{plan.names.group(group)}: {', '.join(f'{trait.attribute}={trait.label()}' for trait in stratum.traits)}"
        for group in row.supports
        for stratum in strata.lacking.get(group, ())
    )
    return Adjustment(row.run, row.group, share, lacking, " ".join(sentences), low, high, *of_misses)


def change_of(change: GapChange, plan: EvaluationPlan) -> Change:
    gap, baseline = change.gap, change.before.run
    by_group = {row.group: row.estimate for row in (change.better, change.worse)}
    each = [f"{with_interval(by_group[group])} for {plan.names.who(group)}" for group in gap.supports]
    sentence = (
        f"From {baseline} to {gap.run}, {METRIC_NAMES[gap.metric]} changes by {listed(each)}. "
        f"The gap {plan.names.gap(gap.group)} changes by {with_interval(gap.estimate)}"
    )
    if gap.too_few:
        sentence += f", with too few {lacked_by([gap], plan)} for a verdict"
    elif gap.p >= ALPHA:
        sentence += ", which is within noise"
    sentence += "."
    if change.levelled_down:
        better, worse = plan.names.who(change.better.group), plan.names.who(change.worse.group)
        why = why_it_narrowed(better, worse, change.better.estimate.value, change.worse.estimate.value)
        sentence += f" Warning: the measured gap narrowed {why}."
    return Change(gap.run, baseline, gap.group, change.levelled_down, sentence)


def why_it_narrowed(better: str, worse: str, loss: float, gain: float) -> str:
    because = f"because {better}, the better-served group, got worse"
    if gain >= -loss * SMALL_GAIN:
        return f"{because}, while the gain of {worse} is within noise"
    return f"only {because}" if gain <= 0 else f"almost only {because}"


def _effect(explanation: Explanation) -> str:
    before, after, share = explanation.before, explanation.after, explanation.share
    unit = f"points of {METRIC_NAMES[before.metric]}"
    moves = f"goes from {gap_end(before.estimate.value)} to {with_interval(after.estimate, unit)}."
    if share is not None:
        return f"{moves} {_share_in_words(share)}"
    if after.too_few and not before.too_few:
        return f"{moves} Too few people share the same strata to say how much the mix explains."
    return moves


def _share_in_words(share: Estimate) -> str:
    interval = "" if math.isnan(share.low) else f" (95% confidence interval {share.low:z.0%} to {share.high:z.0%})"
    if round(share.value, 2) < 0:
        return f"The mix hides some of that gap: the share that it explains is {share.value:.0%}{interval}."
    return f"The mix explains about {share.value:z.0%} of that gap{interval}."


def _share_numbers(share: Estimate | None) -> tuple[float | None, float | None, float | None]:
    return (None, None, None) if share is None else (share.value, defined(share.low), defined(share.high))
