"""Small alerts in the form that the decoder gives, and a look inside a store."""

import math

import numpy as np
from click.testing import CliRunner

from broker_module.alerts.batch import HEAD, ROW, Alerts, concatenate, exposure_at
from broker_module.cli import main
from broker_module.history import journal
from broker_module.history.matching import SIGHTING
from broker_module.history.reports import REPORT
from broker_module.photometry import BANDS, DETECTION, unknown_context
from broker_module.schema.surveys import ALERT_SURVEYS

DAY_ZERO = 60000.0
ARCSEC = 1 / 3600
SECOND = 1 / 86400


def row(day, flux=1000.0, kind=DETECTION, *, band="ztf_g", late=0.0, **fields):
    """The exposure is named by `day`; `late` shifts its middle as reported."""
    one = np.zeros((), ROW)
    one["exposure"] = exposure_at(DAY_ZERO + day, BANDS.index(band))
    one["mjd"], one["flux"], one["flux_err"] = DAY_ZERO + day + late, flux, 50.0
    one["band"], one["kind"] = BANDS.index(band), kind
    for name, value in fields.items():
        one[name] = value
    return one.item()


def series(days, flux=1000.0, kind=DETECTION):
    """Many rows at once."""
    rows = np.array([row(0, kind=kind)], ROW).repeat(len(days))
    rows["mjd"], rows["flux"] = DAY_ZERO + np.asarray(days), flux
    rows["exposure"] = 256 * np.rint(86400 * rows["mjd"]).astype(int)
    return rows


def alert(name, day, rows=None, *, ra=150.0, dec=2.0, solar_system=False, **fields):
    """An alert of `name` (survey:object_id) with these rows; by default, one detection."""
    survey, object_id = name.split(":")
    head = np.zeros(1, HEAD)
    head["object_id"], head["survey"] = object_id, ALERT_SURVEYS.index(survey)
    head["ra"], head["dec"] = ra, dec
    head["mjd"], head["exposure"] = DAY_ZERO + day, exposure_at(DAY_ZERO + day, 0)
    for field, value in fields.items():
        head[field] = value
    context = unknown_context(1)
    context["solar_system"] = solar_system
    if rows is None:
        rows = [row(day, programme=fields.get("programme", 0))]
    return Alerts(head, context, np.array(rows, ROW), np.array([0, len(rows)]))


def listed(joined):
    """For each alert: its points as (day, flux, kind, detected), and its matched ids."""
    results = []
    (points, offsets), ids, at, _ = joined
    for i in range(len(at) - 1):
        curve = points[offsets[i] : offsets[i + 1]][["mjd", "flux", "kind", "detected"]].tolist()
        curve = [(round(mjd - DAY_ZERO, 6), *rest) for mjd, *rest in curve]
        results.append((curve, ids[at[i] : at[i + 1]]))
    return results


def batches(alerts, size=None):
    size = size or len(alerts)
    return [concatenate(alerts[start : start + size]) for start in range(0, len(alerts), size)]


def join(store, alerts, size=None):
    """Each alert's result, as `listed` gives it."""
    return [result for batch in batches(alerts, size) for result in listed(store.join(batch))]


def days(result):
    return [point[0] for point in result[0]]


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def journal_of(store, name, earliest_mjd=-math.inf):
    with store.database.transaction(write=False):
        return journal.read(store.database, [name], earliest_mjd)[0]


def stored_reports(store, name, earliest_mjd=-math.inf):
    return np.frombuffer(b"".join(journal_of(store, name, earliest_mjd).all_reports()), REPORT)


def contents(store, names):
    """The sightings and reports of those of these objects that are stored, each in order."""
    found = {}
    for name in set(names):
        if sightings := journal_of(store, name).all_sightings():
            reports = stored_reports(store, name).tolist()
            found[name] = sorted(np.frombuffer(sightings, SIGHTING).tolist()), sorted(reports)
    return found
