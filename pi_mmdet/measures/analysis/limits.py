"""One result against a gate's limit: whether it stops the gate, at what limit it would not, and with how much data."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from pi_mmdet.core.metrics import is_rate
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE
from pi_mmdet.measures.scoring.rows import Row
from pi_mmdet.measures.statistics.intervals import ALPHA, standard_error, t_quantile

#: An estimate of more data than this says only that the measured value lies on the limit.
MOST_GROWTH = 1000
_GROWTHS = np.geomspace(1.05, MOST_GROWTH, 142)
_ROUNDING = 1e-9


class Burden(Enum):
    """What a result must show to let a gate pass."""

    #: Its whole confidence interval lies within the limit.
    PROOF = auto()
    #: Its value does. This is for a run that loses nobody and adds no false positive.
    VALUE = auto()
    #: Nothing, unless its own data speak against it. A slice may be of any size, and must not veto by being small.
    NONE = auto()


class Standing(Enum):
    """Where a result stands, the gravest first."""

    BEYOND = auto()
    SHOWN_AND_MEASURED_BEYOND = auto()
    MEASURED_FAR_BEYOND = auto()
    TOO_FEW = auto()
    REACHES = auto()
    UNPROVEN = auto()
    WITHIN = auto()

    @property
    def fails(self) -> bool:
        return self.value <= Standing.SHOWN_AND_MEASURED_BEYOND.value

    @property
    def stops(self) -> bool:
        return self.value <= Standing.REACHES.value


@dataclass(frozen=True)
class Check:
    """A result that a gate judges. Limits here are in the row's own unit, and harm is counted upwards.

    Attributes:
        sign: 1 where a higher value is worse, and -1 where a lower one is. A gap has the sign of its value.
        is_difference: it is a gap or a change, so that 0 means no harm.
        tests: how many results of this metric share the gate's 5% of false alarms.
        leeway: how many times the limit the far end of the interval may be, while the near end stays within it.
        is_finding: the audit reports it as a finding, which has its own test and correction.
    """

    row: Row
    burden: Burden
    sign: float = 1.0
    is_difference: bool = True
    tests: int = 1
    leeway: float = 1.0
    is_finding: bool = False

    @property
    def harm(self) -> float:
        return self.sign * self.row.estimate.value

    @property
    def least(self) -> float:
        """The near end of the interval; NaN without one."""
        return min(self.sign * self.row.estimate.low, self.sign * self.row.estimate.high)

    @property
    def most(self) -> float:
        """The far end. A gap does harm in either direction."""
        far = max(self.sign * self.row.estimate.low, self.sign * self.row.estimate.high)
        return max(far, -self.least) if self.row.is_gap else far

    @cached_property
    def is_shown(self) -> bool:
        """Whether the harm differs from 0, after Bonferroni's correction for the gate's other results."""
        if self.is_finding or not (self.is_difference and self.least > 0):
            return self.is_finding
        clusters = self.row.effective_clusters
        stretch = t_quantile(clusters, 1 - ALPHA / (2 * self.tests)) / t_quantile(clusters)
        return self.harm > stretch * (self.harm - self.least)

    @cached_property
    def passing_limit(self) -> float:
        """The smallest limit at which this result lets the gate pass; infinite where none does."""
        if self.burden is Burden.PROOF and (self.row.too_few or math.isnan(self.least)):
            return math.inf
        if self.burden is Burden.PROOF or (self.is_shown and not self.row.is_gap):
            return max(self.most / self.leeway, self.least)
        if self.burden is Burden.VALUE or self.is_shown:
            return self.harm
        return float(np.fmax(self.least, self.harm - self._chance))

    def standing(self, limit: float) -> Standing:
        limit += _ROUNDING
        if self.passing_limit <= limit:
            return Standing.WITHIN if self.most / self.leeway <= limit else Standing.UNPROVEN
        if self.least > limit:
            return Standing.BEYOND
        if self.is_shown and self.harm > limit * self.leeway:
            return Standing.SHOWN_AND_MEASURED_BEYOND
        if self.passing_limit == math.inf:
            return Standing.TOO_FEW
        is_far = self.burden is Burden.NONE and not self.is_shown
        return Standing.MEASURED_FAR_BEYOND if is_far else Standing.REACHES

    @property
    def may_be_noise(self) -> bool:
        """Whether this is a gap or a change whose interval includes 0."""
        return self.is_difference and self.burden is not Burden.NONE and self.least <= 0

    def growth(self, limit: float, value: float) -> float:
        """How many times as much data would put the whole interval on one side of the limit, if `value` is the truth.

        The sampling error shrinks with the root of the data, and the small-sample correction with the data itself.
        """
        row = self.row
        if math.isnan(self.least):
            return math.inf
        if value > limit:
            room, reach = value - limit, self.harm - self.least
        else:
            room, reach = limit * self.leeway - value, self.most - self.harm
        clusters = row.effective_clusters
        error = standard_error(row.series, clusters) if len(row.series) else row.estimate.standard_error
        correction = max(reach - t_quantile(clusters) * error, 0.0)
        counted = max(max(FEWEST_PEOPLE / one.people, FEWEST_CLUSTERS / one.clusters) for one in row.supports.values())
        for times in _GROWTHS:
            if t_quantile(clusters * times) * error / math.sqrt(times) + correction / times <= room:
                return max(float(times), counted)
        return math.inf

    @property
    def _chance(self) -> float:
        """The most that chance moves a value among this many independent people, or images for a rate.

        One or two clips have no useful interval, whatever happens in them. This bound still notices their failure.
        """
        from scipy.special import ndtri

        if is_rate(self.row.metric):
            variance = max(abs(self.harm), 1.0) / self.row.images
        else:
            variance = sum(0.25 / support.distinct_people for support in self.row.supports.values())
        return float(ndtri(1 - ALPHA / (2 * self.tests))) * math.sqrt(variance)
