"""Only the heads are retrained, on balanced data, after Kirichenko, Izmailov and Wilson (2023).

They retrain a classifier's last layer. A person whom the RPN never proposes cannot be saved by the last layer, so here
each head learns, and the backbone and the neck stay as they are.
"""

from pi_mmdet.fix.training.remedies.balanced_sampling import BALANCED, balance, sampler_of
from pi_mmdet.fix.training.remedy import Settings, Target, TrainingRemedy


def retrain_heads(config: Settings, target: Target) -> None:
    target.require_in_training()
    if sampler_of(config) != BALANCED:
        balance(config, target)
    config["custom_hooks"] = [*(config.get("custom_hooks") or []), {"type": "HeadsOnlyHook"}]
    config["find_unused_parameters"] = True


REMEDY = TrainingRemedy("head", "Only the heads retrained, on balanced data", retrain_heads)
