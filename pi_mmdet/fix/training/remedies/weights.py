"""The remedy of Wilson, Hoffman and Morgenstern (2019): α times the loss of the worst-served group's boxes."""

from collections.abc import Mapping
from functools import partial

from pi_mmdet.core.errors import InputError
from pi_mmdet.fix.training.remedy import Settings, Target, TrainingRemedy

PAPERS_ALPHAS = (2, 3, 5, 10)


def weight(alpha: float, config: Settings, target: Target) -> None:
    from pi_mmdet.plugins.heads.placement import KEY, main_head, place_group_weights

    target.require_in_training()
    own = config["model"].get(main_head(config["model"]), {}).pop(KEY, None)
    others = own if isinstance(own, Mapping) and own.get("type") != "auto" else {}
    if others.get(target.group) == alpha:
        raise InputError("The config has this weight already, so this is the plain training.")
    config[KEY] = {**others, target.group: alpha}
    place_group_weights(config)


GRID = [
    TrainingRemedy(f"weights/alpha={alpha}", f"A loss weight of {alpha} on {{group}}", partial(weight, alpha))
    for alpha in PAPERS_ALPHAS
]
