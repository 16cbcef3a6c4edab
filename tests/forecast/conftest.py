import numpy as np
import pytest

from broker_module.photometry import BANDS, DETECTION, POINT
from broker_module.training.datasets.sample import records
from broker_module.training.datasets.tables import read_set


@pytest.fixture(scope="package")
def at2018cow(data):
    """Its detections in g, r and i."""
    _, rows = read_set(data / "labelled" / "fast")
    is_wanted = (rows["object_id"] == "AT2018cow") & np.isin(rows["band"], list("gri"))
    own = np.flatnonzero(is_wanted & (rows["flux"] > 0))
    own = own[np.argsort(rows["mjd"][own], kind="stable")]
    bands = [BANDS.index(f"ztf_{letter}") for letter in rows["band"][own]]
    measured = {name: rows[name][own] for name in ("mjd", "flux", "flux_err")}
    return records(POINT, **measured, band=bands, kind=DETECTION, detected=True)
