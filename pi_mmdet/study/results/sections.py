"""What one output adds to the page and to `results.csv`."""

from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from pi_mmdet.core.metrics import AR, BAP
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Table, TableCell, value_cell
from pi_mmdet.study.planning.schema import AnyOutput
from pi_mmdet.study.results.cells import Reading, Where

#: What the gap in each metric of `Plan.gap_metric` is called.
GAP_NAMES = {BAP: "balanced gap", AR: "recall gap"}
RESULT_COLUMNS = [
    *("output", "model", "baseline", "split", "step", "slice", "group", "metric"),
    *("value", "deviation", "low", "high", "p", "seeds", "people", "too_few", "reason"),
]


@dataclass
class OutputSection:
    """`conclusions` are sentences to read first, and `remarks` explain a chart or a picture."""

    name: str
    output: AnyOutput
    table: Table | None = None
    chart: Figure | None = None
    picture: Image.Image | None = None
    conclusions: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)

    def keep(self, model: str, where: Where, reading: Reading, **more: Any) -> Reading:
        """Add a row to `results.csv`, and return the reading."""
        place = {"split": where.split, "slice": where.slice, "group": where.group, "metric": where.metric}
        support = {"seeds": reading.seeds, "people": reading.people, "too_few": reading.too_few}
        reason = ". ".join(filter(None, (reading.reason, reading.lost)))
        self.results.append(
            {"output": self.name, "model": model, **place, **vars(reading.pooled), **support, "reason": reason, **more}
        )
        return reading


def spread_cell(reading: Reading) -> TableCell:
    """The mean and the standard deviation over seeds, as the paper prints them."""
    if not reading.defined:
        return value_cell(None, reason=reading.reason)
    deviation = f" ± {numbers.points(reading.pooled.deviation)}" if reading.seeds > 1 else ""
    return TableCell(numbers.points(reading.pooled.value) + deviation, too_few=reading.too_few)


def interval_cell(reading: Reading) -> TableCell:
    pooled = reading.pooled
    return value_cell(
        pooled.value, pooled.low, pooled.high, signed=True, reason=reading.reason, too_few=reading.too_few
    )


def missing_seeds_note(title: str, readings: list[Reading]) -> list[str]:
    """A note, where a row uses fewer seeds than were planned."""
    for reading in readings:
        if 0 < reading.seeds < reading.planned:
            return [f"{title} uses only {reading.seeds} of {reading.planned} seeds: {reading.lost}."]
    return []
