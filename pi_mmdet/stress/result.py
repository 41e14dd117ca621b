"""What a stress test found, and its file, `stress.json`."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import MISS_RATE, MISS_RATE_AT_FPPI, overall_metric, primary_metric
from pi_mmdet.core.names import Names
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Note, Source
from pi_mmdet.core.version import __version__
from pi_mmdet.io.versioned import read_versioned
from pi_mmdet.measures.statistics.intervals import ALPHA, holm
from pi_mmdet.report.evidence import ShownGap, shown_gaps
from pi_mmdet.stress.conditions import Condition

FORMAT = "pi_mmdet.stress"
VERSION = 1
#: The condition of the images as they are.
CLEAN = "clean"


class Value(msgspec.Struct, frozen=True):
    """A group's value or a gap under one condition, or its change from clean images. What is undefined is None.

    Attributes:
        value, low, high: a fraction, and its 95% confidence interval.
        p: of a gap's change, corrected for every other that was tested.
    """

    condition: str
    group: str
    metric: str
    value: float | None
    low: float | None
    high: float | None
    people: int
    is_gap: bool
    too_few: bool
    p: float | None = None
    p_uncorrected: float | None = None


class StressResult(msgspec.Struct, frozen=True, kw_only=True):
    """`levels` holds each condition's values, and `changes` each one's paired difference from clean images.

    Attributes:
        clean_gaps: the gaps that the audit shows on clean images. None where that was not tested.
    """

    format: str = FORMAT
    version: int = VERSION
    pi_mmdet: str = __version__
    model: str
    settings: Settings
    sources: list[Source]
    groups: list[str]
    metrics: list[str]
    conditions: list[Condition]
    levels: list[Value]
    changes: list[Value]
    notes: list[Note]
    names: Names = msgspec.field(default_factory=Names)
    clean_gaps: list[ShownGap] | None = None

    @property
    def tested(self) -> list[Value]:
        return [change for change in self.changes if change.p is not None]

    @property
    def findings(self) -> list[Value]:
        """The significant changes in a gap, the largest first."""
        found = (change for change in self.changes if change.p is not None and change.p < ALPHA)
        return sorted(found, key=lambda change: -abs(change.value or 0))


def by_place(values: Sequence[Value]) -> dict[tuple[str, str, str], Value]:
    return {(each.condition, each.group, each.metric): each for each in values}


def stress_result(audit: Result, conditions: Sequence[Condition]) -> StressResult:
    """From an audit whose first run is on clean images, and whose later runs are named after the conditions."""
    metrics, model = [(primary_metric if audit.groups else overall_metric)(audit.settings), MISS_RATE], audit.runs[0]
    levels, changes = (table[table["metric"].isin(metrics)] for table in (audit.results, audit.comparisons))
    # A finding in either metric is reported, so both are in one family.
    tests = changes["p_uncorrected"].where(changes["is_gap"])
    changes = changes.assign(p=holm(tests.tolist()), p_uncorrected=tests)
    levels = levels.assign(run=levels["run"].replace(model, CLEAN), p=math.nan, p_uncorrected=math.nan)
    # That degraded images hide people is the result, and no fault of the input. One note is on a metric not shown.
    notes = [note for note in audit.notes if note.run not in audit.runs[1:] and note.topic != MISS_RATE_AT_FPPI]
    is_tested = any(verdict.status in ("gap", "no_evidence") for verdict in audit.verdicts if verdict.run == model)
    return StressResult(
        model=model,
        settings=audit.settings,
        sources=list(audit.sources),
        groups=list(audit.groups),
        metrics=metrics,
        conditions=list(conditions),
        levels=_values(levels),
        changes=_values(changes),
        notes=notes,
        names=audit.names,
        clean_gaps=shown_gaps(audit, model) if is_tested else None,
    )


def _values(table: pd.DataFrame) -> list[Value]:
    named = table.rename(columns={"run": "condition"})[list(Value.__struct_fields__)]
    return [Value(*row) for row in named.astype(object).where(named.notna(), None).itertuples(index=False)]


def result_bytes(result: StressResult) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n"


def read_result(path: Path) -> StressResult:
    """Read a `stress.json`."""
    document = read_versioned(path, FORMAT, VERSION, "the result of `pi-mmdet stress`. Give its stress.json.")
    try:
        return msgspec.convert(document, StressResult)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}. Run `pi-mmdet stress` again.") from None
