"""The confidence threshold that meets a target, or why there is none."""

import math

from pi_mmdet.core.result import Threshold
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.analysis.thresholds import Choice
from pi_mmdet.render.numbers import points
from pi_mmdet.report.words.phrases import defined


def threshold_of(run: str, choice: Choice, target: float, plan: EvaluationPlan) -> Threshold:
    return Threshold(run, target, choice.score, choice.group, defined(choice.fppi), _sentence(choice, target, plan))


def _sentence(choice: Choice, target: float, plan: EvaluationPlan) -> str:
    group = plan.names.who(choice.group)
    whose = "every group's" if plan.groups else "the"
    goal = f"{whose} miss rate under {target:g}%, by its upper confidence limit"
    if choice.miss_rate is None:
        return f"No confidence threshold can be shown to keep {goal}: there are too few people of {group}."
    rate = f"{points(choice.miss_rate.value)}%, with an upper limit of {points(choice.miss_rate.high)}%"
    if choice.score is None:
        if choice.miss_rate.value * 100 < target:
            advice = "More labelled people may settle it."
        else:
            advice = "Unless the detections were cut at a high score, the model itself must improve."
        return (
            f"No confidence threshold keeps {goal}. With every detection, the miss rate of {group} is {rate}. {advice}"
        )
    sentence = f"The highest confidence threshold that keeps {goal}, is {choice.score:g}."
    sentence += f" The miss rate of {group} is then {rate}."
    if math.isnan(choice.fppi):
        return f"{sentence} Its false positives cannot be counted without every person's box and every image."
    return (
        f"{sentence} That costs {choice.fppi:.3g} false positives per image, against {choice.present_fppi:.3g} at "
        f"the present threshold of {plan.settings.score:g}."
    )
