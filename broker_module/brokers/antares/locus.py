"""A locus as one alert: its newest detection, with all of its ZTF and Rubin photometry.

The devkit's own `lightcurve()` has neither flux nor sign, and takes far longer than a fit, so the
surveys' fields are read from each alert's properties.
"""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from antares_devkit.models import DevKitLocus

from broker_module.alerts.batch import ROW, Alerts, join
from broker_module.alerts.columns import from_columns
from broker_module.alerts.conversion import Survey
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF

# Values of `ant_survey`
ZTF_DETECTION = 1
ZTF_LIMIT = 2
RUBIN_DETECTION = 4

_PUBLIC = (None, 1, 0)  # values of `ztf_programid`

Properties = dict[str, Any]


class _Layout(NamedTuple):
    """Where ANTARES keeps one survey's fields."""

    survey: Survey
    keys: dict[str, str]  # the property behind each path that the triggering alert has once
    earlier: str  # the survey's table of earlier alerts
    forced: str  # and of forced photometry, which only the incoming alert has
    prefix: str  # of the properties of a detection or a limit


def _layout(survey: Survey, earlier: str, forced: str, prefix: str) -> _Layout:
    trigger = next(iter(survey.tables))
    keys = {}
    for path in (*survey.head, *(f"{trigger}.{field}" for field in survey.tables[trigger])):
        section, _, field = path.rpartition(".")
        keys[path] = prefix + field if section in ("", trigger) else f"lsst_{section}_{field}"
    return _Layout(survey, keys, earlier, forced, prefix)


_LAYOUTS = (
    _layout(ZTF, "prv_candidates", "fp_hists", "ztf_"),
    _layout(RUBIN, "prvDiaSources", "prvDiaForcedSources", "lsst_diaSource_"),
)


def read_locus(locus: DevKitLocus) -> Alerts | None:
    """None if neither survey has publicly detected anything here."""
    reports: dict[str, list[Properties]] = {"ztf": [], "lsst": []}
    newest = None
    newest_mjd = -math.inf
    for entry in locus.alerts:
        report = entry.properties
        code = report.get("ant_survey")
        if code == RUBIN_DETECTION:
            reports["lsst"].append(report)
        # Everybody can read a locus's properties, whoever's alert came last.
        elif code in (ZTF_DETECTION, ZTF_LIMIT) and report.get("ztf_programid") in _PUBLIC:
            reports["ztf"].append(report)
        else:
            continue
        # Not the incoming alert: one that arrives late must not set the locus back in time.
        if code != ZTF_LIMIT and entry.mjd >= newest_mjd:
            newest = report
            newest_mjd = entry.mjd
    if newest is None:
        return None
    incoming = locus.alert
    is_public = incoming.properties.get("ztf_programid") in _PUBLIC
    passing = incoming.non_persistent_properties if is_public else {}
    parts = {}
    for layout in _LAYOUTS:
        name = layout.survey.name
        earlier = [report for report in reports[name] if report is not newest]
        own = len(earlier) < len(reports[name])
        if reports[name]:
            forced = passing.get(f"{name}_fp_hists") or []
            parts[own] = _convert(layout, locus, newest if own else {}, earlier, forced)
    alert = parts[True]
    other = parts.get(False)
    if other is None:
        return alert
    alert.heads["n_bad_rows"] += other.heads["n_bad_rows"] - 1  # less its blank trigger
    rows = join([alert.rows, other.rows], ROW)
    return alert._replace(rows=rows, offsets=np.array([0, len(rows)]))


def _convert(
    layout: _Layout,
    locus: DevKitLocus,
    trigger: Properties,
    earlier: list[Properties],
    forced: list[Properties],
) -> Alerts:
    columns: dict[str, Any] = {path: [trigger.get(key)] for path, key in layout.keys.items()}
    columns["objectId"] = [locus.id]  # ZTF's own is not among an alert's properties
    counts = {}
    for table, rows, prefix in (
        (layout.earlier, earlier, layout.prefix),
        (layout.forced, forced, ""),
    ):
        counts[table] = [len(rows)]
        fields = layout.survey.tables[table]
        found = _columns_of(rows, [prefix + field for field in fields])
        for field, kind in fields.items():
            values = found[prefix + field]
            # Most of Rubin's flags are never set, and a column that is left out counts as null.
            if any(values) or (kind == "double" and values.count(None) < len(values)):
                columns[f"{table}.{field}"] = values
    return from_columns(layout.survey, columns, counts)


def _columns_of(rows: list[Properties], keys: list[str]) -> dict[str, list[Any]]:
    """Each key's value in every row, or None. These look-ups are half the time of a long locus."""
    found = {}
    usual = [key for key in keys if rows and key in rows[0]]
    if len(usual) > 1:
        with suppress(KeyError):  # if all rows have them, one call for each takes them all
            cells = list(chain.from_iterable(map(itemgetter(*usual), rows)))
            found = {key: cells[place :: len(usual)] for place, key in enumerate(usual)}
    return {key: found.get(key) or list(map(dict.get, rows, repeat(key))) for key in keys}
