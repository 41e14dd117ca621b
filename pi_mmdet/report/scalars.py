"""An audit's values under the names that logs, TensorBoard and `save_best` use."""

from collections.abc import Mapping, Sequence
from typing import Any

from pi_mmdet.core.metrics import AP, AR, needs_group, primary_metric
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL

#: Logged where a gate is set: 1 if the model passed every gate, and otherwise 0.
GATE_PASSED = "gate_passed"
#: The number of findings, logged where gaps were tested.
FINDINGS = "findings"


def logged_values(result: Result, metrics: Sequence[str], slice_metrics: Sequence[str]) -> dict[str, float]:
    """`LS/AP75`, `LS-DS/AP75` for a gap, and `occluded=false/LS/AP75` in a slice. What is undefined is NaN.

    The first is the first of `metrics` for `all`, which `save_best="auto"` takes. All are of the last run: an earlier
    one is its baseline.
    """
    values, run = {}, result.runs[-1]
    rows = result.results[result.results["run"] == run]
    rows = rows.sort_values("group", key=lambda group: group != ALL, kind="stable")
    for within in result.slices:
        for metric in _measured(metrics if within == ALL else slice_metrics, result.settings):
            for row in rows[(rows["slice"] == within) & (rows["metric"] == metric)].itertuples():
                name = _name(within, result.names.sides[row.group] if row.is_gap else [row.group], metric)
                values[name] = float(row.value)
                # The verdict's gap has its interval too, so that a curve of it can be told from noise.
                if (
                    row.is_gap
                    and (within, metric) == (ALL, primary_metric(result.settings))
                    and result.settings.resamples
                ):
                    values.update({f"{name}_low": float(row.low), f"{name}_high": float(row.high)})
    if result.settings.resamples and len(result.groups) > 1:
        values[FINDINGS] = float(sum(finding.run == run for finding in result.findings))
    if result.settings.gates:
        outcomes = {gate.outcome for gate in result.gates if gate.run == run}
        values[GATE_PASSED] = float(outcomes == {"passed"})
    return values


def passed_gates(values: Mapping[str, Any]) -> bool:
    """Whether no metric behind these values failed its release gate."""
    return all(value for name, value in values.items() if name.endswith(f"/{GATE_PASSED}"))


def logged_value_names(
    slices: Sequence[str],
    groups: Sequence[str],
    gaps: Mapping[str, Sequence[str]],
    settings: Settings,
    metrics: Sequence[str],
    slice_metrics: Sequence[str],
) -> dict[str, bool]:
    """The keys that `logged_values` will have, before there is an audit, and whether each is a gap."""
    names = {
        _name(within, gaps.get(group, [group]), metric): group in gaps
        for within in slices
        for metric in _measured(metrics if within == ALL else slice_metrics, settings)
        for group in (*groups, *gaps)
        if group != ALL or not needs_group(metric)
    }
    primary = primary_metric(settings)
    if primary in _measured(metrics, settings) and settings.resamples:
        names.update(
            {_name(ALL, sides, f"{primary}_{end}"): True for sides in gaps.values() for end in ("low", "high")}
        )
    if settings.resamples and gaps:
        names[FINDINGS] = False
    if settings.gates:
        names[GATE_PASSED] = False
    return names


def _measured(metrics: Sequence[str], settings: Settings) -> list[str]:
    """Partial labels have no AP of any kind, so AR is logged in its place."""
    return list(dict.fromkeys(AR if settings.partial_labels and AP in name else name for name in metrics))


def _name(within: str, sides: Sequence[str], metric: str) -> str:
    group = "-".join(sides)
    return f"{group}/{metric}" if within == ALL else f"{within}/{group}/{metric}"
