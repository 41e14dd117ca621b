"""The one table of metrics. This module is light enough for `--help`.

To add a metric, compute it in `measures/` and give it an entry here. The page and the exports then show it.
"""

import math
from dataclasses import dataclass
from typing import Literal

from pi_mmdet.core.settings import Settings

AP = "AP"
AP50 = "AP50"
AP75 = "AP75"
AP_OWN = "AP_own"
AP_SHARED = "AP_shared"
BAP = "bAP"
BAP50 = "bAP50"
BAP75 = "bAP75"
BAP_ADJUSTED = "bAP_adjusted"
AR = "AR"
AR_ADJUSTED = "AR_adjusted"
LOG_AVERAGE_MISS_RATE = "log_average_miss_rate"
MISS_RATE = "miss_rate"
MISS_RATE_ADJUSTED = "miss_rate_adjusted"
MISS_RATE_AT_FPPI = "miss_rate_at_fppi"
MISS_RATE_AT_BASELINE_FPPI = "miss_rate_at_baseline_fppi"
FPPI = "fppi"
BACKGROUND_FPPI = "background_fppi"
BACKGROUND_PER_PERSON = "background_per_person"
HOLDOUT_BOUND = "holdout_bound"
NEVER_FOUND = "never_found"
FOUND_LATE = "found_late"
DROPPED = "dropped"
#: Shares of a group's tracks, and the two curves of tracks.
TRACK_METRICS = (NEVER_FOUND, FOUND_LATE, DROPPED)
FOUND_BY_FRAME, FOUND_IN_FRAME = TRACK_CURVES = ("found_by_frame", "found_in_frame")

#: The metric whose gap decides the verdict, where every person is boxed.
PRIMARY = BAP
#: The form under `--adjust` of each metric that has one.
ADJUSTED = {BAP: BAP_ADJUSTED, AR: AR_ADJUSTED, MISS_RATE: MISS_RATE_ADJUSTED}
#: The metrics that stand for an audit in a slice.
MAIN_METRICS = (BAP, AP, AR, MISS_RATE)
#: Those of a comparison of two models. A lower miss rate may have been bought with false positives.
COMPARED_METRICS = (*MAIN_METRICS, MISS_RATE_AT_BASELINE_FPPI, FPPI)
#: The shares that `--max-drop` guards wherever they are measured, beside AP and false positives.
GUARDED_SHARES = (MISS_RATE, *TRACK_METRICS)

#: The tables of a report that list their columns from `METRICS`.
TableName = Literal[
    "paper", "protocols", "balanced_ap", "misses", "background", "errors", "inequity", "holdout_bound", "tracks"
]


@dataclass(frozen=True)
class Metric:
    """One metric of `results.csv`.

    Attributes:
        label: its heading in a table.
        meaning: one plain line for a reader. This and the label may name `{score}`, `{iou}`, `{fppi}`, `{adjust}`,
            `{within}` and `{setup}`.
        table: the table of the report that shows it. With None it is only in `results.csv`.
        higher_is_better: None where neither direction is better.
        highest: 1 for a share, which is shown in points, and infinity for a rate.
        lowest: below 0 only for a metric that is itself a difference.
        needs_group: it has no value for everyone together.
    """

    name: str
    label: str
    meaning: str
    table: TableName | None
    higher_is_better: bool | None
    highest: float = 1.0
    lowest: float = 0.0
    needs_group: bool = False

    def label_for(self, settings: Settings) -> str:
        return _filled(self.label, settings)

    def meaning_for(self, settings: Settings) -> str:
        return _filled(self.meaning, settings)


def _in_protocol(protocol: str, meaning: str) -> list[Metric]:
    """AP, AP50 and AP75 in one protocol, whichever protocol the audit chose."""
    return [
        Metric(f"{AP}_{protocol}", f"Raw, {protocol} images", meaning, "protocols", True),
        *(Metric(f"{name}_{protocol}", f"{name}, {protocol} images", meaning, None, True) for name in (AP50, AP75)),
    ]


def _inequity(prefix: str, loss: str) -> list[Metric]:
    """The paper's Eq. 1 for one loss: in each direction, and their difference."""
    meaning = f"How much worse the detector does on a person of one group than on a person of the other, by {loss}."
    difference = f"The first direction minus the second, which is the gap in the mean of {loss}."
    return [
        Metric(f"{prefix}_to_reference", "Against the reference", meaning, "inequity", False, needs_group=True),
        Metric(f"{prefix}_to_other", "Against the other", meaning, "inequity", False, needs_group=True),
        Metric(f"{prefix}_difference", "Difference", difference, "inequity", None, lowest=-1, needs_group=True),
    ]


_TABLE = (
    Metric(
        AP,
        "AP",
        "Average precision: 100 means that every person is found, boxed exactly, and ranked above every false "
        "positive. It averages over IoU thresholds from 0.5 to 0.95.",
        "paper",
        higher_is_better=True,
    ),
    Metric(AP50, "AP50", "AP where a rough box counts: an IoU of 0.5 is enough.", "paper", higher_is_better=True),
    Metric(AP75, "AP75", "AP where only a tight box counts: the IoU must reach 0.75.", "paper", higher_is_better=True),
    *_in_protocol("own", "AP on the images that hold one of the group's people, as in the authors' code."),
    *_in_protocol("shared", "AP on the images that hold a person of any group, as in the paper's text."),
    Metric(
        BAP,
        "bAP",
        "Balanced AP: AP over a group's people and the false positives that lie on them. It measures how well people "
        "are found and boxed, and does not depend on the group's size. Higher is better.",
        "balanced_ap",
        higher_is_better=True,
        needs_group=True,
    ),
    Metric(BAP50, "bAP50", "Balanced AP where a rough box counts.", "balanced_ap", True, needs_group=True),
    Metric(BAP75, "bAP75", "Balanced AP where only a tight box counts.", "balanced_ap", True, needs_group=True),
    Metric(
        BAP_ADJUSTED,
        "Adjusted bAP",
        "Balanced AP with every group given the same mix of {adjust}.",
        "balanced_ap",
        higher_is_better=True,
        needs_group=True,
    ),
    Metric(
        AR,
        "AR",
        "Average recall: the share of people found at any score, averaged over IoU thresholds. Higher is better.",
        "misses",
        higher_is_better=True,
    ),
    Metric(
        AR_ADJUSTED,
        "Adjusted AR",
        "Average recall with every group given the same mix of {adjust}.",
        "misses",
        higher_is_better=True,
        needs_group=True,
    ),
    Metric(
        MISS_RATE,
        "Miss rate",
        "The share of people who have no detection with a score of {score} or more and an IoU of {iou} or more. "
        "Lower is better.",
        "misses",
        higher_is_better=False,
    ),
    Metric(
        MISS_RATE_ADJUSTED,
        "Adjusted miss rate",
        "The miss rate with every group given the same mix of {adjust}.",
        "misses",
        higher_is_better=False,
        needs_group=True,
    ),
    Metric(
        MISS_RATE_AT_FPPI,
        "Miss rate at {fppi} FPPI",
        "The miss rate when the confidence threshold is set to allow {fppi} false positives per image.",
        "misses",
        higher_is_better=False,
    ),
    Metric(
        MISS_RATE_AT_BASELINE_FPPI,
        "Miss rate at equal FPPI",
        "The miss rate when each model's confidence threshold is set to allow the first model's false positives per "
        "image. It does not depend on the scale of a later model's scores. Lower is better.",
        None,
        higher_is_better=False,
    ),
    Metric(
        LOG_AVERAGE_MISS_RATE,
        "Log-average miss rate{setup}",
        "The pedestrian field's MR⁻²: the geometric mean of the miss rates at nine confidence thresholds, which allow "
        "from 0.01 to 1 false positives per image and are the same for every group. Lower is better.",
        "misses",
        higher_is_better=False,
    ),
    Metric(
        FPPI,
        "FPPI",
        "False positives per image at a confidence threshold of {score}, on each group's own images. It is a count, "
        "not a percentage. It also rises where those images are busier, as a small group's tend to be.",
        "misses",
        higher_is_better=False,
        highest=math.inf,
    ),
    Metric(
        BACKGROUND_FPPI,
        "Background FPPI",
        "False positives that lie on nobody, per image, at a confidence threshold of {score}. It covers all of a "
        "group's images, including empty ones. It is a count, not a percentage. Lower is better.",
        "background",
        higher_is_better=False,
        highest=math.inf,
        needs_group=True,
    ),
    Metric(
        BACKGROUND_PER_PERSON,
        "Background per person",
        "The same false positives, per labelled person in those images. A finding needs a gap in both rates.",
        "background",
        higher_is_better=False,
        highest=math.inf,
        needs_group=True,
    ),
    Metric(
        "undetected",
        "Missed: no detection",
        "No detection, at any score, has an IoU of {iou} with the person.",
        "errors",
        False,
    ),
    Metric(
        "low_score",
        "Missed: low score",
        "A detection fits, but its score is under {score}. The two kinds of miss make up the miss rate.",
        "errors",
        higher_is_better=None,
    ),
    Metric("loose", "Loose box", "Found with a score of {score} or more, but the IoU is under 0.75.", "errors", None),
    Metric("found", "Found", "Found with a score of {score} or more, and with a tight box.", "errors", True),
    Metric(NEVER_FOUND, "Never found", "The share of tracks whose person is found in no frame.", "tracks", False),
    Metric(
        FOUND_LATE,
        "Found late",
        "The share of tracks whose person is not found in their first {within}. It includes those who are never "
        "found, and leaves out shorter tracks.",
        "tracks",
        higher_is_better=False,
    ),
    Metric(
        DROPPED,
        "Dropped",
        "The share of tracks whose person is found, and later missed for {within} in a row.",
        "tracks",
        higher_is_better=False,
    ),
    *_inequity("inequity", "1 - IoU"),
    *_inequity("miss_inequity", "misses"),
    Metric(
        HOLDOUT_BOUND,
        "Holdout bound",
        "The paper's worst-case sampling error for a group of this size, in points.",
        "holdout_bound",
        higher_is_better=None,
        needs_group=True,
    ),
)
METRICS = {metric.name: metric for metric in _TABLE}


def primary_metric(settings: Settings) -> str:
    """The metric whose gap decides the verdict. With partial labels, a false positive may be an unboxed bystander."""
    return AR if settings.partial_labels else PRIMARY


def judged_metrics(settings: Settings) -> tuple[str, str]:
    """The metrics that findings and gates judge."""
    return primary_metric(settings), MISS_RATE


def overall_metric(settings: Settings) -> str:
    """The metric that stands for everyone together, who have no balanced AP."""
    return AR if settings.partial_labels else AP


def shown_in(table: TableName) -> tuple[str, ...]:
    """The names of a table's metrics, in the order of its columns."""
    return tuple(metric.name for metric in METRICS.values() if metric.table == table)


def is_rate(name: str) -> bool:
    """Whether a metric is a count per image or per person, and not a share from 0 to 1."""
    return name in METRICS and METRICS[name].highest == math.inf


def needs_group(name: str) -> bool:
    return name in METRICS and METRICS[name].needs_group


def duration(frames: int, settings: Settings) -> str:
    """`5 frames`, or with `--fps`, `5 frames (0.5 s)`."""
    seconds = f" ({float(f'{frames / settings.fps:.3g}'):g} s)" if settings.fps else ""
    return f"{frames:,} frame{'' if frames == 1 else 's'}{seconds}"


def _filled(text: str, settings: Settings) -> str:
    numbers = {name: f"{getattr(settings, name):g}" for name in ("score", "iou", "fppi")}
    numbers["within"] = duration(settings.within, settings)
    if len(set(settings.scores)) > 1:
        numbers["score"] = " / ".join(f"{score:g}" for score in settings.scores) + " (by model)"
    return text.format(
        adjust=", ".join(settings.adjust), setup=f", {settings.setup}" if settings.setup else "", **numbers
    )
