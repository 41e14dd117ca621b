"""Audit many draws of a simulation whose true gap is known, and count how often the audit is right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.metrics import AP_SHARED, BAP, MISS_RATE
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels
from pi_mmdet.grouping.plan import make_plan
from pi_mmdet.measures.engine import measure_runs
from pi_mmdet.report.words.assembling import assemble
from tools.benchmarks.calibration.targets import Target, first_gap, has_verdict, raises_alarm
from tools.benchmarks.calibration.worlds import ATTRIBUTE, Draw, synthetic_labels

#: The true gap is measured on at least this many people. Its error is largest where a group is small.
LARGE_DRAW = 200_000


@dataclass(frozen=True)
class Trials:
    """One row per draw: `tested`, `alarm`, the `bAP`, `miss_rate` and `AP_shared` gaps, and each target by name."""

    draws: pd.DataFrame

    @property
    def tested(self) -> pd.DataFrame:
        """The draws that had enough people for a verdict."""
        return self.draws[self.draws["tested"]]

    @property
    def alarm_rate(self) -> float:
        """The share of the tested draws that have a gap or a finding."""
        return float(self.tested["alarm"].mean())

    def mean_points(self, metric: str = BAP) -> float:
        return float(100 * self.draws[metric].mean())

    def spread_points(self, metric: str = BAP) -> float:
        return float(100 * self.draws[metric].std())


def audit_once(labels: Labels, runs: Sequence[Detections], settings: Settings, brief: bool) -> Result:
    """An audit's own steps. A `brief` one leaves out what no verdict, finding or gate reads, such as the paper's AP."""
    plan = make_plan(labels, replace(settings, people=False))
    return assemble(labels, runs, measure_runs(labels, runs, plan, lambda cells, *_: cells, brief), plan)


def audit_draws(
    draw: Draw,
    seeds: Iterable[int],
    resamples: int = 200,
    targets: Sequence[Target] = (),
    brief: bool = True,
    **options: Any,
) -> Trials:
    """Audit each draw, with `options` as its `Settings`."""
    rows = []
    for seed in seeds:
        labels, *runs = draw(seed)
        settings = Settings(ATTRIBUTE, reference="A", resamples=resamples, seed=seed, **options)
        result = audit_once(labels, runs, settings, brief)
        gaps = {metric: first_gap(result.results, metric) for metric in (BAP, MISS_RATE, AP_SHARED)}
        observed = {target.name: float(target.observe(result)) for target in targets}
        rows.append({"tested": has_verdict(result), "alarm": raises_alarm(result), **gaps, **observed})
    return Trials(pd.DataFrame(rows))


def true_gaps(draw: Draw, people: int = LARGE_DRAW) -> tuple[float, float]:
    """The bAP and miss-rate gaps between the best and worst groups, in points, on many draws joined into one."""
    tables: list[pd.DataFrame] = []
    runs, image_count, people_count = [], 0, 0
    while people_count < people:
        labels, run, *_ = draw(2**32 + len(tables))  # Seeds that no trial uses.
        image = labels.boxes["image"] + image_count
        tables.append(labels.boxes[BOX_COLUMNS].assign(image=image, **{ATTRIBUTE: labels.attribute(ATTRIBUTE)}))
        runs.append((run.image + image_count, run.boxes, run.scores))
        image_count, people_count = image_count + len(labels.images), people_count + len(image)
    table = pd.concat(tables, ignore_index=True)
    no_attributes, groups = pd.DataFrame(index=range(image_count)), table[[ATTRIBUTE]].astype("category")
    labels = synthetic_labels(table["image"].to_numpy(), table[BOX_COLUMNS].to_numpy(), no_attributes, groups)
    images, boxes, scores = (np.concatenate(parts) for parts in zip(*runs, strict=True))
    settings = Settings(ATTRIBUTE, resamples=0, cluster="image")
    result = audit_once(labels, [Detections("joined", images, boxes, scores)], settings, brief=True)
    values = result.results[result.results["group"].isin(result.groups)].groupby("metric")["value"]
    widest = 100 * (values.max() - values.min())
    return float(widest[BAP]), float(widest[MISS_RATE])
