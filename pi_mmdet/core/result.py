"""What an audit found: everything that the terminal, the page and the tables show."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pi_mmdet.core.names import Names
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Note, Source
from pi_mmdet.core.tally import Tally

Box = tuple[float, float, float, float]
Status = Literal["gap", "no_evidence", "too_few", "not_tested"]
ErrorKind = Literal["undetected", "low_score", "loose", "found"]
GateOption = Literal["max_gap", "max_miss_rate", "max_drop", "max_fppi"]
GateOutcome = Literal["passed", "failed", "inconclusive"]
Grade = Literal["tight", "loose", "wrong"]

RESULT_COLUMNS = [
    *("run", "slice", "group", "metric", "value", "low", "high", "p", "people", "images"),
    *("clusters", "standard_error", "p_uncorrected", "is_gap", "too_few", "reason"),
]
COMPARISON_COLUMNS = ["baseline", *RESULT_COLUMNS]
CENSUS_COLUMNS = ["who", "counted", "people", "images"]
CURVE_COLUMNS = ["run", "group", "curve", "x", "y"]
CONFOUNDER_COLUMNS = [
    *("run", "gap", "attribute", "imbalance", "cost", "explained", "detail"),
    *("miss_rate_cost", "miss_rate_explained", "spec"),
]
#: From this many runs, they are also taken as a run of builds, in their order.
FEWEST_BUILDS = 4
#: The definition of balanced AP that audits use now. docs/statistics.md gives each one.
DEFINITION = 2


@dataclass(frozen=True)
class Verdict:
    """The test of one bAP gap. Figures are fractions, and None where they are undefined.

    Attributes:
        gap: its `group` in the results, such as `LS - DS`.
        p: corrected for the other gaps tested.
        detectable: the smallest true gap that this sample would show four times in five.
        sentence: the verdict in plain words, with its figures.
    """

    run: str
    slice: str
    gap: str
    status: Status
    value: float | None
    low: float | None
    high: float | None
    p: float | None
    detectable: float | None
    sentence: str


@dataclass(frozen=True)
class Finding:
    """A gap, other than the verdict's, that is significant at 1% after Holm's correction within its family.

    Attributes:
        gap: the first group minus the second, such as `LS - DS`.
        metric: `bAP`, `AR`, `miss_rate` or a share of tracks, which are fractions, or `background_fppi`, per image.
        p: corrected for the other tests of its family.
        discovered: `--discover` found its slice. Its p and its interval are then corrected for all that was tried.
    """

    run: str
    slice: str
    gap: str
    metric: str
    value: float
    low: float
    high: float
    p: float
    sentence: str
    discovered: bool = False


@dataclass(frozen=True)
class Threshold:
    """The highest confidence threshold at which every group's miss rate is under a target, by its upper limit.

    Attributes:
        target: `Settings.target_miss_rate`, in points.
        score: None where no threshold meets it.
        group: the group that sets the threshold, or that cannot meet the target.
        fppi: the false positives per image that it costs; None where they cannot be counted.
    """

    run: str
    target: float
    score: float | None
    group: str
    fppi: float | None
    sentence: str


@dataclass(frozen=True)
class Adjustment:
    """One gap at an equal mix of `Settings.adjust`: the rows `bAP_adjusted` and `miss_rate_adjusted` of the results.

    Attributes:
        share_explained: `1 - adjusted / unadjusted` for bAP; None where the gap cannot be told from 0.
        share_low, share_high: its 95% confidence interval, or None.
        miss_rate_share_explained, miss_rate_share_low, miss_rate_share_high: the same for the miss rate.
        lacking: the strata left out because one of these two groups has nobody in them, as `DS: occluded=true`.
    """

    run: str
    gap: str
    share_explained: float | None
    lacking: tuple[str, ...]
    sentence: str
    share_low: float | None = None
    share_high: float | None = None
    miss_rate_share_explained: float | None = None
    miss_rate_share_low: float | None = None
    miss_rate_share_high: float | None = None


@dataclass(frozen=True)
class Change:
    """How one bAP gap differs from the first run's. `levelled_down`: it closed only by the better group's loss."""

    run: str
    baseline: str
    gap: str
    levelled_down: bool
    sentence: str


@dataclass(frozen=True)
class Gate:
    """The outcome of one gate for one run.

    Attributes:
        outcome: `failed` where the data show a fault, and `inconclusive` where they can neither show nor rule one out.
        option: the setting that asked for the gate. The first run has no `max_drop` gate, since it is the baseline.
        smallest_limit: the smallest limit that this data passes, in the option's unit. Only an inconclusive gate has
            one, and not where something that it must judge has too few people or clusters for any limit.
        data_needed: about how many times as much data like this would decide an inconclusive gate at the asked
            limit. None where that cannot be told.
    """

    run: str
    outcome: GateOutcome
    sentence: str
    option: GateOption = "max_gap"
    smallest_limit: float | None = None
    data_needed: float | None = None


@dataclass(frozen=True)
class Caveat:
    """How a stored result differs from what this release would measure. `label` fits in a caption, after "by the"."""

    label: str
    text: str


@dataclass(frozen=True)
class Scene:
    """What to draw on one image, as in the paper's Figure 5. Boxes are `x, y, w, h`.

    Attributes:
        people: each person's box and group; the group is None for someone in no group.
        detections: the box, score and grade of each detection above 0.85: `tight` is right at IoU 0.75, `loose` only
            at 0.5.
        follows_tag: whether the boxes are on the image as its EXIF tag rotates it.
    """

    image: str
    people: tuple[tuple[Box, str | None], ...]
    detections: tuple[tuple[Box, float, Grade], ...]
    follows_tag: bool = True


@dataclass(frozen=True)
class Example:
    """One counted person for the gallery, with the IoU and score of the nearest detection (None without one)."""

    run: str
    group: str
    slices: tuple[str, ...]
    kind: ErrorKind
    box: Box
    iou: float | None
    score: float | None
    scene: Scene
    label_id: str = ""


@dataclass(frozen=True)
class Strip:
    """A row of pictures about one person. Each kind fills only its own members.

    Attributes:
        kind: a metric of tracks, whose examples are frames; `lost` or `gained`, whose two are the baseline's and this
            run's; `other_class`; or `unlabelled`, whose example is a false positive.
        frames: how many of the track's `length` frames come before each example.
        found_as: the other class.
        runs: how many runs have this false positive.
    """

    kind: str
    run: str
    group: str
    examples: tuple[Example, ...]
    video: str = ""
    track: str = ""
    frames: tuple[int, ...] = ()
    length: int = 0
    first_found: int | None = None
    longest_dropout: int = 0
    found_as: str = ""
    runs: int = 0


@dataclass(frozen=True)
class Turnover:
    """Of a group's `people`, how many only `baseline` finds (`lost`), and how many only `run` finds (`gained`)."""

    run: str
    baseline: str
    group: str
    people: int
    lost: int
    gained: int


@dataclass(frozen=True)
class FoundAs:
    """How many of a group's missed people a run finds as the class `name`."""

    run: str
    group: str
    name: str
    people: int


@dataclass(frozen=True, eq=False)
class Result:
    """An audit's result as plain data. `pi_mmdet.AuditResult` adds saving, loading and display.

    Attributes:
        runs: the names of the detections; the first is the baseline of comparisons.
        groups: the reference first, then the rest in natural order. Empty where the data has no groups.
        slices: `all`, then each slice.
        names: the value behind each group's and slice's name.
        resampled: what the confidence intervals treat as independent.
        results: `RESULT_COLUMNS`, a row a figure. `p` is corrected, and only gaps have one. `too_few` marks a cell
            that gets no verdict. `reason` says why a value or its interval is undefined, and is otherwise empty.
        comparisons: `COMPARISON_COLUMNS`: each later run minus the baseline, paired, in every slice.
        verdicts: one for each run, slice and gap. Those of the slice `all` are primary.
        headline: the verdicts and the findings in a few sentences.
        census: `CENSUS_COLUMNS`: each group (`counted`), then each kind of person left out.
        curves: `CURVE_COLUMNS`, in the whole set: `precision_recall_50` and `precision_recall_75` (x is recall,
            and a group's y is its balanced precision), `recall_by_iou`, and `miss_rate_by_score`. With tracks there
            are also `found_by_frame` and `found_in_frame`, whose x is the frames since a person appeared.
        confounders: `CONFOUNDER_COLUMNS`, the likeliest first. `imbalance` is the total variation distance between
            the two groups' mixes, `cost` the spread of AR over the attribute's values, and `explained` the AR gap
            that the two mixes alone would cause. `miss_rate_cost` and `miss_rate_explained` are the same for the miss
            rate, and the larger of the two explained gaps sets the rank. `spec` names the attribute for `--adjust`.
        findings: the significant gaps that the verdict does not cover. The headline states them.
        pairs: `RESULT_COLUMNS`: the bAP and miss-rate gaps in the whole set between groups other than the reference.
        thresholds: one for each run, where `target_miss_rate` was given.
        definition: the definition of balanced AP behind these results; 1 in a version 1 `audit.json`.
        date: the day of the audit in UTC, as `2026-01-31`. A version 1 file has none.
        about: what the user said of the model and the data.
        precisions: by run, the number format of the model's hidden layers, where pi_mmdet ran the model.
        has_image_sizes: whether the labels give every image's width and height.
        pixel_range: black and white in the gallery's images, where they have more than 8 bits.
        ignore_exif: the audit was told that the boxes are on the images as they are stored.
        caveats: the earlier methods behind a result that an earlier release stored.
        arguments: the inputs and options as arguments of `pi-mmdet audit`; empty where an input was not a file.
        examples: the gallery, worst first. Empty without images.
        people, false_positives: a row for each run and countable person, and for each confident false positive, with
            the columns in `core/listed.py`. They are None where `Settings.listed` leaves them out.
        tracks, changed, unlabelled: likewise, each run's tracks, the people whom a later run loses or gains, and the
            false positives that may be people. They are also None with no tracks, one run, or no such false positive.
        successive: `COMPARISON_COLUMNS`: with `FEWEST_BUILDS` runs or more, each one minus the run before it.
        turnover: each later run against the first, and in a run of builds also against the one before.
        found_as: the missed people who were found as another class, for each group and for everyone.
        unlabelled_counts: how many rows of `unlabelled` one run has, how many two agree on, and so on.
        strips: pictures of tracks, changes and doubtful labels. Empty without images, or where people are not listed.
        draws: each resampled figure by (run, slice, group, metric). The same labels and seed give the same draws, so
            they pair across audits. They are not stored.
        tallies: each person's outcome behind the same figures, on which audits are paired. Not stored either.
    """

    settings: Settings
    sources: tuple[Source, ...]
    runs: tuple[str, ...]
    groups: tuple[str, ...]
    slices: tuple[str, ...]
    names: Names
    resampled: Resampled
    results: pd.DataFrame
    comparisons: pd.DataFrame
    verdicts: tuple[Verdict, ...]
    headline: str
    census: pd.DataFrame
    curves: pd.DataFrame
    confounders: pd.DataFrame
    adjustments: tuple[Adjustment, ...] = ()
    changes: tuple[Change, ...] = ()
    gates: tuple[Gate, ...] = ()
    examples: tuple[Example, ...] = ()
    notes: tuple[Note, ...] = ()
    draws: dict[tuple[str, str, str, str], NDArray[np.float64]] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    pairs: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=RESULT_COLUMNS))
    definition: int = DEFINITION
    thresholds: tuple[Threshold, ...] = ()
    tallies: dict[tuple[str, str, str, str], tuple[Tally, ...]] = field(default_factory=dict)
    people: pd.DataFrame | None = None
    false_positives: pd.DataFrame | None = None
    date: str | None = None
    about: dict[str, str] = field(default_factory=dict)
    precisions: dict[str, str] = field(default_factory=dict)
    has_image_sizes: bool = False
    pixel_range: tuple[float, float] | None = None
    caveats: tuple[Caveat, ...] = ()
    arguments: tuple[str, ...] = ()
    ignore_exif: bool = False
    tracks: pd.DataFrame | None = None
    changed: pd.DataFrame | None = None
    unlabelled: pd.DataFrame | None = None
    successive: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COMPARISON_COLUMNS))
    turnover: tuple[Turnover, ...] = ()
    found_as: tuple[FoundAs, ...] = ()
    unlabelled_counts: tuple[int, ...] = ()
    strips: tuple[Strip, ...] = ()

    @property
    def passed(self) -> bool:
        """False only where a gate was set and a run did not pass it."""
        return all(gate.outcome == "passed" for gate in self.gates)
