import numpy as np
import pytest

from broker_module.scoring.comparison import BETTER, MIXED, SAME, TOO_FEW, WORSE, compare, overall
from broker_module.scoring.outcomes import ALERT_OUTCOME, LATER_DETECTION, Outcomes
from broker_module.training.datasets.sample import records


def forecast(scatter, width, n_sources=200, seed=0):
    """Magnitudes with this true scatter, and an interval of this half width."""
    source = np.arange(n_sources).repeat(10)
    mag = np.random.default_rng(seed).normal(19, scatter, len(source))
    known = {"true_mag": 19.0, "true_mag_err": 0.0, "depth_mag": 25.0}
    said = {"mag": mag, "mag_lo": mag - width, "mag_hi": mag + width}
    later = records(LATER_DETECTION, source=source, **known, **said)
    return Outcomes(np.zeros(0, ALERT_OUTCOME), later)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (forecast(0.08, 0.08, seed=1), BETTER),
        (forecast(0.12, 0.12, seed=1), WORSE),
        (forecast(0.1, 0.2), WORSE),
        (forecast(0.08, 0.03), MIXED),
        (forecast(0.1, 0.1), SAME),
        (forecast(0.1, 0.1, seed=1), SAME),
    ],
)
def test_the_verdict_weighs_errors_and_intervals(new, verdict):
    assert overall(compare(forecast(0.1, 0.1), new)) == verdict


def test_few_sources_give_no_verdict():
    assert overall(compare(forecast(0.1, 0.1, 19), forecast(0.01, 0.01, 19))) == TOO_FEW
