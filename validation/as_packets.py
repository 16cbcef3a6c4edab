"""The packets that a worker would have made of a set's light curves, one for each detection."""

import numpy as np

from broker_module.alerts.batch import HEAD, ROW, Alerts, exposure_at, join, offsets_of
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import DETECTION, FORCED, unknown_context
from broker_module.pipeline import Pipeline

GALACTIC_POLE = (192.86, 27.13)
APART_DEGREES = 0.01


def positions_of(sample):
    """Made-up ones near the Galactic pole, since not every set has any."""
    row, column = np.divmod(np.arange(len(sample.objects)), 100)
    return GALACTIC_POLE[0] + APART_DEGREES * column, GALACTIC_POLE[1] + APART_DEGREES * row


def packets_of(sample, model=DEFAULT_MODEL):
    """A batch for each object. They are fitted as observed, with no surroundings."""
    pipeline = Pipeline(None, model, dust=None)
    for i, (ra, dec) in enumerate(zip(*positions_of(sample))):
        if sample.curve(i)["detected"].any():
            yield pipeline.process(_alerts(sample.curve(i), sample.objects["name"][i], ra, dec))


def _alerts(points, name, ra, dec):
    # An alert reports a forced flux and the detection on the same exposure as two rows.
    counts = 1 + (points["detected"] & (points["kind"] == FORCED))
    ends = counts.cumsum()
    rows = np.zeros(ends[-1], ROW)
    for column in ("mjd", "flux", "flux_err", "band", "kind"):
        rows[column] = points[column].repeat(counts)
    rows["exposure"] = list(map(exposure_at, rows["mjd"], rows["band"]))
    stops = ends[points["detected"]]
    rows["kind"][stops - 1] = DETECTION

    heads = np.zeros(len(stops), HEAD)
    heads["alert_id"] = stops
    heads["object_id"] = name
    heads["ra"] = ra
    heads["dec"] = dec
    for column in ("mjd", "band", "exposure"):
        heads[column] = rows[column][stops - 1]
    histories = join([rows[:stop] for stop in stops], ROW)
    return Alerts(heads, unknown_context(len(heads)), histories, offsets_of(stops))
