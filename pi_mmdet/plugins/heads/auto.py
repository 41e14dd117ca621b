"""Weights that set themselves, from each group's running loss per person."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any

import torch
from mmengine import dist
from mmengine.logging import MessageHub
from torch import Tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import NO_GROUP

AUTO = "auto"
#: Each group starts with this many people of average loss, so that one hard person cannot decide a weight.
PRIOR_PEOPLE = 10.0


@dataclass(frozen=True)
class AutoRule:
    """A group's weight is (its loss per person / everyone's) ** `strength`, kept between 1 and `max_weight`.

    This is group DRO's exponential weighting, applied to the logarithm of the loss so that it does not depend on a
    head's scale. Unlike group DRO it does not compound from step to step, so it returns to 1 as the losses meet.
    Each step multiplies the running sums by 1 - 1 / `window`.
    """

    max_weight: float = 5.0
    strength: float = 4.0
    window: float = 200.0

    @classmethod
    def from_setting(cls, setting: object) -> "AutoRule | None":
        """The rule that `"auto"` or `dict(type="auto", ...)` asks for. None for any other `group_weights`."""
        given = {"type": setting} if isinstance(setting, str) else dict(setting) if isinstance(setting, Mapping) else {}
        if given.pop("type", None) != AUTO:
            return None
        known = [field.name for field in fields(cls)]
        for name, value in given.items():
            if name not in known:
                raise InputError(
                    f"Automatic group_weights have no setting {name}, only {', '.join(known)}. They cannot be mixed "
                    "with fixed weights: add _delete_=True to drop those of an inherited config."
                )
            floor = 0 if name == "strength" else 1
            if isinstance(value, bool) or not isinstance(value, Real) or not floor < float(value) < math.inf:
                raise InputError(f"group_weights.{name} is {value!r}. Give a number above {floor}.")
        return cls(**{name: float(value) for name, value in given.items()})

    def as_setting(self) -> dict[str, Any]:
        return {"type": AUTO, **asdict(self)}

    def weights(self, sums: Mapping[str, Sequence[float]]) -> dict[str, float]:
        """`sums` has each group's running total of losses, and its running number of people."""
        all_losses, all_people = (sum(pair[column] for pair in sums.values()) for column in (0, 1))
        if all_losses <= 0:
            return dict.fromkeys(sums, 1.0)
        weights = {}
        for name, (losses, people) in sums.items():
            ratio = (losses * all_people / all_losses + PRIOR_PEOPLE) / (people + PRIOR_PEOPLE)
            exponent = self.strength * math.log(max(ratio, 1.0))
            weights[name] = math.exp(exponent) if exponent < math.log(self.max_weight) else self.max_weight
        return weights


class RunningLosses:
    """One head's running sums, which are the same on every rank.

    They live in the run's message hub. mmengine saves that in each checkpoint and restores it on resume only, so the
    `state_dict` stays that of the stock model, and fine-tuning starts with weights of 1.
    """

    def __init__(self, rule: AutoRule, log_prefix: str = "") -> None:
        self.rule = rule
        self._log_prefix = log_prefix
        self._key = f"{log_prefix}group_losses"
        self._some_rank_has_new_names = False

    @property
    def sums(self) -> dict[str, list[float]]:
        return MessageHub.get_current_instance().get_info(self._key, {})

    def pooled(self, names: Sequence[str], losses_and_people: Tensor) -> Tensor:
        """This step's (len(names), 2) totals, added over the ranks on the device. `update` takes the values."""
        own = [name for name in names if name not in NO_GROUP]
        if not self.sums or self._some_rank_has_new_names:
            # Joined datasets can name different groups, and the ranks must add their totals in one order.
            agreed = sorted({*self.sums}.union(*dist.all_gather_object(own)))
            self._store({name: self.sums.get(name, [0.0, 0.0]) for name in agreed})
        zeros = losses_and_people.new_zeros(2)
        rows = [losses_and_people[names.index(name)] if name in names else zeros for name in self.sums]
        totals = torch.cat([*rows, zeros.new_full((1,), any(name not in self.sums for name in own))])
        dist.all_reduce(totals)
        return totals

    def update(self, pooled: Sequence[float]) -> None:
        totals, self._some_rank_has_new_names = pooled[:-1], pooled[-1] > 0
        # Mixed precision skips a step that overflows, and so must the running sums.
        if all(map(math.isfinite, totals)):
            kept = 1 - 1 / self.rule.window
            step = iter(totals)
            self._store({name: [kept * old + next(step) for old in pair] for name, pair in self.sums.items()})
        log = MessageHub.get_current_instance()
        for name, weight in self.rule.weights(self.sums).items():
            losses, people = self.sums[name]
            log.update_scalar(f"train/{self._log_prefix}{name}/weight", weight)
            log.update_scalar(f"train/{self._log_prefix}{name}/person_loss", losses / people if people else 0.0)

    def _store(self, sums: dict[str, list[float]]) -> None:
        MessageHub.get_current_instance().update_info(self._key, sums)
