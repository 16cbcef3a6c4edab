"""What the hosts' benchmarks share: the alerts, the peer's fit, and the table.

The peer adapters read alerts with our own code and differ only in the fit, which flatters them.
Run as a module, this prints the table's heading.
"""

import argparse
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.alerts import rubin_messages, ztf_messages
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import without_history
from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, LIMIT
from broker_module.pipeline import Pipeline

MIN_POINTS = 8  # light-curve's
N_VALUES = 8  # its seven parameters and reduced chi-square
ALERTS = {"ztf": 100, "lsst": 12}

HEADING = """\
Microseconds an alert. "Host" is the same job with an adapter that does nothing, and "own" is the
time inside the adapter. Ours is a mean; light-curve's own time is its median.

| Host | Alerts | Host | Ours, own | Ours, in all | light-curve, own | light-curve, in all \
| Ratio, own | Ratio, in all |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("survey", choices=ALERTS)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    return parser.parse_args()


def fittable_messages(options):
    """Alerts that both fit, so that neither gains by giving up: evenly drawn from such alerts."""
    count = 2 if options.quick else ALERTS[options.survey]
    if options.survey == "ztf":
        messages = ztf_messages(options.data, max(10 * count, 100))
    else:
        messages = rubin_messages(options.data, 107)
    packets = Pipeline(None).process(Decoder().decode(messages).alerts)
    kinds = packets["photometry"].field("kind").to_pylist()
    fittable = [
        message
        for message, status, kind in zip(messages, packets["status"].to_pylist(), kinds)
        if status == "ok" and len(kind) - kind.count("limit") >= MIN_POINTS
    ]
    return fittable[:: max(len(fittable) // count, 1)][:count]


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
            values[index] = rainbow(*columns, names, sorted=True, fill_value=np.nan)
        seconds.append(time.perf_counter() - start)
    return values, seconds


def print_row(name, count, host, ours_own, ours_all, peer_own):
    """Each time is in seconds an alert."""
    peer_all = host + peer_own
    times = [f"{1e6 * each:,.0f}" for each in (host, ours_own, ours_all, peer_own, peer_all)]
    ratios = f"{peer_own / ours_own:.0f}", f"{peer_all / ours_all:.0f}"
    print("|", " | ".join([name, str(count), *times, *ratios]), "|", flush=True)


if __name__ == "__main__":
    print(HEADING)
