"""What `pi_mmdet.fix` returns, with its table and its `fix.json`."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels, Note, Source
from pi_mmdet.fix.choosing import Family, Trial, best, detectable_gain
from pi_mmdet.fix.judging import Judge
from pi_mmdet.measures.statistics.intervals import Estimate
from pi_mmdet.predict.pictures import Picture
from pi_mmdet.remedies.contract import Cause
from pi_mmdet.remedies.file import FixFile, GroupChange, ModelMark, Step
from pi_mmdet.remedies.marks import image_keys, mark_run
from pi_mmdet.remedies.menu import fuses
from pi_mmdet.report.words.phrases import defined


@dataclass(frozen=True, eq=False)
class Findings:
    """All that was measured and decided.

    Attributes:
        runs: the unchanged model's detections, and then those that could be fused with them.
        model, score_scale, model_seconds: the model's mark, scale and time per image, where it ran here.
        pictures: each image's file, where the images were given.
    """

    labels: Labels
    runs: list[Detections]
    judge: Judge
    causes: dict[Cause, float]
    trials: list[Trial]
    family: Family
    notes: list[Note]
    pictures: list[Picture]
    model: ModelMark | None = None
    score_scale: Any = None
    model_seconds: float = math.nan

    @property
    def chosen(self) -> Trial | None:
        return best(self.trials, self.judge.worst)

    @property
    def detectable_gain(self) -> float:
        return detectable_gain(self.trials, self.judge, self.family)

    @property
    def sources(self) -> list[Source]:
        return [*self.labels.sources, *(source for run in self.runs for source in run.sources)]


def fix_file(found: Findings, out: Path | None, attribute: str | None) -> FixFile:
    """`attribute` is as it was given, since a plan drops the `/4` of `age/4`."""
    judge, chosen, settings = found.judge, found.chosen, found.judge.plan.settings
    keys, remedies, weights = (
        image_keys(found.labels, settings.classes),
        chosen.remedies if chosen else (),
        chosen and chosen.weights,
    )
    used = found.runs if any(map(fuses, remedies)) else found.runs[:1]
    groups = []
    for group, support in judge.supports.items():
        change = chosen.changes[group] if chosen else Estimate(math.nan)
        before = float(judge.before.rates[group][0])
        after = float(chosen.served.rates[group][0]) if chosen and chosen.served else math.nan
        groups.append(
            GroupChange(group, support.people, *map(defined, (before, after, change.value, change.low, change.high)))
        )
    try:
        steps = [Step(each.name, msgspec.json.decode(msgspec.json.encode(each, enc_hook=_plain))) for each in remedies]
    except (TypeError, AttributeError) as error:
        raise InputError(f"A remedy's fields cannot be stored in fix.json: {error}. Use plain data.") from None
    return FixFile(
        status="improved" if chosen else "nothing_shown",
        remedy=chosen.name if chosen else None,
        threshold=settings.score,
        cut=chosen.cut if chosen else None,
        attribute=attribute or settings.attribute,
        worst_group=judge.worst,
        false_positives_per_image=judge.per_image(judge.before.false_positives),
        groups=groups,
        p=float(chosen.p) if chosen else None,
        detectable_gain=defined(float(found.detectable_gain)),
        synthetic=settings.synthetic,
        steps=steps,
        config=os.path.relpath(weights.config, out) if weights else None,
        checkpoint=os.path.relpath(weights.checkpoint, out) if weights else None,
        score_scale=found.score_scale,
        model=weights.model if weights else found.model,
        runs=[mark_run(run, keys, found.model is not None and run is used[0]) for run in used],
        chosen_on=" ".join(sorted(keys)),
    )


def trial_table(found: Findings) -> pd.DataFrame:
    """A row for each remedy and group. Miss rates are fractions, and `p` is corrected."""
    judge, chosen, rows = found.judge, found.chosen, []

    def ends(name: str, estimate: Estimate | None) -> dict[str, float]:
        own = estimate or Estimate(math.nan)
        return {name: own.value, f"{name}_low": own.low, f"{name}_high": own.high}

    for trial in found.trials:
        served = trial.served
        for group, own in judge.members.items():
            old = judge.before.missed[own]
            rows.append(
                {
                    "remedy": trial.name,
                    "verdict": trial.verdict,
                    "chosen": trial is chosen,
                    "group": group,
                    "worst_served": group == judge.worst,
                    "people": len(old),
                    **ends("before", judge.miss_rate(judge.before, group)),
                    **ends("after", judge.miss_rate(served, group) if served else None),
                    **ends("change", trial.changes.get(group)),
                    "p": trial.p if group == judge.worst else math.nan,
                    "gained": np.count_nonzero(old & ~served.missed[own]) if served else None,
                    "lost": np.count_nonzero(~old & served.missed[own]) if served else None,
                    **ends("over_plain_training", trial.over_control.get(group)),
                    "fppi_before": judge.per_image(judge.before.false_positives),
                    "fppi_after": judge.per_image(served.false_positives) if served else math.nan,
                    "added_seconds_per_image": trial.added_seconds,
                    "reason": trial.reason,
                    "synthetic": judge.plan.settings.synthetic,
                }
            )
    return pd.DataFrame(rows).astype({"gained": "Int64", "lost": "Int64"})


@dataclass(frozen=True, eq=False, repr=False)
class FixResult:
    """The result of `pi_mmdet.fix`. Each field of `fix.json` is an attribute too, such as `status` and `remedy`.

    Attributes:
        trials: the rows of `trials.csv`.
        own_remedies: the user's remedies that were on the menu, so that this result can be given as `fix=`.
    """

    file: FixFile
    trials: pd.DataFrame
    notes: tuple[Note, ...]
    own_remedies: tuple[Any, ...]
    _text: Callable[[], str]

    def __getattr__(self, name: str) -> Any:
        if name not in FixFile.__struct_fields__:
            raise AttributeError(f"A fix's result has no attribute {name!r}.")
        return getattr(self.file, name)

    def __repr__(self) -> str:
        return self._text()


def _plain(value: Any) -> Any:
    return value.tolist()
