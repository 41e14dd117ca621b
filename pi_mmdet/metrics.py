"""The one table of metrics. This module is light enough for `--help`."""

import math
from dataclasses import dataclass

AP = "AP"
BAP = "bAP"
BAP_ADJUSTED = "bAP_adjusted"
AR = "AR"
MISS_RATE = "miss_rate"
MISS_RATE_ADJUSTED = "miss_rate_adjusted"
MISS_RATE_AT_FPPI = "miss_rate_at_fppi"
FPPI = "fppi"
BACKGROUND_FPPI = "background_fppi"
BACKGROUND_PER_PERSON = "background_per_person"
HOLDOUT_BOUND = "holdout_bound"

#: The metric whose gap decides the verdict.
PRIMARY = BAP
#: The metrics that findings and gates judge, each with its form under `--adjust`.
JUDGED = {BAP: BAP_ADJUSTED, MISS_RATE: MISS_RATE_ADJUSTED}


@dataclass(frozen=True)
class Metric:
    """One metric of `results.csv`.

    Attributes:
        highest: 1 for a share, which is shown in points, and infinity for a rate.
    """

    name: str
    higher_is_better: bool
    highest: float = 1.0


METRICS = {
    metric.name: metric
    for metric in (
        Metric(AP, True),
        Metric(BAP, True),
        Metric(BAP_ADJUSTED, True),
        Metric(AR, True),
        Metric(MISS_RATE, False),
        Metric(MISS_RATE_ADJUSTED, False),
        Metric(MISS_RATE_AT_FPPI, False),
        Metric(FPPI, False, math.inf),
        Metric(BACKGROUND_FPPI, False, math.inf),
        Metric(BACKGROUND_PER_PERSON, False, math.inf),
    )
}


def is_rate(name: str) -> bool:
    """Whether a metric is a count per image or per person, and not a share from 0 to 1."""
    return name in METRICS and METRICS[name].highest == math.inf
