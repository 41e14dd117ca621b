"""Tries each remedy, drops the hopeless ones early, and tries the best two together."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from pi_mmdet.core.arrays import Flags
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.fix import fitting
from pi_mmdet.fix.choosing import Family, Trial, Weights, by_gain, compared, judged
from pi_mmdet.fix.judging import Judge
from pi_mmdet.fix.passes import ModelRuns
from pi_mmdet.remedies.contract import DetectionRemedy, ImageRemedy, Remedy
from pi_mmdet.remedies.menu import BUILT_IN, fuses, in_applied_order

#: A remedy that runs the model is first tried on one part in this many.
_PILOT_PARTS = 3
#: With fewer of the worst-served group's misses in that part, or in fewer clusters, a useful remedy could gain nobody.
_FEWEST_PILOT_MISSES, _FEWEST_PILOT_CLUSTERS = 10, 5
Say = Callable[[str], None]


@dataclass(frozen=True)
class Trained:
    """What a training remedy gives to be judged. It must not have trained on, or been tuned on, the labels' images.

    Attributes:
        run: its detections in those images, or None where it failed, as `reason` then says.
        control: those of the same number of steps of plain training. None for plain training itself.
    """

    name: str
    summary: str
    run: Detections | None
    control: Detections | None = None
    weights: Weights | None = None
    reason: str = ""


class Trials:
    """`runs` holds the unchanged model's detections, and then those that may be fused with them."""

    def __init__(
        self, labels: Labels, judge: Judge, runs: Sequence[Detections], model: ModelRuns | None, say: Say
    ) -> None:
        self._labels, self._judge, self._runs, self._model, self._say = labels, judge, runs, model, say
        self._made: dict[tuple[str, ...], tuple[Detections, float]] = {(): (runs[0], 0.0)}

    def of(self, menu: Sequence[Remedy], trained: Iterable[Trained] = ()) -> tuple[list[Trial], Family]:
        judge, trials = self._judge, []
        for place, remedy in enumerate(menu):
            self._say(f"Trying {remedy.name} ({place + 1} of {len(menu)}){self._time_left(menu[place:])}")
            trials.append(self._trial([remedy]))
        pairs = [{one.name, other.name} for one, other in combinations(menu, 2) if not (fuses(one) and fuses(other))]
        if (leading := {each.name for each in by_gain(trials, judge.worst)[:2]}) in pairs:
            both = in_applied_order([each for each in menu if each.name in leading])
            self._say(f"Trying {both[0].name} with {both[1].name}")
            trials.append(self._trial(both))
        retrained = list(map(self._of_training, trained))
        family = Family(len(menu) + len(retrained), len(pairs), judge.could_be_worst())
        return [judged(each, judge, family) for each in (*trials, *retrained)], family

    def _trial(self, remedies: Sequence[Remedy]) -> Trial:
        judge = self._judge
        trial = Trial(
            "+".join(each.name for each in remedies),
            " ".join(each.summary for each in remedies),
            remedies=tuple(remedies),
        )
        steps = [each for each in remedies if isinstance(each, ImageRemedy)]
        if (key := tuple(each.name for each in steps)) not in self._made:
            try:
                if reason := self._run_model(steps, key):
                    return replace(trial, verdict="dropped", reason=reason)
            except (InputError, RuntimeError, ValueError) as error:
                if any(each.name not in BUILT_IN for each in steps):
                    raise
                # A model of one fixed size, say, or a device with too little memory.
                return replace(trial, verdict="failed", reason=f"The model could not run: {str(error).strip():.300}")
        run, seconds = self._made[key]
        runs = [run, *self._runs[1:]]
        served = judge.serve(fitting.cross_fitted(remedies, runs, judge))
        cut, fitted = served.cut, list(remedies)
        if any(isinstance(each, DetectionRemedy) for each in remedies):
            fitted, started = fitting.fit(remedies, runs, judge), time.perf_counter()
            whole = fitting.apply(fitted, runs)
            seconds += (time.perf_counter() - started) / len(judge.images)
            cut = judge.serve(whole).cut
        return compared(replace(trial, served=served, remedies=tuple(fitted), cut=cut, added_seconds=seconds), judge)

    def _run_model(self, steps: Sequence[Remedy], key: tuple[str, ...]) -> str:
        """Make the run of these remedies, or say why it was given up."""
        assert self._model is not None
        name, rest, parts = "+".join(key), np.ones(len(self._judge.images), bool), []
        if pilot := self._pilot:
            first, _ = self._model.run(steps, pilot.images, f"{name}, on a part", timed=False)
            own = pilot.members[self._judge.worst]
            before, after = (np.count_nonzero(each.missed & own) for each in (pilot.before, pilot.serve(first)))
            if after >= before:
                return f"On a third of the data, the worst-served group's misses went from {before:,} to {after:,}."
            rest, parts = ~pilot.images, [first]
        later, seconds = self._model.run(steps, rest, name)
        self._made[key] = fitting.joined(later, [*parts, later]), seconds
        return ""

    @cached_property
    def _pilot(self) -> Judge | None:
        images: Flags = fitting.deal_clusters(self._judge, _PILOT_PARTS) == 0
        pilot = Judge(self._labels, self._judge.plan, self._runs[0], images)
        missed = pilot.plan.cluster[pilot.image[pilot.before.missed & pilot.members[self._judge.worst]]]
        return pilot if len(missed) >= _FEWEST_PILOT_MISSES and len(set(missed)) >= _FEWEST_PILOT_CLUSTERS else None

    def _of_training(self, trained: Trained) -> Trial:
        if trained.run is None:
            return Trial(trained.name, trained.summary, verdict="failed", reason=trained.reason)
        served = self._judge.serve(trained.run)
        control = self._judge.serve(trained.control) if trained.control else None
        trial = Trial(
            trained.name, trained.summary, served, control, weights=trained.weights, cut=served.cut, added_seconds=0.0
        )
        return compared(trial, self._judge)

    def _time_left(self, waiting: Sequence[Remedy]) -> str:
        if self._model is None:
            return ""
        passes = sum(each.passes for each in waiting if isinstance(each, ImageRemedy))
        minutes = passes * self._model.seconds * len(self._judge.images) / 60
        return f"; about {math.ceil(minutes):,} minutes for the rest of the menu, at most" if minutes > 1 else ""
