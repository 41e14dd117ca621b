"""How the remedies that train are run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pi_mmdet.core.option import Number, Section, option

MOST_STEPS_BY_DEFAULT = 2000
_COUNT = Number(int, lambda count: count >= 1, "a whole number, 1 or more")


@dataclass(frozen=True)
class TrainingOptions:
    train: bool = option(
        False,
        Section.TRAINING,
        "in `pi-mmdet fix`, also fine-tune the checkpoint on its MMDetection config's training set",
    )
    train_steps: int | None = option(
        None,
        Section.TRAINING,
        "how many steps each remedy fine-tunes the checkpoint for",
        unset=f"half of the config's schedule, and at most {MOST_STEPS_BY_DEFAULT}",
        metavar="N",
        number=_COUNT,
    )
    train_lr: float | None = option(
        None,
        Section.TRAINING,
        "the highest learning rate of the fine-tuning",
        unset="half of the config's",
        metavar="RATE",
        number=Number(float, lambda rate: 0 < rate < math.inf, "a number above 0"),
    )
    train_seeds: int = option(
        1, Section.TRAINING, "how many times each remedy is trained, each as a trial", metavar="N", number=_COUNT
    )
    train_executor: Mapping[str, Any] | Sequence[str] = option(
        (),
        Section.TRAINING,
        "a key of a study's executor, such as devices=4, cluster=slurm or slurm.partition=gpu",
        metavar="KEY=VALUE",
        repeats=True,
    )
