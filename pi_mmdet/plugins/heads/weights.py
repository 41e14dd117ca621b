"""Weights by group name, and the factor that they give each sampled box."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import NO_GROUP
from pi_mmdet.plugins.heads.auto import AutoRule, RunningLosses

#: The index of background, of other classes and of unlabelled people. As an index it picks a table's last entry.
UNGROUPED = -1

WeightSetting = Mapping[Any, Any] | str | None


class GroupWeights:
    """The α of each group. A group that is not named has a weight of 1.

    Args:
        by_name: for example `dict(DS=5)`. `"auto"` or `dict(type="auto", ...)` lets an `AutoRule` set them.
        equation: 6 divides the weighted sum by the number of sampled boxes. 2 averages each group, and everything
            else, over its own count, and adds the weighted averages.
        other: α_O of Eq. 2, the weight of everything that is in no group.
        log_prefix: tells this head's automatic weights from another's in the same model.
    """

    def __init__(
        self, by_name: WeightSetting = None, equation: int = 6, other: float = 1.0, log_prefix: str = ""
    ) -> None:
        rule = AutoRule.from_setting(by_name)
        self.running = RunningLosses(rule, log_prefix) if rule else None
        if rule:
            by_name = None
        if not isinstance(by_name, Mapping | None):
            raise InputError(
                f'group_weights is {by_name!r}. Give weights by group name, such as dict(DS=5), or "auto".'
            )
        if equation not in (2, 6):
            raise InputError(f"equation is {equation!r}. Choose 6 (the default) or 2.")
        self.by_name = {
            _as_name(name): _checked(f"The weight of {name}", value) for name, value in (by_name or {}).items()
        }
        self.equation = equation
        self.other = _checked("other_weight", other)
        if equation == 6 and other != 1:
            raise InputError("other_weight belongs to Eq. 2. Remove it, or set equation=2.")
        if equation == 2 and (pooled := [name for name in self.changed if name in NO_GROUP]):
            raise InputError(
                f"Eq. 2 counts {pooled[0]} with everything else, so its weight would have no effect. Set other_weight."
            )

    @property
    def changed(self) -> list[str]:
        """The groups whose weight is not 1."""
        return [name for name, weight in self.by_name.items() if weight != 1]

    @property
    def is_stock(self) -> bool:
        return self.equation == 6 and not self.changed and not self.running

    def described(self, names: Sequence[str]) -> str:
        if self.running:
            settings = self.running.rule.as_setting()
            return ", ".join([settings.pop("type"), *(f"{name}={value:g}" for name, value in settings.items())])
        return ", ".join(f"{name}={self.by_name.get(name, 1):g}" for name in names)

    def require_groups(self, present: Sequence[str]) -> None:
        """Refuse weights that would have no effect on data with these groups."""
        if not present and not self.is_stock:
            raise InputError(
                "The loss is weighted by group, but no training box has a group, so the weights would have no "
                "effect. Train on a GroupedDataset with a group table, or remove group_weights."
            )
        if self.running and sum(name not in NO_GROUP for name in present) < 2:
            raise InputError(
                f"Automatic group_weights compare two or more groups, but the training data has only "
                f"{', '.join(present)}. Check the dataset's groups and attribute, or remove group_weights."
            )
        if absent := [name for name in self.changed if name not in present]:
            raise InputError(
                f"group_weights gives {absent[0]} a weight of {self.by_name[absent[0]]:g}, but nobody in the training "
                f"data is in that group. The groups are: {', '.join(present)}. Correct the name, or set it to 1."
            )

    def groups_of(self, instances: InstanceData, names: Sequence[str]) -> Tensor:
        """The group of each ground-truth box, as an index into `names`."""
        if "groups" in instances:
            self.require_groups(names)
            return instances.groups
        if not self.is_stock and ("labels" not in instances or len(instances)):
            raise InputError(
                "The loss is weighted by group, but the training pipeline's boxes carry no groups, so the weights "
                "would have no effect. Use a GroupedDataset, with LoadAnnotations and PackDetInputs in its pipeline."
            )
        return torch.full_like(instances.labels, UNGROUPED)

    def factors(self, groups: Tensor, names: Sequence[str]) -> Tensor:
        """What to multiply each sampled box's loss by, before the sum is divided by the number of boxes."""
        by_name = self.running.rule.weights(self.running.sums) if self.running else self.by_name
        weights = [*(by_name.get(name, 1.0) for name in names), self.other]
        table = torch.tensor(weights, dtype=torch.float32, device=groups.device)
        if self.equation == 6:
            return table[groups]
        other = len(names)
        term_of = [*(other if name in NO_GROUP else index for index, name in enumerate(names)), other]
        terms = groups.new_tensor(term_of)[groups]
        return table[terms] * len(groups) / torch.bincount(terms, minlength=other + 1)[terms]


def _as_name(name: object) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)


def _checked(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{what} is {value!r}. Give a number of 0 or more.")
    return float(value)
