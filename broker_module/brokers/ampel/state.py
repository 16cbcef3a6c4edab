"""A state's datapoints as one alert: its newest detection, with all of its photometry.

AMPEL's tabulators drop limits, forced rows and ZTF's sign, so the datapoints' bodies are read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from ampel.content.DataPoint import DataPoint

from broker_module.alerts.batch import Alerts
from broker_module.alerts.conversion import Survey
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF
from broker_module.brokers.records import History, Record, alert_of, trigger_paths, with_rows_of
from broker_module.schema.epochs import JD_OF_MJD_ZERO

# The table of its survey's alerts that a datapoint with each tag came from
_TABLE_OF_TAG = {
    "ZTF_FP": "fp_hists",
    "LSST_DP": "prvDiaSources",
    "LSST_FP": "prvDiaForcedSources",
    "LSST_ND": "prvDiaNondetectionLimits",
    "LSST_OBJ": "diaObject",
}
_ZTF_HISTORY = "prv_candidates"  # detections and limits, which have no tag of their own

Tables = dict[str, list[Record]]


class _Detection(NamedTuple):
    mjd: float
    survey: Survey
    body: Record


def read_state(stock: str, datapoints: Iterable[DataPoint]) -> Alerts | None:
    """None if neither survey has detected anything."""
    tables = _tables(datapoints)
    detections = [
        *(
            _Detection(body["jd"] - JD_OF_MJD_ZERO, ZTF, body)
            for body in tables[_ZTF_HISTORY]
            if "candid" in body
        ),
        *(_Detection(body["midpointMjdTai"], RUBIN, body) for body in tables["prvDiaSources"]),
    ]
    if not detections:
        return None
    # Of two reports of one exposure, the one that made an alert has more fields.
    newest = max(detections, key=lambda each: (each.mjd, len(each.body)))
    convert = partial(_convert, stock, tables)
    alert = convert(newest.survey, newest.body)
    other = RUBIN if newest.survey is ZTF else ZTF
    if any(tables[name] for name in other.histories):
        return with_rows_of(alert, convert(other, {}))
    return alert


def _tables(datapoints: Iterable[DataPoint]) -> Tables:
    """The bodies by table. Those of other instruments are left out."""
    tables = defaultdict(list)
    for datapoint in datapoints:
        body = datapoint["body"]
        for tag in datapoint["tag"]:
            if tag in _TABLE_OF_TAG:
                tables[_TABLE_OF_TAG[tag]].append(body)
                break
        else:
            if "ZTF" in datapoint["tag"]:
                # AMPEL has moved a detection's `candid` to the datapoint's id.
                named = {**body, "candid": datapoint["id"]} if "magpsf" in body else body
                tables[_ZTF_HISTORY].append(named)
    return tables


def _convert(stock: str, tables: Tables, survey: Survey, trigger: Record) -> Alerts:
    # Each of Rubin's alerts leaves its own summary of the object.
    summary = max(tables["diaObject"], key=lambda body: body.get("nDiaSources") or 0, default={})
    records = {"": {"objectId": stock}, "diaObject": summary, next(iter(survey.tables)): trigger}
    values = {}
    for path in trigger_paths(survey):
        record, _, field = path.rpartition(".")
        values[path] = records.get(record, {}).get(field)
    histories = {
        name: History([body for body in tables[name] if body is not trigger])
        for name in survey.histories
    }
    return alert_of(survey, values, histories)
