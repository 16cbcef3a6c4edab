"""A locus as one alert: its newest detection, with all of its ZTF and Rubin photometry.

The devkit's own `lightcurve()` has neither flux nor sign, and takes far longer than a fit, so the
surveys' fields are read from each alert's properties.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from antares_devkit.models import DevKitLocus

from broker_module.alerts.batch import ROW, Alerts, join
from broker_module.alerts.columns import from_columns
from broker_module.alerts.conversion import Survey
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF

ZTF_DETECTION, ZTF_LIMIT, RUBIN_DETECTION = 1, 2, 4  # values of `ant_survey`

Properties = Mapping[str, Any]


class _Layout(NamedTuple):
    """Where ANTARES keeps one survey's fields."""

    survey: Survey
    codes: tuple[int, ...]
    keys: dict[str, str]  # the property behind each path that the triggering alert has once
    earlier: str  # the survey's table of earlier alerts
    forced: str  # and of forced photometry, which only the incoming alert has
    prefix: str  # of the properties of a detection or a limit


def _layout(
    survey: Survey, codes: tuple[int, ...], earlier: str, forced: str, prefix: str
) -> _Layout:
    trigger = next(iter(survey.tables))
    keys = {}
    for path in (*survey.head, *(f"{trigger}.{field}" for field in survey.tables[trigger])):
        section, _, field = path.rpartition(".")
        keys[path] = prefix + field if section in ("", trigger) else f"lsst_{section}_{field}"
    return _Layout(survey, codes, keys, earlier, forced, prefix)


_LAYOUTS = (
    _layout(ZTF, (ZTF_DETECTION, ZTF_LIMIT), "prv_candidates", "fp_hists", "ztf_"),
    _layout(RUBIN, (RUBIN_DETECTION,), "prvDiaSources", "prvDiaForcedSources", "lsst_diaSource_"),
)


def read_locus(locus: DevKitLocus) -> Alerts | None:
    """None if neither survey has detected anything here."""
    reports = [alert.properties for alert in locus.alerts]
    codes = [report.get("ant_survey") for report in reports]
    detections = [
        (alert.mjd, index)
        for index, alert in enumerate(locus.alerts)
        if codes[index] in (ZTF_DETECTION, RUBIN_DETECTION)
    ]
    if not detections:
        return None
    # Not the incoming alert: one that arrives late must not set the locus back in time.
    _, newest = max(detections)
    passing = locus.alert.non_persistent_properties
    parts = {}
    for layout in _LAYOUTS:
        own = codes[newest] in layout.codes
        earlier = [
            report
            for index, report in enumerate(reports)
            if codes[index] in layout.codes and index != newest
        ]
        if own or earlier:
            forced = passing.get(f"{layout.survey.name}_fp_hists") or []
            trigger = reports[newest] if own else {}
            parts[own] = _convert(layout, locus, trigger, earlier, forced)
    alert, other = parts[True], parts.get(False)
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
    columns = {path: [trigger.get(key)] for path, key in layout.keys.items()}
    columns["objectId"] = [locus.id]  # ZTF's own is not among an alert's properties
    counts = {}
    for table, rows, prefix in (
        (layout.earlier, earlier, layout.prefix),
        (layout.forced, forced, ""),
    ):
        counts[table] = [len(rows)]
        for field in layout.survey.tables[table] if rows else ():
            key = prefix + field
            columns[f"{table}.{field}"] = [row.get(key) for row in rows]
    return from_columns(layout.survey.name, columns, counts)
