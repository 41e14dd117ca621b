"""What a remedy that trains is: a change to the config of a plain fine-tuning."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pi_mmdet.core.errors import InputError

Settings = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """Whom a remedy is to help.

    Attributes:
        group: the worst-served one.
        obstacle: why the training data cannot tell who is in it, or an empty string if it can.
    """

    group: str
    obstacle: str = ""

    def require_in_training(self) -> None:
        if self.obstacle:
            raise InputError(self.obstacle)


@dataclass(frozen=True)
class TrainingRemedy:
    """One training, as a change to the plain one.

    Attributes:
        name: for `--remedies`. The part before a slash, its `family`, names all of a grid, such as `weights/alpha=5`.
        label: for the page. `{group}` stands for the worst-served group.
        change: edits a copy of the plain config. It raises `InputError`, with the reason, where it cannot apply.
    """

    name: str
    label: str
    change: Callable[[Settings, Target], None]

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]


def datasets_in(dataset: Mapping[str, Any]) -> Iterator[Any]:
    """The settings of each dataset that holds images, under any wrappers."""
    inner = dataset.get("datasets") or ([dataset["dataset"]] if "dataset" in dataset else [])
    if not inner:
        yield dataset
    for each in inner:
        yield from datasets_in(each)


def add_after_loading(dataset: Settings, *steps: Settings) -> None:
    first, *rest = dataset.get("pipeline") or [{}]
    if not str(first.get("type")).endswith("LoadImageFromFile"):
        raise InputError("The training pipeline does not start with LoadImageFromFile.")
    dataset["pipeline"] = [first, *steps, *rest]
