"""What the hosts' benchmarks share: the peer's fit, and a row of the table.

The peer adapters read alerts with our own code and differ only in the fit, which flatters them.
"""

import time
import warnings
from functools import cache

import numpy as np

from broker_module.history.store import without_history
from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, LIMIT

N_VALUES = 8  # light-curve's seven parameters and reduced chi-square


@cache
def _rainbow(bands):
    from light_curve import RainbowFit

    wavelengths = {BANDS[band]: built_in()[BANDS[band]].effective_wavelength for band in bands}
    return RainbowFit.from_angstrom(
        wavelengths, with_baseline=False, bolometric="bazin", temperature="sigmoid"
    )


def peer_fits(alerts):
    """light-curve's values for each alert, NaN where it fails, and the seconds that each took."""
    points, offsets = without_history(alerts).curves
    values, seconds = np.empty((len(offsets) - 1, N_VALUES)), []
    for index, curve in enumerate(np.split(points, offsets[1:-1])):
        start = time.perf_counter()
        curve = curve[curve["kind"] != LIMIT]
        rainbow = _rainbow(tuple(np.unique(curve["band"])))
        columns = [curve[name].copy() for name in ("mjd", "flux", "flux_err")]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            names = np.array(BANDS)[curve["band"]]
            fitted = rainbow(*columns, names, sorted=True, fill_value=np.nan)
            values[index, : len(fitted)] = fitted  # a failed fit has no chi-square
        seconds.append(time.perf_counter() - start)
    return values, seconds


def print_row(name, count, host, ours_own, ours_all, peer_own):
    """Each time is in seconds an alert."""
    peer_all = host + peer_own
    times = [f"{1e6 * each:,.0f}" for each in (host, ours_own, ours_all, peer_own, peer_all)]
    ratios = f"{peer_own / ours_own:.0f}", f"{peer_all / ours_all:.0f}"
    print("|", " | ".join([name, str(count), *times, *ratios]), "|", flush=True)
