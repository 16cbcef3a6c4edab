"""Hand-made alerts, in the form that the decoder gives."""

import numpy as np

from broker_module.alerts.batch import HEAD, ROW, SURVEYS, Alerts
from broker_module.history.merge import STORED
from broker_module.photometry import BANDS, DETECTION, unknown_context

DAY_ZERO = 60000.0
ARCSEC = 1 / 3600


def row(day, flux=1000.0, kind=DETECTION, *, source_id=0, band="ztf_g", withdrawn=False, late=0.0):
    """The exposure is named by `day`; `late` shifts its time as reported."""
    exposure = round(day * 1e6)
    mjd = DAY_ZERO + day + late
    return (mjd, flux, 50.0, exposure, source_id, BANDS.index(band), kind, withdrawn, 0, 0, False)


def alert(name, day, rows=None, *, ra=150.0, dec=2.0, solar_system=False, alert_id=0):
    """An alert of `name` (survey:object_id) with these rows; by default, one detection."""
    survey, object_id = name.split(":")
    head = np.zeros(1, HEAD)
    head["alert_id"], head["object_id"] = alert_id, object_id
    head["survey"], head["ra"], head["dec"] = SURVEYS.index(survey), ra, dec
    head["mjd"], head["exposure"] = DAY_ZERO + day, round(day * 1e6)
    context = unknown_context(1)
    context["solar_system"] = solar_system
    rows = np.array([row(day)] if rows is None else rows, ROW)
    return Alerts(head, context, rows, np.array([0, len(rows)]))


def batch(alerts):
    def joined(parts, dtype):
        out = np.zeros(sum(map(len, parts)), dtype)  # concatenating alone would drop the padding
        return np.concatenate(parts, out=out)

    heads, contexts, rows, _ = zip(*alerts)
    offsets = np.cumsum([0, *map(len, rows)])
    return Alerts(
        joined(heads, HEAD), joined(contexts, contexts[0].dtype), joined(rows, ROW), offsets
    )


def join(store, alerts, size=None):
    """For each alert: its points as (day, flux, kind, detected), and its matched ids."""
    results = []
    size = size or len(alerts)
    for start in range(0, len(alerts), size):
        curves, ids, at, _ = store.join(batch(alerts[start : start + size]))
        for i in range(len(at) - 1):
            points = curves.points[curves.offsets[i] : curves.offsets[i + 1]]
            listed = points[["mjd", "flux", "kind", "detected"]].tolist()
            listed = [(round(mjd - DAY_ZERO, 6), *rest) for mjd, *rest in listed]
            results.append((listed, ids[at[i] : at[i + 1]]))
    return results


def days(result):
    return [point[0] for point in result[0]]


def contents(store, names):
    """Everything stored about these objects, but for the day of writing."""
    columns = ("name", "survey", "cell", "ra", "dec", "first_mjd", "last_mjd", "points")
    with store.database.transaction():
        rows = store.database.select(columns, "name", sorted(set(names)))
    return {name: (*place, bytes(points)) for name, *place, points in rows}


def stored_points(store, name):
    return np.frombuffer(contents(store, [name])[name][-1], STORED)
