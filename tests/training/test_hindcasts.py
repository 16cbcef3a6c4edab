import numpy as np
import pytest

from broker_module.photometry import BANDS, mag_of
from broker_module.scoring.outcomes import count_sources, latest
from broker_module.training import hindcasts
from broker_module.training.datasets.sample import OBJECT, Sample, join, records
from broker_module.training.peaks import PEAK
from tests.forecast.curves import fit
from tests.training.supernovae import PEAK_MJD, supernova

CURVE = supernova([-10, -6, -2, 2])  # g and r on each night
OBJECTS = records(OBJECT, split=["test", "train", "test"], group=["Ia", "Ia", "unknown"])
SAMPLE = Sample("own", join([CURVE] * 3), OBJECTS)
PEAKS = records(PEAK, mjd=[PEAK_MJD] * 3, mag=17.7)


@pytest.mark.parametrize("at_once", [200, 2])
def test_each_alert_gets_what_a_fit_of_its_own_points_says(monkeypatch, at_once):
    monkeypatch.setattr(hindcasts, "ALERTS_AT_ONCE", at_once)
    alerts, later = hindcasts.hindcast(SAMPLE, PEAKS)
    assert alerts["mjd"].tolist() == 2 * CURVE["mjd"][2:].tolist()
    assert count_sources(alerts) == 2
    assert latest(alerts)["true_class"].tolist() == ["ia", ""]
    assert (later["source"] == alerts["source"][later["alert"]]).all()

    alert, result = alerts[3], fit(CURVE[:6])
    of_ia = result.class_peaks[0]
    assert (alert["peak_mjd"], alert["peak_mag"]) == pytest.approx(
        (result.peak_mjd, result.peak_mag), abs=1e-4
    )
    assert alert["own_class_mjd_lo"] == pytest.approx(of_ia["mjd_lo"], abs=1e-4)
    assert alert["own_class_mjd_hi"] == pytest.approx(of_ia["mjd_hi"], abs=1e-4)

    following = later[later["alert"] == 3]
    predicted = result.predict(CURVE["mjd"][6:], np.array(BANDS)[CURVE["band"][6:]])
    assert following["mag"] == pytest.approx(predicted.mag, abs=1e-3)
    assert following["true_mag"] == pytest.approx(mag_of(CURVE["flux"][6:]))
    assert following["last_seen_mag"] == pytest.approx(mag_of(CURVE["flux"][4:6]))
