"""The kinds of degradation and their severities. This module is light enough for `--help`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pi_mmdet.core.errors import InputError

SEVERITIES = (1, 2, 3, 4, 5)
DEFAULT_SEVERITIES = (1, 3, 5)


@dataclass(frozen=True)
class Kind:
    """`amounts` has one value per severity, and `unit` says what that value is."""

    unit: str
    amounts: tuple[float, ...]


KINDS = {
    "darker": Kind("brightness factor", (0.5, 0.35, 0.25, 0.15, 0.08)),
    "overexposed": Kind("brightness factor", (1.5, 2, 3, 4, 6)),
    "blurred": Kind("Gaussian σ in pixels", (1, 2, 3, 4, 6)),
    "noisy": Kind("Gaussian σ in grey levels", (10, 20, 30, 45, 65)),
    "compressed": Kind("JPEG quality", (30, 15, 10, 7, 4)),
    "smaller": Kind("reduction of each side", (2, 3, 4, 6, 8)),
}


@dataclass(frozen=True)
class Condition:
    """One kind of degradation at one severity."""

    kind: str
    severity: int
    amount: float
    unit: str

    @property
    def name(self) -> str:
        return f"{self.kind} {self.severity}"


def choose_conditions(kinds: Sequence[str], severities: Sequence[object]) -> list[Condition]:
    """Each of these kinds at each of these severities, in the order of `KINDS`."""
    wanted, levels = {kind.strip().lower() for kind in kinds} - {""}, {str(each).strip() for each in severities} - {""}
    if not wanted or wanted - set(KINDS):
        raise InputError(f"--conditions {','.join(kinds)!r} is unknown. Choose among {', '.join(KINDS)}.")
    if not levels or levels - set(map(str, SEVERITIES)):
        raise InputError(f"--severities {','.join(map(str, severities))!r} is out of range. Give 1 to 5, as in 1,3,5.")
    return [
        Condition(name, severity, amount, kind.unit)
        for name, kind in KINDS.items()
        for severity, amount in zip(SEVERITIES, kind.amounts, strict=True)
        if name in wanted and str(severity) in levels
    ]
