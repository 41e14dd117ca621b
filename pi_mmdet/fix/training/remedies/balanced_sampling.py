"""Each group's images are drawn equally often."""

from pi_mmdet.core.errors import InputError
from pi_mmdet.fix.training.remedy import Settings, Target, TrainingRemedy

BALANCED = "GroupBalancedSampler"


def sampler_of(config: Settings) -> str:
    return str(config["train_dataloader"]["sampler"]["type"]).removeprefix("mmdet.")


def balance(config: Settings, target: Target) -> None:
    target.require_in_training()
    if sampler_of(config) == BALANCED:
        raise InputError("The config balances the groups already, so this is the plain training.")
    if sampler_of(config) != "InfiniteSampler":
        raise InputError(f"It would replace the config's own sampler, {sampler_of(config)}.")
    config["train_dataloader"]["sampler"] = {"type": BALANCED}


REMEDY = TrainingRemedy("balanced_sampling", "Balanced sampling", balance)
