"""A quick seeded cut of tools/benchmarks/calibration.py."""

from scipy.stats import binom

from pi_mmdet.synthetic.catalogue import SYNTHETIC

RESAMPLES = 100
#: False alarms are counted over these worlds together, since no one world has enough draws to tell 6% from 10%.
NO_GAP, DRAWS_EACH = ("blind", "clustered", "video", "cities"), 100
DRAWS = len(NO_GAP) * DRAWS_EACH
MOST_ALARMS = 32


def test_the_limit_on_alarms_tells_ten_percent_from_the_nominal_six():
    assert binom.sf(MOST_ALARMS, DRAWS, 0.10) > 0.89
    assert binom.sf(MOST_ALARMS, DRAWS, 0.06) < 0.05


def test_a_blind_detector_rarely_raises_an_alarm_though_its_raw_gap_is_large():
    alarms = {}
    for name in NO_GAP:
        trials = SYNTHETIC[name].audit(range(DRAWS_EACH), RESAMPLES)
        assert len(trials.tested) == DRAWS_EACH, name
        assert abs(trials.mean_points()) <= 3 * trials.spread_points() / DRAWS_EACH**0.5, name
        assert trials.mean_points("AP_shared") > 4, name
        alarms[name] = trials.tested["alarm"].sum()
    assert sum(alarms.values()) <= MOST_ALARMS, alarms
    assert max(alarms.values()) <= binom.ppf(0.995, DRAWS_EACH, 0.06), alarms
