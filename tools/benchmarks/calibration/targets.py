"""What the calibration reads from each audit, and how often it may happen."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from pi_mmdet.audit.running import measure
from pi_mmdet.core.metrics import BAP, BAP_ADJUSTED, MISS_RATE, TRACK_METRICS
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL
from tools.benchmarks.calibration.worlds import ATTRIBUTE, Draw

#: The significance levels of a verdict and of a finding. Together they allow 6% of false alarms.
VERDICT_LEVEL, FINDING_LEVEL = 0.05, 0.01
MOST_FALSE_ALARMS = 0.08


@dataclass(frozen=True)
class Target:
    """Bounds on the mean of `observe` over a simulation's draws. With neither bound, the mean is only reported.

    Attributes:
        in_points: the mean is a gap, and not the share of draws in which something happened.
    """

    name: str
    observe: Callable[[Result], float]
    least: float = -math.inf
    most: float = math.inf
    in_points: bool = False

    def is_met(self, observed: pd.Series) -> bool:
        return bool(self.least <= observed.mean() <= self.most)

    def describe(self, observed: pd.Series) -> str:
        """The result beside its bound. Draws in which there was nothing to observe are left out, and this says so."""
        if self.in_points:
            value, bound = f"{100 * observed.mean():+.2f}", f"within {100 * self.most:g}"
        else:
            value = f"{observed.mean():.1%}"
            bound = f"at most {100 * self.most:g}%" if self.most < math.inf else f"at least {100 * self.least:g}%"
        text = f"{self.name} {value}" + (f" of {observed.count()} draws" if observed.hasnans else "")
        if self.least == -math.inf and self.most == math.inf:
            return text
        return f"{text} ({bound}{'' if self.is_met(observed) else ': MISSED'})"


def first_gap(table: pd.DataFrame, metric: str, column: str = "value") -> float:
    """A column of the first gap in the whole set, or NaN where the audit has no such metric."""
    rows = table["is_gap"].to_numpy() & (table["metric"].to_numpy() == metric) & (table["slice"].to_numpy() == ALL)
    return float(table[column].to_numpy()[rows][0]) if rows.any() else math.nan


def has_verdict(result: Result) -> bool:
    return any(verdict.status in ("gap", "no_evidence") for verdict in result.verdicts if verdict.slice == ALL)


def says_gap(result: Result) -> bool:
    return any(verdict.status == "gap" for verdict in result.verdicts if verdict.slice == ALL)


def raises_alarm(result: Result) -> bool:
    return says_gap(result) or bool(result.findings)


def false_alarms(most: float = MOST_FALSE_ALARMS) -> Target:
    return Target("a gap or a finding", raises_alarm, most=most)


def gate_passes(least: float = -math.inf, most: float = math.inf) -> Target:
    return Target("the gate passes", lambda result: result.passed if result.gates else math.nan, least, most)


def finding(metric: str, least: float = 0.9) -> Target:
    return Target(f"a `{metric}` finding", lambda result: any(each.metric == metric for each in result.findings), least)


def mean_gap(metric: str, within: float) -> Target:
    return Target(f"mean `{metric}` gap", lambda result: first_gap(result.results, metric), -within, within, True)


def share_covered(truth: float) -> tuple[Target, ...]:
    """The 95% interval of each share explained, where one is given, holds the true share."""

    def covered(prefix: str) -> Callable[[Result], float]:
        def observe(result: Result) -> float:
            low, high = (getattr(result.adjustments[0], f"{prefix}share_{end}") for end in ("low", "high"))
            return math.nan if low is None else low <= truth <= high

        return observe

    names = {"": BAP, "miss_rate_": "miss-rate"}
    return tuple(Target(f"the {name} share is covered", covered(prefix), 0.92) for prefix, name in names.items())


def threshold_holds(large_draw: Draw) -> Target:
    """Every group's true miss rate, read from one large draw, meets the target at the threshold that is chosen."""

    @cache
    def true_curves() -> list[pd.DataFrame]:
        labels, detections = large_draw(0)
        curves = measure(labels, [detections], Settings(attribute=ATTRIBUTE, resamples=0)).curves
        return [curve for _, curve in curves.query("curve == 'miss_rate_by_score' and group != @ALL").groupby("group")]

    def observe(result: Result) -> float:
        (chosen,) = result.thresholds
        if chosen.score is None:
            return math.nan
        return all(100 * np.interp(chosen.score, curve["x"], curve["y"]) <= chosen.target for curve in true_curves())

    return Target("the threshold meets its target", observe, least=0.95)


def discovered(slice_name: str) -> Target:
    return Target("that slice is found", lambda result: slice_name in {one.slice for one in result.findings}, least=0.8)


def _is_significant(table: pd.DataFrame, metric: str, level: float) -> float:
    """NaN where the gap was not tested, so that a method cannot meet a target by leaving out its test."""
    p = first_gap(table, metric, "p")
    return math.nan if math.isnan(p) else p < level


def _either(table: pd.DataFrame, suffix: str = "") -> float:
    levels = {BAP: VERDICT_LEVEL, MISS_RATE: FINDING_LEVEL}
    return min(sum(_is_significant(table, metric + suffix, level) for metric, level in levels.items()), 1)


def _night_in_headline(result: Result) -> bool:
    return any(each.slice == "night=true" for each in result.findings) and "night" in result.headline


def _covers_no_gap(result: Result, metric: str = MISS_RATE) -> bool:
    return first_gap(result.results, metric, "low") <= 0 <= first_gap(result.results, metric, "high")


def _finds_clips(result: Result) -> bool:
    return result.resampled.basis in ("found", "unknown")


NO_CLIPS = Target("clips are found", _finds_clips, most=0.01)
COVERED = Target("the miss-rate gap is covered", _covers_no_gap, least=0.935)
ANY_FINDING = Target("a finding", lambda result: bool(result.findings), most=0.05)
TRACK_FINDING = Target(
    "a finding in tracks", lambda result: any(each.metric in TRACK_METRICS for each in result.findings), most=0.05
)
TRACKS_COVERED = tuple(
    Target(f"`{metric}` is covered", partial(_covers_no_gap, metric=metric), least=0.935) for metric in TRACK_METRICS
)
FOUND = Target("a gap", says_gap, least=0.9)
NOTHING_LEFT = (
    Target("a gap is left", lambda result: _either(result.results, "_adjusted"), most=MOST_FALSE_ALARMS),
    Target(
        "a miss-rate gap is left at p < 0.05",
        lambda result: _is_significant(result.results, "miss_rate_adjusted", VERDICT_LEVEL),
        most=MOST_FALSE_ALARMS,
    ),
    mean_gap(BAP_ADJUSTED, 0.015),
    mean_gap("miss_rate_adjusted", 0.015),
)
NO_CHANGE = Target("a change in the gap", lambda result: _either(result.comparisons), most=MOST_FALSE_ALARMS)
NIGHT_IN_HEADLINE = Target("night is in the headline", _night_in_headline, least=0.75)
NIGHT_RANKS_FIRST = Target("night ranks first", lambda result: result.confounders["attribute"].iloc[0] == "night", 0.75)
